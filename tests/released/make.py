"""Save a model and a stream of each kind with this release: python -m tests.released.make

Run it at a release's commit. An existing file is never written again.
"""

import json
import pickle
from importlib.metadata import version
from pathlib import Path

import numpy as np
import polars as pl

import valuecast as vc
from tests.experience import MAPS
from valuecast.features import Concat, Identity
from valuecast.learners import LSTD, TD, Decay, MonteCarlo, NStepTD, SwiftTD, TrueOnlineTD

LOG = Path(__file__).with_name("log.csv")
EVERY_MAP = Concat(
    *(MAPS[name] for name in ("aggregation", "coarse", "polynomial", "fourier", "rbf"))
)
HASHED = Concat(MAPS["hashed"].replace(size=64), MAPS["identity"])
SAVED_ROW_COUNT = 120


def split_walk():
    """The log's walk, in two parts. Each model is saved after the first, in mid-episode."""
    log = pl.read_csv(LOG)
    data = vc.Trajectories(log["x", "y"].to_numpy(), log["r"], np.arange(len(log)) % 50 == 49)
    return data[:SAVED_ROW_COUNT], data[SAVED_ROW_COUNT:]


def read_fleet():
    """The log as episodes with labels, of which all but the last terminate."""
    row = pl.int_range(pl.len())
    labels = pl.when(pl.col("y") > 0.5).then(pl.lit("high")).otherwise(pl.lit("low"))
    flags = (row % 23 == 22).alias("failed")
    return pl.read_csv(LOG).select("x", "r", flags, mode=labels, unit=row // 23, cycle=row % 23)


def read_log_with_sentinels():
    return pl.read_csv(LOG).with_columns(
        y=pl.when(pl.int_range(pl.len()) % 17 == 3).then(-999.0).otherwise("y")
    )


def read_table(model):
    """The log that a table model was fitted on."""
    if model.structure.episode:
        return read_fleet()
    has_sentinels = any(column.codes for column in model.inputs.columns)
    return read_log_with_sentinels() if has_sentinels else pl.read_csv(LOG)


def split_records(is_fleet):
    """The rows before and after a stream is saved. A fleet's episodes are all open in between."""
    table = read_fleet().sort("cycle", "unit") if is_fleet else pl.read_csv(LOG)
    records = table.to_dicts()
    return records[:SAVED_ROW_COUNT], records[SAVED_ROW_COUNT:]


def compute_model_outputs(model):
    """What a model predicts, and then predicts after further learning."""
    if isinstance(model, vc.TableModel):
        log = read_table(model)
        return [model.predict(log, keep_learning=on)[::20].tolist() for on in (False, True)]
    _, remainder = split_walk()
    states = remainder.states[::10]
    return [model.predict(states).tolist(), model.partial_fit(remainder).predict(states).tolist()]


def compute_stream_outputs(stream):
    """The values of the remaining rows, and then the predictions of the stream's model."""
    _, records = split_records(bool(stream.model().structure.episode))
    values = [stream.push(record) for record in records]
    model = stream.model()
    return np.concatenate([values, model.predict(read_table(model))[::20]]).tolist()


def create_module():
    from torch import manual_seed, nn

    manual_seed(0)
    return nn.Sequential(nn.Linear(2, 4), nn.Tanh(), nn.Linear(4, 1))


def fit_value_models():
    first, _ = split_walk()
    models = {
        "monte-carlo": vc.LinearValue(EVERY_MAP, MonteCarlo(Decay(0.01)), gamma=1),
        "td": vc.LinearValue(MAPS["tiles"], TD(0.05, 0.8, "replacing"), gamma=[0.5, 0.9]),
        "td-auto": vc.LinearValue(MAPS["tiles"], TD(lam=0.8), gamma=[0.5, 0.9]),
        "td-centred": vc.LinearValue(Identity(2, intercept=True), TD(), gamma=0.9),
        "n-step": vc.LinearValue(HASHED, NStepTD(), gamma=0.9),
        "true-online": vc.LinearValue(HASHED, TrueOnlineTD(), gamma=0.9),
        "lstd": vc.LinearValue(MAPS["aggregation"], LSTD(0.5, 0.1), gamma=0.9),
        "swift": vc.LinearValue(HASHED, SwiftTD(), gamma=0.9),
        "neural": vc.NeuralValue((4,), TD(lam=0.5), gamma=0.9),
        "neural-sgd": vc.NeuralValue((4, 3), NStepTD(0.01), gamma=0.9, layer_norm=True),
        "torch": vc.TorchValue(create_module(), gamma=0.9),
    }
    return {name: model.partial_fit(first) for name, model in models.items()}


def fit_table_models():
    signal = {"signal": "x", "time": "date", "horizon": "5h"}
    episodes = {"episode": "unit", "time": "cycle", "terminated": "failed"}
    tiles = {"features": "tiles(x, y, tiles=2) + linear", "learner": "td"}
    network = {"network": 6, "learner": "td(0.01)", "passes": 5}
    lstd = {"features": "linear", "learner": "lstd"}
    fleet = read_fleet()
    return {
        "automatic": vc.fit_table(LOG, **signal),
        "linear": vc.fit_table(LOG, **signal, **tiles),
        "sentinels": vc.fit_table(
            read_log_with_sentinels(), **signal | {"horizon": ["3h", "5h"]}, **lstd
        ),
        "network": vc.fit_table(fleet, reward="r", gamma=0.9, **network, **episodes),
        "time-to-end": vc.fit_table(fleet, time_to_end=True, **lstd, **episodes),
        "automatic-life": vc.fit_table(fleet, time_to_end=True, **episodes),
    }


def save_model(model, path):
    if not path.exists():
        model.save(path)
        path.with_suffix(".json").write_text(json.dumps(compute_model_outputs(model)) + "\n")


def save_stream(model, keep_learning, path):
    if not path.exists():
        stream = model.stream(keep_learning)
        for record in split_records(bool(model.structure.episode))[0]:
            stream.push(record)
        path.write_bytes(pickle.dumps(stream))
        path.with_suffix(".json").write_text(json.dumps(compute_stream_outputs(stream)) + "\n")


if __name__ == "__main__":
    directory = Path(__file__).with_name(version("valuecast"))
    directory.mkdir(exist_ok=True)
    for name, model in fit_value_models().items():
        save_model(model, directory / f"{name}.vcast")
    tables = fit_table_models()
    for name, model in tables.items():
        save_model(model, directory / f"table-{name}.vcast")
    for name in "automatic-life", "linear", "network", "time-to-end":
        _, updated = tables[name].learn_on(read_table(tables[name]))
        save_model(updated, directory / f"table-{name}-learned-on.vcast")
        save_stream(tables[name], True, directory / f"stream-{name}-learning.pickle")
    for name in "automatic", "sentinels":
        save_stream(tables[name], False, directory / f"stream-{name}.pickle")
