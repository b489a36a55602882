"""Running moments and histograms of weighted draws, with the Gaussian's own as control variates.

With weights w, and any c that does not depend on the draw,

    E[w f] = E[w f − c f] + c E[f].

The weights are nearly even, so with c near them the first term has little noise. The second is
under the Gaussian. Where f depends on one predictor, that is a quadrature in one dimension.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special

from ...._numerics.chunks import IN_CACHE, chunks
from ....graph.dependence import Dependence, TooDenseError
from ....graph.node import Array, Node, Program, Values, ancestors, at_points, flat, substituted
from ....graph.terms import is_affine
from ...answers.distributions import scale_of
from ...answers.quantity import Estimand
from ...answers.tables import SCORES, CdfTable, binomial_sd, curves_through
from ...integrators.integral import REPLICATES, Method
from .. import kernels
from ..fit.approximation import Approximation
from ..fit.vector_math import vectorised
from ..structure import predictors, stand_ins
from .groups import MIXED, GroupRule, group_of
from .sampler import FieldDraws, FieldSampler

#: The edges of the bins, in a table's coordinate.
_KNOTS = np.arcsinh(kernels.EDGES)
#: The Gaussian's quadrature is a trapezoid rule in t, at z = bend × sinh(t / bend), out to this z.
_BEND, _REACH = 3.0, 8.0
#: The range of its nodes, which cost about this share of what their point does.
_NODES, _NODES_SHARE = (20, 200), 0.08
#: Measured operations to count one value.
_COUNTING_COST = 8
_log = vectorised("log", np.log)
#: Leaving out every other knot multiplies a cubic's error by about eight, and less at a spike.
_COARSENING = 3


def is_smooth(node: Node, field: frozenset[Node] = frozenset()) -> bool:
    """A jump or a kink may pile mass on one value, which a table of fixed knots would smear.

    In a function of a field, a kink in the other unknowns cannot, nor a step within a matrix.
    """
    matrices = {x for x in ancestors([node]) if field and x.kind == "matrix"}
    return node.is_float and not any(
        x.op.smoothness == "jump"
        or (x.op.smoothness == "kink" and (not field or x.unknowns & field))
        for x in ancestors([node], matrices)
    )


@dataclass(frozen=True)
class Control:
    """How each element of a quantity depends on the field: through one predictor, in one group."""

    predictors: list[Node]
    groups: Array
    #: After an exponential, say, the Gaussian's tail may be far heavier than the model's, and would
    #: be cancelled only by draws that never come. So only an affine control goes unclipped.
    is_clipped: bool

    @classmethod
    def of(cls, node: Node, approximation: Approximation, rule: GroupRule) -> "Control | None":
        active = frozenset(approximation.unknowns)
        nodes = predictors([node], active)
        changes, groups = stand_ins(nodes), np.zeros(node.size, int)
        try:
            pattern = Dependence(list(changes.values()))(substituted([node], changes)[0])
            if rule.groups:
                groups = group_of(approximation.block.dependence(node), rule.groups.labels)
        except TooDenseError:
            return None
        is_known = all(
            x in approximation.field.predictors or approximation.block.has_law(x) for x in nodes
        )
        is_single = np.diff(pattern.indptr).max() <= 1 and (groups != MIXED).all()
        return cls(nodes, groups, not is_affine(node, active)) if is_known and is_single else None


class Tally:
    """Each replicate has its own sums, so that threads can serve different ones at once."""

    def __init__(
        self, quantity: Estimand, control: Control, pilot: Array, pilot_weights: Array
    ) -> None:
        self.quantity, self._control, size = quantity, control, quantity.node.size
        self._program, self._scale = (
            Program([quantity.node]),
            scale_of(quantity, pilot, pilot_weights),
        )
        elements = np.arange(size)[:, None]
        low, self.origin, high = self._scale.value(np.arcsinh([[-1, 0, 1]]), elements).T
        self.unit = np.where((high > low) & np.isfinite(high - low), (high - low) / 2, 1)
        seen = pilot[pilot_weights > 0] if control.is_clipped else np.array([[-np.inf], [np.inf]])
        limits = [(end(seen, axis=0) - self.origin) / self.unit for end in (np.min, np.max)]
        frame = self.origin, 1 / self.unit, self._scale.centre, 1 / self._scale.width, *limits
        self._frame = np.array(frame)
        self._bins = np.zeros((REPLICATES, size, len(_KNOTS) + 1))
        self._sums = np.zeros((REPLICATES, 2, size))
        steps = ancestors([quantity.node], set(control.predictors))
        moving = frozenset().union(*(block.unknowns for block in quantity.blocks))
        #: Operations for one value of each element.
        self.cost = _COUNTING_COST * size + sum(x.cost for x in steps if x.unknowns & moving)

    def count(self, replicate: int, values: Values, weights: Array, controls: Array) -> None:
        """The weights and controls have the shape (points, inner, groups, or one for all)."""
        column = (self._control.groups * (weights.shape[2] > 1)).astype(np.uint32)
        for at in chunks(len(weights), weights.shape[1] * self.quantity.node.size, 4 * IN_CACHE):
            found = flat(self._program(at_points(values, at))[0])
            found = np.broadcast_to(found, (*weights[at].shape[:2], len(column)))
            given = found, self._places(found), weights[at], controls[at]
            found, places, own, less = (
                np.require(x, float, ["C", "W"]).reshape(-1, x.shape[2]) for x in given
            )
            bins, sums = self._bins[replicate], self._sums[replicate]
            kernels.count(bins, sums, found, places, own, less, column, self._frame)

    def _places(self, values: Array) -> Array:
        """As ``Scale.unbounded``, with one logarithm where the elements have the same bounds."""
        lower, upper = self._scale.lower, self._scale.upper
        if (lower != lower[0]).any() or (upper != upper[0]).any():
            return self._scale.unbounded(values, np.arange(len(lower)))[0]
        if np.isinf(lower[0]) and np.isinf(upper[0]):
            return values
        odds = values - lower[0] if np.isfinite(lower[0]) else np.ones(values.shape)
        if np.isfinite(upper[0]):
            odds /= upper[0] - values
        return _log(np.maximum(odds, 0, out=odds))

    def add(self, replicate: int, drawn: FieldDraws, counted: "NodeWeights") -> None:
        self.count(replicate, drawn.values, counted.weights, counted.controls)
        z, masses = counted.scores, counted.masses
        given = dict(drawn.outer)
        for node in self._control.predictors:
            law = drawn.law(node)
            values = law.mean[:, None] + law.sd[:, None] * z[..., None]
            given[node] = values.reshape(z.shape + node.shape)
        self.count(replicate, given, np.zeros(masses.shape), -masses)

    def sums(self) -> Array:
        """Σ w, Σ w u and Σ w u² by replicate, where u is in units from the origin."""
        return np.concatenate([self._bins.sum(axis=2)[None], self._sums.transpose(1, 0, 2)])

    def errors(self) -> Array:
        """Of each element's mean and sd, in sds."""
        total, first, second = self.sums()
        sds = np.sqrt(np.maximum(second / total - (first / total) ** 2, 0))
        return np.maximum(*map(Method.SOBOL.error, (first / total, sds))) / sds.mean(axis=0)

    def table(self) -> CdfTable:
        below = self._bins.cumsum(axis=2)
        each, pooled = below[..., :-1] / below[..., -1:], below.sum(axis=0)
        cdf, size = (pooled[:, :-1] / pooled[:, -1:]), len(pooled)
        elements, v = np.broadcast_arrays(np.arange(size)[:, None], _KNOTS)
        curves = curves_through(elements.ravel(), v.ravel(), cdf.ravel())
        coarse = curves_through(*(x[:, ::2].ravel() for x in (elements, v, cdf)))
        z = curves.z.reshape(size, -1)
        gaps = np.abs(
            special.ndtr(coarse.at(v.ravel(), elements.ravel())[0]).reshape(size, -1)
            - special.ndtr(z)
        )
        error = (Method.SOBOL.error(each) + gaps / _COARSENING) / binomial_sd(special.ndtr(z))
        errors = np.zeros((size, len(SCORES)))
        np.fmax.at(errors, (elements, np.rint(z - SCORES[0]).astype(int)), error)
        return CdfTable(self._scale, curves, errors, 0)


