"""The class that every model learns from."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError, SettingError
from valuecast.trajectories.columns import DiscreteColumn, as_discounts, as_rewards
from valuecast.trajectories.episodes import Episodes, read_episodes
from valuecast.trajectories.rows import (
    CUT_OFF,
    TERMINATED,
    End,
    Ends,
    RowArrays,
    compute_idle_mask,
    create_rows,
)
from valuecast.trajectories.transitions import OuterIds, read_transitions
from valuecast.validation import Floats, Ints, as_states, as_vector


class Trajectories:
    """Episodes of states and rewards. `len` counts transitions, and a slice selects some.

    The constructor takes the rows as they are stored. The `from_` methods are usually simpler.
    All of them copy their arrays, so that later changes to the originals cannot undo the checks.

    Args:
        states: (n, d), or (n,) if a state is one number.
        rewards: the reward for leaving each row: (n,), or (n, K) for K predictions.
        ends: an `End` for each row.
        discounts: for each row, a factor from 0 to 1 that multiplies the model's γ.

    Attributes:
        states, rewards, ends, discounts: a row for each state that is not terminal.
        n_terminated: how many episodes terminated.
        n_seams: how many were cut off because a state was not the previous next state.
        is_open: whether the last episode has not ended, so that `partial_fit` can continue it.
        discrete_columns: (column, start, size) for each column of `states` that the observation
            space declares discrete. A `NeuralValue` encodes these one-hot by default.
    """

    states: Floats
    rewards: Floats
    ends: Ends
    discounts: Floats
    n_terminated: int
    is_open: bool
    _n_idle: int
    n_seams = 0
    discrete_columns: tuple[DiscreteColumn, ...] = ()
    outer_ids: OuterIds = (None, None)
    """The ids of the first and last episodes, if given. `partial_fit` matches chunks by them."""

    def __init__(
        self,
        states: ArrayLike,
        rewards: ArrayLike,
        ends: ArrayLike,
        *,
        discounts: ArrayLike | None = None,
    ) -> None:
        rows = as_states(states).copy()
        codes = as_vector(ends, len(rows), "ends")
        if not ((codes == 0) | (codes == TERMINATED) | (codes == CUT_OFF)).all():
            raise DataError(
                t"ends must hold only End.NONE, End.TERMINATED and End.CUT_OFF.",
                code="ends.unknown_value",
            )
        reward_rows = as_rewards(rewards, len(rows)).copy()
        factors = None if discounts is None else as_discounts(discounts, len(rows)).copy()
        self._set_rows(create_rows(rows, reward_rows, codes.astype(np.uint8), factors))

    @classmethod
    def from_episodes(
        cls,
        states: Episodes,
        rewards: Episodes,
        terminated: ArrayLike,
        *,
        discounts: Episodes | None = None,
    ) -> Self:
        """From whole episodes, in lists or, if they are equally long, in arrays.

        Args:
            states: for each episode of T steps, its T + 1 states.
            rewards: for each episode, (T,) or (T, K).
            terminated: a flag for each episode, or one for all. The others were cut off.
            discounts: for each episode, T factors that multiply the model's γ.
        """
        return cls._from_rows(read_episodes(states, rewards, terminated, discounts))

    @classmethod
    def from_transitions(
        cls,
        states: ArrayLike,
        rewards: ArrayLike,
        next_states: ArrayLike,
        terminated: ArrayLike,
        truncated: ArrayLike | None = None,
        *,
        episode: ArrayLike | None = None,
        discounts: ArrayLike | None = None,
    ) -> Self:
        """From transitions in the order that they happened.

        A transition whose state is not the previous one's next state cuts the episode off. If the
        last transition has no flag, its episode is left open: `partial_fit` can continue it.

        Args:
            states, next_states: (n, d), or (n,) if a state is one number. After a termination, the
                next state may be None or NaN.
            rewards: (n,), or (n, K) for K predictions.
            terminated, truncated: a flag for each transition. `terminated` takes precedence.
            episode: an id for each transition, which separates interleaved episodes.
            discounts: for each transition, a factor from 0 to 1 that multiplies the model's γ.
        """
        parsed = read_transitions(
            states, rewards, next_states, terminated, truncated, episode, discounts
        )
        data = cls._from_rows(parsed.rows)
        data.n_seams, data.outer_ids = parsed.seam_count, parsed.outer_ids
        return data

    @classmethod
    def from_examples(cls, states: ArrayLike, targets: ArrayLike) -> Self:
        """From supervised pairs. Each is a one-step episode whose reward is the target."""
        rows = as_states(states).copy()
        reward_rows = as_rewards(targets, len(rows), "targets").copy()
        return cls.from_validated(rows, reward_rows, np.full(len(rows), TERMINATED, np.uint8))

    @classmethod
    def concatenate(cls, parts: Sequence[Trajectories]) -> Self:
        """One after another. An episode that a part leaves open is cut off, except in the last."""
        if len({(part.states.shape[1:], part.rewards.shape[1:]) for part in parts}) != 1:
            raise DataError(
                t"Give one or more parts, whose states and rewards are equally wide.",
                code="parts.shape_mismatch",
            )
        rows = RowArrays(*map(np.concatenate, zip(*(part._rows for part in parts), strict=True)))
        boundaries = np.cumsum([len(part.ends) for part in parts]) - 1
        boundaries = boundaries[(boundaries >= 0) & (boundaries < len(rows.ends) - 1)]
        rows.ends[boundaries[rows.ends[boundaries] == 0]] = CUT_OFF
        data = cls._from_rows(rows)
        data.n_seams = sum(part.n_seams for part in parts)
        data.discrete_columns = tuple(
            column
            for column in parts[0].discrete_columns
            if all(column in part.discrete_columns for part in parts)
        )
        return data

    @classmethod
    def from_validated(
        cls, states: Floats, rewards: Floats, ends: Ends, discounts: Floats | None = None
    ) -> Self:
        """Wrap stored rows without copying or validating them. Kernels assume they are valid."""
        return cls._from_rows(create_rows(states, rewards, ends, discounts))

    @classmethod
    def _from_rows(cls, rows: RowArrays) -> Self:
        data = cls.__new__(cls)
        data._set_rows(rows)
        return data

    def _set_rows(self, rows: RowArrays) -> None:
        ends = rows.ends
        ends.setflags(write=False)  # Kernels index by `ends` without bounds checks.
        is_open = bool(len(ends)) and not ends[-1]
        n_terminated = int(np.count_nonzero(ends == TERMINATED))
        idle_count = int(np.count_nonzero(ends)) - n_terminated + is_open
        vars(self).update(
            rows._asdict(), is_open=is_open, n_terminated=n_terminated, _n_idle=idle_count
        )

    def __setattr__(self, name: str, value: Any) -> None:
        if name in RowArrays._fields and value is not getattr(self, name):
            raise AttributeError(
                f"New {name} must be checked, so make new data of them: "
                "Trajectories(states, rewards, ends, discounts=discounts)."
            )
        super().__setattr__(name, value)

    @property
    def _rows(self) -> RowArrays:
        return RowArrays(self.states, self.rewards, self.ends, self.discounts)

    @property
    def n_episodes(self) -> int:
        """How many episodes there are, an open one included."""
        return self.n_terminated + self._n_idle

    @cached_property
    def end_rows(self) -> Ints:
        """The last row of each episode that has ended."""
        return np.asarray(self.ends.astype(bool).nonzero()[0])

    @cached_property
    def transition_rows(self) -> Ints:
        """The row that each transition leaves."""
        return np.flatnonzero(~compute_idle_mask(self.ends))

    @cached_property
    def stops(self) -> Ints:
        """For each episode that has ended, the n for which `data[:n]` ends with it."""
        return self.transition_rows.searchsorted(self.end_rows, "right")

    def __len__(self) -> int:
        return len(self.ends) - self._n_idle

    def __getitem__(self, span: slice) -> Self:
        """Consecutive transitions. If they stop inside an episode, it is left open."""
        if not isinstance(span, slice) or span.step not in (None, 1):
            raise SettingError(
                t"Select consecutive transitions with a slice, such as data[:1000].",
                code="slice.invalid",
            )
        selected = self.transition_rows[span]
        start, stop = (int(selected[0]), int(selected[-1]) + 1) if len(selected) else (0, 0)
        needs_next_state = stop > 0 and not self.ends[stop - 1]
        arrays: list[Any] = [array[start : stop + needs_next_state].copy() for array in self._rows]
        rows = RowArrays(*arrays)
        if needs_next_state and rows.ends[-1] != CUT_OFF:
            rows.rewards[-1], rows.ends[-1], rows.discounts[-1] = 0.0, End.NONE, 1.0
        part = self._from_rows(rows)
        part.discrete_columns = self.discrete_columns
        if self.n_seams:  # Seam positions are not stored, so the count is prorated.
            part.n_seams = self.n_seams * part._n_idle // self._n_idle
        return part

    def __array__(self, *arguments: Any, **options: Any) -> NoReturn:
        raise TypeError("these are Trajectories, whose states are in .states")

    def __repr__(self) -> str:
        return (
            f"<Trajectories: {len(self):,} transitions in {self.n_episodes:,} episodes "
            f"({self.n_terminated:,} terminated), states of width {self.states.shape[1]}>"
        )
