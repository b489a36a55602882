"""How much of a positive column, or of a count, is put on a log scale."""

from typing import Any

import numpy as np

from ..._core.summaries.outliers import is_wild
from ..._core.types import Floats
from ..._core.value import with_fields
from .intervals import first_values, normal_within
from .kinds import Count, Hurdle, Kind, Label, Measurement
from .links import LinkFunction

#: The quantiles at which a knee is tried. At the first the link changes no value of the data, and
#: at the last it is the logarithm of them all.
_QUANTILES = 0, 0.1, 0.25, 0.5, 0.75, 0.9, 1
#: Knees are chosen on no more rows than about this, in so many passes over the columns.
_MOST_ROWS, _PASSES = 2000, 2
#: A column is regressed on the others only with so many rows for each of them.
_ROWS_A_COLUMN = 4
#: Relations are taken as equally straight if their log likelihoods are this close.
_AS_STRAIGHT = 1.0
#: Among those, a column keeps its own units unless that costs more than this for each row. A
#: log-normal column of which the sd is two thirds of the mean costs as much. A censored column
#: has no such preference: its long unseen tail would spill over zero.
_MILD_SKEW = 0.3
#: Enough for the likelihood of a column that is half censored to settle.
_EM_STEPS = 50
#: In sds, the furthest end of an interval and its least width, within which nothing overflows.
_FAR, _NARROWEST = 100, 1e-6
_TINY = 1e-9


def with_best_knees(
    kinds: list[Kind], y: Floats, censoring: Floats | None, jointly: bool
) -> list[Kind]:
    """By Box and Cox's (1964) profile likelihood, among the links that keep relations straight.

    Clusters can make up for a skewed column, but hardly for a bent relation, and a regression on
    imputed values shows every bend. The search starts both from no link and from each column's own.
    """
    rows = slice(None, None, 1 + len(y) // _MOST_ROWS)
    y = y[rows]
    ends = np.full((*y.shape, 2), np.nan) if censoring is None else censoring[rows]
    alone = [_with_best_knee(kind, y[:, at], ends[:, at], [], []) for at, kind in enumerate(kinds)]
    if not jointly or alone == kinds:
        return alone
    # A gap that takes its column's mean would bend a relation, so complete rows are better.
    complete = ~np.isnan(y).any(axis=1)
    if complete.sum() >= max(len(y) / 3, _ROWS_A_COLUMN * len(kinds)):
        y, ends = y[complete], ends[complete]
    (first, fit), (second, other_fit) = (_straightened([*each], y, ends) for each in (kinds, alone))
    return second if other_fit > fit + _AS_STRAIGHT else first


def _straightened(kinds: list[Kind], y: Floats, ends: Floats) -> tuple[list[Kind], float]:
    """Each column's knee in turn, and the log likelihood that the columns' correlations add."""
    z = [_regressors(kind, column) for kind, column in zip(kinds, y.T, strict=True)]
    for at in [*range(len(kinds))] * _PASSES:
        others = [each for each in range(len(kinds)) if each != at]
        labels = [z[each] for each in others if type(kinds[each]) is Label]
        numbers = [z[each] for each in others if type(kinds[each]) is not Label]
        best = _with_best_knee(kinds[at], y[:, at], ends[:, at], labels, numbers)
        if best != kinds[at]:
            kinds[at], z[at] = best, _regressors(best, y[:, at])
    columns = np.hstack(z) / np.linalg.norm(np.hstack(z), axis=0).clip(min=_TINY)
    correlations = columns.T @ columns + _TINY * np.eye(columns.shape[1])
    return kinds, -len(y) / 2 * np.linalg.slogdet(correlations)[1]


def _with_best_knee(
    kind: Kind, y: Floats, ends: Floats, labels: list[Floats], numbers: list[Floats]
) -> Kind:
    """``ends`` are those of each censored row's interval, and elsewhere NaN."""
    amount = kind.amount if isinstance(kind, Hurdle) else kind
    if not (isinstance(amount, Measurement | Count) and amount.link.keeps_units):
        return kind
    rows = ~np.isnan(y) & ((y != 0) | (amount is kind))
    rows[rows] = ~is_wild(y[rows]) if rows.any() else False
    # No relation with a label is bent, so straightness is judged among the rows of each label.
    fewer = np.column_stack([np.ones(len(y)), *labels])[rows]
    design = np.column_stack([fewer, *(each[rows] for each in numbers)])
    if len(design) < _ROWS_A_COLUMN * design.shape[1]:
        fewer = design = design[:, :1]
    amount = with_fields(amount, link=_best_link(amount.link, y[rows], ends[rows], fewer, design))
    return with_fields(kind, amount=amount) if isinstance(kind, Hurdle) else amount


def _regressors(kind: Kind, y: Floats) -> Floats:
    """A column's latent values or its labels' indicators, with their mean in the gaps."""
    z = first_values(kind.intervals(y))
    if isinstance(kind, Label):
        z = np.where(np.isnan(z), np.nan, z == np.arange(1, len(kind.labels)))
    known = np.ma.masked_invalid(z)
    known = known / np.abs(known).max(axis=0)  # whose squares cannot overflow
    return ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)


