import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

FIT = """
import valuecast as vc
from valuecast.features import OneHot
from valuecast.learners import TD
data = vc.Trajectories.from_examples([0], [5])
print(vc.LinearValue(OneHot(1), TD(1), gamma=1).fit(data).weights_)
"""


def run_python(code, **variables):
    command = [sys.executable, "-W", "error", "-c", code]
    return subprocess.check_output(command, env=os.environ | variables, text=True).strip()


def test_second_process_compiles_nothing():
    run_python(FIT)
    code = "import logging, sys; logging.basicConfig(level='INFO', stream=sys.stdout)"
    assert run_python(code + FIT) == "[5.]"


def test_compilation_is_logged_only_without_cache(tmp_path):
    code = "import logging, sys; logging.basicConfig(level='INFO', stream=sys.stdout)\n"
    code += "import valuecast as vc; vc.Trajectories.from_examples([0, 1], [5, 6])"
    counts = [
        run_python(code, NUMBA_CACHE_DIR=str(tmp_path)).count("compiles once") for _ in range(2)
    ]
    assert counts == [1, 0]


def test_command_names_numba_disable_jit_in_one_line():
    command = [sys.executable, "-c", "from valuecast.cli import main; main()", "book"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert result.returncode == 1
    assert "NUMBA_DISABLE_JIT" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_learning_imports_no_optional_library():
    heavy = {"matplotlib", "polars", "rich", "sklearn", "torch", "gymnasium"}
    assert run_python(f"{FIT}import sys; print({heavy} & set(sys.modules))").endswith("set()")
