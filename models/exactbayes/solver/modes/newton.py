"""Newton's method from many starts at once, with derivatives from differences.

The Hessian's eigenvalues are taken by their size, so that each step leads uphill (Nocedal and
Wright 2006, section 3.4).

Each climber carries a basis of steps that it keeps near a tenth of the density's local width, so
units of 1e-9 or 1e9 and narrow ridges are all alike to it.
"""

from collections.abc import Callable

import numpy as np

from ...graph.bounds import TINY
from ...graph.node import Array
from ...graph.terms import RELATIVE_ROUNDING, as_log_density

type _Objective = Callable[[Array], Array]

#: The change in log density over a step either way. At a mode, that is a tenth of an sd.
_CHANGE = 0.01
#: A fall of so many times that change is a cliff. Left whole, it can keep ``eigh`` from converging.
_CLIFF = 1e30
#: The line search tries these multiples of Newton's step, and of a step uphill of so many units.
_LENGTHS, _UPHILL = 4.0 ** np.arange(-4, 4), 16
#: Where the longest step uphill was the best, the next steps uphill are so many times longer.
_HASTE = 16
#: The first steps: on the unit scale, and relative to a large coordinate. Arbitrary.
_FIRST_STEP, _FIRST_RELATIVE_STEP = 0.03, 1e-6
#: The steps of a usual climb and of the longest, and the gain in log density that counts as none.
_USUAL_STEPS, _MOST_STEPS, _NO_GAIN = 12, 80, 1e-3
#: Climbers that lie within so many of each other's steps, half an sd, are on their way to one peak.
_TOGETHER = 5
#: An eigenvalue is rounding below these shares of the log density and of its change over a step.
_ROUNDING, _FLAT = 1e-15, 1e-12
#: The most by which a step of the basis shrinks and grows at once.
_SHRINKING, _GROWTH = 1e-2, 1e3
#: Tries at a step's length, the factor within which its change will do, and the power by which the
#: length follows the change: between that for a peak, ½, and that for a slope, 1.
_TRIES, _NEAR_ENOUGH, _DAMPING = 16, 8, 0.6


def _logp(density: _Objective, points: Array) -> Array:
    return as_log_density(density(points))


def evaluations(dimension: int) -> float:
    """Roughly how many points one climb evaluates."""
    return _USUAL_STEPS * (dimension**2 / 2 + 4 * dimension + 2 * len(_LENGTHS))


def climb(density: _Objective, starts: Array) -> tuple[Array, Array, Array]:
    """Local maxima, their log densities, and for each a basis whose rows are one sd long."""
    x, logp = starts.copy(), _logp(density, starts)
    basis = np.maximum(_FIRST_RELATIVE_STEP * np.abs(x), _FIRST_STEP)[:, None] * np.eye(x.shape[1])
    idle, stride = np.where(logp > -np.inf, 0, 2), np.ones(len(x))
    for _ in range(_MOST_STEPS):
        active = np.flatnonzero(idle < 2)
        if not len(active):
            break
        x[active], found, basis[active], stride[active] = _step(
            density, x[active], logp[active], basis[active], stride[active]
        )
        idle[active] = np.where(found - logp[active] < _NO_GAIN, idle[active] + 1, 0)
        logp[active] = found
        behind = _followers(x, logp, basis)
        idle[behind], logp[behind] = 2, -np.inf
    return x, logp, basis / np.sqrt(_change(logp))[:, None, None]


def _change(logp: Array) -> Array:
    """Far from a mode the density's own digits run out, and steps must be longer."""
    return np.maximum(_CHANGE, RELATIVE_ROUNDING * np.abs(np.nan_to_num(logp, neginf=0)))


def _followers(x: Array, logp: Array, basis: Array) -> Array:
    """Climbers that have all but reached a higher one."""
    offsets = (x[None] - x[:, None]) @ np.linalg.pinv(basis, rtol=0)
    near = np.linalg.norm(offsets, axis=-1) < _TOGETHER
    return (near & near.T & (logp[:, None] > logp) & (logp[:, None] < logp + 1)).any(axis=0)