def _best_link(
    link: LinkFunction, y: Floats, ends: Floats, fewer: Floats, design: Floats
) -> LinkFunction:
    """``design`` has the regressors in ``fewer``, and the other numbers. Gains are by the BIC."""
    depths, n = (y - link.lower)[y > link.lower], len(y)
    is_seen = np.isnan(ends[:, 0])
    if len(np.unique(depths)) < 3:
        return link
    links = [with_fields(link, knee=float(knee)) for knee in np.quantile(depths, _QUANTILES)]
    inside = link.off_bounds(y)
    z = np.column_stack([each.forward(inside) for each in links]) / depths.max()
    limits = np.stack([each.forward(ends[~is_seen].T) for each in links], axis=-1) / depths.max()
    before, fits = (_log_likelihoods(z, is_seen, limits, x) for x in (fewer, design))
    scores = [each.log_slopes(inside[is_seen]).sum() for each in links] + fits
    scores[0] += np.log(n) / 2
    straightness, price = fits - before, (design.shape[1] - fewer.shape[1]) * np.log(n) / 2
    if straightness.max() > price > 0:
        scores[straightness < straightness.max() - _AS_STRAIGHT] = -np.inf
        if is_seen.all():
            scores[0] += _MILD_SKEW * n
    return links[int(np.argmax(scores))]


def _log_likelihoods(z: Floats, is_seen: Any, limits: Floats, x: Floats) -> Floats:
    """Of each column's Normal regression on ``x``, less a constant. Censored rows are fitted by EM.

    A censored value is where observation ended, so its own shape says nothing of the column's.
    ``limits`` has the lower and the upper ends of those rows.
    """
    z, hidden, log_masses, projection = z.copy(), 0.0, np.zeros((0, 1)), np.linalg.pinv(x)
    for _ in range(1 if is_seen.all() else _EM_STEPS):
        mean = x @ (projection @ z)
        sd = np.sqrt((np.sum((z - mean) ** 2, axis=0) + hidden + _TINY**2) / len(z))
        log_masses, shifts, variances = _truncated_normal(*(limits - mean[~is_seen]) / sd)
        z[~is_seen], hidden = mean[~is_seen] + sd * shifts, sd**2 * variances.sum(axis=0)
    squares = np.sum(((z - mean)[is_seen] / sd) ** 2, axis=0)
    return log_masses.sum(axis=0) - is_seen.sum() * np.log(sd) - squares / 2


def _truncated_normal(lower: Floats, upper: Floats) -> tuple[Floats, Floats, Floats]:
    """A standard Normal's log mass between two ends, and its mean and variance there."""
    low, high = np.clip([lower, upper], -_FAR, _FAR)
    low = np.minimum(low, high - _NARROWEST)
    _, log_mass = normal_within(low, high, np.array(0.5))
    at_low, at_high = (np.exp(-(end**2) / 2 - log_mass) / np.sqrt(2 * np.pi) for end in (low, high))
    mean = at_low - at_high
    return log_mass, mean, np.clip(1 + low * at_low - high * at_high - mean**2, 0, 1)
