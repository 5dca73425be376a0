"""A model file that is damaged, truncated, forged or too new gets a clear error."""

import errno
import hashlib
import os
import pickle
import random
import zlib

import pytest

import valuecast as vc
from tests.errors import raises_code
from tests.released.make import LOG
from valuecast.modelfile import VERSION, read, write

pytestmark = pytest.mark.slow

FILES = sorted(LOG.parent.glob("0.1.0/*.vcast"))


def get_load_error_code(content, directory):
    (path := directory / "model.vcast").write_bytes(content)
    with pytest.raises(vc.ModelFileError) as raised:
        vc.load(path)
    assert raised.value.parameters["path"] == str(path)
    return raised.value.code.removeprefix("model_file.")


@pytest.mark.parametrize("file", FILES, ids=lambda path: path.stem)
@pytest.mark.parametrize("is_rewritten", [False, True])
def test_load_detects_changed_missing_or_added_byte(file, is_rewritten, tmp_path):
    if is_rewritten:
        tree, file = read(file), tmp_path / "rewritten.vcast"
        write(file, tree)
    content, rng = file.read_bytes(), random.Random(0)
    header = range(content.index(b"}\n"))
    for i in [0, len(content) - 1, *rng.sample(header, 15), *rng.sample(range(len(content)), 10)]:
        flipped = bytes([content[i] ^ 1 << rng.randrange(8)])
        for middle in (flipped, b"", content[i : i + 1] + b" "):
            get_load_error_code(content[:i] + middle + content[i + 1 :], tmp_path)
        get_load_error_code(content[:i], tmp_path)


FORGED = {
    "no tree": "[]",
    "no kind": "{}",
    "another kind": '{"kind": "os.system"}',
    "deep": '{"kind": "linear", "settings": {"gamma": ' + "[" * 800 + "]" * 800 + "}}",
    "deeper": "[" * 100_000,
    "long number": '{"kind": ' + "9" * 100_000 + "}",
    "objects": '{"a": {"$array": ["|O", [1]]}}',
    "negative": '{"a": {"$array": ["<f8", [-1]]}}',
    "huge": '{"a": {"$array": ["<f8", [60, 60, 60, 60, 60, 60]]}}',
    "huge and empty": '{"a": {"$array": ["<f8", [60, 60, 60, 60, 0]]}}',
    "many axes": '{"a": {"$array": ["<f8", [' + "99999," * 100_000 + "1]]}}",
    "into the checksum": '{"a": {"$array": ["<f4", [1]]}}',
}


@pytest.mark.parametrize("version", [1, VERSION])
@pytest.mark.parametrize("name", FORGED)
def test_load_refuses_forged_file_with_valid_checksum(name, version, tmp_path):
    content = f"valuecast model {version}\n{FORGED[name]}\n".encode()
    crc = zlib.crc32(content).to_bytes(4, "little")
    checksum = hashlib.sha256(content).digest() if version == 1 else crc
    code = get_load_error_code(content + checksum, tmp_path)
    assert code in ("damaged", "invalid", "unknown_tag")


def test_load_refuses_newer_foreign_or_missing_file(tmp_path):
    newer = f"valuecast model {VERSION + 1}\n".encode()
    assert get_load_error_code(newer, tmp_path) == "newer_format"
    assert get_load_error_code(pickle.dumps({"kind": "linear"}), tmp_path) == "unrecognized"
    for path, number in {tmp_path / "missing": errno.ENOENT, tmp_path: errno.EISDIR}.items():
        with raises_code(vc.ModelFileError, "model_file.read_failed", reason=os.strerror(number)):
            vc.load(path)
