"""Parameter studies in JAX, written for the 1000-state walk alone, in its default float32.

Settings are the last axis of the weights, so an active feature is one contiguous row. Runs are a
`vmap`, or a `map` if that is faster. NumPy draws the random numbers, being quicker.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np

from benchmarks.peers.exact import sample_jumps


def _sample_walk(jumps, unroll):
    """For each run, the index of each state and the reward for leaving it, which ends if not 0."""

    def take_step(state, jump):
        return jnp.where((state + jump < 0) | (state + jump > 999), 499, state + jump), state

    states = jax.lax.scan(take_step, jnp.full(jumps.shape[1], 499), jumps, unroll=unroll)[1]
    return states.T, (1.0 * (states + jumps > 999) - (states + jumps < 0)).T


def _compute_value(w, x):
    """`x` holds the indices of the active features, or dense features."""
    if jnp.issubdtype(x.dtype, jnp.floating):
        return jnp.tensordot(x, w, 1)
    return sum(w[i] for i in x)


def _add_features(w, x, amount):
    if jnp.issubdtype(x.dtype, jnp.floating):
        return w + x.reshape(-1, *[1] * (w.ndim - 1)) * amount
    for i in x:
        w = w.at[i].add(amount, mode="promise_in_bounds")
    return w


def learn_n_step(alphas, ns, X, n_features, unroll, states, rewards):
    """n-step TD, which is TD(0) at n = 1: (features, n and α)."""
    steps = jnp.arange(len(states))
    end_steps = jax.lax.cummin(jnp.where(rewards != 0, steps, len(states) - 1), reverse=True)

    def learn(n):
        has_ended = (end_steps < steps + n) & (rewards[end_steps] != 0)
        next_states = states[jnp.minimum(steps + n, len(states) - 1)]

        def update(w, row):
            state, next_state, reward = row
            target = reward + (reward == 0) * _compute_value(w, X[next_state])
            return _add_features(w, X[state], alphas * (target - _compute_value(w, X[state]))), None

        rows = states, next_states, has_ended * rewards[end_steps]
        return jax.lax.scan(update, jnp.zeros((n_features, len(alphas))), rows, unroll=unroll)[0]

    return jnp.hstack(jax.lax.map(learn, jnp.asarray(ns)))


def learn_td_lambda(alphas, lams, X, n_features, unroll, states, rewards):
    """TD(λ), with one trace for all α: (features, λ and α)."""

    def update(carry, row):
        (w, z), (state, next_state, reward) = carry, row
        delta = reward + (reward == 0) * _compute_value(w, X[next_state])
        delta -= _compute_value(w, X[state])
        z = _add_features(z, X[state], 1.0)
        return (w + z[:, :, None] * (alphas * delta), (reward == 0) * lams * z), None

    start = jnp.zeros((n_features, len(lams), len(alphas))), jnp.zeros((n_features, len(lams)))
    rows = states, jnp.roll(states, -1), rewards
    return jax.lax.scan(update, start, rows, unroll=unroll)[0][0].reshape(n_features, -1)


def _get_rows(features, walk):
    """Each state's active indices, or else its dense features, and the full feature matrix."""
    matrix = features.transform(walk.states)
    if features.n_active:
        return jnp.asarray(features.indices(walk.states)), matrix.toarray()
    return jnp.asarray(matrix), matrix


def compile_sampled_sweep(walk, maps, learn, runs, n_steps, over_runs, unroll):
    """√VE after `n_steps`, as (runs, settings), with the feature map changing slowest."""
    roots, parts = np.sqrt(walk.distribution()), []
    for features in maps:
        X, matrix = _get_rows(features, walk)
        R = np.linalg.qr(roots[:, None] * np.column_stack([matrix, walk.values(1)]), mode="r")
        parts.append((partial(learn, X, features.n_features, unroll), jnp.asarray(R)))

    def compute_run_errors(run):
        return jnp.hstack(
            [jnp.linalg.norm(R[:, :-1] @ f(*run) - R[:, -1:], axis=0) for f, R in parts]
        )

    @jax.jit
    def compute_errors(jumps):
        experience = _sample_walk(jumps, unroll)
        if over_runs == "vmap":
            return jax.vmap(compute_run_errors)(experience)
        return jax.lax.map(compute_run_errors, experience)

    return lambda: np.asarray(compute_errors(sample_jumps(n_steps, runs)))


def compile_recorded_sweep(walk, features, learn, data, training_count, unroll):
    """The RMSE against the returns after the first `training_count` steps, as (1, settings)."""
    X, matrix = _get_rows(features, walk)

    @jax.jit
    def compute_errors(states, rewards):
        w = learn(X, features.n_features, unroll, states[:training_count], rewards[:training_count])
        states, rewards = states[training_count:], rewards[training_count:]
        steps = jnp.arange(len(states))
        returns = rewards[jax.lax.cummin(jnp.where(rewards != 0, steps, len(steps)), reverse=True)]
        errors = (matrix @ w)[states] - returns[:, None]
        return jnp.sqrt(jnp.mean(errors**2, axis=0, keepdims=True))

    return lambda: np.asarray(compute_errors(data.states[:, 0].astype(np.int32) - 1, data.rewards))
