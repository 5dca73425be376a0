"""Exact analysis in SciPy or JAX, by the method that suits each chain.

The JAX versions run in its default float32, and NumPy draws their random numbers, being quicker.
"""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, bicgstab, splu


def validate_chain(mrp):
    """A sparse copy of a chain, with its probabilities checked and its expected rewards."""
    P = sparse.csr_array(mrp.transitions, copy=True)
    P.check_format()
    totals = P.sum(axis=1) + mrp.exits.sum(axis=1)
    assert min(P.data.min(), mrp.exits.min(initial=0)) >= 0
    assert abs(totals - 1).max() < 1e-9
    return (mrp.exits * (mrp.exit_rewards - mrp.rewards[:, None])).sum(axis=1) + mrp.rewards


def solve_banded(P, gamma, b):
    entries = P.tocoo(copy=False)
    offsets = entries.row - entries.col
    bandwidth = abs(offsets).max()
    band = np.zeros((2 * bandwidth + 1, len(b)))
    band[bandwidth + offsets, entries.col] = -gamma * entries.data
    band[bandwidth] += 1
    return linalg.solve_banded(
        (bandwidth, bandwidth), band, b, overwrite_ab=True, check_finite=False
    )


def solve_dense(P, gamma, b):
    return np.linalg.solve(np.eye(len(b)) - gamma * P.toarray(), b)


def solve_sparse_lu(P, gamma, b):
    return splu((sparse.eye_array(len(b)) - gamma * P).tocsc()).solve(b)


def solve_iteratively(P, gamma, b):
    system = LinearOperator(P.shape, lambda x: x - gamma * (P @ x), dtype=float)
    columns = [bicgstab(system, column, rtol=1e-12)[0] for column in b.reshape(len(b), -1).T]
    return np.column_stack(columns).reshape(b.shape)


def compute_distribution(mrp, solve):
    """Expected visits where episodes end, and else the power method."""
    if mrp.exits.any():
        visits = solve(mrp.transitions.T, 1, mrp.start)
        return visits / visits.sum()
    weights, backwards = mrp.start, mrp.transitions.T
    while abs((following := backwards @ weights) - weights).sum() > 1e-12:
        weights = following
    return following


def analyze_chain(mrp, solve, X, gamma, lam):
    """The values at the TD fixed point and at the best weights, given the matrix of features."""
    P, r = mrp.transitions, mrp.expected_rewards
    weighted = (sparse.diags_array(compute_distribution(mrp, solve)) @ X).T
    differences, values = X - gamma * (P @ X), solve(P, gamma, r)
    if lam:
        summed = solve(P, gamma * lam, np.column_stack([_as_dense(differences), r]))
        differences, r = summed[:, :-1], summed[:, -1]
    systems = (weighted @ differences, weighted @ r), (weighted @ X, weighted @ values)
    return [X @ linalg.lstsq(_as_dense(A), b, 1e-12, lapack_driver="gelsy")[0] for A, b in systems]


def _as_dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else matrix


def compile_table_sampler(mrp, n_steps, method):
    """Search each state's cumulative probabilities. Gives states, rewards and ends."""
    n, start = mrp.n_states, int(mrp.start.argmax())
    table = sparse.hstack([mrp.transitions, sparse.csr_array(mrp.exits)], format="csr")
    counts = np.diff(table.indptr)
    filled = np.arange(counts.max()) < counts[:, None]
    probabilities, targets = np.zeros(filled.shape), np.zeros(filled.shape, np.int32)
    probabilities[filled], targets[filled] = table.data, table.indices
    sums, targets = jnp.asarray(probabilities.cumsum(axis=1)[:, :-1]), jnp.asarray(targets)
    rewards, exit_rewards = jnp.asarray(mrp.rewards), jnp.asarray(np.append(mrp.exit_rewards[0], 0))

    def take_step(state, draw):
        next_state = targets[state, jnp.searchsorted(sums[state], draw, "right", method=method)]
        return jnp.where(next_state >= n, start, next_state), (state, next_state)

    @jax.jit
    def sample_steps(draws):
        states, next_state = jax.lax.scan(take_step, start, draws)[1]
        step_rewards = jnp.where(next_state >= n, exit_rewards[next_state - n], rewards[states])
        return states + mrp.states[0, 0], step_rewards, next_state >= n

    return lambda: jax.block_until_ready(
        sample_steps(np.random.default_rng(0).random(n_steps, np.float32))
    )


def sample_jumps(*shape):
    draws = np.random.default_rng(0).integers(-100, 100, shape, np.int32)
    return draws + (draws >= 0)


@jax.jit
def _sample_walk(jumps):
    def take_step(state, jump):
        return jnp.where((state + jump < 1) | (state + jump > 1000), 500, state + jump), state

    states = jax.lax.scan(take_step, 500, jumps)[1]
    rewards = 1.0 * (states + jumps > 1000) - (states + jumps < 1)
    return states, rewards, rewards != 0


def compile_walk_sampler(n_steps):
    """Written for the 1000-state walk alone, which needs no table."""
    return lambda: jax.block_until_ready(_sample_walk(sample_jumps(n_steps)))


def _run_td(X, lam, alphas, n_episodes, jumps):
    """TD(λ) on that walk for all step sizes at once: the weights after each episode.

    X has the features of each state, or for TD(0) just its group.
    """

    def take_step(carry):
        t, state, w, z = carry
        next_state = state + jumps[t]
        reward, x_t, x_next = (
            1.0 * (next_state > 999) - (next_state < 0),
            X[state],
            X[jnp.clip(next_state, 0, 999)],
        )
        if X.ndim == 1:
            delta = reward + (reward == 0) * w[x_next] - w[x_t]
            return t + 1, next_state, w.at[x_t].add(alphas * delta), z
        z, delta = lam * z + x_t, reward + ((reward == 0) * x_next - x_t) @ w
        return t + 1, next_state, w + jnp.outer(z, alphas * delta), z

    def run_episode(carry, _):
        start = carry[0], 499, carry[1], jnp.zeros(len(carry[1]))
        t, _, w, _ = jax.lax.while_loop(lambda c: (c[1] >= 0) & (c[1] <= 999), take_step, start)
        return (t, w), w

    n_features = X.shape[1] if X.ndim == 2 else 20
    return jax.lax.scan(run_episode, (0, jnp.zeros((n_features, len(alphas)))), length=n_episodes)[
        1
    ]


def compile_walk_td(walk, features, lam, alphas, runs, n_episodes, over_runs):
    """√VE, as (runs, episodes, step sizes). `over_runs` is "vmap" or "map"."""
    X, roots = _as_dense(features.transform(walk.states)), np.sqrt(walk.distribution())
    R = np.linalg.qr(roots[:, None] * np.column_stack([X, walk.values(1)]), mode="r")
    given = jnp.asarray(X if lam else X.argmax(axis=1))
    run = partial(_run_td, given, lam, jnp.asarray(alphas), n_episodes)

    @jax.jit
    def compute_errors(jumps):
        weights = jax.vmap(run)(jumps) if over_runs == "vmap" else jax.lax.map(run, jumps)
        return jnp.linalg.norm(R[:, :-1] @ weights - R[:, -1:], axis=-2)

    step_limit = int(walk.mean_length * (n_episodes + 5 * n_episodes**0.5))
    return lambda: np.asarray(compute_errors(sample_jumps(runs, step_limit)))
