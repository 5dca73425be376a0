"""Features for many states at once, each written once for NumPy and for jitted JAX.

JAX works in its default float32, on states that are already on the device. NumPy works in the
states' own type.
"""

from contextlib import nullcontext
from functools import partial, reduce
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array


def create_runners(function, states, postprocess=lambda result: result, name="", double=False):
    """Runners for `function(states, xp)`. `postprocess` runs on its result, in NumPy."""
    with jax.enable_x64(double):
        on_device = jnp.asarray(states)
        jitted = jax.jit(partial(function, xp=jnp)).lower(on_device).compile()

    def run_jax():
        with jax.enable_x64(True) if double else nullcontext():
            return postprocess(np.asarray(jitted(on_device)))

    return {f"NumPy{name}": lambda: postprocess(function(states, xp=np)), f"JAX{name}": run_jax}


def convert_to_sparse(indices, n_features):
    starts = np.arange(0, indices.size + 1, indices.shape[1], np.int32)
    return csr_array((np.ones(indices.size), indices.ravel(), starts), (len(indices), n_features))


def convert_to_lists(inside):
    entries = np.flatnonzero(inside)
    starts = entries.searchsorted(np.arange(len(inside) + 1) * inside.shape[1]).tolist()
    columns = entries % inside.shape[1]
    return [columns[start:stop] for start, stop in pairwise(starts)]


def compute_groups(states, xp, bins):
    cells = xp.clip(states * bins, 0, bins - 1).astype(np.int32)
    return reduce(lambda a, b: a * bins + b, cells.T)[:, None]


def compute_wrapped_tiles(states, xp, tiles, tilings):
    """For a power of two tilings."""
    fine = xp.floor(states * (tiles * tilings)).astype(np.int32)
    indices = tiling_indices = np.arange(tilings, dtype=np.int32)
    for j in range(states.shape[1]):
        cells = (fine[:, j, None] + tiling_indices * (2 * j + 1) % tilings) // tilings
        indices = indices * tiles + cells % tiles
    return indices


def compute_stripes(states, xp, tiles, tilings):
    """Each column tiled by itself."""
    fine = xp.clip(states * (tiles * tilings), 0, tiles * tilings - 1).astype(np.int32)
    tiling_indices = np.arange(states.shape[1] * tilings, dtype=np.int32).reshape(-1, tilings)
    return (
        (fine[..., None] + tiling_indices[0]) // tilings + tiling_indices * (tiles + 1)
    ).reshape(len(states), -1)


def compute_polynomial(states, xp, order):
    powers = [xp.vander(column, order + 1, increasing=True) for column in states.T]
    return reduce(lambda a, b: (a[:, :, None] * b[:, None]).reshape(len(a), -1), powers)


def compute_distances_by_product(states, centers):
    squares = states @ (-2 * centers.T)
    squares += (states**2).sum(axis=1, keepdims=True)
    squares += (centers**2).sum(axis=1)
    return squares


def compute_distances_by_difference(states, centers):
    return sum((states[:, j, None] - centers[:, j]) ** 2 for j in range(centers.shape[1]))


def create_field_runners(response, states, centers, **options):
    """Runners for `response(squared distances, xp)`, with the distances found in two ways."""
    by_product = create_runners(
        lambda s, xp: response(compute_distances_by_product(s, centers), xp), states, **options
    )
    by_difference = create_runners(
        lambda s, xp: response(compute_distances_by_difference(s, centers), xp), states, **options
    )
    return by_product | {"JAX, fused": by_difference["JAX"]}


def collect_single(env, policy, n_steps):
    """The columns of so many transitions."""
    (state, _), steps = env.reset(seed=0), []
    for _ in range(n_steps):
        next_states, reward, terminated, truncated, _ = env.step(policy(state))
        steps.append((state, reward, next_states, terminated, truncated))
        state = env.reset()[0] if terminated or truncated else next_states
    return [np.array(column) for column in zip(*steps, strict=True)]


def collect_vectorized(envs, policy, n_steps):
    """The same from a vector environment, without the steps that only reset."""
    (states, _), steps, count = envs.reset(seed=0), [], 0
    is_transition = np.ones(envs.num_envs, bool)
    while count < n_steps:
        next_states, rewards, terminated, truncated, _ = envs.step(policy(states))
        steps.append((is_transition, states, rewards, next_states, terminated, truncated))
        count += np.count_nonzero(is_transition)
        states, is_transition = next_states, ~(terminated | truncated)
    is_transition, *columns = map(np.concatenate, zip(*steps, strict=True))
    return [column[is_transition][:n_steps] for column in columns]
