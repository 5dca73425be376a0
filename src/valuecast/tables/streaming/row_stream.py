"""Passing parsed rows to the predictors' streams, with the time and the rewards between them."""

import heapq
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from valuecast.automatic.timing import Timing
from valuecast.modelfile import Tree, read_array, read_as, read_number
from valuecast.modelfile.streams import restore_episode_name
from valuecast.tables.episodes.time_base import TimeBase
from valuecast.tables.episodes.timeline import FIRST_SILENCE
from valuecast.tables.predictors.forecast import Forecast
from valuecast.validation import Flags, Floats


class Row(NamedTuple):
    state: Floats
    is_missing: Flags
    amounts: Sequence[float]
    """For learning: each target's signal or reward, or NaN."""
    time: float
    clock: float | None
    age: float
    """In steps, or NaN."""
    stop: float | None
    """Until when its episode is known to be observed. It terminates then, if `terminates`."""
    terminates: bool
    reward: float = math.nan
    """As an input of later rows."""


@dataclass
class OpenEpisode:
    """An episode's latest row."""

    index: int
    """The row's number in the stream."""
    state: Floats
    amounts: list[float | None]
    start_time: float
    time: float
    clock: float | None
    stop: float | None
    terminates: bool
    silence: float = 0.0
    """The steps from the row to the latest silent row that has been learned from."""

    @classmethod
    def from_tree(cls, tree: Tree, width: int) -> Self:
        for name in ("start_time", "time", "silence"):
            read_number(tree, name)
        fields = {name: value for name, value in tree.items() if name != "name"}
        return read_as(cls, fields | {"state": read_array(tree, "state", (width,))})


