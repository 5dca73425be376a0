"""Format 1 trees of table models."""

from valuecast.modelfile.migration.columns import create_label_frequencies, has_bytes_literals
from valuecast.modelfile.migration.models import migrate_value_model
from valuecast.modelfile.tree import Tree


def migrate_table_model(tree: Tree) -> Tree:
    labels = create_label_frequencies(tree["inputs"])
    return tree | {
        "reshaping": None,
        "conventions": migrate_read_options(tree),
        "structure": tree["structure"] | {"merges_files": False},
        "clock": tree["clock"] and _migrate_clock(tree["clock"]),
        "forecasts": [_migrate_forecast(one, labels) for one in tree["forecasts"]],
    }


def migrate_read_options(model: Tree) -> Tree:
    """In format 1, a time such as 200101 was a plain number, and a pandas period was text."""
    options = {"bytes_as_literals": has_bytes_literals(model["inputs"]), "periods_as_text": True}
    is_dated = model["clock"] and model["clock"]["dated"]
    usual_dates = model["conventions"]["usual_dates"] or (None if is_dated else "none")
    return {**model["conventions"], **options, "usual_dates": usual_dates}


def _migrate_clock(clock: Tree) -> Tree:
    """Every interval counted as one step, and one of more than ten ended the episode."""
    return clock | {"spacing": "scheduled", "max_gap": 10 * clock["step"]}


def _migrate_forecast(forecast: Tree, labels: Tree) -> Tree:
    parts = {name: migrate_predictor(forecast[name]) for name in ("predictor", "ridge")}
    if parts["predictor"]["kind"] == "standardized":
        parts["predictor"]["labels"] = labels
    return forecast | parts | {"discount_unit": "step"}


def migrate_predictor(predictor: Tree) -> Tree:
    if "encoder" in predictor:
        return {"fallback": None} | predictor | {"kind": "automatic", "intensity": None}
    return predictor | {"kind": "standardized", "value": migrate_value_model(predictor["value"])}
