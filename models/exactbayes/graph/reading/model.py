"""A PyMC model as nodes: its free variables, its log density and its Deterministics."""

import warnings
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
import pytensor.tensor as pt
from pymc.distributions.distribution import support_point
from pymc.logprob.basic import conditional_logp
from pymc.logprob.transforms import IntervalTransform
from pytensor.graph.replace import clone_replace
from pytensor.tensor.elemwise import DimShuffle
from pytensor.tensor.shape import SpecifyShape
from pytensor.xtensor.basic import XTensorFromTensor

from ..._core.refusals import NotSolvableError, listed, refusal
from ..._core.types import Floats
from ..._numerics.chunks import chunks
from ..bounds import HUGE, Bounds
from ..internals import MovedNameError, default_transform
from ..node import Node, Program, ancestors, at_points, by_point, constant, unknown, unreadable
from ..operations.elementwise import elementwise
from . import priors
from .faults import fault_in, has_wrong_constant
from .priors import log_mass, singles_out_a_point
from .reference import Source
from .scans import Purpose
from .transforms import chosen_transform, stand_in, transformed
from .translate import Translator, lowered

#: The kinds of node in a shift and a change of scale.
_CHANGES_OF_UNITS = frozenset(["unknown", "add", "sub", "mul", "div", "neg", "take"])
#: Counts that run from zero to their first parameter.
_UP_TO_FIRST_PARAMETER = ("Binomial", "BetaBinomial", "Multinomial", "DirichletMultinomial")


@dataclass(frozen=True, eq=False)
class Variable:
    """A free variable."""

    name: str
    #: What is integrated over: the variable on the whole real line, or a whole number.
    unknown: Node
    #: The variable itself.
    value: Node
    log_jacobian: Node
    #: Whether the prior is known to integrate to one.
    normalised: bool

    @property
    def is_discrete(self) -> bool:
        return not self.unknown.is_float


