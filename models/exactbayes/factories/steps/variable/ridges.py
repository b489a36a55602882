"""Moves along the ridges on which other unknowns trade off against a mixture variable.

An intercept can rise while every random effect, and every cluster's mean, falls. The data do not
notice, yet neither NUTS nor a Gibbs step can go that way, since each holds the other's part still.
The same goes for the slope of a covariate that is constant within groups. Such directions are found
by differences, and then followed by slice sampling (Neal 2003), which is exact whatever the
direction.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ...._core.types import Floats, Ints
from .effects import NormalBase
from .markov_blanket import MarkovBlanket, Point

#: A direction is a ridge if the variable can take over this share of its effect on the likelihood.
_SHARE = 0.5
_MOST_RIDGES, _MOST_COORDINATES = 12, 200
#: A slice's first bracket, in the sds expected along its line, and how often it may shrink.
_BRACKET, _MOST_SHRINKS = 8.0, 50


class Ridges(NamedTuple):
    """Each array has a leading axis over the ridges."""

    #: By name in a point: its change along each.
    changes: dict[str, Floats]
    #: The change in the variable less ``loc``.
    slopes: Floats
    #: The curvature of the log likelihood, between each two.
    information: Floats


def find_ridges(blanket: MarkovBlanket, point: Point, owners: Ints | None, unit: float) -> Ridges:
    """Without ``owners``, the variable can only move as a whole. ``unit`` is its rough scale."""

    def values(at: Point) -> Floats:
        return blanket.values_and_rest(at)[0].ravel()

    names, n = _smallest(blanket.neighbours, point), values(point).size
    through_loc = _derivatives(values, point, names)
    # The one combination that moves ``loc`` most nearly as an intercept does.
    norms = np.linalg.norm(through_loc, axis=0)
    norms[norms == 0] = np.inf
    level = np.linalg.lstsq(through_loc / norms, np.ones(n), rcond=1e-6)[0] / norms
    directions = level[:, None] if level.any() else np.empty((len(level), 0))
    if blanket.name is None and np.isfinite(norms).sum() <= _MOST_RIDGES:
        # Any coefficient of a regression trades off against the means of its errors' clusters.
        directions = np.diag(1 / norms)[:, np.isfinite(norms)]
    moves, information = np.zeros((n, directions.shape[1])), np.zeros((directions.shape[1],) * 2)
    if blanket.name is not None and names:
        found, shifts, leftover = _confounded(blanket, point, names, owners, unit)
        directions, moves = np.hstack([directions, found]), np.hstack([moves, shifts])
        information = linalg.block_diag(information, leftover.T @ leftover)

    ends = np.cumsum([0, *(np.size(point[name]) for name in names)])
    changes = {name: directions[a:b].T for name, a, b in zip(names, ends, ends[1:], strict=False)}
    if blanket.name is not None:
        changes[blanket.name] = moves.T
    shaped = {
        name: each.reshape(len(each), *np.shape(point[name])) for name, each in changes.items()
    }
    return Ridges(shaped, (through_loc @ directions + moves).T, information)


def _confounded(
    blanket: MarkovBlanket, point: Point, names: list[str], owners: Ints | None, unit: float
) -> tuple[Floats, Floats, Floats]:
    """As columns: directions, the variable's moves that undo them, and each term's remainder."""
    assert blanket.name is not None
    n, scores = np.size(point[blanket.name]), _derivatives(blanket.likelihood, point, names)
    own = _derivative(blanket.likelihood, point, blanket.name, np.ones(n), unit)
    groups = np.zeros(len(own), dtype=int) if owners is None else owners
    sums = np.zeros((n + 1, scores.shape[1]))
    np.add.at(sums, groups, own[:, None] * scores)
    slopes = sums / np.maximum(np.bincount(groups, own**2, n + 1), 1e-300)[:, None]
    leftover = scores - own[:, None] * slopes[groups]

    whiten = _whitening(scores.T @ scores)
    shares, vectors = np.linalg.eigh((leftover @ whiten).T @ (leftover @ whiten))
    found = whiten @ vectors[:, shares < 1 - _SHARE][:, :_MOST_RIDGES]
    by_element = slopes[np.zeros(n, dtype=int)] if owners is None else slopes[:n]
    return found, -by_element @ found, leftover @ found


def follow_ridges(
    ridges: Ridges,
    blanket: MarkovBlanket,
    base: NormalBase,
    point: Point,
    labels: Ints,
    mu: Floats,
    sd: Floats,
    rng: np.random.Generator,
) -> tuple[Point, Floats]:
    """A new point and new means. The lines depend only on the labels and sds, which stay."""
    sizes = np.bincount(labels, minlength=len(mu))
    used, precisions = sizes > 0, sd[labels] ** -2
    # Each cluster's mean follows its elements as far as its posterior mean would.
    sums = np.array([np.bincount(labels, each, len(mu)) for each in ridges.slopes])
    follows = base.free_mean * sums / np.maximum(sizes + base.kappa, 1)
    lags, pulls = ridges.slopes - follows[:, labels], follows[:, used] / sd[used]
    curvature = (lags * precisions) @ lags.T + base.kappa * pulls @ pulls.T + ridges.information

    def log_density(at: Point, means: Floats) -> float:
        values, rest = blanket.values_and_rest(at)
        squares = precisions @ (values.ravel() - means[labels]) ** 2
        return float(rest - squares / 2 + base.log_density(means[used], sd[used]).sum())

    now = log_density(point, mu)
    for line in _whitening(curvature).T:
        changes = {name: np.tensordot(line, each, 1) for name, each in ridges.changes.items()}
        level, lower = now - rng.standard_exponential(), -_BRACKET * rng.random()
        upper = lower + _BRACKET
        for _ in range(_MOST_SHRINKS):
            t = rng.uniform(lower, upper)
            moved = point | {
                name: np.asarray(point[name] + t * each, np.asarray(point[name]).dtype)
                for name, each in changes.items()
            }
            if (found := log_density(moved, means := mu + t * line @ follows)) > level:
                point, mu, now = moved, means, found
                break
            lower, upper = (t, upper) if t < 0 else (lower, t)
    return point, mu


def _whitening(curvature: Floats) -> Floats:
    """As columns, steps that are conjugate and have curvature 1. Flat directions are left out."""
    norms = np.sqrt(np.diag(curvature))
    norms = np.where(norms > 0, norms, np.inf)
    values, vectors = np.linalg.eigh(curvature / np.outer(norms, norms))
    return (vectors / norms[:, None])[:, values > 1e-10] / np.sqrt(values[values > 1e-10])


def _smallest(names: list[str], point: Point) -> list[str]:
    names = sorted(names, key=lambda name: np.size(point[name]))
    totals = np.cumsum([np.size(point[name]) for name in names])
    return names[: np.count_nonzero(totals <= _MOST_COORDINATES)]


def _derivatives(f: Callable[[Point], Floats], point: Point, names: list[str]) -> Floats:
    """One column for each coordinate of the named unknowns."""
    columns = [
        _derivative(f, point, name, direction, abs(value) or 1.0)
        for name in names
        for direction, value in zip(
            np.eye(np.size(point[name])), np.ravel(point[name]), strict=True
        )
    ]
    return np.column_stack([np.empty((len(f(point)), 0)), *columns])


def _derivative(
    f: Callable[[Point], Floats], point: Point, name: str, direction: Floats, unit: float
) -> Floats:
    size = unit * np.finfo(np.asarray(point[name]).dtype).eps ** (1 / 3)
    step = size * direction.reshape(np.shape(point[name]))
    above, below = (np.array(f(point | {name: point[name] + side * step})) for side in (1, -1))
    return np.nan_to_num((above - below) / (2 * size), nan=0, posinf=0, neginf=0)
