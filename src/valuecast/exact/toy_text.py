"""The transition table of a Gymnasium toy-text environment."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from valuecast.errors import DataError
from valuecast.exact.arguments import TOLERANCE
from valuecast.exact.occupancy import find_reachable_states
from valuecast.validation import Floats, Ints, as_finite

type Policy = ArrayLike | Callable[[int], Any] | None


def read_transition_table(env: Any, policy: Policy) -> tuple[Ints, Ints, Floats, Floats, Floats]:
    """Each outcome's state, target, probability and reward, and then the start distribution.

    Outcomes are sorted by state. A target equal to the state count means termination.
    """
    unwrapped = getattr(env, "unwrapped", env)
    if not (hasattr(unwrapped, "P") and hasattr(unwrapped, "initial_state_distrib")):
        raise DataError(
            t"{unwrapped} has no table of transitions (P and initial_state_distrib), as "
            t"FrozenLake, CliffWalking and Taxi do. Use collect to sample from it instead.",
            code="environment.no_table",
        )
    if getattr(unwrapped, "fickle_passenger", False):
        raise DataError(
            t"Taxi's table leaves out the fickle passenger. Turn that option off.",
            code="environment.incomplete_table",
        )
    table, start = unwrapped.P, as_finite(unwrapped.initial_state_distrib, "initial_state_distrib")
    n = len(start)
    pi = _as_action_probabilities(policy, n, len(table[0]))
    outcomes = [
        (state, target, pi[state, action] * probability, reward, terminated)
        for state, action in np.argwhere(pi).tolist()
        for probability, target, reward, terminated in table[state][action]
        if probability
    ]
    sources, targets, probabilities, rewards, is_final = map(np.array, zip(*outcomes, strict=True))
    # The table also lists transitions from terminal states, which no episode takes.
    moves = csr_array((probabilities[~is_final], (sources[~is_final], targets[~is_final])), (n, n))
    is_reachable = find_reachable_states(moves, start)
    from_terminal = np.isin(sources, targets[is_final]) & ~is_reachable[sources]
    targets = np.where(is_final | from_terminal, n, targets)
    return sources, targets, probabilities, rewards * ~from_terminal * 1.0, start


def _as_action_probabilities(policy: Policy, state_count: int, action_count: int) -> Floats:
    """π(a|s), with a row for each state."""
    if policy is None:
        return np.full((state_count, action_count), 1 / action_count)
    if callable(policy):
        pi, repeated = (
            as_finite([policy(state) for state in range(state_count)], "policy") for _ in range(2)
        )
        if not np.array_equal(pi, repeated):
            raise DataError(
                t"policy chooses at random. Have it return each action's probability.",
                code="policy.nondeterministic",
            )
    else:
        pi = as_finite(policy, "policy")
    if pi.shape == (state_count,):
        pi = 1.0 * (pi[:, None] == np.arange(action_count))
    if pi.shape != (state_count, action_count):
        raise DataError(
            t"policy has shape {pi.shape}. Give an action for each state, "
            t"({state_count},), or the probability of each, ({state_count}, {action_count}).",
            code="policy.wrong_shape",
        )
    totals = pi.sum(axis=1)
    for state in np.flatnonzero((pi < 0).any(axis=1) | (abs(totals - 1) > TOLERANCE)):
        raise DataError(
            t"In state {state}, policy gives neither an action from 0 to {action_count - 1} "
            t"nor probabilities that sum to 1.",
            code="policy.invalid",
        )
    return pi
