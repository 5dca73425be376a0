"""Learning and scoring groups of packed settings, on experience and features that they share."""

from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache, partial
from itertools import groupby
from typing import Any

import numba
import numpy as np

from valuecast.experiments.kernels import CALL_FIELD_COUNT, find_window, plan_calls, run_calls
from valuecast.experiments.packing import LaneGroup
from valuecast.experiments.source import Batch, FeatureTable, Source, Targets, get_row_size
from valuecast.jit import compile_entry_point
from valuecast.learners.base import Block, Problem
from valuecast.learners.online import OnlineEstimate
from valuecast.models.buffer import MAX_BLOCK_ROWS
from valuecast.validation import Floats, Indices, Ints

WINDOW_ENTRIES = 2**20
"""The number of feature values that are computed at a time."""
MAX_WINDOW_ROWS = 2**17

_RULE_ADDRESSES: dict[Hashable, int] = {}


def compute_lane_errors(
    source: Source, passes: int, groups: Sequence[LaneGroup], runs: Ints
) -> Floats:
    """The errors of the groups' settings, in order: (runs, points, settings)."""
    runners_by_table = {}
    for _, members in groupby(groups, lambda group: id(group.features)):
        runners = [_LaneRunner(group, len(runs), source.point_count, passes) for group in members]
        runners_by_table[FeatureTable(runners[0].group.features, source.states)] = runners
    bind_targets, first_point = cache(source.bind_targets), 0
    for batch in source.generate_batches(runs):
        for table, runners in runners_by_table.items():
            get_features = lru_cache(1)(partial(_gather_window, table, batch))
            gammas = {runner.group.gamma for runner in runners}
            targets = {gamma: bind_targets(table, gamma)(batch) for gamma in gammas}
            for runner in runners:
                runner.learn_batch(batch, get_features, targets[runner.group.gamma], first_point)
        first_point += len(batch.bounds) - 1
    columns = [runner.get_errors() for runners in runners_by_table.values() for runner in runners]
    return np.concatenate(columns, axis=1).reshape(len(runs), source.point_count, -1)


def _gather_window(table: FeatureTable, batch: Batch, start: int, stop: int) -> tuple[Any, Any]:
    return table.gather_rows(batch.indices[start:stop])


class _LaneRunner:
    """One estimate with a lane for each setting of a group, which is reset for each run."""

    def __init__(self, group: LaneGroup, run_count: int, point_count: int, passes: int) -> None:
        self.group, self._point_count, self._passes = group, point_count, passes
        # Padding lanes repeat the last setting.
        lanes = np.arange(group.panel_count * group.width).reshape(-1, group.width)
        problem = Problem(group.features, np.full(lanes.size, group.gamma), group.initial_weights)
        self._estimate = estimate = OnlineEstimate(problem, group.learner, group.width)
        estimate.separate_lanes(
            group.step_sizes.take(lanes, mode="clip"), group.lams.take(lanes, mode="clip")
        )
        arrays = [array for array in estimate.view if isinstance(array, np.ndarray)]
        self._state = tuple(np.frombuffer(array, np.uint8) for array in arrays)
        self._initial_state = tuple(map(np.ndarray.copy, self._state))
        self._weights = estimate.panels.zeros(group.features.n_features)
        self._errors = estimate.panels.zeros(run_count * point_count, group.panel_count)
        row_size = get_row_size(group.features) + 1
        # As in the `Driver` of a separate fit, so that divergence is tested at the same rows.
        self._block_rows = min(max(2**17 // row_size, 32), MAX_BLOCK_ROWS)
        self._window_rows = min(WINDOW_ENTRIES // row_size, MAX_WINDOW_ROWS)
        self._rule: tuple[Any, ...] = ()
        self._rule_capacity = 0

    def learn_batch(
        self,
        batch: Batch,
        get_features: Callable[[int, int], tuple[Floats, Indices]],
        targets: Targets,
        first_point: int,
    ) -> None:
        """`get_features` returns those of a range of the batch's rows."""
        capacity = self._passes * (len(batch.bounds) + len(batch.ends) // self._block_rows)
        calls, lookahead = np.empty((capacity, CALL_FIELD_COUNT), int), self.group.learner.lookahead
        plan = batch.ends, batch.bounds, self._passes, self._block_rows, lookahead
        calls = calls[: plan_calls(*plan, calls)]
        while len(calls):
            count, start, stop = find_window(calls, self._window_rows)
            rewards = self._share_rewards(batch.rewards[start:stop])
            discounts, ends = batch.discounts[start:stop], batch.ends[start:stop]
            block = Block(*get_features(start, stop), rewards, discounts, ends)
            self._run_calls(block, calls[:count], start, targets, first_point)
            calls = calls[count:]

    def get_errors(self) -> Floats:
        """(runs · points, settings), with NaN from the point at which a lane diverged."""
        return self._errors.reshape(len(self._errors), -1)[:, : len(self.group.indices)]

    def _share_rewards(self, rewards: Floats) -> Floats:
        """A column for each panel. For `Lanes`, they are all in the same memory."""
        if self.group.width == 1:  # The type of a separate fit, whose kernel then serves.
            return np.column_stack([rewards] * self.group.panel_count)
        # A second column keeps the array's type the same for any number of panels.
        return np.ndarray((len(rewards), self.group.panel_count + 1), float, rewards, 0, (8, 0))

    def _run_calls(
        self, block: Block, calls: Ints, first_row: int, targets: Targets, first_point: int
    ) -> None:
        estimate, for_kernel = self._estimate, self._estimate.panels.for_kernel
        if len(block.ends) > self._rule_capacity:
            self._rule_capacity = len(block.ends)
            self._rule = self.group.learner.rule(estimate, self._rule_capacity)
        rule, *settings = self._rule
        rule_arguments, variant = (estimate.view, block, *settings), (rule, estimate._variant)
        if variant not in _RULE_ADDRESSES:
            _RULE_ADDRESSES[variant] = _compile_rule(rule, rule_arguments)
        arguments = (
            *(_RULE_ADDRESSES[variant], rule_arguments, calls, first_row),
            *(first_point, self._point_count, self._state, self._initial_state),
            *(targets, for_kernel(self._weights), for_kernel(self._errors)),
        )
        compile_entry_point(run_calls, variant, *arguments)(*arguments)


def _compile_rule(rule: Any, arguments: tuple[Any, ...]) -> int:
    """The address of the rule's machine code for these arguments and an unsigned row range."""
    signature = *map(numba.typeof, arguments), numba.uint64, numba.uint64
    rule.compile(signature)
    compiled = rule.overloads[signature]
    return int(compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name))
