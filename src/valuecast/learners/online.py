"""Learners that change the weights a step at a time: their settings, estimate and monitoring."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from valuecast.jit import compile_entry_point, helper
from valuecast.lanes import Number, Panels, store_record
from valuecast.learners.adaptive.change_detection import track_change
from valuecast.learners.adaptive.offset import FROZEN_OFFSET_DENOMINATOR
from valuecast.learners.base import Block, Learner, Problem
from valuecast.learners.divergence import (
    detect_divergence,
    record_error_magnitude,
    select_tolerance,
)
from valuecast.learners.hints import fix_column_count
from valuecast.learners.linear_weights import LinearWeights
from valuecast.learners.normalization import find_intercept
from valuecast.learners.state import STORED_FIELDS
from valuecast.learners.step_sizes import (
    Pace,
    StepSize,
    adapt_step_size,
    compute_schedule_fraction,
    create_schedule,
    scale_schedule,
)
from valuecast.learners.weights import (
    MOMENT_KEYS,
    Weights,
    apply_deferred_update,
)
from valuecast.modelfile import Tree, read_array
from valuecast.threads import get_thread_count, map_threads, split_range
from valuecast.validation import Floats, check_integer

MIN_THREADED_UPDATES = 2**18
"""The number of updates of single predictions from which the panels are split among threads."""
_ROW_RANGE_TYPES = np.uint64(0), np.uint64(0)
"""The types of a rule's start and stop. Unsigned row indices are faster."""
_STORED_ARRAYS = "weights", "traces", "update_sums"
_FIELD_INDICES = np.array([*STORED_FIELDS.values()])


@dataclass(eq=False, repr=False)
class OnlineLearner(Learner):
    """A rule of the form w += α · error · direction.

    Args:
        step_size: a number is the book's α, used as it is. A `Decay` lowers it over time. "auto"
            adapts to the scale of each feature and to changes in the values, and predicts with an
            average of recent weights.
    """

    step_size: StepSize = "auto"
    adjustable = ("step_size",)

    def __post_init__(self) -> None:
        self.pace = create_schedule(self.step_size)

    @property
    def has_trace(self) -> bool:
        return False

    def rule(self, estimate: OnlineEstimate, n_rows: int) -> tuple[Any, ...]:
        """The kernel, then its arguments between (weights, block) and (start, stop)."""
        raise NotImplementedError

    def create_estimate(self, problem: Problem) -> OnlineEstimate:
        return OnlineEstimate(problem, self)

    def format_remedy(self, squared_norm: float) -> str:
        if self.pace.automatic:
            return "Try a small numeric step_size."
        safe_step_size = min(0.1 / squared_norm, self.pace.initial / 10)
        return f'Try step_size={safe_step_size:.1g}, or step_size="auto".'


