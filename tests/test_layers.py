import ast
import inspect
import subprocess
import sys
from collections import Counter
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from scipy.sparse import csgraph

import exactbayes as eb

PACKAGE = Path(eb.__file__).parent
#: From the bottom up.
LAYERS = [
    "_core", "_numerics", "datasets", "families", "process", "density", "mixture", "graph",
    "factories", "solver", "learning", "checks", "sklearn", "plots",
]  # fmt: skip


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


def modules_in_circles(sources):
    """``sources`` maps each module's path to its text. Imports inside functions count too."""
    names = [parts[:-1] if parts[-1] == "__init__" else parts for parts in sources]
    imports = np.zeros((len(names), len(names)))
    for row, (parts, source) in zip(imports, sources.items(), strict=True):
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.ImportFrom) and node.level:
                module = (*parts[: -node.level], *filter(None, (node.module or "").split(".")))
                for name in node.names:
                    whole = (*module, name.name)
                    row[names.index(whole if whole in names else module)] = 1
    circles = csgraph.connected_components(imports, connection="strong")[1]
    return [names[k] for k in np.flatnonzero(np.bincount(circles)[circles] > 1)]


def test_no_imports_run_in_a_circle():
    sources = {
        path.relative_to(PACKAGE).with_suffix("").parts: path.read_text("utf-8")
        for path in PACKAGE.rglob("*.py")
    }
    assert modules_in_circles(sources) == []
    planted = {("a",): "from .b import x", ("b",): "def f():\n    from .a import y", ("c",): ""}
    assert modules_in_circles(planted) == [("a",), ("b",)]


def test_each_name_of_a_class_or_type_has_one_meaning():
    names = Counter(
        (node.name if isinstance(node, ast.ClassDef) else node.name.id).lstrip("_")
        for path in PACKAGE.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(node, ast.ClassDef | ast.TypeAlias)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_a_public_subclass_keeps_its_parents_defaults():
    classes = [each for name in eb.__all__ if isinstance(each := getattr(eb, name), type)]
    changed = [
        f"{child.__name__}.{name}({argument})"
        for child, parent in permutations(classes, 2)
        if parent in child.__mro__
        for name, method in inspect.getmembers(parent, inspect.isfunction)
        if not name.startswith("_")
        for argument, usual in inspect.signature(method).parameters.items()
        if inspect.signature(getattr(child, name)).parameters[argument].default != usual.default
    ]
    assert changed == []


def is_private(name):
    return name.startswith("_") and not name.endswith("__")


def members_defined(source):
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def members_reached(source):
    """Those of other objects. A subclass may use what it inherits."""
    for node in ast.walk(ast.parse(source)):
        match node:
            case ast.Attribute(value=owner, attr=name):
                if ast.unparse(owner) not in ("self", "cls", "super()"):
                    yield name
            case ast.Call(func=ast.Name("getattr" | "hasattr"), args=[_, ast.Constant(name), *_]):
                yield name
            case ast.ImportFrom(names=names, level=level) if level:
                yield from (alias.name for alias in names if alias.name not in LAYERS)


def private_members_that_cross(sources):
    """``sources`` maps each layer to the text of its modules."""
    defined = {
        layer: {name for text in texts for name in members_defined(text) if is_private(name)}
        for layer, texts in sources.items()
    }
    # Two are a NamedTuple's public members, and the third is PyMC's.
    ours = set().union(*defined.values()) - {"_replace", "_fields", "_print_name"}
    return {
        f"{layer} uses {name}"
        for layer, texts in sources.items()
        for text in texts
        for name in members_reached(text)
        if name in ours - defined[layer]
    }


def test_no_layer_uses_the_private_members_of_another():
    sources = {
        layer: [path.read_text("utf-8") for path in (PACKAGE / layer).rglob("*.py")]
        for layer in LAYERS
    }
    assert private_members_that_cross(sources) == set()
    for use in ("prior._width", "getattr(prior, '_width')", "from ..families import _width"):
        planted = {"families": ["def _width(): ..."], "plots": [use]}
        assert private_members_that_cross(planted) == {"plots uses _width"}


def test_every_folder_is_a_layer_and_none_is_crowded():
    folders = [path.parent for path in PACKAGE.rglob("__init__.py") if path.parent != PACKAGE]
    assert {folder.relative_to(PACKAGE).parts[0] for folder in folders} <= set(LAYERS)
    assert [folder.name for folder in folders if len(list(folder.glob("[!_]*.py"))) > 15] == []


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


@pytest.mark.slow
def test_a_fit_loads_only_numba():
    assert loaded_by("eb.fit_mixture([1, 2, 4, 8], draws=10)") == ["numba"]


@pytest.mark.parametrize("name", eb.__all__)
def test_every_public_name_is_there_and_documented(name):
    assert name in dir(eb)
    assert getattr(eb, name).__doc__
