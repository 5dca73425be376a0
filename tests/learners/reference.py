"""Each rule as the book's box has it: full vectors, one episode and one step at a time."""

from typing import NamedTuple

import numpy as np


class Episode(NamedTuple):
    x: np.ndarray  # T + 1 feature vectors; the last is zero if the episode terminated
    rewards: np.ndarray
    discounts: np.ndarray  # γ included


def td(w, episodes, alphas, lam=0.0, replacing=False):
    for x, rewards, discounts in episodes:
        z = np.zeros(len(w))
        for t, reward in enumerate(rewards):
            z = np.where(x[t] == 1, 1.0, z) if replacing else z + x[t]
            w = w + next(alphas) * (reward + discounts[t] * w @ x[t + 1] - w @ x[t]) * z
            z = discounts[t] * lam * z
    return w


def n_step_return(episode, t, n, value_at):
    stop = min(t + n, len(episode.rewards))
    total = value_at(stop)
    for k in reversed(range(t, stop)):
        total = episode.rewards[k] + episode.discounts[k] * total
    return total


def n_step(w, episodes, alphas, n):
    for episode in episodes:
        for t in range(len(episode.rewards)):
            target = n_step_return(episode, t, n, (episode.x @ w).item)
            w = w + next(alphas) * (target - w @ episode.x[t]) * episode.x[t]
    return w


def monte_carlo(w, episodes, alphas):
    for episode in episodes:
        values = episode.x @ w
        for t in range(len(episode.rewards)):
            target = n_step_return(episode, t, len(values), values.item)
            w = w + next(alphas) * (target - w @ episode.x[t]) * episode.x[t]
    return w


def true_online(w, episodes, alphas, lam):
    for x, rewards, discounts in episodes:
        z, old = np.zeros(len(w)), 0.0
        for t, reward in enumerate(rewards):
            alpha, value, next_value = next(alphas), w @ x[t], w @ x[t + 1]
            z = z + alpha * (1 - z @ x[t]) * x[t]
            delta = reward + discounts[t] * next_value - value
            w = w + (delta + value - old) * z - alpha * (value - old) * x[t]
            z, old = discounts[t] * lam * z, next_value
    return w


def online_lambda_return(w, episodes, alphas, lam):
    """Section 12.4: at each horizon, redo all of the episode's updates toward λ-returns."""
    for x, rewards, discounts in episodes:
        first, steps, bootstraps = w, [next(alphas) for _ in rewards], []
        for horizon in range(1, len(rewards) + 1):
            bootstraps.append(w @ x[horizon])
            targets, total = [], bootstraps[-1]
            for t in reversed(range(horizon)):
                total = rewards[t] + discounts[t] * ((1 - lam) * bootstraps[t] + lam * total)
                targets.insert(0, total)
            w = first
            for t, target in enumerate(targets):
                w = w + steps[t] * (target - w @ x[t]) * x[t]
    return w


def normal_equations(episodes, lam):
    A, b = 0.0, 0.0
    for x, rewards, discounts in episodes:
        z = np.zeros(x.shape[1])
        for t, reward in enumerate(rewards):
            z = z + x[t]
            A, b = A + np.outer(z, x[t] - discounts[t] * x[t + 1]), b + z * reward
            z = discounts[t] * lam * z
    return A, b


def swift(w, episodes, alpha, lam, theta, bound, decay, least=1e-10):
    """SwiftTD in the paper's terms: β = log α, and one pass over the features for each half."""
    beta, h, h_temp = np.full(len(w), np.log(alpha)), np.zeros(len(w)), np.zeros(len(w))
    for x, rewards, discounts in episodes:
        z, z_bar, p, change = np.zeros((4, len(w)))
        h_old, v_old = h, w @ x[0]
        for t, reward in enumerate(rewards):
            phi, v_change, rate = x[t], change @ x[t], np.exp(beta) @ x[t] ** 2
            step, overlap = bound / max(rate, bound) * np.exp(beta) * phi, z @ phi
            if rate > bound:
                h, h_old, z_bar = (np.where(phi == 0, trace, 0) for trace in (h, h_old, z_bar))
                beta = beta + np.log(decay) * phi**2
            z, p = z + step * (1 - overlap), p + h_old * phi
            z_bar = z_bar + step * (1 - overlap - z_bar * phi)
            h_temp = h - h_old * phi * (z - step) - h * step * phi

            v = w @ x[t + 1]
            delta = reward + discounts[t] * v - v_old
            change = delta * z - step * v_change
            beta = beta + theta / np.exp(beta) * (delta - v_change) * p
            beta = np.clip(beta, np.log(least), np.log(bound))
            w, v_old, h_old, h = w + change, v, h, h_temp + delta * z_bar - step * v_change
            z, z_bar, p = (discounts[t] * lam * trace for trace in (z, z_bar, p))
    return w
