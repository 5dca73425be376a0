"""A perceptron and its learning rules in plain NumPy and double precision."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from tests.learners.reference import n_step_return


class Perceptron(NamedTuple):
    sizes: list[int]
    activation: str = "relu"
    layer_norm: bool = False

    def compute_values(self, w, x):
        """(..., K). Complex weights are allowed, and several sets of them along a first axis."""
        start = 0
        for depth, (n, m) in enumerate(pairwise(self.sizes), 2):
            rows = w[..., start : start + (n + 1) * m].reshape(*w.shape[:-1], n + 1, m)
            x = np.einsum("...i,...ij->...j", x, rows[..., :-1, :]) + rows[..., -1, :]
            start += (n + 1) * m
            if depth < len(self.sizes):
                if self.layer_norm:
                    x = x - x.mean(-1, keepdims=True)
                    x = x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-5)
                x = np.tanh(x) if self.activation == "tanh" else x * (x.real > 0)
        assert start == w.shape[-1]
        return x

    def compute_gradient(self, w, x):
        """(weights, K) for one state, by complex-step differentiation."""
        return self.compute_values(w + 1e-30j * np.eye(len(w)), x).imag / 1e-30


def create_value_function(net, w, episode):
    """The value at each row of an episode. A row of zeros represents a terminal state."""
    return lambda t: net.compute_values(w, episode.x[t]) * episode.x[t].any()


def run_td(net, w, episodes, alphas, lam):
    for episode in episodes:
        z = 0.0
        for t, (reward, discount) in enumerate(zip(*episode[1:], strict=True)):
            v = create_value_function(net, w, episode)
            z = z + net.compute_gradient(w, episode.x[t])
            w = w + next(alphas) * z @ (reward + discount * v(t + 1) - v(t))
            z = discount * lam * z
    return w


def run_n_step(net, w, episodes, alphas, n=None):
    """Monte Carlo if n is None."""
    for episode in episodes:
        initial_value = create_value_function(net, w, episode)
        for t in range(len(episode.rewards)):
            v = create_value_function(net, w, episode)
            target = n_step_return(episode, t, n or len(episode.x), v if n else initial_value)
            w = w + next(alphas) * net.compute_gradient(w, episode.x[t]) @ (target - v(t))
    return w
