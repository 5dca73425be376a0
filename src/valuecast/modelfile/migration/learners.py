"""The learned state of a linear model in format 1."""

import numpy as np

from valuecast.modelfile.tree import Tree

_ESTIMATE_KEYS = {
    "lags": "update_sums",
    "registers": "state",
    "updates": "update_count",
    "unfolded": "pending_steps",
    "energies": "square_sums",
    "levels": "max_mean_squares",
    "spreads": "deviation_sums",
    "eligible": "active_sets",
    "resting": "inactive",
}
_STATE_KEYS = {
    "scale": "trace.scale",
    "credit": "trace.pending_coefficient",
    "lag_credit": "average.pending_coefficient",
    "pace": "step_size.alpha",
    "norm_sum": "step_size.norm_sum",
    "push": "step_size.alignment",
    "pushes": "step_size.alignment_sum",
    "push_squares": "step_size.alignment_variance",
    "value_trace": "step_size.value_trace",
    "pile": "step_size.max_trace_overlap",
    "largest_error": "divergence.max_error",
    "largest_reward": "divergence.max_reward",
    "largest_initial": "divergence.max_initial_weight",
    "initial_reach": "divergence.max_initial_value",
    "terminated_at": "divergence.termination_index",
    "longest_run": "divergence.max_episode_length",
}
_ZERO_STATE_KEYS = (
    # Early files lack these six. The step size then follows its schedule.
    "step_size.alpha", "step_size.alignment", "step_size.alignment_sum",
    "step_size.alignment_variance", "step_size.value_trace", "step_size.max_trace_overlap",
    "is_safeguarded", "step_size.mean_rate", "average.restart_index", "divergence.reward_sum",
    "divergence.max_reward_sum", "offset.trace", "offset.numerator", "offset.variance",
    "offset.average_numerator", "offset.average_denominator", "change.squared_error_sum",
    "change.window_horizons", "change.window_sum", "change.window_count",
    "change.mean_displacement", "change.min_displacement", "change.evidence",
    "change.evidence_start",
)  # fmt: skip


def migrate_linear_state(learned: Tree, settings: Tree) -> Tree:
    if settings["learner"]["class"] == "LSTD":
        return learned
    estimate = _rename_keys(learned["estimate"], _ESTIMATE_KEYS)
    zeros = np.zeros_like(estimate["state"]["gamma"])
    state = dict.fromkeys(_ZERO_STATE_KEYS, zeros) | _rename_keys(estimate["state"], _STATE_KEYS)
    # The offset stays 0, and no window of change detection ever closes.
    state |= {"offset.denominator": zeros + 1e100, "change.window_start": zeros + 1e18}
    # Without means, no feature is detected as an intercept, and none is centred.
    square_sums = estimate["square_sums"]
    moments = dict.fromkeys(("centres", "max_mean_squares", "means"), np.zeros_like(square_sums))
    moments["deviation_sums"] = square_sums
    return learned | {"estimate": moments | estimate | {"state": state}}


def _rename_keys(tree: Tree, new_keys: dict[str, str]) -> Tree:
    return {new_keys.get(key, key): value for key, value in tree.items()}
