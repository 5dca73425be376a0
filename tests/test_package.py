import re
from collections import Counter
from pathlib import Path

import valuecast as vc


def test_lazy_names_are_declared_for_type_checkers():
    declared = re.findall(r"^    from .* as (\w+)$", Path(vc.__file__).read_text("utf-8"), re.M)
    assert sorted(declared) == dir(vc)


def test_version_matches_pyproject():
    project = Path(__file__).parents[1] / "pyproject.toml"
    assert f'version = "{vc.__version__}"' in project.read_text("utf-8")


def test_no_source_directory_has_over_twenty_modules():
    counts = Counter(path.parent for path in Path(vc.__file__).parent.rglob("*.py"))
    assert {name: count for name, count in counts.items() if count > 20} == {}
