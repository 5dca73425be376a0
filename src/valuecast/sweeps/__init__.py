"""Parameter sweeps: fitting and scoring a model under many settings, with several runs of each."""

from valuecast.sweeps.result import SweepResult
from valuecast.sweeps.run import sweep

__all__ = ["SweepResult", "sweep"]
