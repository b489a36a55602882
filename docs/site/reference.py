"""The API reference: a page for each public name, grouped by the layer that defines it."""

import importlib
import inspect
from functools import cache, cached_property
from typing import Any

MODULES = ["exactbayes", "exactbayes.sklearn", "exactbayes.datasets"]
LAYERS = {
    "checks": "Checks and comparisons",
    "solver": "Solving a model",
    "families": "Priors and their posteriors",
    "factories": "PyMC models",
    "mixture": "Mixtures",
    "sklearn": "scikit-learn estimators",
    "process": "The Dirichlet process",
    "density": "Density estimates",
    "learning": "Learning",
    "plots": "Plots",
    "datasets": "Data sets",
    "_numerics": "Distributions",
    "_core": "Reports and warnings",
}

INTRODUCTION = """\
Reference
=========

Every public name, with its parameters and an example. ``import exactbayes as eb`` reaches them all,
except the scikit-learn estimators, which are imported from ``exactbayes.sklearn``.
"""


@cache
def public_names() -> dict[str, Any]:
    """Each public function and class, by its full name."""
    found = {}
    for module in map(importlib.import_module, MODULES):
        found |= {f"{module.__name__}.{name}": getattr(module, name) for name in module.__all__}
    return {name: value for name, value in found.items() if not inspect.ismodule(value)}


def members(cls: type) -> list[str]:
    """The public methods and properties of a class, less those from another library's bases."""
    ours = [base for base in cls.__mro__ if base.__module__.startswith("exactbayes")]
    names = {name for base in ours for name in vars(base) if not name.startswith("_")}
    return sorted(
        name for name in names if is_property(cls, name) or inspect.isroutine(getattr(cls, name))
    )


def is_property(cls: type, name: str) -> bool:
    return isinstance(inspect.getattr_static(cls, name), property | cached_property)


def is_constructed(cls: type) -> bool:
    """Whether users call the class themselves. They only receive the others, as results."""
    return "\nParameters\n---" in inspect.getdoc(cls)


def refer_to_inherited_example(
    app: Any, what: str, name: str, value: Any, options: Any, lines: list[str]
) -> None:
    """An inherited method's example makes the parent class, so it is shown only on that page."""
    owner, _, member = name.rpartition(".")
    cls = public_names().get(owner)
    if inspect.isclass(cls) and "Examples" in lines and member not in vars(cls):
        public = [base for base in cls.__mro__[1:] if base in public_names().values()]
        if parent := next((base for base in public if hasattr(base, member)), None):
            lines[lines.index("Examples") + 2 :] = [f"See ``{parent.__name__}.{member}``.", ""]


def heading(text: str, line: str) -> str:
    return f"{text}\n{line * len(text)}\n"


def page(name: str, value: Any) -> str:
    module, _, short = name.rpartition(".")
    lines = [heading(short, "="), f".. currentmodule:: {module}\n"]
    if not inspect.isclass(value):
        return "\n".join([*lines, f".. autofunction:: {short}\n"])
    lines.append(f".. autoclass:: {short}{'' if is_constructed(value) else '()'}\n")
    if names := members(value):
        lines += ["   .. rubric:: Methods and properties\n", "   .. autosummary::"]
        lines += ["      :signatures: none\n", *(f"      ~{short}.{name}" for name in names), ""]
    for member in names:
        lines.append(
            f"   .. auto{'property' if is_property(value, member) else 'method'}:: {member}"
        )
    return "\n".join([*lines, ""])


def pages() -> dict[str, str]:
    """The text of each page, by its path in the site's source."""
    names = public_names()
    layers: dict[str, list[str]] = {layer: [] for layer in LAYERS}
    for name in sorted(names, key=lambda name: (inspect.isclass(names[name]), name.lower())):
        layers[names[name].__module__.split(".")[1]].append(name)

    index = [INTRODUCTION]
    for layer, title in LAYERS.items():
        index += [heading(title, "-"), ".. autosummary::\n   :signatures: none\n"]
        index += [*(f"   ~{name}" for name in layers[layer]), ""]
        index += [f".. toctree::\n   :hidden:\n   :caption: {title}\n"]
        index += [*(f"   {name}" for name in layers[layer]), ""]
    each = {f"reference/{name}.rst": page(name, value) for name, value in names.items()}
    return {"reference/index.rst": "\n".join(index), **each}
