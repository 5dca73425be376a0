"""`load_stream` reads a pickle as data."""

import pickle
import pickletools
import random
import sys
from contextlib import suppress

import numpy as np
import pytest

import valuecast as vc
from tests.released.make import LOG, split_records
from valuecast.modelfile.migration.pickles import PickleReader

RELEASED = LOG.parent / "0.1.0/stream-time-to-end-learning.pickle"
STREAM_PREFIX = b"cvaluecast.tables.stream\nTableStream\n)\x81"


def test_load_stream_imports_and_calls_nothing(tmp_path, monkeypatch):
    (tmp_path / "marker_module.py").write_text("def mark(): pass")
    monkeypatch.syspath_prepend(tmp_path)
    calls = b"cmarker_module\nmark\n)R" + b"cos\nmkdir\n(V%s\ntR" % bytes(tmp_path / "created")
    (path := tmp_path / "stream").write_bytes(STREAM_PREFIX + calls + b"\x86b.")
    with pytest.raises(vc.ModelFileError):
        vc.load_stream(path)
    assert "marker_module" not in sys.modules
    assert not (tmp_path / "created").exists()


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_pickle_reader_converts_arrays_of_every_protocol(protocol):
    matrix = np.arange(6.0).reshape(2, 3)
    arrays = [matrix, matrix.T, matrix[:, ::2], matrix[:0], matrix.astype(np.uint32), matrix > 2]
    reader = PickleReader(pickle.dumps({"arrays": arrays, "scalar": np.float64(1.5)}, protocol))
    converted = reader.convert_value(reader.root)
    assert converted["scalar"] == 1.5
    for actual, expected in zip(converted["arrays"], arrays, strict=True):
        np.testing.assert_array_equal(actual, expected, strict=True)


def test_pickle_reader_refuses_objects_and_exponential_references():
    nested = [0]
    for _ in range(60):
        nested = [nested, nested]
    for value, reason in (np.array([None]), "type"), (nested, "expand"):
        reader = PickleReader(pickle.dumps(value))
        with pytest.raises(ValueError, match=reason):
            reader.convert_value(reader.root)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
def test_damaged_pickle_is_refused_or_works(tmp_path, pytestconfig):
    """Unlike a model file, a pickle has no checksum."""
    content, rng = RELEASED.read_bytes(), random.Random(0)
    opcode_offsets = [offset for _, _, offset in pickletools.genops(content)]
    record, refused_count = split_records(is_fleet=True)[1][0], 0
    for _ in range(5000 if pytestconfig.getoption("--every-mutation") else 60):
        offset = rng.choice(opcode_offsets) + rng.randrange(2)
        tail = rng.choice([b"", content[offset + 1 :]])
        (path := tmp_path / "stream").write_bytes(content[:offset] + rng.randbytes(1) + tail)
        try:
            stream = vc.load_stream(path)
        except vc.ModelFileError:
            refused_count += 1
            continue
        with suppress(vc.ValuecastError):
            assert not np.isnan(stream.push(record))
    assert refused_count >= 30
