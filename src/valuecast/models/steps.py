"""Validating the arguments of `step`, with a fast path for the common types."""

from collections.abc import Callable
from functools import cache, partial
from math import isfinite
from typing import Any

import numpy as np

from valuecast.errors import DataError
from valuecast.jit import compile_entry_point, kernel
from valuecast.trajectories import as_discounts
from valuecast.validation import Floats, as_finite, as_flags

type Shape = tuple[int, ...]
_FLAGS = {False, True}


@partial(kernel, nogil=False)  # Releasing the GIL would take longer than the loop.
def _normalize_state(state: Floats) -> bool:
    """Whether a state is finite. Turns −0 into 0, so that equal states have equal bytes."""
    finite = True
    for j in range(len(state)):
        state[j] += 0.0
        finite &= isfinite(state[j])
    return finite


@cache
def get_state_normalizer() -> Callable[[Floats], bool]:
    """`_normalize_state` for a contiguous vector, without Numba's slow type checks."""
    return compile_entry_point(_normalize_state, None, np.zeros(1))


def read_state(state: Any, name: str, vector: Floats) -> bytes:
    """Copy a state into `vector`, and return its bytes as a key for comparisons."""
    try:
        vector[...] = state
        width = len(vector)
        has_width = type(state) is not str if width == 1 else len(state) == width
        if has_width and not hasattr(state, "recordmask") and get_state_normalizer()(vector):
            return vector.tobytes()
    except TypeError, ValueError, OverflowError:
        pass
    numbers = as_finite(state, name)
    if numbers.size != len(vector):
        raise DataError(
            t"{name} has {numbers.size} numbers, but a state has {len(vector)}.",
            code="state.wrong_length",
        )
    vector[...] = numbers.ravel() + 0.0
    return vector.tobytes()


def read_outcome(
    reward: Any, terminated: Any, truncated: Any, discount: Any, shape: Shape
) -> tuple[Any, Any, Any, Any]:
    """The first four arguments, validated. `shape` is that of the earlier rewards."""
    try:
        if (
            # NumPy's booleans are slow to compare.
            (type(terminated) is np.bool_ or terminated in _FLAGS)
            and (type(truncated) is np.bool_ or truncated in _FLAGS)
            and 0.0 <= discount <= 1.0
            and (_is_vector(reward, shape) if shape else isfinite(reward))
        ):
            return reward, terminated, truncated, discount
    except TypeError, ValueError, OverflowError:
        pass
    rewards = as_finite(reward, "reward")
    check_reward_shape(rewards.shape, shape)
    return (
        rewards.squeeze(),
        as_flags(np.ravel(terminated), 1, "terminated")[0],
        as_flags(np.ravel(truncated), 1, "truncated")[0],
        as_discounts(np.ravel(discount), 1)[0],
    )


def _is_vector(rewards: Any, shape: Shape) -> bool:
    return (
        type(rewards) is np.ndarray and rewards.shape == shape != (1,) and isfinite(rewards.sum())
    )


def check_reward_shape(shape: Shape, previous_shape: Shape) -> None:
    if (shape or (1,)) != (previous_shape or (1,)):
        raise DataError(
            t"A step's rewards have shape {shape}, but had shape {previous_shape} so far. "
            t"To ask for other predictions, start again with fit.",
            code="rewards.shape_changed",
        )
