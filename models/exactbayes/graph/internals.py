"""What is used of PyMC and PyTensor beyond their public interfaces.

That is a few private names, the names of classes, and attributes that are read with a default. Were
one to go unnoticed, a model could be misread. So each is looked for on import, before any handler
can take its absence for a fault in the user's model.
"""

import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from importlib.metadata import version
from pkgutil import resolve_name
from typing import Any

import pymc as pm
import pytensor.tensor as pt
from pymc.distributions import transforms
from pymc.distributions.distribution import SymbolicRandomVariable
from pytensor.compile.builders import OpFromGraph
from pytensor.graph.op import Op
from pytensor.tensor.blockwise import Blockwise
from pytensor.xtensor import xtensor

#: The newest releases that were tested, to which an error sends the user back.
TESTED = {"pymc": "6.5.1", "pytensor": "3.4.1", "pymc-extras": "0.15.1"}


class MovedNameError(ImportError):
    """The fault is the installation's, so it is never turned into a refusal of a model."""


def _moved(package: str, what: str) -> MovedNameError:
    return MovedNameError(
        f"exactbayes relies on {what}, which {package} {version(package)} has moved, renamed or "
        "changed. Upgrade exactbayes, or go back to a release that it was tested with: "
        f'pip install "{package}<={TESTED[package]}".'
    )


def _found(package: str, what: str, find: Callable[[], Any]) -> Any:
    try:
        result = find()
    except (ImportError, AttributeError, TypeError, KeyError) as error:
        raise _moved(package, what) from error
    if result is None or result is False:
        raise _moved(package, what)
    return result


def _dispatcher(path: str) -> Any:
    """One that is left behind, and no longer filled, would give its default for everything."""
    half_normal = type(pm.HalfNormal.dist().owner.op)

    def find() -> Any:
        found = resolve_name(path)
        return found if found.dispatch(half_normal) is not found.dispatch(object) else None

    return _found("pymc", path.replace(":", "."), find)


_logprob = _dispatcher("pymc.logprob.abstract:_logprob")
_default_transform = _dispatcher("pymc.distributions.transforms:_default_transform")
#: Where PyMC files a CustomDist's functions, apart from the model, so that pickling loses them.
REGISTRIES = (
    _logprob,
    _dispatcher("pymc.logprob.abstract:_logcdf"),
    _dispatcher("pymc.distributions.distribution:_support_point"),
)


def default_transform(rv: Any) -> Any:
    """The transform that PyMC gives a variable unless it is told otherwise, or None."""
    return _default_transform(rv.owner.op, rv)


def custom_logp(op: Any) -> Any:
    """The function that a ``CustomDist`` was given as its ``logp``, or None."""
    return inspect.getclosurevars(_logprob.dispatch(type(op))).nonlocals.get("logp")


def printed_name(rv: Any) -> str:
    """As PyMC prints a variable's distribution, with the capitals of "HalfCauchy". May be empty."""
    return getattr(rv.owner.op, "_print_name", ("",))[0]


def _keeps_custom_logp() -> bool:
    def logp(value: Any) -> Any:
        return value

    def dist(size: Any) -> Any:
        return pm.Normal.dist(size=size)

    made = pm.CustomDist.dist(logp=logp), pm.CustomDist.dist(logp=logp, dist=dist)
    return all(custom_logp(rv.owner.op) is logp for rv in made)


_found("pymc", "the way in which a CustomDist holds its logp", _keeps_custom_logp)

#: Attributes that only some operations or transforms have, with one that must have each.
ATTRIBUTES: dict[tuple[str, str], Callable[[], Any]] = {
    ("pymc", "_print_name"): lambda: pm.HalfCauchy.dist(1).owner.op,
    ("pymc", "inline_logprob"): lambda: SymbolicRandomVariable,
    ("pymc", "transform_list"): lambda: transforms.Chain([transforms.log]),
    ("pytensor", "b_ndim"): lambda: pt.linalg.solve(pt.matrix(), pt.vector()).owner.op.core_op,
    ("pytensor", "core_op"): lambda: Blockwise(pt.add, "(),()->()"),
    ("pytensor", "dims"): lambda: xtensor(dims=["row"]).type,
    ("pytensor", "ignore_duplicates"): lambda: pt.matrix()[[0], [0]].inc(1).owner.op,
    ("pytensor", "inner_outputs"): lambda: OpFromGraph,
    ("pytensor", "nfunc_spec"): lambda: pt.exp.scalar_op,
    ("pytensor", "scalar_op"): lambda: pt.exp,
}


def require_attribute(package: str, name: str, example: Callable[[], Any]) -> None:
    _found(package, f"the attribute {name}", lambda: hasattr(example(), name))


for _key, _example in ATTRIBUTES.items():
    require_attribute(*_key, _example)


def subclasses(kind: Any) -> Iterator[type]:
    for each in kind.__subclasses__():
        yield each
        yield from subclasses(each)


def family_name(kind: type) -> str:
    """The name of one of PyMC's own distributions, from its operation's class. Else it is empty."""
    is_own = kind.__module__.startswith(("pymc.distributions.", "pytensor.tensor.random."))
    return kind.__name__.strip("_").removesuffix("RV") if is_own else ""


def require_families(names: Iterable[str]) -> None:
    """For a table that knows distributions by their ``family_name``."""
    _require("pymc", "a distribution", names, set(map(family_name, subclasses(Op))))


def require_operations(names: Iterable[str]) -> None:
    """For a table that knows PyTensor's operations on arrays by their classes' names."""
    modules = [(kind.__module__, kind.__name__) for kind in subclasses(Op)]
    others = ("pytensor.sparse", "pytensor.xtensor", "pytensor.typed_list")
    found = {n for at, n in modules if at.startswith("pytensor.") and not at.startswith(others)}
    _require("pytensor", "an operation", names, found | set(map(str.lower, found)))


def is_markov_chain(op: Any) -> bool:
    """Whether it is that of pymc-extras, which is optional and so is not looked for on import."""
    if type(op).__module__.startswith("pymc_extras."):
        found = {kind.__name__ for kind in subclasses(Op)}
        _require("pymc-extras", "a distribution", ["DiscreteMarkovChainRV"], found)
    return type(op).__name__ == "DiscreteMarkovChainRV"


def _require(package: str, what: str, names: Iterable[str], found: Collection[str]) -> None:
    if missing := sorted(name for name in names if name not in found):
        raise _moved(package, f"{what} named {missing[0]}")
