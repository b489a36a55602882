"""Each name that PyMC or PyTensor might take away is taken away here, and must be missed."""

import ast
import re
import subprocess
import sys
from functools import singledispatch
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pymc as pm
import pytensor.tensor as pt
import pytest
from pytensor.graph.op import Op

import exactbayes as eb
from exactbayes.graph import internals
from exactbayes.graph.reading.reference import PlainEvaluator, Source

PACKAGE = Path(eb.__file__).parent
READING = sorted((PACKAGE / "graph" / "reading").glob("*.py"))
DISPATCHERS = [
    "pymc.logprob.abstract._logprob",
    "pymc.logprob.abstract._logcdf",
    "pymc.distributions.distribution._support_point",
    "pymc.distributions.transforms._default_transform",
]


def missed(package, name):
    text = rf"(?i){name}, which {package} {re.escape(version(package))} has .* pip install"
    return pytest.raises(ImportError, match=text)


def import_anew(module="exactbayes.graph.internals"):
    """Into a namespace of its own, so that the module in use stays as it is."""
    spec = import_module(module).__spec__
    exec(spec.loader.get_code(module), {"__name__": module, "__package__": spec.parent})


@pytest.mark.parametrize("path", DISPATCHERS)
def test_a_private_function_that_has_gone(path, monkeypatch):
    monkeypatch.delattr(path)
    with missed("pymc", path):
        import_anew()


@pytest.mark.parametrize("path", DISPATCHERS)
def test_one_that_is_left_behind_empty(path, monkeypatch):
    monkeypatch.setattr(path, singledispatch(lambda op, *_: None))
    with missed("pymc", path):
        import_anew()


def test_a_custom_density_that_is_held_under_another_name(monkeypatch):
    monkeypatch.setattr("inspect.getclosurevars", lambda _: SimpleNamespace(nonlocals={"f": id}))
    with missed("pymc", "a CustomDist holds its logp"):
        import_anew()


@pytest.mark.parametrize(("package", "name"), internals.ATTRIBUTES)
def test_an_attribute_that_has_gone(package, name, monkeypatch):
    def gone(_):
        raise AttributeError(name)

    holder = internals.ATTRIBUTES[package, name]()
    internals.require_attribute(package, name, lambda: holder)
    if isinstance(holder, type):
        for kind in (kind for kind in holder.__mro__ if name in vars(kind)):
            monkeypatch.delattr(kind, name)
    else:
        monkeypatch.setattr(type(holder), name, property(gone), raising=False)
    with missed(package, name):
        internals.require_attribute(package, name, lambda: holder)


def words_in_strings(path):
    """Docstrings and messages aside."""
    tree = ast.parse(path.read_text("utf-8"))
    prose = [x for x in ast.walk(tree) if isinstance(x, ast.Expr | ast.JoinedStr | ast.Raise)]
    skipped = {id(part) for x in prose for part in ast.walk(x)}
    for node in ast.walk(tree):
        if isinstance(getattr(node, "value", None), str) and id(node) not in skipped:
            yield from node.value.split()


def test_every_class_that_is_known_by_name_is_missed_if_it_has_gone(monkeypatch):
    modules = [f"exactbayes.graph.reading.{p.stem}" for p in READING if "require_" in p.read_text()]
    list(map(import_module, modules))
    words = {word for path in READING for word in words_in_strings(path)}
    kinds = {k for k in internals.subclasses(Op) if k.__module__.startswith(("pymc.", "pytensor."))}
    named = {kind: internals.family_name(kind) or kind.__name__ for kind in kinds}
    used = words & set(named.values())
    assert {"Censored", "Truncated", "IfElse", "Dot", "Switch", "AdvancedIncSubtensor"} <= used
    for name in sorted(used):
        renamed = [kind for kind in kinds if named[kind] == name]
        package = "pymc" if any(map(internals.family_name, renamed)) else "pytensor"
        left = kinds.difference(renamed)
        monkeypatch.setattr(internals, "subclasses", lambda _, left=left: left)
        with missed(package, name):
            list(map(import_anew, modules))


def test_the_markov_chain_of_pymc_extras_is_missed_if_it_is_renamed(monkeypatch):
    with pm.Model() as model:
        x = pm.CustomDist("x", logp=lambda value: -(value**2))
    solve = eb.solve
    monkeypatch.setattr(type(x.owner.op), "__module__", "pymc_extras.distributions")
    monkeypatch.setattr(internals, "subclasses", lambda _: [])
    monkeypatch.setattr(internals, "version", lambda _: "9.9")
    with pytest.raises(ImportError, match=r"ChainRV, which pymc-extras 9\.9 has"):
        solve(model)


def test_no_other_file_uses_a_private_name_of_theirs():
    private = re.compile(
        r"^\s*from (pymc|pytensor)\S* import [^\n]*\b_[a-z]|\b(op|pm|pt|transforms)\._[a-z]"
        r"""|attr\([^\n]*op, "_[a-z]""",
        re.MULTILINE,
    )
    found = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text("utf-8"))]
    assert found == ["internals.py"]


def test_a_draw_that_is_there_for_its_shape_has_it():
    mean = pt.matrix()
    draw = pm.MvNormal.dist(mean, np.eye(3), size=(5, 2))
    (result,) = PlainEvaluator(Source())([draw.owner.outputs[1]], {mean: np.zeros((2, 3))})
    assert result.value.shape == (5, 2, 3)


PLANTED = """
import pymc as pm, exactbayes as eb
with pm.Model() as model:
    pm.Normal("y", pm.Normal("mu"), observed=1)
del pm.distributions.transforms._default_transform
draws = {"mu": [[0.1, 0.2] * 500] * 4}
for call in lambda: eb.solve(model), lambda: eb.check(draws, model), lambda: eb.calibrate(model):
    try:
        call()
    except ImportError as error:
        print(error)
"""


@pytest.mark.slow
def test_the_error_reaches_whoever_solves_checks_or_calibrates():
    printed = subprocess.check_output([sys.executable, "-c", PLANTED], text=True)
    assert printed.count(f"_default_transform, which pymc {version('pymc')} has moved") == 3
