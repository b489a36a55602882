"""An expression in a model's variables, read after the model itself.

The expression may be built on the model that was read, or on a copy of it: one that was pickled,
written again, or converted from Bambi. A variable does not know its model. So it is matched by its
name, and then its whole definition is compared with that of the model's own.
"""

import warnings
from collections.abc import Callable, Collection
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from pytensor.compile.sharedvalue import SharedVariable
from pytensor.graph.basic import Constant
from pytensor.graph.traversal import ancestors
from pytensor.tensor.elemwise import Elemwise
from pytensor.tensor.random.type import RandomType

from ..internals import require_operations
from ..node import Node, unknown
from .bambi import CENTRED, bambi_terms
from .formulas import formula
from .model import ModelGraph, reading
from .scans import Purpose
from .translate import Translator

#: Operations that only give a value another name, as ``pm.Deterministic`` does.
_RENAMING = ("Identity", "ViewOp", "DeepCopyOp")
require_operations(_RENAMING)
#: A model that is written again on another machine may round its constants otherwise.
_ROUNDING = 1e-12


class ReadExpression(NamedTuple):
    #: The expression's own name, or else one such as ``b[0] - a``.
    name: str
    node: Node
    #: Whether it is just the model's variable or Deterministic of that name.
    is_variable: bool
    #: The model's graph with the expression as its one Deterministic, so that it can be audited.
    graph: ModelGraph
    #: An unknown for each variable that it names, and how to read it again in terms of those alone.
    inputs: dict[str, Node]
    of_inputs: Callable[[], Node]
    #: The variables and data that it follows element by element, and so may take its labels from.
    followed: list[str]


class ExpressionReader:
    """Make it before the model's data can change. Later changes do not reach it."""

    def __init__(self, model: Any, graph: ModelGraph) -> None:
        self._graph = graph
        self._nodes = {v.name: v.value for v in graph.variables} | graph.deterministics
        self._random = {rv.name: rv for rv in model.basic_RVs}
        self._observed = {rv.name for rv in model.observed_RVs}
        self._deterministics = {each.name: each for each in model.deterministics}
        self._lengths = set(model.dim_lengths)
        roots = [*model.named_vars.values(), *model.dim_lengths.values()]
        roots += [model.rvs_to_values[rv] for rv in model.observed_RVs]
        #: What each shared variable holds now.
        self._held = {x: Constant(x.type, x.get_value()) for x in ancestors(roots) if _is_data(x)}
        self._data = {x.name: x for x in [*model.dim_lengths.values(), *model.data_vars]}
        terms = bambi_terms(model)
        #: Bambi's graph gives the name of an intercept to the one for centred predictors.
        self._intercepts = set(terms["means"] if terms else ())

    def __call__(self, expression: Any) -> ReadExpression:
        own = self._counterparts(expression)
        name = own[expression].name if expression in own else _declared_name(expression)
        name, translate = name or formula(expression, own), Translator()
        read = partial(self._read, name, expression, own)
        node = read(self._nodes, translate)
        if not isinstance(node, Node) or not node.size:
            raise ValueError("The expression must be a dense array with at least one element.")
        if self._graph.chance in node.unknowns:
            raise _random()
        graph, source = copy(self._graph), self._graph.source
        others = {theirs: ours for theirs, ours in own.items() if theirs is not ours}
        graph.deterministics, graph.identities = {name: node}, translate.identities
        graph.source = replace(
            source, values={name: expression}, definitions=source.definitions | self._held | others
        )
        names = [x.name for x in own.values() if x not in self._held]
        inputs = {each: unknown(each, self._nodes[each].value) for each in names}
        is_variable = expression in own and bool(inputs)
        return ReadExpression(
            name,
            node,
            is_variable,
            graph,
            inputs,
            lambda: read(inputs, Translator()),
            [x.name for x in _followed(expression, own) if x.name],
        )

    def _read(
        self,
        name: str,
        expression: Any,
        own: dict[Any, Any],
        nodes: dict[str, Node],
        translate: Translator,
    ) -> Any:
        translate.purpose = Purpose.REPORT
        for theirs, ours in own.items():
            is_data = ours in self._held
            translate.known[theirs] = translate(self._held[ours]) if is_data else nodes[ours.name]
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"), reading(name):
            return translate.exactly(expression)

    def _counterparts(self, expression: Any) -> dict[Any, Any]:
        """For each variable that the expression is made from, the model's own."""
        found, seen = {}, set()
        # Each goes with the name of the nearest named variable that is made from it.
        waiting: list[tuple[Any, str | None]] = [(expression, None)]
        while waiting:
            x, owner = entry = waiting.pop()
            if entry in seen or isinstance(x, Constant):
                continue
            seen.add(entry)
            if (ours := self._counterpart(x, owner)) is not None:
                found[x] = ours
            elif isinstance(x.type, RandomType):
                raise _random() if owner is None else _foreign(owner, "is not one of its variables")
            elif x.owner is None:
                raise _foreign(x.name or "an input", "is not one of its variables or data")
            else:
                waiting += [(source, _declared_name(x) or owner) for source in x.owner.inputs]
        return found

    def _counterpart(self, x: Any, owner: str | None) -> Any:
        """None for a step on the way to the model's variables, or for what the model lacks."""
        if _is_data(x):
            return x if x in self._held else self._same_data(x)
        if x.name in self._intercepts and self._is_same(x, self._random[x.name + CENTRED]):
            if owner is not None:
                raise ValueError(
                    f"Bambi makes {owner} from an intercept for centred predictors. Write it out "
                    f"in terms of {x.name} and the coefficients, as the summary has them."
                )
            return self._deterministics[x.name]
        if x.name in self._random and self._is_same(x, self._random[x.name]):
            if x.name not in self._observed:
                return self._random[x.name]
            raise _is_observed(x.name)
        if (name := _declared_name(x)) in self._observed:
            raise _is_observed(x.name)
        if name in self._random:
            raise _foreign(x.name, "has another distribution or shape there")
        ours = self._deterministics.get(x.name)
        return ours if ours is not None and self._is_same(x, ours) else None

    def _same_data(self, x: Any) -> Any:
        ours = self._data.get(x.name)
        if ours is None or ours not in self._held or x.type != ours.type:
            return None
        if not self._holds_the_same(x, ours):
            raise _foreign(x.name, "holds other values there")
        return ours

    def _holds_the_same(self, x: Any, ours: Any) -> bool:
        """A pickle keeps the serial name, so other values in such a copy come of ``set_data``."""
        return x.auto_name == ours.auto_name or _are_close(x.get_value(), self._held[ours].data)

    def _is_same(self, theirs: Any, ours: Any) -> bool:
        """Whether two graphs take the same steps, from the same constants and named variables."""
        seen, waiting = set(), [(theirs, ours)]
        while waiting:
            a, b = pair = tuple(map(_unnamed, waiting.pop()))
            if a is b or pair in seen:
                continue
            seen.add(pair)
            if not self._are_alike(a, b):
                return False
            if a.owner:
                waiting += zip(_sources(a), _sources(b), strict=True)
        return True

    def _are_alike(self, a: Any, b: Any) -> bool:
        """In themselves, whatever they are made from."""
        if type(a) is not type(b) or getattr(a, "dtype", None) != getattr(b, "dtype", None):
            return False
        if a.owner and b.owner:
            names = {a.name, b.name, f"{a.name}{CENTRED}"}
            is_renamed = a.name != b.name and not (a.name in self._intercepts and len(names) == 2)
            return (
                not (is_renamed and b.name in self._random)
                and (str(a.owner.op), a.index) == (str(b.owner.op), b.index)
                and len(_sources(a)) == len(_sources(b))
            )
        if b in self._held:
            now, then = a.get_value(), self._held[b].data
            is_sized = now == then if b.name in self._lengths else now.shape == then.shape
            return a.name == b.name and bool(is_sized) and self._holds_the_same(a, b)
        if isinstance(b, Constant):
            return _are_close(a.data, b.data)
        return not (a.owner or b.owner)


