"""Gamma, Beta and Dirichlet variables, whose updated parameters are the weights of their terms."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import special

from ...graph.node import Array, Node, Program, Values, by_point, constant, split
from ...graph.operations.elementwise import elementwise
from ...graph.reading.model import ModelGraph, Variable
from ...graph.terms import WeightedTerms
from .block import Block, BlockDraws, Conditional, Part
from .laws import Law, LogBeta, LogGamma, LogitBeta

#: The Normal scores at which quantiles are tabulated, finely enough for a cubic to give 9 digits.
_SCORES = np.linspace(-7, 7, 1025)
#: Operations for one element's log-gamma functions.
_ELEMENT_COST = 100
#: From this shape up, Stirling's series is exact to 1e-11 with one term.
_LARGE_SHAPE = 1e3
#: Below this log quantile, the Gamma cdf is its first term to within rounding.
_NEAR_ZERO = -40


@dataclass(frozen=True)
class ConjugatePart(Part):
    """A variable that enters the log density only through its family's sufficient statistics."""

    family: str
    statistics: list[Node]

    @classmethod
    def recognise(cls, variables: list[Variable], terms: WeightedTerms) -> Self | None:
        for family, statistics in _sufficient_statistics(*variables).items():
            if set(terms) <= set(statistics):
                return cls(variables, terms, family, statistics)
        return None

    def block(self, graph: ModelGraph) -> Block:
        return ConjugateBlock(self)


def _sufficient_statistics(variable: Variable) -> dict[str, list[Node]]:
    """In terms of u = log x or logit x, where the Jacobian is one more term."""
    u, value = variable.unknown, variable.value
    if variable.is_discrete:
        return {}
    if value.kind == "exp" and value.inputs[0].kind == "log_softmax":
        simplex = value.shape[:-1] == u.shape[:-1] and value.shape[-1] == u.shape[-1] + 1
        return {"Dirichlet": [value.inputs[0]]} if simplex else {}
    return {
        "Gamma": [u, elementwise("exp", u)],
        "inverse Gamma": [u, elementwise("exp", elementwise("neg", u))],
        "Beta": [u, elementwise("softplus", u)],
    }


class ConjugateBlock(Block):
    def __init__(self, part: ConjugatePart) -> None:
        super().__init__(part)
        self._family, self._statistic = part.family, part.statistics[0]
        self._weights = Program(
            part.terms.get(node) or constant(np.zeros(node.shape)) for node in part.statistics
        )
        self.description = f"the conjugate {part.family} formula"
        self.size = self._statistic.size * (2 if part.family == "Beta" else 1)
        self.cost = self._weights.cost + _ELEMENT_COST * self.size
        self.width = max(self._weights.width, self.size)

    def given(self, outer: Values, points: int) -> Conditional:
        first, *second = (by_point(weight, points) for weight in self._weights(outer))
        u = self.variables[0].unknown
        if self._family == "Dirichlet":
            return _DirichletConditional(u, first.reshape(points, -1, self._statistic.shape[-1]))
        if self._family == "Beta":
            return _BetaConditional(u, np.stack([first, -second[0] - first], axis=-1))
        sign = 1 if self._family == "Gamma" else -1
        return _GammaConditional(u, LogGamma(_positive(sign * first), _positive(-second[0]), sign))

    def has_law(self, node: Node) -> bool:
        return node is self._statistic


def _positive(parameter: Array) -> Array:
    return np.where(parameter > 0, parameter, np.nan)


def _log_normaliser(shape: Array) -> Array:
    """log Γ(a) − (a log a − a), by Stirling's series where the difference would lose its digits."""
    series = np.log(2 * np.pi / shape) / 2 + 1 / (12 * shape)
    return np.where(
        shape > _LARGE_SHAPE, series, special.gammaln(shape) - shape * (np.log(shape) - 1)
    )


