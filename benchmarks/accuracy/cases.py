"""A task of the accuracy benchmark: a log, its holdout, and the realised returns."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from benchmarks.accuracy import simulated


@dataclass
class Case:
    """Each array has an entry for each row of `log`, whose episodes are contiguous.

    Columns named `episode`, `time`, `reward` and `terminated` have those roles.
    """

    name: str
    options: dict[str, Any]
    """The keywords of `fit_table`."""
    log: pd.DataFrame
    training_mask: np.ndarray
    test_mask: np.ndarray
    returns: np.ndarray
    """NaN where unknown. That of a training row depends only on training rows."""
    weights: np.ndarray
    cap: float = np.inf

    @property
    def episodes(self) -> np.ndarray:
        return get_episodes(self.log)

    @property
    def training_returns(self) -> np.ndarray:
        return np.where(self.training_mask, np.minimum(self.returns, self.cap), np.nan)

    def compute_rmse(self, values: np.ndarray) -> float:
        errors = np.minimum(values, self.cap) - np.minimum(self.returns, self.cap)
        is_scored = self.test_mask & ~np.isnan(self.returns)
        return float(np.sqrt(np.average(errors[is_scored] ** 2, weights=self.weights[is_scored])))


def get_episodes(log: pd.DataFrame) -> np.ndarray:
    """Each row's episode, numbered from 0."""
    return pd.factorize(log["episode"])[0] if "episode" in log else np.zeros(len(log), int)


def mask_latest_rows(log: pd.DataFrame) -> np.ndarray:
    """The last quarter of each episode."""
    groups = log.groupby(get_episodes(log))
    return (groups.cumcount() >= groups.transform("size") * 3 // 4).to_numpy()


def mask_every_fourth_episode(log: pd.DataFrame) -> np.ndarray:
    return get_episodes(log) % 4 == 3


def compute_discounted_sums(values: Any, gamma: float) -> np.ndarray:
    """values[t] + γ·values[t + 1] + ..., for each t."""
    return lfilter([1], [1, -gamma], np.asarray(values, float)[::-1])[::-1]


def compute_signal_returns(signal: pd.Series, gamma: float) -> np.ndarray:
    """NaN where over 1% of a return's weight lies past the last row, or over 10% on gaps."""
    future = signal.iloc[1:]
    bootstrap_discounts = gamma ** np.arange(len(future), 0, -1)
    returns = compute_discounted_sums(signal.ffill().bfill().iloc[1:], gamma)
    returns = returns + bootstrap_discounts * signal.mean() / (1 - gamma)
    unknown = (bootstrap_discounts > 0.01) | (
        (1 - gamma) * compute_discounted_sums(future.isna(), gamma) > 0.1
    )
    return np.append(np.where(unknown, np.nan, returns), np.nan)


def generate_signal_cases(
    name: str, log: pd.DataFrame, *targets: tuple[str, float], test_mask: np.ndarray | None = None
) -> Iterator[Case]:
    """A case for each signal and γ. By default, the last quarter of each episode is held out."""
    log = log.reset_index(drop=True)
    test_mask = mask_latest_rows(log) if test_mask is None else test_mask
    keys = {key: key for key in ("episode", "time") if key in log}
    for signal, gamma in targets:
        parts = log[signal].astype(float).groupby([get_episodes(log), test_mask])
        returns = parts.transform(compute_signal_returns, gamma).to_numpy()
        options, title = (
            {"signal": signal, "gamma": gamma, **keys},
            f"{name}: {signal}, γ = {gamma}",
        )
        yield Case(title, options, log, ~test_mask, test_mask, returns, np.ones(len(log)))


def create_episodic_case(
    name: str,
    log: pd.DataFrame,
    gamma: float,
    cap: float = np.inf,
    test_mask: np.ndarray | None = None,
) -> Case:
    """Rewards, or else the time to the end. By default, every fourth episode is held out."""
    log, has_rewards = log.reset_index(drop=True), "reward" in log
    test_mask = mask_every_fourth_episode(log) if test_mask is None else test_mask
    rewards = (log["reward"] if has_rewards else log["episode"].duplicated(keep="last")) * 1.0
    returns = rewards.groupby(log["episode"]).transform(compute_discounted_sums, gamma).to_numpy()
    options = {"reward": "reward"} if has_rewards else {"time_to_end": True}
    options |= {"gamma": gamma, "episode": "episode", "ends": "terminal"}
    title = f"{name}, γ = {gamma:g}"
    return Case(title, options, log, ~test_mask, test_mask, returns, np.ones(len(log)), cap)


def mark_terminations(case: Case, has_terminated: np.ndarray) -> Case:
    """Censor the episodes in whose rows `has_terminated` is false. They have no returns."""
    is_last = ~case.log["episode"].duplicated(keep="last")
    return replace(
        case,
        options=case.options | {"terminated": "terminated", "ends": "cut"},
        log=case.log.assign(terminated=is_last & has_terminated),
        returns=np.where(has_terminated, case.returns, np.nan),
    )


def censor_training_episodes(case: Case) -> Case:
    """Stop the record of the training episodes once a fifth of them have terminated."""
    groups = case.log.groupby("episode")
    ages, lifetimes = groups.cumcount().to_numpy() + 1, groups.transform("size").to_numpy()
    limit = np.quantile(lifetimes[case.training_mask & (ages == 1)], 0.2)
    case = mark_terminations(case, (lifetimes <= limit) | case.test_mask)
    return replace(case, training_mask=case.training_mask & (ages <= limit))


def generate_simulated_cases(seed: int) -> Iterator[Case]:
    rng = np.random.default_rng(seed)
    yield from generate_signal_cases("Traffic", simulated.simulate_traffic(rng), ("cars", 0.9))
    yield from generate_signal_cases(
        "Office", simulated.simulate_office(rng), ("co2", 0.9), ("occupied", 0.95)
    )
    yield from generate_signal_cases("Smog", simulated.simulate_smog(rng), ("dust", 0.9))
    yield from generate_signal_cases("Press", simulated.simulate_press(rng), ("force", 0.8))
    yield create_episodic_case("Pendulum", simulated.simulate_pendulum(rng), 0.98)
    yield create_episodic_case("Customers", simulated.simulate_customers(rng), 0.95)
    yield create_episodic_case("Pumps", simulated.simulate_pumps(rng), 0.99)
