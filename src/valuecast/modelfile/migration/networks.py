"""The learned state of a neural or PyTorch model in format 1."""

import numpy as np

from valuecast.modelfile.tree import Tree


def migrate_neural_state(learned: Tree, settings: Tree) -> Tree:
    """Without these statistics, learning continues at the full step size, in one long episode."""
    estimate = learned["estimate"]
    defaults = {
        "explained": np.outer([1e300, 0.0], np.ones(len(estimate["largest_errors"]))),
        "lengths": estimate["totals"][[0, 0, 0]],
    }
    if "registers" in estimate:
        estimate = estimate | _migrate_automatic_state(estimate)
    return learned | {"estimate": defaults | estimate | {"discrete_columns": []}}


def _migrate_automatic_state(estimate: Tree) -> Tree:
    """The first automatic rule: not stabilized, with no discarded updates and no centre trace."""
    output_count = len(estimate["largest_errors"])
    return _create_unbounded_filter(len(estimate["variances"]), output_count) | {
        "registers": np.append(estimate["registers"], [0.0, 0.0]),
        "targets": estimate["targets"][[0, 1, 2, 3, 3]],
        "lags": np.zeros((3, output_count)),
        "centre_traces": np.zeros(output_count),
    }


def _create_unbounded_filter(column_count: int, output_count: int) -> Tree:
    """An outlier filter whose ranges contain every value."""
    extremes = np.outer([-1e300, -1e300, 1e300, 1e300], np.ones(column_count))
    reward_ranges = np.tile([-1e300, 1e300], (output_count, 1))
    return {"extremes": extremes, "reward_ranges": reward_ranges, "outlier_counts": np.zeros(3)}


def migrate_torch_state(learned: Tree, settings: Tree) -> Tree:
    estimate = learned["estimate"]
    counts = {"first_size": 1.0, "largest_size": 1.0, "centre_lambda": 0.0, "momentum_ramp": 0.0}
    columns = estimate["columns"]
    output_count = len(columns["spent"])
    additions = {
        "counts": counts | estimate["counts"],
        "columns": columns | {"centre_traces": np.zeros(output_count)},
        "outliers": _create_unbounded_filter(estimate["samples"].shape[1], output_count),
    }
    return learned | {"estimate": estimate | additions}
