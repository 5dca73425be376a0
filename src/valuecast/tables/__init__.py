"""Value functions of logs. `fit` calls the stages of the pipeline in order."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from valuecast.tables.fit import fit_table as fit_table
    from valuecast.tables.model import TableModel as TableModel
    from valuecast.tables.scoring.score import Score as Score
    from valuecast.tables.scoring.verdict import Verdict as Verdict
    from valuecast.tables.streaming.stream import TableStream as TableStream

# Names load on first use, so that `inspect` and `predict` do not import what only a fit needs.
_MODULE_NAMES = {
    "Score": "scoring.score",
    "TableModel": "model",
    "TableStream": "streaming.stream",
    "Verdict": "scoring.verdict",
    "fit_table": "fit",
}
__all__ = [*_MODULE_NAMES]


def __getattr__(name: str) -> Any:
    if name not in _MODULE_NAMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULE_NAMES[name]}"), name)