def _step(
    density: _Objective, x: Array, logp: Array, basis: Array, stride: Array
) -> tuple[Array, Array, Array, Array]:
    """On a straight slope Newton's step is no guide, so there the ``stride`` uphill grows."""
    count, dimension = x.shape
    change = _change(logp)
    basis, up, down = _rescaled(density, x, logp, basis, change)
    i, j = np.triu_indices(dimension, 1)
    corners = _logp(density, x[:, None] + basis[:, i] + basis[:, j]) - logp[:, None]
    # Against a wall, the open side stands in for both.
    walled = ~np.isfinite(up + down)
    gradient = np.where(
        walled, np.where(up > down, np.maximum(up, 0), -np.maximum(down, 0)), (up - down) / 2
    )
    gradient = np.nan_to_num(gradient)
    hessian = np.zeros((count, dimension, dimension))
    mixed = np.where(walled[:, i] | walled[:, j], 0, up[:, i] + up[:, j] - corners)
    hessian[:, i, j] = hessian[:, j, i] = np.nan_to_num(mixed, posinf=0, neginf=0)
    hessian[:, range(dimension), range(dimension)] = np.where(walled, change[:, None], -up - down)
    most = _CLIFF * change[:, None, None]
    values, vectors = np.linalg.eigh(hessian.clip(-most, most))
    values = np.maximum(np.abs(values), _ROUNDING * np.abs(logp)[:, None] + _FLAT * change[:, None])
    newton = np.matvec(vectors, np.vecmat(gradient, vectors) / values)
    steepest = (
        _UPHILL * gradient / np.maximum(np.linalg.norm(gradient, axis=1, keepdims=True), TINY)
    )
    steepest *= stride[:, None]
    moves = np.concatenate([d[:, None] * _LENGTHS[:, None] for d in (newton, steepest)], axis=1)
    tried = x[:, None] + moves @ basis
    logps = _logp(density, tried)
    best = range(count), logps.argmax(axis=1)
    better = logps[best] > logp
    lengths = np.clip(np.sqrt(change[:, None] / values), _SHRINKING, _GROWTH)
    # The symmetric square root turns the basis no more than it must.
    basis = (vectors * lengths[:, None]) @ vectors.mT @ basis
    stride = np.where(better & (best[1] == moves.shape[1] - 1), _HASTE * stride, 1)
    return np.where(better[:, None], tried[best], x), np.maximum(logps[best], logp), basis, stride


def _rescaled(
    density: _Objective, x: Array, logp: Array, basis: Array, change: Array
) -> tuple[Array, Array, Array]:
    """Steps over which the density changes by about ``change``, and the changes either way."""
    basis = basis.copy()
    rises, limit = np.zeros((*x.shape, 2)), np.full(x.shape, _GROWTH)
    last, wrong = np.ones(x.shape), np.ones(x.shape, dtype=bool)
    for turn in range(_TRIES):
        who, axis = np.nonzero(wrong)
        steps = basis[who, axis][:, None] * np.array([[1], [-1]])
        rises[wrong] = _logp(density, x[who, None] + steps) - logp[who, None]
        seen = np.isfinite(rises)
        size = np.where(seen.any(axis=-1), np.where(seen, np.abs(rises), 0).sum(axis=-1), np.inf)
        ratio = change[:, None] / size
        wrong &= (ratio > _NEAR_ENOUGH) | (ratio < 1 / _NEAR_ENOUGH)
        if turn == _TRIES - 1 or not wrong.any():
            break
        limit = np.where((ratio > 1) != (last > 1), limit**_DAMPING, limit) if turn else limit
        last = np.clip(ratio**_DAMPING, 1 / limit, limit)
        basis[wrong] *= last[wrong][:, None]
    return basis, rises[..., 0], rises[..., 1]