class ModelGraph:
    """Reads a model once. Later changes to its data do not reach the graph.

    With ``constrained``, each unknown is the variable itself, on its own scale.
    """

    def __init__(self, model: Any, *, constrained: bool = False) -> None:
        if fault := fault_in(model):
            raise refusal(fault)
        self._model, self._translate, self._as_reported = model, Translator(), constrained
        known = self._translate.known
        #: For starting values, which have no structure to keep.
        self._evaluate = Translator()
        self._evaluate.purpose = Purpose.VALUES
        self.variables: list[Variable] = []
        self._to_unconstrained: dict[Node, Any] = {}
        self._draws: dict[str, Any] = {}
        #: PyTensor's own graph of the same model.
        self.source = Source(lowered=self._translate.lowered)
        #: Where a draw's own graph ends: the model's variables, and stand-ins for them.
        self._parents = set(model.basic_RVs)
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            for rv in model.observed_RVs:
                with reading(rv.name):
                    known[rv] = self._evaluate.known[rv] = self._translate(model.rvs_to_values[rv])
                self.source.definitions[rv] = model.rvs_to_values[rv]
            self.deterministics: dict[str, Node] = {}
            for rv in model.free_RVs:
                with reading(rv.name):
                    free = self._read_variable(rv)
                known[rv] = self._evaluate.known[rv] = free.value
                if free.unknown.size or constrained:
                    self.variables.append(free)
                else:  # There is nothing to integrate, as in a Dirichlet of length one.
                    self.deterministics[rv.name] = free.value
            variables_alone = dict(known)
            #: Each variable's and Potential's log density, at the constrained values.
            self.factors = self._read_factors()
            self.identities = list(self._translate.identities)
            for variable in self.variables if not constrained else ():
                with reading(variable.name):
                    self._require_density(variable)
            # A Deterministic's error depends on where it bends sharply, which a loop would hide.
            self._translate.purpose = Purpose.REPORT
            if self._translate.has_bent and not constrained:
                self._translate.known = variables_alone
            for variable in model.deterministics:
                with reading(variable.name):
                    self.deterministics[variable.name] = self._translate.exactly(variable)
                self.source.values[variable.name] = variable
            whole = [
                rv for rv in model.basic_RVs if priors.is_normalised(self._draw(rv), self._parents)
            ]
        #: The factors that are logarithms of chances, and so never above zero.
        self.log_chances = {self.factors[rv.name] for rv in whole if "float" not in rv.dtype}
        self.chance = self._translate.chance
        for name, node in self.factors.items():
            if self.chance in node.unknowns:
                raise refusal(f"the density of {name} is itself random")
        #: The log density of the unknowns is the sum of these.
        self.terms = self.terms_without([])
        #: Whether the posterior must be proper, because the joint distribution is. An ordering or a
        #: bound only takes mass away.
        self.is_generative = len(whole) == len(model.basic_RVs) and not model.potentials

    def terms_without(self, variables: Iterable[Variable]) -> list[Node]:
        """The terms, with some variables' own priors and Jacobians integrated over them."""
        names = {variable.name: variable for variable in variables}
        factors = [node for name, node in self.factors.items() if name not in names]
        masses = [term for variable in names.values() for term in self.log_mass(variable) or ()]
        return factors + masses + [v.log_jacobian for v in self.variables if v.name not in names]

    def log_mass(self, variable: Variable) -> list[Node] | None:
        """Terms that add up to the log integral of a variable's prior, if that is known."""
        if not variable.normalised:
            return None
        step, parameters = self._draws[variable.name].owner, None
        if priors.family(step.op) == "TruncatedNormal":
            # A Normal has mass in every interval, which bounds on the formula cannot show.
            parameters = [self._translate(x) for x in step.op.dist_params(step)]
        factor = self.factors[variable.name]
        return log_mass(factor, variable.unknown, self._translate.checks, parameters)

    def prior_draw(self, variable: Variable, rng: np.random.Generator) -> Node | None:
        """A draw of the unknown from its prior, given the earlier unknowns, if one can be made."""
        rv, self._translate.rng = self._model.named_vars[variable.name], rng
        forward = self._to_unconstrained.get(variable.unknown, lambda x: x)
        try:
            with reading(rv.name):
                node: Node = self._translate(forward(_anew(rv)))
        except NotSolvableError:
            return None
        return node if node.shape == variable.unknown.shape else None

    def _read_factors(self) -> dict[str, Node]:
        model, known = self._model, self._translate.known
        values = {rv: rv.type(name=rv.name) for rv in model.basic_RVs}
        known |= {value: known[rv] for rv, value in values.items()}
        self.source.definitions.update({value: rv for rv, value in values.items()})
        with reading(listed(rv.name for rv in values)):
            densities = conditional_logp(values, warn_rvs=False)
        factors = {}
        named = [(rv.name, densities[value]) for rv, value in values.items()]
        for name, density in named + [(p.name, p) for p in model.potentials]:
            with reading(name):
                factors[name] = elementwise("float", self._translate(density))
            self.source.factors[name] = density
        return factors

    def _draw(self, rv: Any) -> Any:
        """The step that draws a variable, without the labels that ``pymc.dims`` puts on it."""
        if not hasattr(rv.type, "dims"):
            return _anew(rv)
        known = self._translate.known
        # Lowering copies a graph, and a copy of a parent would be taken for a draw of its own.
        parents = {x: x.type() for x in self._model.basic_RVs if x in known and x is not rv}
        known |= {x: known[parent] for parent, x in parents.items()}
        self._parents.update(parents.values())
        draw = lowered(clone_replace(_anew(rv), parents))
        while isinstance(draw.owner.op, XTensorFromTensor | DimShuffle | SpecifyShape):
            draw = draw.owner.inputs[0]
        return draw

    def _read_variable(self, rv: Any) -> Variable:
        draw, start = self._draw(rv), self._start(rv)
        self._draws[rv.name], normalised = draw, priors.is_normalised(draw, self._parents)
        if not rv.dtype.startswith("float"):
            limits = Bounds(-HUGE, HUGE) if self._as_reported else self._support(draw)
            node = unknown(rv.name, np.clip(np.nan_to_num(start), *limits).astype(int), limits)
            self.source.unknowns[node] = self.source.definitions[rv] = rv.type()
            return Variable(rv.name, node, node, constant(0.0), normalised)

        if self._as_reported:
            return self._reported_variable(rv, start)
        transform = chosen_transform(self._model.rvs_to_transforms[rv], rv, start.shape)

        def forward(x: Any) -> Any:
            return x if transform is None else transform.forward(x, *rv.owner.inputs)

        at_start = stand_in(rv, start.shape)
        self._translate.known[at_start] = constant(start.astype(float))
        free = forward(at_start)
        example = self._translate(free).value
        node = unknown(rv.name, np.where(np.isfinite(example), example, 0.0))
        value, log_jacobian = transformed(node, transform, rv, self._translate)
        self._to_unconstrained[node] = forward
        self._record(rv, node, transform)
        normalised = normalised and self._covers_support(rv, draw, node, value)
        normalised = normalised and not has_wrong_constant(rv, self._model)
        if priors.family(draw.owner.op) == "LKJCholeskyCov":
            # It takes any distribution for its sds, and drops what lies below zero.
            normalised = normalised and self._is_never_negative(draw.owner.inputs[-1])
        return Variable(rv.name, node, value, log_jacobian, normalised)

    def _record(self, rv: Any, node: Node, transform: Any) -> None:
        u = value = self.source.unknowns[node] = stand_in(rv, node.shape)
        if transform is not None:
            value = transform.backward(u, *rv.owner.inputs)
            self.source.log_jacobians[rv.name] = transform.log_jac_det(u, *rv.owner.inputs)
        self.source.values[rv.name] = self.source.definitions[rv] = value

    def _covers_support(self, rv: Any, draw: Any, u: Node, value: Node) -> bool:
        """An ordering or a bound cuts off part of the prior. A change of units does not."""
        used = self._model.rvs_to_transforms[rv]
        default = default_transform(draw)
        if used is None:
            return True
        if default is None:
            steps = [node.kind for node in ancestors([value]) if u in node.unknowns]
            return value.size == u.size and _CHANGES_OF_UNITS.issuperset(steps)
        names = {type(x).__name__.removesuffix("Transform") for x in (used, default)}
        if len(names) > 1 or not isinstance(default, IntervalTransform):
            return len(names) == 1
        # A few points fix both ends, and show whether they move with other unknowns.
        usual = transformed(u, default, draw, self._translate)[0]
        given = {
            x: x.example + np.multiply.outer([[-7], [-1], [1], [7]], np.ones(x.shape, int))
            for x in value.unknowns | usual.unknowns
        }
        ours, theirs = Program([value, usual])(given)
        return np.allclose(ours, theirs, rtol=1e-12, atol=0, equal_nan=True)

    def _is_never_negative(self, draw: Any) -> bool:
        while isinstance(draw.owner.op, DimShuffle):
            draw = draw.owner.inputs[0]
        u = unknown("a scale", np.zeros(self._translate(draw).shape))
        default = default_transform(draw)
        return transformed(u, default, draw, self._translate)[0].bounds.lower >= 0

    def _require_density(self, variable: Variable) -> None:
        """A variable of floats is integrated, and an integral gives a point mass no weight."""
        if variable.is_discrete:
            return
        draw = self._draws[variable.name]
        if not priors.has_density(draw, self._parents) or (
            priors.is_stated_by_user(draw, self._parents)
            and singles_out_a_point(self.factors[variable.name], variable.value, variable.unknown)
        ):
            raise refusal(
                f"{variable.name} holds floats, so it would be integrated over, but it can put "
                "mass on single points. Give it an integer dtype, or a discrete variable of its "
                "own for that choice; if it is missing data, leave those rows out"
            )

    def _reported_variable(self, rv: Any, start: Any) -> Variable:
        node, value = unknown(rv.name, start.astype(float)), rv.type()
        self._translate.known[value], log_jacobian = node, constant(0.0)
        if transform := self._model.rvs_to_transforms[rv]:
            free = transform.forward(value, *rv.owner.inputs)
            log_jacobian = self._translate(transform.log_jac_det(free, *rv.owner.inputs))
        return Variable(rv.name, node, node, log_jacobian, normalised=False)

    def _start(self, rv: Any) -> Any:
        """The model's own starting value, found without compiling anything."""
        try:
            usual = self._evaluate(support_point(rv)).value
        except NotImplementedError:
            usual = np.zeros(self._evaluate(_anew(rv)).shape)
        given = self._model.rvs_to_initial_values.get(rv)
        if given is None or isinstance(given, str):
            return usual
        return np.broadcast_to(self._evaluate(pt.as_tensor(given)).value, usual.shape)

    def _support(self, draw: Any) -> Bounds:
        """Bounds on a discrete variable, whatever the other unknowns are."""
        step = draw.owner
        name = priors.family(step.op)
        if name == "Bernoulli":
            return Bounds(0, 1)
        if name in ("Poisson", "NegBinomial", "Geometric", "DiscreteWeibull"):
            return Bounds(0, HUGE)
        if name == "Truncated":
            lower, upper = (self._translate(end).bounds for end in step.inputs[-2:])
            return Bounds(max(np.floor(lower.lower), -HUGE), min(upper.upper, HUGE))
        if not name and priors.is_drawn_as_stated(draw, self._parents):
            with suppress(NotImplementedError, NotSolvableError):
                lower, upper = self._translate(draw).bounds
                return Bounds(max(np.floor(lower), -HUGE), min(np.ceil(upper), HUGE))
        if name not in ("Categorical", "DiscreteUniform", *_UP_TO_FIRST_PARAMETER):
            return Bounds(-HUGE, HUGE)
        first, *others = (self._translate(parameter) for parameter in step.op.dist_params(step))
        if name == "Categorical":
            return Bounds(0, first.shape[-1] - 1)
        if name == "DiscreteUniform":
            return Bounds(max(first.bounds.lower, -HUGE), min(others[0].bounds.upper, HUGE))
        return Bounds(0, min(first.bounds.upper, HUGE))