class RowStream:
    """Both `TableStream` and the replay of a log go through it, so they agree.

    An episode that falls silent sends no row to learn from. So as the times of other episodes'
    rows pass, it gets the silent rows that a fit would give it.
    """

    def __init__(
        self,
        forecasts: Sequence[Forecast],
        time_base: TimeBase | None,
        keep_learning: bool,
        is_observed_to_end: bool,
    ) -> None:
        self.streams = [forecast.predictor.stream(keep_learning) for forecast in forecasts]
        self.episodes: dict[Hashable, OpenEpisode] = {}
        self._targets = [forecast.target for forecast in forecasts]
        self._time_base, self._keep_learning = time_base, keep_learning
        self._spacing = time_base.spacing if time_base else "scheduled"
        self._is_observed_to_end = is_observed_to_end
        self._has_silent_rows = keep_learning and all(f.has_silent_rows for f in forecasts)
        self._row_count = 0
        self._events: list[tuple[float, int, Hashable]] = []
        """A heap of the time of each episode's next silent row or termination."""

    def push_row(self, name: Hashable, row: Row) -> list[float]:
        """The value of `row` for each target."""
        self.advance_time(row.time)
        last, time_base, elapsed, age = self.episodes.get(name), self._time_base, 1.0, row.age
        if last and last.terminates and last.stop is not None and row.time >= last.stop:
            self.end_episode(name, terminated=True)
            last = None
        if time_base and last and time_base.step != row.time - last.time:
            elapsed = float(time_base.convert_to_steps(row.time - last.time))
        elif time_base and not last and math.isnan(age):
            age = float(time_base.compute_first_ages(row.time))
        values = self._push_state(name, row, elapsed, age, is_silent=False)

        amounts = [None if math.isnan(amount) else amount for amount in row.amounts]
        for k, target in enumerate(self._targets[: len(amounts)]):
            if target.signal and amounts[k] is None:
                amounts[k] = last.amounts[k] if last else target.signal.fill
        start_time = last.start_time if last else row.time
        self.episodes[name] = OpenEpisode(
            self._row_count,
            row.state,
            amounts,
            start_time,
            row.time,
            row.clock,
            row.stop,
            row.terminates,
        )
        self._row_count += 1
        self._schedule_event(name)
        return values

    def end_episode(self, name: Hashable, terminated: bool) -> None:
        last, duration = self.episodes.pop(name), 0.0
        if self._time_base and last.stop is not None:
            duration = float(self._time_base.convert_to_steps(last.stop - last.time)) - last.silence
        for k, (stream, target) in enumerate(zip(self.streams, self._targets, strict=True)):
            reward = None
            if terminated and self._keep_learning and not target.has_signal:
                amount = 0.0 if last.silence else last.amounts[k] or 0.0
                reward = float(target.compute_final_rewards(amount, duration))
            stream.end(name, reward)

    def advance_time(self, time: float) -> None:
        """Learn from the silences and terminations before `time`."""
        while self._events and self._events[0][0] < time:
            event_time, index, name = heapq.heappop(self._events)
            if not (last := self.episodes.get(name)) or last.index != index:
                continue
            if event_time == last.stop:
                self.end_episode(name, terminated=True)
                continue
            silence = 2 * last.silence or FIRST_SILENCE
            clock = None if last.clock is None else last.clock + event_time - last.time
            is_missing, amounts = np.ones(len(last.state), bool), [0.0] * len(self.streams)
            row = Row(last.state, is_missing, amounts, event_time, clock, math.nan, None, False)
            self._push_state(name, row, silence, math.nan, is_silent=True)
            last.silence = silence
            self._schedule_event(name)

    def get_state(self) -> Tree:
        return {
            "episodes": [{"name": name, **vars(last)} for name, last in self.episodes.items()],
            "predictors": [stream.get_state() for stream in self.streams],
        }

    def restore_state(self, tree: Tree, width: int) -> None:
        for stream, state in zip(self.streams, tree["predictors"], strict=True):
            stream.restore_state(state)
        for stored in tree["episodes"]:
            name, last = restore_episode_name(stored["name"]), OpenEpisode.from_tree(stored, width)
            if len(last.amounts) != len(self.streams) * self._keep_learning or last.silence < 0:
                raise ValueError("an episode does not match its model")
            self.episodes[name], self._row_count = last, max(self._row_count, last.index + 1)
            self._schedule_event(name)

    def _schedule_event(self, name: Hashable) -> None:
        last, time_base = self.episodes[name], self._time_base
        if not (self._keep_learning and time_base):
            return
        observed_until = last.time if last.stop is None else last.stop
        if self._is_observed_to_end:
            observed_until = last.time + (time_base.max_gap or math.inf)
        time = last.time + (2 * last.silence or FIRST_SILENCE) * time_base.step
        if self._has_silent_rows and time < observed_until:
            heapq.heappush(self._events, (time, last.index, name))
        elif last.terminates and last.stop is not None:
            heapq.heappush(self._events, (last.stop, last.index, name))

    def _push_state(
        self, name: Hashable, row: Row, elapsed: float, age: float, is_silent: bool
    ) -> list[float]:
        timing, is_irregular = None, self._spacing == "irregular"
        has_missing = self._spacing != "scheduled" and row.is_missing.any()
        if is_irregular or has_missing or elapsed != 1 or not math.isnan(age):
            is_missing = row.is_missing[None] if has_missing else None
            silent_mask = np.array([is_silent]) if is_irregular else None
            timing = Timing(
                np.array([elapsed]),
                np.array([age]),
                is_missing,
                silent_mask,
                np.array([row.reward]),
            )
        values, last = [], self.episodes.get(name)
        for k, stream in enumerate(self.streams):
            reward, discount = None, 1.0
            if self._keep_learning and last and elapsed >= last.silence:
                reward, discount = self._compute_transition(k, last, row, elapsed - last.silence)
            values.append(
                stream.push(
                    row.state,
                    row.clock,
                    episode=name,
                    reward=reward,
                    discount=discount,
                    timing=timing,
                )
            )
        return values

    def _compute_transition(
        self, k: int, last: OpenEpisode, row: Row, duration: float
    ) -> tuple[float | None, float]:
        """The reward of target `k`, if it is known, and the factor on γ."""
        target = self._targets[k]
        amount = 0.0 if last.silence and not target.has_signal else last.amounts[k]
        if amount is None or target.compute_gap_weights(duration):
            return None, 1.0
        reward = float(target.compute_rewards(amount, row.amounts[k], duration))
        discount = float(target.discounting.compute_factors(duration))
        return None if math.isnan(reward) else reward, discount
