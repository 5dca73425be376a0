"""Fingerprints are equal across processes, and differ after an edit to the user's code."""

import copy
import subprocess
import sys
from annotationlib import get_annotations
from functools import partial
from pathlib import Path
from types import ModuleType

import numpy as np
import pytest
from scipy import special

import valuecast as vc
from valuecast.learners import TD
from valuecast.sweeps.fingerprint import compute_fingerprint
from valuecast.sweeps.trials import Recorded, Sampled

SCRIPT = Path(__file__).with_name("user_code.py")


def load_module(source, name="user_code", **variables):
    module = ModuleType(name)
    vars(module).update(variables)
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, name, module)
        exec(source, vars(module))
    return module


def compute_fingerprints(source):
    return [*map(compute_fingerprint, load_module(source).OBJECTS)]


def test_fingerprint_is_equal_across_processes():
    script = "import sys, runpy; runpy.run_path(sys.argv[1], run_name='__main__')"
    output = subprocess.check_output([sys.executable, "-c", script, SCRIPT], text=True)
    assert output.split() == compute_fingerprints(SCRIPT.read_text())


def test_fingerprint_ignores_line_numbers_and_class_caches():
    objects = load_module("\n\n" + SCRIPT.read_text()).OBJECTS
    for value in objects:
        copy.copy(value)
        get_annotations(type(value))
    assert [*map(compute_fingerprint, objects)] == compute_fingerprints(SCRIPT.read_text())


@pytest.mark.parametrize("constant", range(101, 120))
def test_fingerprint_changes_with_each_constant(constant):
    source = SCRIPT.read_text()
    assert compute_fingerprints(source.replace(str(constant), "7")) != compute_fingerprints(source)


def test_fingerprint_accepts_compiled_library_functions():
    functions = [np.random.default_rng, np.random.default_rng(0).normal, np.sin, special.expit]
    assert len(set(map(compute_fingerprint, functions))) == len(functions)


@pytest.mark.parametrize("call", ["get_offset()", "helpers.get_offset()"])
def test_fingerprint_changes_with_function_in_another_user_module(call):
    def hash_score(offset):
        helpers = load_module(f"def get_offset(): return {offset}", "helpers")
        variables = {"helpers": helpers, "get_offset": helpers.get_offset}
        return compute_fingerprint(
            load_module(f"def score(model): return {call}", **variables).score
        )

    assert hash_score(1) == hash_score(1) != hash_score(2)


def test_fingerprint_distinguishes_code_and_data():
    def create_scaler(k):
        return lambda x: k * x

    def recurse(n):
        return n and recurse(n - 1)

    long_array = np.zeros(5000)
    values = [
        *(
            create_scaler(2),
            create_scaler(3),
            create_scaler([2]),
            create_scaler(long_array),
            create_scaler(np.eye(1, 5000, 2500)[0]),
        ),
        *(lambda x: x + 1, lambda x: x + 2, lambda x: np.sin(x), lambda x: np.cos(x)),
        *(np.sin, np.cos, abs, max, partial(max, 1), partial(max, 2), recurse),
        *(1, 1.0, True, "1", [1, [2]], [[1], 2], TD(), TD(lam=0.5), range(2), range(3)),
    ]
    assert len(set(map(compute_fingerprint, values))) == len(values)
    assert compute_fingerprint(create_scaler(long_array)) == compute_fingerprint(
        create_scaler(long_array.copy())
    )


def test_fingerprint_changes_with_class_and_module_attributes():
    class Config:
        scale = 1

    module, instance = ModuleType("config"), Config()
    module.scale = 1
    readers = [lambda: Config.scale, lambda: instance.scale, lambda: module.scale * TD().lam]
    before = [*map(compute_fingerprint, readers)]
    module.unread = TD().set_params(lam=0.5)
    assert [*map(compute_fingerprint, readers)] == before
    Config.scale = module.scale = 2
    assert not {*map(compute_fingerprint, readers)} & {*before}


def test_fingerprint_of_package_classes_equals_release_0_1_0():
    """A change, such as renaming a class or a field, would invalidate users' checkpoint files."""
    features = vc.features.Concat(vc.features.Tiles(0, 1), vc.features.Identity())
    values = [
        vc.LinearValue(features, TD(0.1), gamma=0.9),
        Recorded(vc.Trajectories.from_examples([0, 1], [2, 3]), 0, 0.2),
        Sampled(vc.tasks.random_walk(3, max_jump=1), 0, 5, None, "uniform"),
    ]
    expected = ["2418b9ef47b97a5ad620321f", "33be5a5a9692aaff9d157e77", "196421d2574ef36c9bcb0c53"]
    assert [*map(compute_fingerprint, values)] == expected