def _followed(expression: Any, variables: Collection[Any]) -> list[Any]:
    ends = [x for x in ancestors([expression], variables) if not _is_elementwise(x)]
    return [x for x in ancestors([expression], [*ends, *variables]) if x in variables]


def _is_elementwise(x: Any) -> bool:
    return bool(x.owner) and isinstance(x.owner.op, Elemwise)


def _is_data(x: Any) -> bool:
    return isinstance(x, SharedVariable) and not isinstance(x.type, RandomType)


def _declared_name(x: Any) -> str | None:
    """That of a random variable or a Deterministic. PyTensor names some sums and means itself."""
    is_random = x.owner and any(isinstance(source.type, RandomType) for source in x.owner.inputs)
    return x.name if is_random or not x.owner or _unnamed(x) is not x else None


def _unnamed(x: Any) -> Any:
    while x.owner and type(getattr(x.owner.op, "scalar_op", x.owner.op)).__name__ in _RENAMING:
        x = x.owner.inputs[0]
    return x


def _sources(x: Any) -> list[Any]:
    """Its inputs, and the outputs of any graph that its operation holds."""
    return [*x.owner.inputs, *getattr(x.owner.op, "inner_outputs", ())]


def _are_close(a: Any, b: Any) -> bool:
    a, b = (np.asarray(x.toarray() if hasattr(x, "toarray") else x) for x in (a, b))
    if a.shape == b.shape and a.dtype.kind == b.dtype.kind == "f":
        return np.allclose(a, b, rtol=_ROUNDING, atol=0, equal_nan=True)
    return np.array_equal(a, b)


def _is_observed(name: str) -> ValueError:
    return ValueError(
        f"{name} is observed, so it has no posterior. Use its data in the expression, or "
        "pm.sample_posterior_predictive for new values."
    )


def _random() -> ValueError:
    return ValueError(
        "The expression makes a random draw of its own, so the posterior does not decide it. Add "
        "the draw to the model as a variable, and solve that."
    )


def _foreign(name: str, fault: str) -> ValueError:
    return ValueError(f"The expression is not of the model that was solved: {name} {fault}.")
