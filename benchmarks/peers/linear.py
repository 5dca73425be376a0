"""Linear TD in JAX: features for all states at once, then one jitted scan.

The peers run in JAX's default float32, and are handed arrays that are already on the device.
"""

from functools import partial

import jax
import jax.numpy as jnp

from benchmarks.speed.workloads import compute_peer_features
from valuecast.learners import MonteCarlo, NStepTD, TrueOnlineTD


def _compute_value(w, x):
    return x @ w if x.dtype.kind == "f" else w.at[x].get(mode="promise_in_bounds").sum(0)


def _add_scaled(w, x, amount):
    if x.dtype.kind == "f":
        return w + jnp.multiply.outer(x, amount)
    return w.at[x].add(amount, mode="promise_in_bounds", unique_indices=True)


def _update_td0(alpha, lam, carry, step):
    (w,), (x_t, reward, x_next, discount) = carry, step
    delta = reward + discount * _compute_value(w, x_next) - _compute_value(w, x_t)
    return (_add_scaled(w, x_t, alpha * delta),), None


def _update_monte_carlo(alpha, lam, carry, step):
    (w,), (x_t, target) = carry, step
    return (_add_scaled(w, x_t, alpha * (target - _compute_value(w, x_t))),), None


def _update_td_lambda(alpha, lam, carry, step):
    (w, z), (x_t, reward, x_next, discount) = carry, step
    delta = reward + discount * _compute_value(w, x_next) - _compute_value(w, x_t)
    z = _add_scaled(z, x_t, 1.0)
    return (w + jnp.multiply.outer(z, alpha * delta), discount * lam * z), None


def _update_true_online(alpha, lam, carry, step):
    (w, z, old), (x_t, reward, x_next, discount) = carry, step
    value, next_value = _compute_value(w, x_t), _compute_value(w, x_next)
    z = _add_scaled(z, x_t, alpha * (1 - _compute_value(z, x_t)))
    w = w + jnp.multiply.outer(z, reward + discount * next_value - old)
    return (_add_scaled(w, x_t, -alpha * (value - old)), discount * lam * z, next_value), None


def _compute_returns(rewards, discounts):
    def accumulate_backward(later, step):
        return (step[0] + step[1] * later,) * 2

    return jax.lax.scan(accumulate_backward, 0.0, (rewards, discounts), reverse=True)[1]


def _fit_weights(model, unroll, states, rewards, continues):
    learner, x = model.learner, compute_peer_features(model.features, states, jnp)
    w = jnp.zeros((model.features.n_features, *rewards.shape[1:]))
    z, lam, discounts = jnp.zeros(len(w)), getattr(learner, "lam", 0), model.gamma * continues
    rule, carry, steps = _update_td0, (w,), (x, rewards, jnp.roll(x, -1, 0), discounts)
    if isinstance(learner, MonteCarlo):
        rule, steps = _update_monte_carlo, (x, _compute_returns(rewards, discounts))
    elif isinstance(learner, NStepTD):
        n, ended, returns = (
            learner.n,
            jnp.cumsum(1 - continues),
            _compute_returns(rewards, discounts),
        )
        bootstrap_discounts = model.gamma**n * (jnp.roll(ended, 1 - n) == ended - (1 - continues))
        steps = (
            x,
            returns - bootstrap_discounts * jnp.roll(returns, -n),
            jnp.roll(x, -n, 0),
            bootstrap_discounts,
        )
    elif isinstance(learner, TrueOnlineTD):
        rule, carry = _update_true_online, (w, z, w[0])
    elif lam:
        rule, carry = _update_td_lambda, (w, z)
    return jax.lax.scan(partial(rule, learner.step_size, lam), carry, steps, unroll=unroll)[0][0]


def compile_fits(model, data):
    """Functions that learn what `model.fit(data)` does, and return the weights.

    Unrolling speeds up the rules with a trace, and slows down the others.
    """
    arrays = [jnp.asarray(a, jnp.float32) for a in (data.states, data.rewards, data.ends == 0)]

    def compile_fit(unroll):
        fit = jax.jit(partial(_fit_weights, model, unroll))
        return lambda: fit(*arrays).block_until_ready()

    return {"JAX scan": compile_fit(1), "JAX scan, unrolled": compile_fit(8)}
