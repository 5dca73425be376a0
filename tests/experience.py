"""Seeded experience, and tables of the maps and learners that shared tests run through."""

from typing import NamedTuple

import numpy as np

import valuecast as vc
from tests.learners.reference import Episode
from valuecast import features as f
from valuecast.learners import LSTD, TD, Decay, MonteCarlo, NStepTD, SwiftTD, TrueOnlineTD

UNIT = ([0, 0], [1, 1])
MAPS = {
    "aggregation": f.Aggregation(*UNIT, 3),
    "tiles": f.Tiles(*UNIT, 4, 3),
    "hashed": f.Tiles(*UNIT, 4, 8, size=5000),
    "many tilings": f.Tiles(*UNIT, 2, 19),
    "coarse": f.Coarse(np.random.default_rng(0).random((12, 2)), 0.4),
    "polynomial": f.Polynomial(*UNIT, 2),
    "fourier": f.Fourier(*UNIT, 3),
    "rbf": f.RBF(np.random.default_rng(0).random((6, 2)), 0.3),
    "identity": f.Identity(2),
    "mixed": f.Concat(f.Tiles(*UNIT, 4, 2, size=3000), f.Identity(2), f.Aggregation(*UNIT, 2)),
    "own": lambda states: np.sin(3 * states) - 0.5,
}
LEARNERS = {
    "monte carlo": MonteCarlo(0.01),
    "td": TD(0.02),
    "td lambda": TD(0.01, lam=0.8),
    "n-step": NStepTD(0.02, n=3),
    "true online": TrueOnlineTD(Decay(0.05, 40, 0.7), lam=0.9),
    "lstd": LSTD(lam=0.5, ridge=0.1),
    "auto monte carlo": MonteCarlo(),
    "auto td": TD(),
    "auto td lambda": TD(lam=0.9),
    "auto n-step": NStepTD(),
    "auto true online": TrueOnlineTD(),
    "swift": SwiftTD(0.01, meta_step_size=1e-4),
    "auto swift": SwiftTD(),
}
AUTOMATIC_LEARNERS = [learner for name, learner in LEARNERS.items() if name.startswith("auto ")]


class Transitions(NamedTuple):
    states: np.ndarray
    rewards: np.ndarray
    next_states: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    discounts: np.ndarray

    def data(self, span=slice(None)):
        *columns, discounts = (column[span] for column in self)
        return vc.Trajectories.from_transitions(*columns, discounts=discounts)

    def episodes(self, features, gamma):
        """The same experience as the reference rules take it."""
        jumps = (self.states[1:] != self.next_states[:-1]).any(axis=1)
        stops = np.flatnonzero(self.terminated | self.truncated | np.append(jumps, True)) + 1
        for start, stop in zip([0, *stops], stops, strict=False):
            x = compute_feature_matrix(
                features, np.vstack([self.states[start:stop], self.next_states[stop - 1]])
            )
            x[-1] *= not self.terminated[stop - 1]
            yield Episode(x, self.rewards[start:stop], gamma * self.discounts[start:stop])


def compute_feature_matrix(features, states):
    x = f.as_feature_map(features).transform(states)
    return x if isinstance(x, np.ndarray) else x.toarray()


def generate_transitions(n=300, seed=0, ending=0.03, reward_shape=()):
    """A walk in the unit square, with terminations, time limits, seams and odd discounts."""
    rng = np.random.default_rng(seed)
    path = abs((np.cumsum(rng.normal(0, 0.1, (n + 1, 2)), axis=0) + 0.5) % 2 - 1)
    terminated, truncated, seam = rng.random((3, n)) < ending
    next_states = np.where(seam[:, None], rng.random((n, 2)), path[1:])
    discounts = np.where(rng.random(n) < 0.1, rng.choice([0, 0.5], n), 1.0)
    rewards = rng.normal(1, 1, (n, *reward_shape))
    return Transitions(path[:-1], rewards, next_states, terminated, truncated, discounts)
