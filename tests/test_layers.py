import ast
import subprocess
import sys
from pathlib import Path

import pytest

import exactbayes as eb

PACKAGE = Path(eb.__file__).parent
#: From the bottom up. Modules whose names start with an underscore are the ground floor.
LAYERS = ["datasets", "families", "process", "density", "mixture", "factories", "checks", "plots"]


def height(parts):
    return LAYERS.index(parts[0]) if parts and parts[0] in LAYERS else -1


def upward_imports(source, parts):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = [*parts[: -node.level], *(node.module or "").split(".")]
            for name in node.names:
                if height([*filter(None, module), name.name]) > height(parts):
                    yield f"{'/'.join(parts)}:{node.lineno}"


def test_imports_run_down_the_layers():
    found = [
        place
        for path in PACKAGE.rglob("*.py")
        for place in upward_imports(path.read_text("utf-8"), path.relative_to(PACKAGE).parts)
    ]
    assert found == []
    assert list(upward_imports("from ..checks import check", ("mixture", "fit.py")))


def loaded_by(code):
    heavy = ["arviz", "matplotlib", "numba", "pymc", "pytensor"]
    script = (
        f"import sys, exactbayes as eb\n{code}\nprint(*[m for m in {heavy} if m in sys.modules])"
    )
    return subprocess.check_output(
        [sys.executable, "-W", "ignore", "-c", script], text=True
    ).split()


def test_closed_forms_load_nothing_heavy():
    code = """
y = eb.datasets.newcomb()
eb.NormalGamma.for_data(y).update(y).summary()
eb.DPMixture.for_data(y).simulate(3)
eb.ChineseRestaurant(concentration=1).n_clusters(9)
"""
    assert loaded_by(code) == []


def test_a_fit_loads_only_numba():
    assert loaded_by("eb.fit_mixture([1, 2, 4, 8], draws=10)") == ["numba"]


@pytest.mark.parametrize("name", eb.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert name in dir(eb)
    assert getattr(eb, name).__doc__