def _log_gamma_quantile(shape: Array, q: Array) -> Array:
    """Finite even for a tiny shape, where the quantile itself rounds to zero."""
    if len(q) == 1 and q.shape[1] > 2 * len(_SCORES):
        return _interpolated(
            _log_gamma_quantile(shape, special.ndtr(_SCORES).reshape(1, -1, *[1] * (q.ndim - 2))), q
        )
    near_zero = (np.log(q) + special.gammaln(shape + 1)) / shape
    return np.where(near_zero < _NEAR_ZERO, near_zero, np.log(special.gammaincinv(shape, q)))


def _interpolated(table: Array, q: Array) -> Array:
    """Many quantiles of few distributions, by a cubic through the four nearest in a table."""
    position = (special.ndtri(q) - _SCORES[0]) / (_SCORES[1] - _SCORES[0])
    cell = np.clip(position.astype(int), 1, len(_SCORES) - 3)
    t = position - cell
    a, b, c, d = (np.take_along_axis(table, cell + k, axis=1) for k in (-1, 0, 1, 2))
    return (
        b + t * (c - b) + t * (t - 1) * ((2 - t) * (a - 2 * b + c) + (1 + t) * (b - 2 * c + d)) / 6
    )


class _GammaConditional(Conditional):
    def __init__(self, unknown: Node, law: LogGamma) -> None:
        self._unknown, self._law = unknown, law
        self._mode = np.log(law.shape / law.rate)[:, None]
        self.centre = split(law.sign * self._mode, [unknown])
        self.log_normaliser = (_log_normaliser(law.shape) + 0 * law.rate).sum(axis=1)

    def draw(self, uniforms: Array) -> BlockDraws:
        shape = self._law.shape[:, None]
        step = _log_gamma_quantile(shape, uniforms) - np.log(shape)
        values = split(self._law.sign * (self._mode + step), [self._unknown])
        return BlockDraws(values, (shape * (step - np.expm1(step))).sum(axis=2))

    def law(self, node: Node) -> Law:
        return self._law


class _DirichletConditional(Conditional):
    """The unknown is all but the last of the log chances, less their mean."""

    def __init__(self, unknown: Node, counts: Array) -> None:
        self._unknown, self._counts = unknown, _positive(counts)
        self.centre = self._as_unknown(np.log(self._counts)[:, None])
        each = _log_normaliser(self._counts).sum(axis=-1) - _log_normaliser(
            self._counts.sum(axis=-1)
        )
        self.log_normaliser = (each - self._log_scale()).sum(axis=1)

    def _log_scale(self) -> float:
        return np.log(self._counts.shape[-1])

    def _as_unknown(self, logs: Array) -> Values:
        centred = (logs - logs.mean(axis=-1, keepdims=True))[..., :-1]
        return split(centred.reshape(*logs.shape[:2], -1), [self._unknown])

    def draw(self, uniforms: Array) -> BlockDraws:
        counts = self._counts[:, None]
        logs = _log_gamma_quantile(counts, uniforms.reshape(uniforms.shape[:2] + counts.shape[2:]))
        change = special.log_softmax(logs, axis=-1) - special.log_softmax(np.log(counts), axis=-1)
        return BlockDraws(self._as_unknown(logs), (counts * change).sum(axis=(2, 3)))

    def law(self, node: Node) -> Law:
        # Not the total less each count, which loses a small remainder beside a large count.
        none = np.zeros_like(self._counts[..., :1])
        before = np.concatenate([none, self._counts[..., :-1].cumsum(axis=-1)], axis=-1)
        after = np.concatenate([none, self._counts[..., :0:-1].cumsum(axis=-1)], axis=-1)
        rows = len(self._counts)
        return LogBeta(
            self._counts.reshape(rows, -1), (before + after[..., ::-1]).reshape(rows, -1)
        )


class _BetaConditional(_DirichletConditional):
    """A Dirichlet on two cells, whose unknown is the log odds."""

    def _log_scale(self) -> float:
        return 0.0

    def _as_unknown(self, logs: Array) -> Values:
        return split(logs[..., 0] - logs[..., 1], [self._unknown])

    def law(self, node: Node) -> Law:
        return LogitBeta(self._counts[..., 0], self._counts[..., 1])