def _anew(rv: Any) -> Any:
    """Another draw from the same distribution, which is not one of the model's variables."""
    return rv.owner.clone().outputs[rv.index]


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Reading runs PyMC's code and the user's, so any error at all can come of it."""
    try:
        yield
    except (NotSolvableError, MemoryError, MovedNameError):
        raise
    except Exception as error:
        raise unreadable(name, error) from error


def free_variables(model: Any) -> dict[str, str | None]:
    """The name of each free variable, and of its transform if it has one."""
    return {rv.name: getattr(model.rvs_to_transforms[rv], "name", None) for rv in model.free_RVs}


def log_density(model: Any, values: Mapping[str, Any]) -> Floats:
    """The unnormalised log posterior, with no Jacobian, at constrained values ``(n, *shape)``."""
    graph = ModelGraph(model, constrained=True)
    total = np.sum(_sums(graph, list(graph.factors.values()), values), axis=0)
    return np.where(np.isnan(total), -np.inf, total)


def log_jacobians(model: Any, values: Mapping[str, Any]) -> dict[str, Floats]:
    """log |d value / d unconstrained value| for each free variable that has a transform."""
    graph, transformed = ModelGraph(model, constrained=True), free_variables(model)
    nodes = {v.name: v.log_jacobian for v in graph.variables if transformed[v.name]}
    return dict(zip(nodes, _sums(graph, list(nodes.values()), values), strict=True))


def _sums(graph: ModelGraph, nodes: list[Node], values: Mapping[str, Any]) -> list[Floats]:
    given = {}
    for name, x in ((variable.name, variable.unknown) for variable in graph.variables):
        if x.size:
            given[x] = np.asarray(values[name], x.example.dtype).reshape(-1, 1, *x.shape)
    program, count = Program(nodes), len(next(iter(given.values())))
    sums = np.empty((len(nodes), count))
    for at in chunks(count, program.width):
        results = program(at_points(given, at))
        for row, result in zip(sums[:, at], results, strict=True):
            row[:] = by_point(result, len(row)).sum(axis=1)
    return list(sums)