def quadrature_nodes(sampler: FieldSampler) -> int:
    return int(np.clip(_NODES_SHARE * sampler.cost / _COUNTING_COST / sampler.block.size, *_NODES))


def _quadrature(points: int, count: int, rng: np.random.Generator) -> tuple[Array, Array]:
    """A Normal's scores and their chances. A random shift makes them unbiased even for a step."""
    end, shifts = _BEND * np.arcsinh(_REACH / _BEND), rng.permutation(points) + rng.random(points)
    t = (np.arange(count) + shifts[:, None] / points) * (2 * end / count) - end
    z = _BEND * np.sinh(t / _BEND)
    masses = np.exp(z**2 / -2) * np.cosh(t / _BEND)
    return z, masses / masses.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class DrawWeights:
    """(points, draws): the weights, and the c of each draw, from the others at its point."""

    weights: Array
    baselines: Array
    #: For each draw, the weight less its control. They add up to what the baselines miss.
    excess: Array

    @classmethod
    def of(cls, ratios: Array, shares: Array, usual: Array) -> "DrawWeights":
        """``usual`` guesses each point's ratio, for where its other draws all lie in the tails."""
        weights = ratios * shares
        others = [x.sum(axis=-1, keepdims=True) - x for x in (weights, shares)]
        lacking = np.maximum(1 - others[1], 0)
        baselines = (others[0] + lacking * usual[..., None]) / (others[1] + lacking)
        return cls(weights, baselines, weights - baselines * shares)

    @property
    def totals(self) -> Array:
        """Of each point, an unbiased estimate of its mean weight."""
        return (self.baselines + self.excess).mean(axis=-1)


@dataclass(frozen=True)
class NodeWeights:
    """The weights of some draws' nodes and their controls: (points, draws × nodes, groups)."""

    weights: Array
    controls: Array
    #: (points, nodes): the Gaussian's quadrature, whose masses add up to the controls.
    scores: Array
    masses: Array

    @classmethod
    def of(
        cls, drawn: FieldDraws, weights: "DrawWeights", nodes: int, rng: np.random.Generator
    ) -> "NodeWeights":
        points = len(drawn.x)
        controls = weights.baselines * drawn.shares
        own, less = (
            (x[..., None, None] * chances).reshape(points, -1, chances.shape[-1])
            for x, chances in ((weights.weights, drawn.chances), (controls, drawn.proposed))
        )
        scores, chances = _quadrature(points, nodes, rng)
        return cls(
            own, less, scores, (weights.baselines.sum(axis=1, keepdims=True) * chances)[..., None]
        )
