"""A file with a valid checksum and any part replaced is refused, or gives an object that works.

A seeded sample of the mutations runs by default. `make bounds` runs them all.
"""

import random
import reprlib
import tracemalloc
from contextlib import suppress
from functools import cache, partial
from hashlib import sha256

import numpy as np
import polars as pl
import pytest

import valuecast as vc
from tests.fuzz.mutations import generate_mutations
from tests.released.make import LOG, create_module, read_fleet, split_records, split_walk
from valuecast import modelfile
from valuecast.features import Grid, Tiles
from valuecast.learners import LSTD, NStepTD

RELEASED = {path.stem: path for path in LOG.parent.glob("0.1.0/*.vcast")}
RELEASED_STREAMS = {path.stem: path for path in LOG.parent.glob("0.1.0/*.pickle")}
UNIT = [0, 0], [1, 1]
FIRST, REST = split_walk()
OTHERS = {
    "angles": lambda: vc.LinearValue(Tiles(*UNIT, 3, 2, [True, False], columns=[1, 0]), gamma=0.9),
    "grid": lambda: vc.LinearValue(Grid([[0.3, 0.6], [0.5]]), LSTD(), [0.5, 0.9], 1),
    "layers": lambda: vc.NeuralValue(
        (3, 2), NStepTD(), 0.9, features=Tiles(*UNIT, 2, 2), layer_norm=True
    ),
}
SAMPLE_SIZE, MAX_BYTES = 40, 100 * 2**20

# Weights of 1e30 overflow.
pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]


@pytest.mark.parametrize("name", sorted([*RELEASED, *OTHERS]))
def test_mutated_model_is_refused_or_works(name, check_mutations, tmp_path):
    load = create_loader(name)
    model = OTHERS[name]() if name in OTHERS else load(RELEASED[name])
    if not isinstance(model, vc.TableModel):
        model.partial_fit(FIRST)
    model.save(path := tmp_path / "model.vcast")
    tree = modelfile.read(path)
    check_mutations(tree, load, generate_mutations(tree))


@pytest.mark.parametrize("name", sorted(RELEASED))
def test_mutated_format_1_model_is_refused_or_works(name, check_mutations, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(modelfile.format, "migrate_format_1", lambda tree: tree)
        tree = modelfile.read(RELEASED[name])
    monkeypatch.setattr(modelfile.format, "VERSION", 1)
    monkeypatch.setattr(
        modelfile.format, "_compute_checksum", lambda parts: sha256(b"".join(parts)).digest()
    )
    check_mutations(tree, create_loader(name), generate_mutations(tree))


@pytest.mark.parametrize("name", sorted(RELEASED_STREAMS))
def test_mutated_stream_is_refused_or_works(name, check_mutations, tmp_path):
    vc.load_stream(RELEASED_STREAMS[name]).save(path := tmp_path / "stream.vcast")
    tree = modelfile.read(path)
    tree |= {name: tree[name][:2] for name in ("time_steps", "unhashed_rows")}
    outside_model = (each for each in generate_mutations(tree) if not each[0].startswith("/model/"))
    check_mutations(tree, vc.load_stream, outside_model)


@pytest.fixture
def check_mutations(tmp_path, request):
    def check_tree(tree, load, all_mutations):
        modelfile.write(path := tmp_path / "mutated.vcast", tree)
        # This also compiles the kernels, which would otherwise count as memory.
        for operation in list_operations(load(path)):
            assert not np.isnan(operation()).any()

        selected, failures = list(all_mutations), []
        if not request.config.getoption("--every-mutation"):
            selected = random.Random(request.node.name).sample(selected, SAMPLE_SIZE)
        for location, parent, key, replacement in selected:
            original, parent[key] = parent[key], replacement
            modelfile.write(path, tree)
            parent[key] = original
            # LSTD stores only the features that it has visited, so its map may be of any size.
            is_unbounded = "/settings/features" in location and "LSTD" in str(tree)
            try:
                check_mutated_file(path, load, is_unbounded)
            except Exception as error:
                failures.append(f"{location} = {reprlib.repr(replacement)}: {error!r:.100}")
        assert not failures, "\n".join(failures)

    return check_tree


def create_loader(name):
    if name != "torch":
        return vc.load
    pytest.importorskip("torch")
    return partial(vc.load, module=create_module())


def check_mutated_file(path, load, is_unbounded):
    loaded = None
    tracemalloc.start()
    try:
        with suppress(vc.ModelFileError):
            loaded = load(path)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert is_unbounded or peak_bytes < MAX_BYTES, f"Loading took {peak_bytes:,} bytes."
    if loaded and peak_bytes < MAX_BYTES:
        for operation in list_operations(loaded):
            with suppress(vc.ValuecastError):  # Valid settings may still not fit the data.
                assert not np.isnan(operation()).any()


def list_operations(loaded):
    assert repr(loaded)
    if isinstance(loaded, vc.tables.TableStream):
        _, records = split_records(bool(loaded.to_tree()["model"]["structure"]["episode"]))
        return [
            lambda: [loaded.push(record) for record in records[:40]],
            lambda: loaded.model().gamma,
        ]
    if isinstance(loaded, vc.TableModel):
        log = read_short_log(bool(loaded.structure.episode))
        return [
            lambda: loaded.predict(log),
            lambda: loaded.predict(log[:8], keep_learning=True),
            lambda: loaded.stream().push(log.row(0, named=True)),
            lambda: len(f"{loaded.verdict} {loaded.evaluate(log)}"),
        ]
    return [
        lambda: loaded.predict(REST.states),
        lambda: loaded.partial_fit(REST).predict(REST.states),
        lambda: loaded.step([0.1, 0.2], 1.0, [0.2, 0.3]) or loaded.weights_,
    ]


@cache
def read_short_log(has_episodes):
    return (read_fleet() if has_episodes else pl.read_csv(LOG, try_parse_dates=True))[:46]
