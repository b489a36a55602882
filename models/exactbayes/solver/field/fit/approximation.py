"""A Gaussian near the field's distribution, at each of some values of the other unknowns.

Each row's log likelihood is replaced by a quadratic in its predictors, its *site*. Newton's method
gives the sites of Laplace's approximation. Expectation propagation (Minka 2001) then changes each
site until the Gaussian has the moments that it would have with that row's own likelihood. All the
sites move at once (van Gerven et al. 2009).
"""

from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from ...._numerics.chunks import IN_CACHE, chunks
from ....graph.node import Array, Node, Program, Values, ancestors, at_points, split, unknown
from ....graph.operations import arrays
from ....graph.terms import TermSum, as_log_density
from ...blocks.gaussian import GaussianBlock, GaussianConditional, Product
from ..structure import LatentField
from .design import Design
from .likelihood import RowLikelihood

#: The most unknowns in a field.
MOST_EFFECTS = 200_000
#: The shares of a step that are tried in turn.
_LENGTHS = np.r_[1, 0.5, 0.25, 8.0 ** -np.arange(1, 9)]
#: The gain in log density that ends a climb, beside its rounding. The next would be its square.
_NO_GAIN, _ROUNDING = 1e-3, 1e-10
#: Gauss-Hermite nodes along each predictor, by the number of predictors in a row.
_NODES = {1: 9, 2: 5, 3: 4, 4: 3}
#: The share of each update that is taken at first. Sites that move together overshoot, so it is
#: halved whenever the next update is larger than the last.
_DAMPING = 0.9
#: Propagation ends once no unknown moves by more than this, in sds.
_SETTLED = 1e-2
#: A row's tilted variance is kept above this share of the present one. Nodes cannot show less.
_LEAST_SHRINKING = 0.1
#: Added to a row's variances, relative to their sum, since its predictors may be collinear.
_JITTER = 1e-8
#: Measured operations to update one entry of a site.
_UPDATE_COST = 150


class Sites(NamedTuple):
    """shiftᵀη − ½ ηᵀ precision η, of shape (points, k, rows) and (points, k, k, rows)."""

    precision: Array
    shift: Array

    def __call__(self, eta: Array) -> Array:
        """(points, inner, rows), from predictors of shape (points, inner, k, rows)."""
        total = None
        for a in range(eta.shape[2]):
            slope = self.precision[:, None, a, 0] / -2 * eta[:, :, 0]
            for b in range(1, eta.shape[2]):
                slope -= self.precision[:, None, a, b] / 2 * eta[:, :, b]
            slope += self.shift[:, None, a]
            slope *= eta[:, :, a]
            total = slope if total is None else total + slope
        assert total is not None
        return total

    def rows(self, at: slice | Array) -> "Sites":
        return Sites(self.precision[at], self.shift[at])

    def put(self, at: Array, other: "Sites") -> None:
        self.precision[at], self.shift[at] = other

    def moved(self, change: "Sites", shares: Array) -> "Sites":
        return Sites(*(old + (new.T * shares).T for old, new in zip(self, change, strict=True)))

    def repeated(self, count: int) -> "Sites":
        return Sites(*(np.repeat(x, count, axis=0) for x in self))


