"""Files that a release saved open, predict and learn as they did in that release."""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

import valuecast as vc
from tests.released.make import compute_model_outputs, compute_stream_outputs, create_module


def parametrize_files(pattern):
    paths = sorted(Path(__file__).parent.glob(f"*/{pattern}"))
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def assert_matches_release(outputs, path):
    expected = json.loads(path.with_suffix(".json").read_text())
    assert_allclose(outputs, expected, rtol=1e-4, atol=1e-4)  # Networks are in float32.


@parametrize_files("*.vcast")
def test_released_model_predicts_and_learns_before_and_after_saving(path, tmp_path):
    if path.stem == "torch":
        pytest.importorskip("torch")
    custom_settings = {"module": create_module()} if path.stem == "torch" else {}
    vc.load(path, **custom_settings).save(saved := tmp_path / "saved.vcast")
    for source in path, saved:
        assert_matches_release(compute_model_outputs(vc.load(source, **custom_settings)), path)


@parametrize_files("*.pickle")
def test_released_stream_resumes_open_episodes_before_and_after_saving(path, tmp_path):
    vc.load_stream(path).save(saved := tmp_path / "saved.vcast")
    for source in path, saved:
        assert_matches_release(compute_stream_outputs(vc.load_stream(source)), path)
