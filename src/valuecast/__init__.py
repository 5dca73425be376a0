"""Learn value functions from experience: from this state on, what will a signal add up to?"""

from importlib import import_module

TYPE_CHECKING = False  # Importing typing would delay the command's signal handlers.
if TYPE_CHECKING:
    from typing import Any

    from valuecast import book as book
    from valuecast import exact as exact
    from valuecast import features as features
    from valuecast import learners as learners
    from valuecast import plots as plots
    from valuecast import tables as tables
    from valuecast import tasks as tasks
    from valuecast.errors import DataError as DataError
    from valuecast.errors import DivergenceError as DivergenceError
    from valuecast.errors import ModelFileError as ModelFileError
    from valuecast.errors import SettingError as SettingError
    from valuecast.errors import ValuecastError as ValuecastError
    from valuecast.evaluation import Evaluation as Evaluation
    from valuecast.exact import MRP as MRP
    from valuecast.exact import learning_curve as learning_curve
    from valuecast.loading import load as load
    from valuecast.loading import load_stream as load_stream
    from valuecast.models.distributed import fit_parts as fit_parts
    from valuecast.models.linear import LinearValue as LinearValue
    from valuecast.models.neural import NeuralValue as NeuralValue
    from valuecast.models.torch import TorchValue as TorchValue
    from valuecast.parallel import cluster as cluster
    from valuecast.sources import collect as collect
    from valuecast.sources import flatten as flatten
    from valuecast.sources import from_minari as from_minari
    from valuecast.sources import learning_wrapper as learning_wrapper
    from valuecast.sweeps import SweepResult as SweepResult
    from valuecast.sweeps import sweep as sweep
    from valuecast.tables import TableModel as TableModel
    from valuecast.tables import fit_table as fit_table
    from valuecast.trajectories import End as End
    from valuecast.trajectories import Trajectories as Trajectories

# Names load on first use, so that `valuecast --help` does not wait for Numba.
_MODULES = {
    "DataError": "errors",
    "DivergenceError": "errors",
    "End": "trajectories",
    "Evaluation": "evaluation",
    "LinearValue": "models.linear",
    "MRP": "exact",
    "ModelFileError": "errors",
    "NeuralValue": "models.neural",
    "SettingError": "errors",
    "SweepResult": "sweeps",
    "TableModel": "tables",
    "TorchValue": "models.torch",
    "Trajectories": "trajectories",
    "ValuecastError": "errors",
    "cluster": "parallel",
    "collect": "sources",
    "fit_parts": "models.distributed",
    "fit_table": "tables",
    "flatten": "sources",
    "from_minari": "sources",
    "learning_curve": "exact",
    "learning_wrapper": "sources",
    "load": "loading",
    "load_stream": "loading",
    "sweep": "sweeps",
}
_PACKAGES = ["features", "learners", "tasks", "exact", "tables", "plots", "book"]
__all__ = [*_MODULES, *_PACKAGES]


def __getattr__(name: str) -> "Any":
    if name == "__version__":
        return import_module("importlib.metadata").version("valuecast")
    if name in _PACKAGES:
        return import_module(f"valuecast.{name}")
    if name not in _MODULES:
        raise AttributeError(f"module 'valuecast' has no attribute {name!r}")
    globals()[name] = value = getattr(import_module(f"valuecast.{_MODULES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
