"""How unknowns depend on each other, in the draws and in a reference.

Right marginals can hide a wrong joint distribution. Every pair of unknowns, and every unknown given
the rest, is screened at once by matrix products, and those that look furthest off are judged.

Whatever is fitted, such as a regression, is fitted to the first half of the reference. The second
half is then as new to it as the draws are, so right draws and that half are alike.
"""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from ...._core.types import Floats, Ints
from ..quantity import Comparison, Quantity, Reference
from ..statistics.against_reference import is_constant
from ..statistics.standard_errors import remoteness, trend

_MOST_ELEMENTS = 1000
_MOST_PAIRS, _MOST_RESIDUALS = 10, 4
#: Ranks are read off these quantiles, which is far quicker than among all the draws.
_RANKED_AT = (np.arange(256) + 0.5) / 256
#: Added to the diagonal of the correlations, so that an exact constraint between unknowns, such as
#: a sum, is held to a few digits and not to its rounding errors.
_RIDGE = 1e-3
#: A scale has at least this rank correlation with how far out some other unknown lies.
_SCALE_CORRELATION = 0.25


@dataclass(frozen=True)
class _Both:
    """Something about each element, with the shape (element, chain, draw), on either side."""

    draws: Floats
    reference: Floats

    def map(self, function: Any) -> "_Both":
        return _Both(function(self.draws), function(self.reference))


def dependence_of(elements: list[Quantity]) -> Comparison:
    """``elements`` have a ``Reference`` each, all from the same joint draws."""
    varying = [
        (q, q.target) for q in elements if isinstance(q.target, Reference) and _varies(q.target)
    ]
    notes: tuple[str, ...] = ()
    if len(varying) > _MOST_ELEMENTS:
        notes = (f"Dependence is compared among {_MOST_ELEMENTS} of {len(varying)} unknowns.",)
        # Small variables first, since a hierarchy's few scales matter more than its many effects.
        sizes = Counter(quantity.unknown for quantity, _ in varying)
        varying = sorted(varying, key=lambda pair: sizes[pair[0].unknown])[:_MOST_ELEMENTS]
    if len(varying) < 2:
        return Comparison([])
    names, targets = [q.name for q, _ in varying], [target for _, target in varying]
    whole = np.array([target.draws for target in targets], dtype=float)
    fitted, held_out = np.array_split(whole, 2, axis=-1)
    values = _Both(np.array([q.draws for q, _ in varying], dtype=float), held_out)
    # What all the joint quantities' references have in common.
    ess = None if targets[0].ess is None else min(t.ess or np.inf for t in targets) / 2
    like = Reference(held_out[0], ess, max(target.error for target in targets))

    laws = [Reference(Reference(each).ppf(_RANKED_AT)) for each in fitted]
    ranks = values.map(lambda v: np.array([law.cdf(x) for law, x in zip(laws, v, strict=True)]))
    where, how_far = (ranks.map(f).map(_standardised) for f in (trend, remoteness))
    upper = np.triu(np.ones((len(names),) * 2, dtype=bool), 1)
    quantities = [
        *_pairs(where, where, upper, "{} with {}", names, like),
        *_pairs(how_far, where, upper | upper.T, "|{} - median| with {}", names, like),
        *_residuals(values, fitted, names, like),
    ]
    spreading = _correlations(how_far.reference, where.reference) * (upper | upper.T)
    scales = (spreading.max(axis=0) > _SCALE_CORRELATION) & (whole.min(axis=(1, 2)) >= 0)
    return Comparison(quantities, notes, scales=frozenset(np.array(names)[scales].tolist()))


def _pairs(
    first: _Both, second: _Both, wanted: Any, title: str, names: list[str], like: Reference
) -> list[Quantity]:
    found = _Both(
        _correlations(first.draws, second.draws), _correlations(first.reference, second.reference)
    )
    fisher = found.map(lambda r: np.arctanh(r[wanted].clip(-0.999, 0.999)))
    picked, stands_for = _furthest(np.abs(fisher.draws - fisher.reference), _MOST_PAIRS)
    quantities = []
    for i, j in np.argwhere(wanted)[picked]:
        ours = _correlation_series(first.draws[i], second.draws[j])
        theirs = _correlation_series(first.reference[i], second.reference[j])
        target = replace(like, draws=theirs, statistic="rank correlation")
        name = title.format(names[i], names[j])
        quantities.append(Quantity(name, ours, target, minor=True, stands_for=stands_for))
    return quantities


def _residuals(values: _Both, fitted: Floats, names: list[str], like: Reference) -> list[Quantity]:
    """What a linear regression on the others leaves of each element, and a Mahalanobis distance.

    They see across a narrow ridge, where a correlation of 0.99 is nothing like one of 0.999.
    """
    centre, spread = fitted.mean(axis=(1, 2), keepdims=True), fitted.std(axis=(1, 2), keepdims=True)
    scaled = (fitted - centre) / spread
    precision = np.linalg.inv(_correlations(scaled, scaled) + _RIDGE * np.eye(len(names)))
    scores = values.map(lambda v: (v - centre) / spread)
    pulls = scores.map(lambda z: np.tensordot(precision, z, 1))
    squares = pulls.map(lambda p: np.log(np.mean(p**2, axis=(1, 2)) + 1e-300))
    picked, stands_for = _furthest(np.abs(squares.draws - squares.reference), _MOST_RESIDUALS)

    def quantity(name: str, both: _Both, stands_for: float) -> Quantity:
        target = replace(like, draws=both.reference)
        return Quantity(name, both.draws, target, minor=True, stands_for=stands_for)

    units = spread.ravel() / np.diag(precision)
    distance = _Both(
        np.einsum("icd,icd->cd", scores.draws, pulls.draws),
        np.einsum("icd,icd->cd", scores.reference, pulls.reference),
    )
    quantities = []
    for i in picked:
        pull = _Both(units[i] * pulls.draws[i], units[i] * pulls.reference[i])
        quantities.append(quantity(f"{names[i]} given the rest", pull, stands_for))
    return [*quantities, quantity("squared distance from the centre", distance, 1)]


def _correlation_series(first: Floats, second: Floats) -> Floats:
    """Its average is the correlation of two standardised series, and has that one's error."""
    correlation = np.mean(first * second)
    series = correlation + first * second - correlation * (first**2 + second**2) / 2
    return series.round(3)  # where one repeats the other, nothing but rounding would vary


def _furthest(gaps: Floats, most: int) -> tuple[Ints, float]:
    """Which candidates to judge, and how many each of them stands for."""
    picked = np.sort(np.argsort(-gaps, kind="stable")[:most])
    return picked, len(gaps) / len(picked)


def _correlations(first: Floats, second: Floats) -> Floats:
    return np.tensordot(first, second, ((1, 2), (1, 2))) / first[0].size


def _standardised(values: Floats) -> Floats:
    spread = values.std(axis=(1, 2), keepdims=True)
    return (values - values.mean(axis=(1, 2), keepdims=True)) / np.where(
        spread > 1e-9, spread, np.inf
    )


def _varies(target: Reference) -> bool:
    """Whether it is neither constant, to rounding, nor all but so."""
    lower, upper = target.ppf([0.02, 0.98])
    first_half = np.array_split(target.draws, 2, axis=-1)[0]
    return bool(not is_constant(target) and lower < upper and first_half.std() > 0)
