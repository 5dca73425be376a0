"""The training data and the scoring data of a run.

The names of these classes and of their fields are part of a checkpoint file's fingerprint.
"""

from dataclasses import dataclass

import numpy as np

from valuecast.errors import DataError, SettingError
from valuecast.exact.mrp import MRP, Weighting
from valuecast.exact.source import SampledSource
from valuecast.models.base import ValueModel
from valuecast.sweeps.holdout import HoldoutSource, compute_holdout_error
from valuecast.trajectories import Trajectories
from valuecast.validation import check_number


@dataclass(frozen=True)
class Sampled:
    """Each run samples its own episodes, and is scored by exact √VE."""

    mrp: MRP
    seed: int
    n_episodes: int | None
    n_steps: int | None
    weighting: Weighting

    measure = "√VE"

    def __post_init__(self) -> None:
        if self.n_episodes is None and self.n_steps is None:
            raise SettingError(
                t"Say how long a run on this MRP is: give n_episodes or n_steps.",
                code="sweep.no_run_length",
            )

    def create_source(self) -> SampledSource:
        limits = self.mrp._parse_limits(self.n_episodes, self.n_steps, None)
        return SampledSource(self.mrp, self.seed, limits, self.mrp.shares(self.weighting))

    def split_data(self, run: int) -> tuple[Trajectories, MRP]:
        return self.mrp.sample(self.n_episodes, self.n_steps, [self.seed, run]), self.mrp

    def compute_error(self, model: ValueModel, mrp: MRP) -> float:
        return float(np.sqrt(mrp.value_error(model, self.weighting)))

    def get_final_data(self) -> Trajectories:
        return self.split_data(0)[0]


@dataclass(frozen=True)
class Recorded:
    """Each run holds out one contiguous segment, and is scored by RMSE there."""

    data: Trajectories
    seed: int
    held_out: float

    measure = "RMSE on held-out experience"
    compute_error = staticmethod(compute_holdout_error)

    def __post_init__(self) -> None:
        if check_number(self.held_out, "held_out", 0, 1) in (0, 1):
            raise SettingError(
                t"held_out must leave something to learn from, and to score on.",
                code="held_out.out_of_range",
            )
        if len(self.data) < 2:
            raise DataError(
                t"A sweep needs transitions both to learn from and to hold out.",
                code="sweep.too_few_transitions",
            )

    def create_source(self) -> HoldoutSource:
        holdout_length = min(max(round(self.held_out * len(self.data)), 1), len(self.data) - 1)
        return HoldoutSource(self.data, self.seed, holdout_length)

    def split_data(self, run: int) -> tuple[Trajectories, Trajectories]:
        data = self.data
        start, stop = self.create_source().select_holdouts(np.array([run]))[0].tolist()
        if stop == len(data):
            return data[:start], data[start:]
        return Trajectories.concatenate([data[:start], data[stop:]]), data[start:stop]

    def get_final_data(self) -> Trajectories:
        return self.data


type Trial = Sampled | Recorded