class Approximation:
    """The field's values ``x`` have the shape (points, inner, size)."""

    def __init__(self, field: LatentField) -> None:
        self.field, self.unknowns = field, [v.unknown for v in field.variables]
        self.likelihood = RowLikelihood(field.rows, field.eta)
        self.design = design = Design(list(field.predictors), field.elements)
        effects, size = design.effects, design.effects.size
        # The sites reach the Gaussian block as the weights of products, given like outer unknowns.
        pairs = [(effects, None), (effects, effects)]
        if len(design.first) > size:
            left, right = (arrays.take(effects, at[size:]) for at in (design.first, design.second))
            pairs.append((left, right))
        added = [Product(unknown("sites", np.zeros(a.shape)), a, b) for a, b in pairs]
        self._weights = [each.weight for each in added]
        products = [*added, *field.gaussian.products]
        self.block = GaussianBlock(replace(field.gaussian, products=products), MOST_EFFECTS)
        self.size, self._effects = self.block.size, Program([effects])
        self._rest = TermSum(field.rest, frozenset().union(*(x.unknowns for x in field.rest)))
        self._shared = _shared(
            [effects, *field.rest, *self.likelihood.nodes], {*self.unknowns, field.eta}
        )
        self._sharing = Program(self._shared)
        #: Operations for one point's Gaussian, for one draw with its weight, and for one sweep.
        self.point_cost = self.block.cost + design.quadratic_cost + self._sharing.cost
        self.draw_cost = self.block.order.solving_cost + design.cost + self.likelihood.cost
        self.draw_cost += self._effects.part(frozenset(self.unknowns))[0] + 4 * field.eta.size
        k = field.eta.shape[0]
        self.sweep_cost = 2 * self.point_cost + _NODES[k] ** k * self.draw_cost
        self.sweep_cost += _UPDATE_COST * k * field.eta.size
        self.width = max(self.block.width, design.width, self.likelihood.width)

    def completed(self, outer: Values) -> Values:
        """With all that depends on the outer unknowns alone, so that it is computed once."""
        return outer | dict(zip(self._shared, self._sharing(outer), strict=True))

    def gaussian(self, outer: Values, sites: Sites) -> GaussianConditional:
        quadratic, linear = self.design.quadratic(*sites)
        weights = [linear, *np.split(quadratic, [linear.shape[1]], axis=1)]
        given = {node: x[:, None] for node, x in zip(self._weights, weights, strict=False)}
        return self.block.given(outer | given, len(linear))

    def effects(self, outer: Values, x: Array) -> Array:
        return self._effects(outer | split(x, self.unknowns))[0]

    def log_density(self, outer: Values, x: Array) -> Array:
        """Of the whole model, at each point and draw."""
        rows = self.likelihood(outer, self.design.predictors(self.effects(outer, x)))
        return as_log_density(self._rest(outer | split(x, self.unknowns))[0] + rows.sum(axis=2))

    def log_evidence(self, outer: Values, sites: Sites, gaussian: GaussianConditional) -> Array:
        """The log integral over the field, with the sites in place of the rows."""
        eta = self.design.predictors(self.effects(outer, gaussian.mean))
        peak = self._rest(outer | gaussian.centre)[0] + sites(eta).sum(axis=2)
        return peak[:, 0] + gaussian.log_normaliser

    def marginals(self, outer: Values, gaussian: GaussianConditional) -> tuple[Array, Array]:
        """The mean and covariance of each row's predictors."""
        parts = [self.block.covariances(k, gaussian) for k in range(1, len(self._weights))]
        mean = self.design.predictors(self.effects(outer, gaussian.mean))[:, 0]
        return mean, self.design.covariances(np.hstack(parts))

    def effect_variances(self, gaussian: GaussianConditional) -> Array:
        return self.block.covariances(1, gaussian)

    def effect_slopes(self, gaussian: GaussianConditional, which: Array, scales: Array) -> Array:
        """(size, draws, points): the gradient of one effect for each point and draw, scaled."""
        jacobian = self.block.jacobian(self.design.effects)
        starts, entries = jacobian.pattern.indptr, gaussian.jacobians[jacobian.node]
        point, draw = np.nonzero(scales)
        first, counts = starts[which[point, draw]], np.diff(starts)[which[point, draw]]
        at = np.arange(counts.sum()) + np.repeat(first - counts.cumsum() + counts, counts)
        point, draw = np.repeat(point, counts), np.repeat(draw, counts)
        slopes = np.zeros((self.size, *which.T.shape))
        found = entries[at, point % entries.shape[1]] * scales[point, draw]
        slopes[jacobian.columns[at], draw, point] = found
        return slopes

    def start(self, outer: Values, points: int, sites: Sites | None) -> Array:
        """The mean under some sites where the model allows it, and otherwise the model's start."""
        x = np.tile(np.concatenate([u.value.ravel() for u in self.unknowns]), (points, 1, 1))
        if sites is None:
            return x
        mean = self.gaussian(outer, sites).mean
        return np.where(np.isfinite(self.log_density(outer, mean))[..., None], mean, x)

    def peak(self, outer: Values, x: Array, steps: int) -> Array:
        """By Newton's method from ``x``, which is overwritten. NaN where none is reached."""
        logp = self.log_density(outer, x)[:, 0]
        active = np.flatnonzero(np.isfinite(logp))
        for _ in range(steps):
            if not len(active):
                break
            given, least = at_points(outer, active), _NO_GAIN + _ROUNDING * np.abs(logp[active])
            step = self.gaussian(given, self.laplace(given, x[active])).mean - x[active]
            x[active], higher = self._along(given, x[active], step, logp[active] - least)
            logp[active], active = higher, active[higher - logp[active] > least]
        x[active], x[~np.isfinite(logp)] = np.nan, np.nan
        return x

    def laplace(self, outer: Values, x: Array) -> Sites:
        """The rows' Taylor series. Curvatures count by their size, so that steps lead uphill."""
        eta = self.design.predictors(self.effects(outer, x))
        slopes, bends = self.likelihood.derivatives(outer, eta)
        precision = np.abs(bends)
        if eta.shape[2] > 1:
            values, vectors = np.linalg.eigh(np.nan_to_num(np.moveaxis(bends, 3, 1)))
            precision = np.moveaxis((vectors * np.abs(values)[..., None, :]) @ vectors.mT, 1, 3)
        return Sites(precision, slopes + (precision * eta).sum(axis=2))

    def _along(self, outer: Values, x: Array, step: Array, logp: Array) -> tuple[Array, Array]:
        """Shorten each step until it leads above some log density."""
        logp, waiting = logp.copy(), np.flatnonzero(np.isfinite(step).all(axis=(1, 2)))
        for length in _LENGTHS:
            if not len(waiting):
                break
            tried = x[waiting] + length * step[waiting]
            there = self.log_density(at_points(outer, waiting), tried)[:, 0]
            is_taken = there > logp[waiting]
            x[waiting[is_taken]], logp[waiting[is_taken]] = tried[is_taken], there[is_taken]
            waiting = waiting[~is_taken]
        return x, logp

    def propagated(self, outer: Values, sites: Sites, sweeps: int) -> tuple[Sites, Array]:
        """The sites after some sweeps, which overwrite those given, and the log evidence.

        A point keeps the sites with the least misfit that it has met, and each try starts there.
        """
        count = len(sites.shift)
        best, change = sites, Sites(*map(np.zeros_like, sites))
        log_evidence, least = np.full(count, -np.inf), np.full(count, np.inf)
        damping, means = np.full(count, _DAMPING), np.full((count, self.size), np.inf)
        active = np.flatnonzero(~np.isnan(sites.shift).any(axis=(1, 2)))
        for _ in range(sweeps):
            if not len(active):
                break
            given = at_points(outer, active)
            tried = best.rows(active).moved(change.rows(active), damping[active])
            gaussian = self.gaussian(given, tried)
            update, log_masses, misfit = self._update(
                given, tried, *self.marginals(given, gaussian)
            )
            is_better = (misfit < least[active]) & np.isfinite(gaussian.log_normaliser)
            taken = active[is_better]
            best.put(taken, tried.rows(is_better))
            change.put(taken, update.rows(is_better))
            found = self.log_evidence(given, tried, gaussian) + log_masses
            log_evidence[taken], least[taken] = found[is_better], misfit[is_better]
            damping[active[~is_better]] /= 2
            # Changes too small to see in any one row add up in an unknown that many rows share.
            drift = np.abs(gaussian.mean[:, 0] - means[active]) * np.sqrt(
                gaussian.factor.diagonal.T
            )
            means[taken] = gaussian.mean[is_better, 0]
            active = active[~(drift.max(axis=1) < _SETTLED) & np.isfinite(least[active])]
        return best, log_evidence

    def _update(
        self, outer: Values, sites: Sites, mean: Array, covariance: Array
    ) -> tuple[Sites, Array, Array]:
        """The change in the sites, Σ log E exp(ℓ − site), and how far the moments are from equal.

        In a row's standard scores z, the tilted density is φ(z) exp(ℓ − site). With its mean m and
        covariance S, the site gains the precision S⁻¹ − I and the shift S⁻¹m.
        """
        points, k, rows = mean.shape
        line, chances = special.roots_hermitenorm(_NODES[k])
        z = np.array(list(product(line, repeat=k)))
        log_chances = np.log(list(product(chances / chances.sum(), repeat=k))).sum(axis=1)
        identity = np.eye(k)[:, :, None]
        jitter = _JITTER * np.einsum("paar->pr", covariance) + np.finfo(float).eps ** 2
        root = _cholesky(covariance + identity * jitter[:, None, None])
        logs = np.empty((points, len(z), rows))
        for at in chunks(len(z), points * self.likelihood.width, 4 * IN_CACHE):
            eta = mean[:, None] + np.einsum("pabr,nb->pnar", root, z[at])
            logs[:, at] = self.likelihood(outer, eta) - sites(eta) + log_chances[at, None]
        top = np.fmax.reduce(logs, axis=1, keepdims=True)
        weights = np.nan_to_num(np.exp(logs - top, out=logs), copy=False)
        masses = weights.sum(axis=1, keepdims=True)
        centre = z.T @ weights / masses
        squares = (z[:, :, None] * z[:, None]).reshape(len(z), -1).T @ weights / masses
        spread = squares.reshape(points, k, k, rows) - centre[:, :, None] * centre[:, None]
        narrowing = _inverse(_cholesky(spread))
        narrowing = np.einsum("pcar,pcbr->pabr", narrowing, narrowing)
        excess = np.einsum("paar->pr", narrowing) * _LEAST_SHRINKING / k
        narrowing /= np.maximum(excess, 1)[:, None, None]
        whitening = _inverse(root)
        precision = np.einsum("pcar,pcdr,pdbr->pabr", whitening, narrowing - identity, whitening)
        shift = np.einsum("pcar,pcdr,pdr->par", whitening, narrowing, centre)
        shift += (precision * mean[:, None]).sum(axis=2)
        is_known = np.isfinite(shift).all(axis=1, keepdims=True)
        change = Sites(np.where(is_known[:, None], precision, 0), np.where(is_known, shift, 0))
        misfit = np.nansum(centre**2, axis=(1, 2))
        misfit += np.nansum((spread - identity) ** 2, axis=(1, 2, 3)) / 2
        return change, (top + np.log(masses)).sum(axis=(1, 2)), misfit


def _cholesky(matrix: Array) -> Array:
    """Of small matrices along axes 1 and 2. NumPy's own takes long over each one."""
    root = np.zeros(matrix.shape)
    for a in range(matrix.shape[1]):
        left = matrix[:, a:, a] - (root[:, a:, :a] * root[:, a : a + 1, :a]).sum(axis=2)
        root[:, a:, a] = left / np.sqrt(left[:, :1])
    return root


def _inverse(lower: Array) -> Array:
    result = np.zeros(lower.shape)
    for a in range(lower.shape[1]):
        result[:, a] = -(lower[:, a, :a, None] * result[:, :a]).sum(axis=1)
        result[:, a, a] = 1
        result[:, a] /= lower[:, a, a, None]
    return result


def _shared(outputs: list[Node], inner: set[Node]) -> list[Node]:
    """The last nodes on the way to some outputs that do not yet depend on the inner unknowns."""
    used = [x for node in ancestors(outputs) if node.unknowns & inner for x in node.inputs]
    used += [*outputs, *(node for node in ancestors(outputs) if node.kind == "matrix")]
    return [node for node in dict.fromkeys(used) if node.inputs and not node.unknowns & inner]