class OnlineEstimate(LinearWeights):
    def __init__(self, problem: Problem, learner: OnlineLearner, width: int | None = None) -> None:
        automatic, allows_centering = learner.pace.automatic, not learner.needs_binary
        super().__init__(problem, width, learner.has_trace, automatic, allows_centering)
        self.block_size = 2**17 if self.panels.count == 1 else 2**20
        self.reward_panels = self.panels
        """The layout of the distinct pairs of rewards and γ."""
        self.set_learner(learner)
        state = self.state
        state["gamma"] = self.panels.distribute(problem.gammas)
        state["trace"]["scale"], state["cache"]["row"] = 1.0, -1
        state["step_size"]["alpha"] = automatic and not learner.needs_binary
        state["is_safeguarded"] = automatic
        state["settings"]["is_synchronized"] = 1.0
        self._fill_padding_lanes()
        if problem.features.step_scales is not None:
            self.view.gains[...] = problem.features.step_scales
        if problem.initial is not None:
            self.set_weights(problem.initial)
            self.arrays["initial"][...] = self.arrays["weights"][:, : problem.features.n_dense]
            max_weights = abs(self.arrays["weights"]).max(axis=1)
            state["divergence"]["max_initial_weight"] = max_weights
            # Non-zero initial weights already give the values of unvisited states.
            state["offset"]["denominator"] = FROZEN_OFFSET_DENOMINATOR * (max_weights > 0)

    def _fill_padding_lanes(self) -> None:
        """The trace of a padding lane must not decay faster than those of the predictions."""
        if padding := self.n_columns - self.panels.n_predictions:
            for field in self.state["gamma"], self.state["trace"]["scale"]:
                field[-1, -padding:] = field[-1, 0]

    def set_learner(self, learner: OnlineLearner) -> None:
        self.learner, self.schedule = learner, scale_schedule(learner.pace, self.features)
        self.varying_schedule = None if learner.pace.constant else self.schedule
        """Given None, Numba compiles a rule without the code for a varying step size."""
        self._variant = *self._variant[:3], learner.pace.constant
        self._set_lane_settings(learner.pace.initial, getattr(learner, "lam", 0.0))

    def separate_lanes(self, step_sizes: Floats, lams: Floats) -> None:
        """Give each lane its own α and λ, from arrays of shape (panel, lane).

        All lanes must have the same γ, and a block's rewards must be plain numbers, the same for
        every panel. A lane's result does not depend on the other lanes, to the last bit, nor on the
        panels' width if that is above 1.
        """
        self.reward_panels = Panels(1)
        self._set_lane_settings(step_sizes, lams)
        self.state["settings"]["is_synchronized"] = 0.0

    def _set_lane_settings(self, step_size: float | Floats, lam: float | Floats) -> None:
        settings, schedule = self.state["settings"], self.schedule
        settings["step_size"], settings["lam"] = step_size, lam
        settings["trace_floor"] = 1e-13 * np.minimum(step_size, 1.0)
        overshoots = schedule.constant and step_size * self.features.n_active > 2
        loose = select_tolerance(self.has_unscaled, schedule.automatic)
        strict = select_tolerance(self.has_unscaled, schedule.automatic, strict=True)
        settings["tolerance"] = loose + overshoots * (strict - loose)

    def bind_block(self, block: Block) -> Callable[[int, int], bool]:
        block = block._replace(rewards=self.panels.columns(block.rewards))
        learn_all = self._bind(self.view, block)
        if self.panels.count == 1:
            return learn_all

        def learn(start: int, stop: int) -> bool:
            if (stop - start) * self.n_columns < MIN_THREADED_UPDATES:
                return learn_all(start, stop)
            parts = [
                self._bind(self.view._replace(first_panel=part.start, stop_panel=part.stop), block)
                for part in split_range(0, self.panels.count, get_thread_count())
            ]
            diverged: list[bool] = []
            map_threads(lambda part: diverged.append(part(start, stop)), parts)
            return any(diverged)

        return learn

    def _bind(self, view: Weights, block: Block) -> Callable[[int, int], bool]:
        rule, *settings = self.learner.rule(self, len(block.ends))
        arguments = view, block, *settings
        return partial(
            compile_entry_point(rule, self._variant, *arguments, *_ROW_RANGE_TYPES), *arguments
        )

    def flush_updates(self) -> None:
        pass

    @contextmanager
    def record_history(
        self, record_count: int, every: int, rebind: Callable[[], None]
    ) -> Iterator[Callable[[], Floats]]:
        """Record the weights after every `every` episodes. Yields a function that reads them."""
        original_view = self.view
        history = self.panels.zeros(self.panels.count, record_count, original_view.weights.shape[1])
        self.view = original_view._replace(
            history=self.panels.for_kernel(history), history_interval=int(every)
        )
        self.state["episode_count"] = 0
        rebind()
        yield partial(self.panels.gather, history)
        self.view = original_view
        rebind()

    def to_tree(self) -> Tree:
        gather, state = self.panels.gather, self.state
        numbers = state.view(np.float64).reshape(len(state), -1, self.panels.width)
        return {
            **{name: gather(self.arrays[name]).copy() for name in _STORED_ARRAYS},
            "state": dict(zip(STORED_FIELDS, gather(numbers[:, _FIELD_INDICES]), strict=True)),
            "update_count": int(state["update_count"].max()),
            "pending_steps": int(state["trace"]["pending_steps"].max()),
            **dict(zip(MOMENT_KEYS, self.view.moments[0].copy(), strict=True)),
        }

    def restore_state(self, tree: Tree) -> None:
        view, state, prediction_count = self.view, self.state, self.panels.n_predictions
        for name in _STORED_ARRAYS:
            shape = self.arrays[name].shape[1], prediction_count
            self.arrays[name][...] = self.panels.distribute(read_array(tree, name, shape))
        stacked = {"state": np.array([tree["state"][key] for key in STORED_FIELDS])}
        fields = read_array(stacked, "state", (len(STORED_FIELDS), prediction_count))
        numbers = state.view(np.float64).reshape(len(state), -1, self.panels.width)
        numbers[:, _FIELD_INDICES] = self.panels.distribute(fields)
        self._fill_padding_lanes()
        for row, key in enumerate(MOMENT_KEYS):
            view.moments[:, row] = read_array(tree, key, view.moments.shape[2:])
        state["intercept_index"] = find_intercept(view.moments[0])
        state["update_count"] = check_integer(tree["update_count"], "update_count", 0)
        state["trace"]["pending_steps"] = check_integer(tree["pending_steps"], "pending_steps", 0)
        n_dense = self.features.n_dense
        for k, traces in enumerate(self.arrays["traces"]):
            listed = n_dense + np.flatnonzero(traces[n_dense:].any(axis=1))
            view.listed[k, : len(listed)], state["trace"]["listed_count"][k] = listed, len(listed)
            view.is_listed[k, listed] = True


