"""Without PyTorch, everything else works and TorchValue says what to install."""

import subprocess
import sys

import valuecast as vc
from tests.errors import raises_code


def test_importing_models_does_not_import_torch():
    code = "import sys; from valuecast import NeuralValue, TorchValue; exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_torch_value_names_missing_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with raises_code(vc.ValuecastError, "extra.missing", name="torch", extra="torch"):
        vc.TorchValue(object(), gamma=0.9)
