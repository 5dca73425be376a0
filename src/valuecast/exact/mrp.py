"""A finite Markov reward process: a task small enough for its true values to be known."""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import csr_array, diags_array, hstack

from valuecast.diagnostics import format_option
from valuecast.errors import DataError, SettingError
from valuecast.exact import arguments
from valuecast.exact.alias_table import AliasTable, build_alias_table
from valuecast.exact.analysis import Analysis, compute_analysis
from valuecast.exact.occupancy import Occupancy
from valuecast.exact.sampling import UNLIMITED, Limits, Seed, sample_trajectories
from valuecast.exact.solve import create_solver
from valuecast.exact.toy_text import Policy, read_transition_table
from valuecast.trajectories import Trajectories
from valuecast.validation import Flags, Floats, as_states, as_vector, check_integer, check_number

type Weighting = Literal["on-policy", "uniform"] | ArrayLike

MAX_STEPS = 10**9
"""Per sample, which takes at least 25 bytes per step."""


class MRP:
    """A finite Markov reward process: a task, together with the policy that is followed in it.

    Args:
        transitions: (n, n) probabilities of moving, dense or sparse. A terminal state has no row;
            or, if there are no `exits`, it is absorbing and has a reward of 0.
        rewards: the reward for leaving each state, (n,), or for each move, (n, n).
        start: the probability of starting in each state, or the index of the one starting state.
        states: (n, d), the observation of each state. By default, the column 0..n-1.
        exits: (n, k) probabilities of k ways to terminate. With them, each row sums to 1.
        exit_rewards: (k,) or (n, k), the reward on termination, in place of `rewards`. By default,
            the reward for leaving its state, or 0 if rewards belong to moves.

    The arrays are copied, and kept as attributes of the same names. They cannot be changed,
    because results are cached.
    """

    def __init__(
        self,
        transitions: Any,
        rewards: Any,
        start: ArrayLike,
        states: ArrayLike | None = None,
        exits: ArrayLike | None = None,
        exit_rewards: ArrayLike | None = None,
    ) -> None:
        self.transitions, self.exits = arguments.as_probabilities(transitions, exits)
        self.n_states = n = len(self.exits)
        self.start = arguments.as_start_distribution(start, n)
        self.states: Floats = as_states(np.arange(n) if states is None else states).copy()
        if (row_count := len(self.states)) != n:
            raise DataError(
                t"states has {row_count} rows, but transitions has {n}.", code="states.wrong_length"
            )
        self.rewards = arguments.as_rewards(rewards, n)
        ones = np.ones(self.exits.shape[1])
        if isinstance(self.rewards, csr_array):
            leaving_rewards = np.zeros(n)
            move_rewards = (self.transitions * self.rewards).sum(axis=1)
        else:
            leaving_rewards, move_rewards = self.rewards, (1 - self.exits @ ones) * self.rewards
        self.exit_rewards = (
            np.outer(leaving_rewards, ones)
            if exit_rewards is None
            else arguments.as_exit_rewards(exit_rewards, self.exits)
        )
        self.expected_rewards: Floats = move_rewards + (self.exits * self.exit_rewards) @ ones
        # A chain without rewards keeps its absorbing states, to expose its limiting distribution.
        may_absorb = exits is None and self.expected_rewards.any()
        self._is_absorbing: Flags = may_absorb & (self.expected_rewards == 0)
        if self._is_absorbing.any():
            self._is_absorbing &= self.transitions.diagonal() == 1
        self._cached_values: tuple[float, Floats] | None = None
        for array in self.transitions, self.rewards, self.start, self.exits, self.exit_rewards:
            (array.data if isinstance(array, csr_array) else array).flags.writeable = False

    @classmethod
    def from_gymnasium(cls, env: Any, policy: Policy = None) -> Self:
        """From the table of a toy-text environment, such as FrozenLake, CliffWalking or Taxi.

        State s has row s, and a terminal state has value 0.

        Args:
            env: the environment. Its wrappers, including the time limit, are ignored.
            policy: each state's action, or each action's probability, as an array or as a
                function of the state. By default all actions are equally likely.
        """
        sources, targets, probabilities, rewards, start = read_transition_table(env, policy)
        n = len(start)
        table = csr_array((probabilities, (sources, targets)), (n, n + 1))
        mean_rewards = np.bincount(sources, probabilities * rewards, n)
        mrp = cls(table[:, :n], mean_rewards, start, exits=table[:, n:].toarray())
        # Two actions can give one transition different rewards, which a matrix cannot represent.
        indptr = np.searchsorted(sources, np.arange(n + 1))
        mrp._alias_table = build_alias_table(indptr, targets, probabilities, rewards, mrp.start)
        return mrp

    @cached_property
    def moves(self) -> csr_array:
        """P in the book's equations: the `transitions` that do not lead to a terminal state."""
        if not self._is_absorbing.any():
            return self.transitions
        return csr_array(self.transitions @ diags_array(1.0 * ~self._is_absorbing))

    @property
    def episodic(self) -> bool:
        """Whether every episode terminates. If not, the task is continuing."""
        return self._occupancy.is_episodic

    @cached_property
    def mean_length(self) -> float:
        """The expected number of steps in an episode: infinite in a continuing task."""
        return float(self._occupancy.visit_counts.sum()) if self.episodic else np.inf

    def values(self, gamma: float) -> Floats:
        """The true value of each state: the solution of v = r + γPv.

        Args:
            gamma: from 0 to 1. With 1, an episode from any state must terminate with probability 1.
        """
        return self._get_values(gamma).copy()

    def backup(self, values: ArrayLike, gamma: float) -> Floats:
        """Dynamic programming's target for each state, E[R + γv(S′)], given each state's value."""
        next_values: Floats = self.moves @ as_vector(values, self.n_states, "values")
        return self.expected_rewards + check_number(gamma, "gamma", 0, 1) * next_values

    def distribution(self, gamma: float = 1.0) -> Floats:
        """The on-policy distribution μ: the fraction of time that is spent in each state.

        In an episodic task this is each state's fraction of the expected visits. In a continuing
        one it is the long-run fraction, given the start distribution. A `gamma` below 1 treats
        discounting as a probability of terminating, which learners' updates do not.
        """
        if check_number(gamma, "gamma", 0, 1) == 1:
            return self._occupancy.distribution.copy()
        counts = self._occupancy.compute_visits(float(gamma))
        return counts / float(counts.sum())

    def shares(self, weighting: Weighting = "on-policy") -> Floats:
        """Each state's weight in VE, normalized: μ, uniform, or the weights given."""
        return self._get_state_weights(weighting).copy()

    def estimates(self, model: Any) -> Floats:
        """A number for each state: from a model, from a function of the states, or as given."""
        predict = getattr(model, "predict", model)
        estimates = predict(self.states) if callable(predict) else predict
        return as_vector(estimates, self.n_states, "the estimates")

    def value_error(
        self, model: Any, weighting: Weighting = "on-policy", *, gamma: float | None = None
    ) -> float:
        """VE = Σ μ(s) [v(s) − v̂(s)]², the mean squared value error (equation 9.1).

        Args:
            model: a model with one γ. With `gamma`, also a function of the states, or an estimate
                for each state.
            weighting: "on-policy" for μ, "uniform", or a weight for each state.
            gamma: the γ of the true values. By default, the model's.
        """
        discount = (
            getattr(model, "gamma_", getattr(model, "gamma", None)) if gamma is None else gamma
        )
        if discount is None:
            raise SettingError(
                t"These estimates have no gamma of their own. "
                t"Pass {format_option('gamma')} as well.",
                code="gamma.missing",
            )
        errors = self._get_values(discount) - self.estimates(model)
        return float(self._get_state_weights(weighting) @ np.square(errors, out=errors))

    def analyze(self, features: Any, gamma: float, lam: float = 0.0) -> Analysis:
        """The TD(λ) fixed point and the best weights for a feature map, with the error of each.

        Args:
            features: a feature map, your own function of an (n, d) array, or the matrix X itself,
                with a row for each state.
            gamma: the discount γ.
            lam: λ, from 0 for TD(0) to 1 for Monte Carlo.
        """
        return compute_analysis(self, features, gamma, lam)

    def sample(
        self,
        n_episodes: int | None = None,
        n_steps: int | None = None,
        seed: Seed = None,
        *,
        max_length: int | None = None,
    ) -> Trajectories:
        """Experience, up to whichever limit comes first. An unfinished episode is truncated.

        Args:
            n_episodes: the maximum number of episodes.
            n_steps: the maximum number of transitions.
            seed: any seed that NumPy accepts. With the same seed, a shorter sample is a prefix of
                a longer one.
            max_length: truncate episodes after this many steps.
        """
        limits = self._parse_limits(n_episodes, n_steps, max_length)
        return sample_trajectories(self._alias_table, self.states, seed, limits)

    def _parse_limits(
        self, n_episodes: int | None, n_steps: int | None, max_length: int | None
    ) -> Limits:
        if n_episodes is None and n_steps is None:
            raise SettingError(
                t"Specify how much to sample: give {format_option('n_episodes')}, "
                t"{format_option('n_steps')} or both.",
                code="sample.no_limit",
            )
        episode_limit = _parse_limit(n_episodes, "n_episodes", MAX_STEPS)
        step_limit = _parse_limit(n_steps, "n_steps", MAX_STEPS)
        if n_steps is None:
            self.check_length(episode_limit, max_length)
        return Limits(episode_limit, step_limit, _parse_limit(max_length, "max_length", UNLIMITED))

    def check_length(self, n_episodes: int, max_length: int | None = None) -> float:
        """An upper bound on the mean episode length. Raises if the sample would be too large."""
        length = min(self.mean_length, _parse_limit(max_length, "max_length", UNLIMITED))
        if not self.episodic and max_length is None:
            raise SettingError(
                t"An episode of this process may never terminate. Truncate episodes with "
                t"{format_option('max_length')}, or sample a number of steps with "
                t"{format_option('n_steps')}.",
                code="sample.unbounded",
            )
        if (step_count := n_episodes * length) > MAX_STEPS:
            raise SettingError(
                t"{n_episodes:,} episodes would take about {step_count:.2g} steps, and a sample "
                t"holds at most {MAX_STEPS:,}. Ask for fewer, or set "
                t"{format_option('max_length')}.",
                code="sample.too_large",
            )
        return length

    def _get_values(self, gamma: float) -> Floats:
        """The cached array of the last `gamma`, which the caller must not modify."""
        gamma, cached = check_number(gamma, "gamma", 0, 1), self._cached_values
        if cached is None or cached[0] != gamma:
            for row in np.flatnonzero(self._occupancy.is_recurrent) if gamma == 1 else ():
                raise SettingError(
                    t"With gamma = 1 every episode must terminate, but none does from the state in "
                    t"row {row}. Use a gamma below 1, or put the probability of terminating in "
                    t"exits.",
                    code="gamma.undiscounted_recurrence",
                )
            cached = gamma, create_solver(self.moves, gamma)(self.expected_rewards)
            self._cached_values = cached
        return cached[1]

    def _get_state_weights(self, weighting: Weighting) -> Floats:
        if not isinstance(weighting, str):
            return arguments.as_distribution(weighting, self.n_states, "weighting")
        if weighting == "on-policy":
            return self._occupancy.distribution
        if weighting == "uniform":
            return np.full(self.n_states, 1 / self.n_states)
        raise SettingError(
            t'weighting is {weighting!r}. Use "on-policy", "uniform", or a weight for each state.',
            code="weighting.unknown",
        )

    @cached_property
    def _occupancy(self) -> Occupancy:
        can_exit = self.exits @ np.ones(self.exits.shape[1]) > 0
        if self._is_absorbing.any():
            can_exit = self.transitions @ self._is_absorbing > 0
        return Occupancy(self.moves, self.start, can_exit)

    @cached_property
    def _alias_table(self) -> AliasTable:
        n, has_move_rewards = self.n_states, isinstance(self.rewards, csr_array)
        table = hstack([self.transitions, csr_array(self.exits)], format="csr")
        rows, columns = np.repeat(np.arange(n), np.diff(table.indptr)), table.indices
        targets, is_exit = np.minimum(columns, n), columns >= n
        rewards: Any = self.rewards[rows, targets % n] if has_move_rewards else self.rewards[rows]
        rewards[is_exit] = self.exit_rewards[rows[is_exit], columns[is_exit] - n]
        targets[np.append(self._is_absorbing, False)[targets]] = n
        return build_alias_table(table.indptr, targets, table.data, rewards, self.start)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self) and not name.startswith("_"):
            raise SettingError(
                t"An MRP's {name} cannot be changed. Make another MRP instead.",
                code="mrp.immutable",
            )
        super().__setattr__(name, value)

    def __repr__(self) -> str:
        return f"<MRP: {self.n_states:,} states, {'episodic' if self.episodic else 'continuing'}>"


def _parse_limit(count: int | None, name: str, maximum: int) -> int:
    return UNLIMITED if count is None else check_integer(count, name, 1, maximum)