@helper
def specialize_shapes(
    panels: Weights, block: Block, schedule: Pace | None
) -> tuple[Weights, Block]:
    """The first two arguments of a rule, with constants for the shapes that their types imply."""
    if schedule is None:
        panels = fix_column_count(panels, "update_sums", 0)
    if len(panels.static_active_count):
        block = fix_column_count(block, "active", len(panels.static_active_count))
    return panels, block


@helper
def finish_panel(panels: Weights, w: Weights, block: Block, start: int, stop: int) -> bool:
    """Store the state of `w`, from `select_panel`, and return whether it has diverged."""
    apply_deferred_update(w, block)
    w.state.cache.row = -1
    has_diverged = detect_divergence(w, block, start, stop)
    store_record(panels.state, w.first_panel, w.state)
    return has_diverged


@helper
def monitor_update(
    w: Weights,
    schedule: Pace | None,
    block: Block,
    t: int,
    reward: Number,
    discount: Number,
    error: Number,
    value: Number,
) -> None:
    """After an update along x(t): track divergence, and adapt the automatic step size."""
    record_error_magnitude(w, reward, error)
    if schedule is not None and schedule.automatic:
        adapt_step_size(w, schedule, 1.0, error * value)
        track_change(w, schedule, block, t, error, discount)


@helper
def monitor_trace_update(
    w: Weights,
    schedule: Pace | None,
    block: Block,
    t: int,
    reward: Number,
    discount: Number,
    error: Number,
    value: Number,
    lam: Number,
    overlap: Number,
    drift: Number,
) -> None:
    """`monitor_update` for a rule with a trace. `overlap` and `drift` are 0 for TD(λ)."""
    record_error_magnitude(w, reward, error)
    if schedule is not None and schedule.automatic:
        # The alignment is the rule's own update, with each x replaced by its value.
        value_trace = w.state.step_size.value_trace + (1.0 - overlap) * value
        w.state.step_size.value_trace = discount * lam * value_trace
        alignment = (error + drift) * value_trace - drift * value
        adapt_step_size(w, schedule, compute_schedule_fraction(block, lam), alignment)
        track_change(w, schedule, block, t, error, discount)
