"""A perceptron in JAX, NumPy and PyTorch, in single precision."""

import copy
from functools import partial
from itertools import pairwise

import jax
import jax.numpy as jnp
import numpy as np
import torch

JAX_ACTIVATIONS = {"relu": jax.nn.relu, "tanh": jnp.tanh}
NUMPY_ACTIVATIONS = {"relu": lambda x: np.maximum(x, 0, out=x), "tanh": lambda x: np.tanh(x, out=x)}


def split_layers(flat, sizes):
    shapes = list(pairwise(sizes))
    parts = np.split(flat.astype(np.float32), np.cumsum([(n + 1) * m for n, m in shapes]))
    matrices = [part.reshape(-1, m) for part, (_, m) in zip(parts, shapes, strict=False)]
    return [(matrix[:-1].copy(), matrix[-1].copy()) for matrix in matrices]


def flatten_layers(layers):
    return np.concatenate([np.ravel(part) for part in jax.tree.leaves(layers)])


def compute_transitions(data, gamma, n):
    """(S, the sum of n rewards, the discount left, the state n steps on) for each step."""
    rows, lasts = np.arange(len(data)), np.flatnonzero(data.ends)
    steps_left = lasts[np.searchsorted(lasts, rows)] + 1 - rows
    rewards, reward_sum = data.rewards.reshape(len(rows), -1), 0.0
    for k in range(min(n, steps_left.max())):
        reward_sum += gamma**k * (k < steps_left)[:, None] * np.roll(rewards, -k, axis=0)
    bootstrap_states = data.states[rows + np.minimum(steps_left - 1, n)]
    return [
        part.astype(np.float32)
        for part in (data.states, reward_sum, gamma**n * (steps_left > n), bootstrap_states)
    ]


def compute_values(activation, layers, x):
    for depth, (weights, biases) in enumerate(layers, 1):
        x = x @ weights
        x += biases
        x = activation(x) if depth < len(layers) else x
    return x


def predict_numpy(activation, layers, rows, states):
    """So many rows at a time, to stay in the cache."""
    out = np.empty((len(states), len(layers[-1][1])), np.float32)
    for first in range(0, len(states), rows):
        x = np.ascontiguousarray(states[first : first + rows], np.float32)
        out[first : first + rows] = compute_values(NUMPY_ACTIVATIONS[activation], layers, x)
    return out


@partial(jax.jit, static_argnums=(0, 2))
def predict_jax(activation, layers, rows, states):
    return jax.lax.map(
        partial(compute_values, JAX_ACTIVATIONS[activation], layers), states, batch_size=rows
    )


def evaluate_separately(v, layers, state, next_state):
    return *jax.vjp(lambda w: v(w, state), layers), v(layers, next_state)


def evaluate_jointly(v, layers, state, next_state):
    both, pull_back = jax.vjp(lambda w: v(w, jnp.stack([state, next_state])), layers)
    return both[0], lambda error: pull_back(jnp.stack([error, jnp.zeros_like(error)])), both[1]


def evaluate_single(v, layers, state, next_state):
    """Monte Carlo needs no second state."""
    return *jax.vjp(lambda w: v(w, state), layers), 0.0


def _update_layers(passes, activation, alpha, lam, carry, transition):
    (w, z), (state, reward_sum, bootstrap_discount, next_state) = carry, transition
    value, pull_back, next_value = passes(
        partial(compute_values, JAX_ACTIVATIONS[activation]), w, state, next_state
    )
    amount = alpha * (reward_sum + bootstrap_discount * next_value - value)
    if not lam:
        return (jax.tree.map(jnp.add, w, *pull_back(amount)), None), None
    z = jax.tree.map(jnp.add, z, *pull_back(jnp.ones(1)))
    w = jax.tree.map(lambda w, z: w + amount * z, w, z)
    return (w, jax.tree.map(lambda z: bootstrap_discount * lam * z, z)), None


@partial(jax.jit, static_argnums=(0, 1, 2, 3, 4))
def fit_jax(passes, unroll, activation, alpha, lam, layers, steps):
    traces = jax.tree.map(jnp.zeros_like, layers) if lam else None
    update = partial(_update_layers, passes, activation, alpha, lam)
    return jax.lax.scan(update, (layers, traces), steps, unroll=unroll)[0][0]


@partial(jax.jit, static_argnums=(0, 1), donate_argnums=2)
def step_jax(activation, alpha, layers, *transition):
    return _update_layers(evaluate_separately, activation, alpha, 0, (layers, None), transition)[0][
        0
    ]


def step_numpy(activation, alpha, layers, state, reward_sum, bootstrap_discount, next_state):
    units = [np.array([state, next_state])]
    for weights, biases in layers[:-1]:
        units.append(NUMPY_ACTIVATIONS[activation](units[-1] @ weights + biases))
    value, next_value = units[-1] @ layers[-1][0] + layers[-1][1]
    gradient = alpha * (reward_sum + bootstrap_discount * next_value - value)
    for (weights, biases), (x, _) in zip(layers[::-1], units[::-1], strict=True):
        input_gradient = weights @ gradient
        weights += x[:, None] * gradient
        biases += gradient
        gradient = input_gradient * (x > 0 if activation == "relu" else 1 - x * x)
    return layers


def fit_torch(module, optimiser, batch_size, steps):
    """The usual loop over minibatches. `optimiser` makes one for the parameters."""
    module = copy.deepcopy(module)
    optimiser = optimiser(module.parameters())
    batches = (torch.from_numpy(part).split(batch_size) for part in steps)
    for state, reward_sum, bootstrap_discount, next_state in zip(*batches, strict=True):
        with torch.no_grad():
            targets = torch.addcmul(reward_sum, bootstrap_discount[:, None], module(next_state))
        optimiser.zero_grad()
        torch.nn.functional.mse_loss(module(state), targets).backward()
        optimiser.step()
    return module


def predict_torch(module, rows, states):
    with torch.inference_mode():
        return torch.cat([module(x) for x in torch.from_numpy(states).float().split(rows)]).numpy()
