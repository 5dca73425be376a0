"""The streams of release 0.1.0, which were stored as pickles of their objects."""

from typing import Any

import numpy as np

from valuecast.modelfile.migration.models import migrate_value_model
from valuecast.modelfile.migration.pickles import PickleReader, Record
from valuecast.modelfile.migration.tables import migrate_predictor, migrate_table_model
from valuecast.modelfile.tree import Tree

_AUTOMATIC_KEYS = "gamma encoder features weights limits typical shares prior fallback"
_TABLE_KEYS = "structure conventions clock inputs fingerprint"
_VERDICT_KEYS = "scores n_rows n_episodes n_terminated test notices share_fitted"


def migrate_pickled_stream(content: bytes) -> Tree:
    """The format 2 tree of a pickled stream. A later pickle holds that tree as it is."""
    reader = PickleReader(content)
    match reader.root:
        case Record(class_name="TableStream") as stream:
            return _migrate_table_stream(reader, stream)
        case Record(class_name="Stream") as stream:
            return {
                "kind": "automatic-stream",
                "model": migrate_predictor(_read_predictor(reader, stream["_model"])),
                "keep_learning": stream["_correction"] is not None,
                "state": _migrate_automatic_state(reader, stream),
            }
        case Record(class_name="restore_stream", arguments=(2, tree, _)):
            return dict(reader.convert_value(tree))
    raise ValueError("it is not a pickled stream")


def _migrate_table_stream(reader: PickleReader, stream: Record) -> Tree:
    model = migrate_table_model(_read_table_model(reader, stream["_model"]))
    has_signals = [bool(forecast["signal"]) for forecast in model["forecasts"] if stream["_learns"]]
    episodes = [
        {
            "name": name,
            "index": index,
            "state": row["state"],
            "amounts": [0.0 if has_signal else row["reward"] for has_signal in has_signals],
            "start_time": row["began"],
            "time": row["time"],
        }
        | {"clock": None, "stop": None, "terminates": False, "silence": 0.0}
        for index, (name, row) in enumerate(stream["_episodes"].items())
    ]
    return {
        "kind": "table-stream",
        "model": model,
        "keep_learning": reader.convert_value(stream["_learns"]),
        "fingerprint": reader.convert_value(stream["_fingerprint"]),
        "unhashed_rows": reader.convert_value(
            [{"state": s, "clock": c} for s, c in stream["_learned"]]
        ),
        "time_steps": reader.convert_value(stream["_steps"]),
        "episodes": reader.convert_value(episodes),
        "predictors": [
            _migrate_automatic_state(reader, predictor)
            if predictor.class_name == "Stream"
            else _migrate_standardized_state(reader, predictor)
            for predictor in stream["_streams"]
        ],
    }


def _migrate_automatic_state(reader: PickleReader, stream: Record) -> Tree:
    episodes = [
        {"name": name, "index": episode["number"], "last": _read_prediction(episode["last"])}
        | {key: episode["memory"][key] for key in ("trends", "signal", "seasons")}
        | {"volatility": episode["memory"]["swings"], "arrivals": None, "levels": None}
        | {"ages": episode["memory"]["age"], "anomalies": None, "means": None}
        for name, episode in stream["_episodes"].items()
    ]
    correction = stream["_correction"]
    return {
        "row_count": reader.convert_value(stream["_n_pushed"]),
        "episodes": [
            episode | {"ages": np.array([episode["ages"], 0], float)}
            for episode in reader.convert_value(episodes)
        ],
        "correction": correction and _migrate_correction_state(reader, correction),
    }


def _migrate_correction_state(reader: PickleReader, correction: Record) -> Tree:
    transitions = [
        {
            "start": _read_prediction(start),
            "error": error,
            "end": _read_prediction(end),
            "terminated": terminated,
            "episode": episode,
            "discount": 1.0,
        }
        for start, error, end, terminated, episode in correction["_waiting"]
    ]
    return {
        "correction_model": _migrate_learned_state(reader, correction["_from_states"]),
        "weight_model": _migrate_learned_state(reader, correction["_from_advice"]),
        "pending": reader.convert_value(transitions),
    }


def _migrate_standardized_state(reader: PickleReader, stream: Record) -> Tree:
    episodes = [{"name": name, "state": state} for name, state in stream["_latest"].items()]
    keys = "state", "reward", "next_state", "terminated", "discount"
    transitions = [dict(zip(keys, (*row, 1.0), strict=True)) for row in stream["_waiting"]]
    is_learning = stream["_keep_learning"]
    return {
        "learned": _migrate_learned_state(reader, stream["_value"]) if is_learning else None,
        "episodes": reader.convert_value(episodes),
        "pending": reader.convert_value(transitions),
    }


def _migrate_learned_state(reader: PickleReader, model: Record) -> Any:
    return migrate_value_model(reader.convert_value(model["tree"]))["learned"]


def _read_prediction(record: Record | None) -> Tree | None:
    if record is None:
        return None
    return dict(zip(("state", "fitted", "correction"), record.arguments, strict=True))


def _read_table_model(reader: PickleReader, model: Record) -> Tree:
    """The format 1 tree that the model's `save` would have written."""
    return _read_attributes(reader, model, _TABLE_KEYS) | {
        "kind": "table",
        "forecasts": [_read_forecast(reader, forecast) for forecast in model["forecasts"]],
        "verdict": _read_attributes(reader, model["verdict"], _VERDICT_KEYS),
    }


def _read_forecast(reader: PickleReader, forecast: Record) -> Tree:
    predictor, ridge = (_read_predictor(reader, forecast[key]) for key in ("predictor", "ridge"))
    if forecast["predictor"].state.get("encoder") is forecast["ridge"]["encoder"]:
        ridge["encoder"] = None
    parts = {"predictor": predictor, "ridge": ridge, "mean": reader.convert_value(forecast["mean"])}
    return dict(reader.convert_value(forecast["target"])) | parts


def _read_predictor(reader: PickleReader, predictor: Record) -> Tree:
    if predictor.class_name == "AutomaticValue":
        return _read_attributes(reader, predictor, _AUTOMATIC_KEYS)
    value = reader.convert_value(predictor["value"]["tree"])
    return _read_attributes(reader, predictor, "center scale") | {"value": value}


def _read_attributes(reader: PickleReader, record: Record, names: str) -> Tree:
    return {name: reader.convert_value(record[name]) for name in names.split()}
