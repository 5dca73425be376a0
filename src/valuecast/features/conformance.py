"""Conformance checks: the contract between a feature map and the learners."""

import copy
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from valuecast.errors import DataError
from valuecast.features.base import FeatureMap
from valuecast.features.custom import Custom
from valuecast.validation import Floats, Indices

type FillResult = tuple[Floats, Indices, int]

UNWRITTEN_INDEX = 2**32 - 1


def check_feature_map(features: Any, states: ArrayLike) -> None:
    """Raise `AssertionError`, naming the violated rule, unless a map conforms on these states.

    Args:
        features: a `FeatureMap`, or a function or object that a model would accept as one.
        states: a few dozen varied states that the map should handle.
    """
    original = features if isinstance(features, FeatureMap) else Custom(features)
    rows = original.as_rows(states)
    if len(rows) < 2:
        raise DataError(
            t"Give two or more states to check the map on.", code="conformance.too_few_states"
        )
    attributes = dict(vars(original))
    prepared = original.prepare(rows)
    _assert_rule(
        attributes.keys() == vars(original).keys()
        and all(vars(original)[k] is attributes[k] for k in attributes),
        "prepare must not change the map in place",
    )
    _check_attributes(prepared, rows)
    block = _fill_block(prepared, rows)
    _check_block(prepared, block)
    _check_repeatable(original, prepared, rows, block)
    _check_transform(original, prepared, rows, block)
    _check_invalid_states(prepared, rows)


def _check_attributes(prepared: FeatureMap, rows: Floats) -> None:
    _assert_rule(hasattr(prepared, "n_features"), "prepare must determine n_features")
    _assert_rule(prepared.n_inputs == rows.shape[1], "prepare must determine n_inputs")
    sparse_count = prepared.n_features - prepared.n_dense
    _assert_rule(
        0 < prepared.n_active <= sparse_count or prepared.n_active == sparse_count == 0,
        "n_features must count the dense features and all those that can be active",
    )
    _assert_rule(
        prepared.positions is None
        or np.array_equal(np.sort(prepared.positions), np.arange(prepared.n_features)),
        "positions must name every feature once",
    )
    scales = prepared.step_scales
    _assert_rule(
        scales is None or (scales.shape == (prepared.n_dense,) and (scales > 0).all()),
        "step_scales must hold a positive number for each dense feature",
    )


def _check_block(prepared: FeatureMap, block: FillResult) -> None:
    dense, active, outside_count = block
    _assert_rule(
        np.isfinite(dense).all(), "fill must write a finite number for every dense feature"
    )
    _check_bounds(prepared, active)
    _assert_rule(np.diff(np.sort(active)).all(), "the active indices of a state must be distinct")
    _assert_rule(
        not prepared.binary or np.isin(dense, (0, 1)).all(), "a binary map must give 0 or 1"
    )
    _assert_rule(
        outside_count in range(len(dense) + 1), "fill must count the states outside the range"
    )


def _check_repeatable(
    original: FeatureMap, prepared: FeatureMap, rows: Floats, block: FillResult
) -> None:
    dense_rows, active_rows, outside_counts = zip(
        *(_fill_block(prepared, row[None]) for row in rows), strict=True
    )
    _assert_rule(
        _are_blocks_equal(
            block, (np.vstack(dense_rows), np.vstack(active_rows), sum(outside_counts))
        ),
        "a state must have the same features alone as among others",
    )
    for duplicate in (
        copy.copy(original),
        original.replace(),
        original.from_params(original.get_params(deep=False)),
    ):
        _assert_rule(
            _are_blocks_equal(block, _fill_block(duplicate.prepare(rows), rows)),
            "a map must be a fixed function of its arguments and the state",
        )
    with ThreadPoolExecutor(2) as pool:
        rotations = [np.roll(rows, shift, axis=0) for shift in range(8)]
        concurrent_blocks = list(pool.map(lambda states: _fill_block(prepared, states), rotations))
    serial_blocks = [_fill_block(prepared, states) for states in rotations]
    _assert_rule(
        all(map(_are_blocks_equal, concurrent_blocks, serial_blocks, strict=True)),
        "threads must be able to share a map",
    )


def _check_transform(
    original: FeatureMap, prepared: FeatureMap, rows: Floats, block: FillResult
) -> None:
    from scipy.sparse import csr_array

    dense, active, _ = block
    matrix = csr_array(original.transform(rows))
    _assert_rule(
        matrix.shape == (len(rows), prepared.n_features), "transform must be (n, n_features)"
    )
    for i, state in enumerate(rows):
        values, row = np.append(dense[i], np.ones(prepared.n_active)), matrix[[i]]
        columns = np.append(np.arange(prepared.n_dense), active[i])
        columns = columns if prepared.positions is None else prepared.positions[columns]
        expected = csr_array((values, columns, [0, len(values)]), row.shape)
        _assert_rule(_are_close((row - expected).data, 0, values), "transform must agree with fill")
        if prepared.binary:
            indices = np.sort(np.concatenate(list(original.indices(state[None]))))
            _assert_rule(
                np.array_equal(indices, row.nonzero()[1]), "indices must agree with transform"
            )


def _check_invalid_states(prepared: FeatureMap, rows: Floats) -> None:
    for value in np.nan, np.inf, -np.inf, 1e308, -1e308:
        with suppress(DataError), np.errstate(all="ignore"):
            # Only an index can corrupt memory, so dense maps are not given such states.
            if prepared.n_active:
                _check_bounds(prepared, _fill_block(prepared, np.full_like(rows, value))[1])
    for invalid_states in rows * np.nan, np.hstack([rows, rows]):
        with suppress(DataError):
            prepared.transform(invalid_states)
            _assert_rule(False, "transform must reject NaN, and states of another width")


def _check_bounds(prepared: FeatureMap, active: Indices) -> None:
    is_in_bounds = (prepared.n_dense <= active) & (active < prepared.n_features)
    _assert_rule(
        is_in_bounds.all(), "every active index must lie in [n_dense, n_features), for any state"
    )


def _fill_block(prepared: FeatureMap, rows: Floats) -> FillResult:
    states = rows.copy()
    dense = np.full((len(rows), prepared.n_dense), np.nan)
    active = np.full((len(rows), prepared.n_active), UNWRITTEN_INDEX, np.uint32)
    outside_count = prepared.fill(states, dense, active)
    _assert_rule(np.array_equal(states, rows, equal_nan=True), "fill must not change the states")
    return dense, active, outside_count


def _are_blocks_equal(a: FillResult, b: FillResult) -> bool:
    return _are_close(a[0], b[0], a[0]) and np.array_equal(a[1], b[1]) and a[2] == b[2]


def _are_close(a: ArrayLike, b: ArrayLike, reference: Floats) -> bool:
    """Within single precision, in which a user's function may compute."""
    return np.allclose(a, b, rtol=0, atol=1e-5 * abs(reference).max(initial=0))


def _assert_rule(condition: Any, rule: str) -> None:
    if not condition:
        raise AssertionError(f"The feature map violates its contract: {rule}.")
