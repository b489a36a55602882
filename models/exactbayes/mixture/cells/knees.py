"""How much of a positive column, or of a count, is put on a log scale."""

import numpy as np

from ..._core.summaries.outliers import is_wild
from ..._core.types import Floats
from ..._core.value import with_fields
from .intervals import first_values
from .kinds import Count, Hurdle, Kind, Label, Measurement
from .links import LinkFunction

#: The quantiles at which a knee is tried. At the first the link changes no value of the data, and
#: at the last it is the logarithm of them all.
_QUANTILES = 0, 0.1, 0.25, 0.5, 0.75, 0.9, 1
#: Knees are chosen on no more rows than about this, in so many passes over the columns.
_MOST_ROWS, _PASSES = 2000, 3
#: A column is regressed on the others only with so many rows for each of them.
_ROWS_A_COLUMN = 4


def with_best_knees(kinds: list[Kind], y: Floats, jointly: bool) -> list[Kind]:
    """By Box and Cox's (1964) profile likelihood: of each column alone, and then given the others.

    So a relation that is straight in the data's own units stays straight.
    """
    kinds, y = list(kinds), y[:: 1 + len(y) // _MOST_ROWS]
    z = [_regressors(kind, column) for kind, column in zip(kinds, y.T, strict=True) if jointly]
    for turn in range(_PASSES if jointly else 1):
        for at, kind in enumerate(kinds):
            amount = kind.amount if isinstance(kind, Hurdle) else kind
            if not (isinstance(amount, Measurement | Count) and amount.link.keeps_units):
                continue
            rows = ~np.isnan(y[:, at]) & ((y[:, at] != 0) | (amount is kind))
            rows[rows] = ~is_wild(y[rows, at]) if rows.any() else False
            design = np.column_stack([np.ones(len(y)), *z[:at], *z[at + 1 :]])[rows]
            if turn == 0 or len(design) < _ROWS_A_COLUMN * design.shape[1]:
                design = design[:, :1]
            amount = with_fields(amount, link=_best_link(amount.link, y[rows, at], design))
            kinds[at] = with_fields(kind, amount=amount) if isinstance(kind, Hurdle) else amount
            if jointly:
                z[at] = _regressors(kinds[at], y[:, at])
    return kinds


def _regressors(kind: Kind, y: Floats) -> Floats:
    """A column's latent values or its labels' indicators, with their mean in the gaps."""
    z = first_values(kind.intervals(y))
    if isinstance(kind, Label):
        z = np.where(np.isnan(z), np.nan, z == np.arange(1, len(kind.labels)))
    known = np.ma.masked_invalid(z)
    known = known / np.abs(known).max(axis=0)  # whose squares cannot overflow
    return ((known - known.mean(axis=0)) / known.std(axis=0)).filled(0)


def _best_link(link: LinkFunction, y: Floats, design: Floats) -> LinkFunction:
    """The first knee, unless another gains more than the BIC asks of one parameter."""
    depths = (y - link.lower)[y > link.lower]
    if len(np.unique(depths)) < 3:
        return link
    links = [with_fields(link, knee=float(knee)) for knee in np.quantile(depths, _QUANTILES)]
    inside = link.off_bounds(y)
    z = np.column_stack([each.forward(inside) for each in links]) / depths.max()
    squares = np.sum((z - design @ np.linalg.lstsq(design, z)[0]) ** 2, axis=0)
    fits = -len(y) / 2 * np.log(squares + np.finfo(float).tiny)
    scores = [each.log_slopes(inside).sum() for each in links] + fits
    scores[0] += np.log(len(y)) / 2
    return links[int(np.argmax(scores))]
