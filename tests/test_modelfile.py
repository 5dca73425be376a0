from dataclasses import asdict, dataclass

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import valuecast as vc
from tests.errors import raises_code
from tests.experience import MAPS, generate_transitions
from valuecast import modelfile
from valuecast.features import Concat, OneHot
from valuecast.learners import TD

WALK = generate_transitions()


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.vcast"


def test_read_returns_written_tree(path):
    arrays = [np.eye(2, 3).T, np.arange(3, dtype=">u4"), np.zeros((0, 2), bool), np.array(2.5)]
    modelfile.write(path, {"text": "é\n", "none": None, "$array": 1, "arrays": arrays})
    tree = modelfile.read(path)
    for stored, array in zip(tree.pop("arrays"), arrays, strict=True):
        assert_array_equal(stored, array)
    assert tree == {"text": "é\n", "none": None, "$array": 1}


@pytest.mark.parametrize("name", [name for name in MAPS if name != "own"])
def test_load_restores_every_feature_map(name, path):
    model = vc.LinearValue(MAPS[name], gamma=0.9).fit(WALK.data())
    model.save(path)
    assert_array_equal(vc.load(path).predict(WALK.states), model.predict(WALK.states))


@pytest.mark.parametrize("wrap", [lambda own: own, lambda own: Concat(MAPS["tiles"], own)])
def test_load_requires_same_custom_map(wrap, path):
    model = vc.LinearValue(wrap(np.sin), gamma=0.9).fit(WALK.data())
    model.save(path)
    with raises_code(vc.ModelFileError, "setting.not_stored"):
        vc.load(path)
    with raises_code(vc.ModelFileError, "features.mismatch"):
        vc.load(path, features=wrap(np.tanh))
    assert_array_equal(vc.load(path, features=wrap(np.sin)).weights_, model.weights_)


def test_load_converts_numpy_scalar_settings(path):
    learner = TD(np.float32(0.5), np.float64(0.25))
    vc.LinearValue(OneHot(np.int64(2)), learner, gamma=np.int8(1)).save(path)
    assert (
        repr(vc.load(path))
        == "LinearValue(features=OneHot(n=2), learner=TD(step_size=0.5, lam=0.25), gamma=1)"
    )


@dataclass
class Part:
    name: str
    sizes: tuple[float, ...] = ()


@dataclass
class Assembly:
    parts: list[Part]
    spare: Part | None
    counts: dict[str, int]


def test_stored_as_checks_field_types(path):
    assembly = Assembly([Part("a", (1.0, 2.5))], None, {"b": 3})
    modelfile.write(path, asdict(assembly))
    tree = modelfile.read(path)
    assert modelfile.read_as(Assembly, tree) == assembly
    for change in (
        {"parts": [{"name": 1}]},
        {"spare": "a"},
        {"counts": {"b": 0.5}},
        {"parts": "a"},
    ):
        with pytest.raises(ValueError, match="instead of"):
            modelfile.read_as(Assembly, tree | change)


def test_save_writes_only_settings_of_unfitted_model(path):
    vc.LinearValue(OneHot(2**31 - 1), gamma=1).save(path)
    assert vc.load(path).features.n_features == 2**31 - 1
    assert path.stat().st_size < 1000
