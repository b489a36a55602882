"""A few Normal components and their rows, in the coordinates that the marginal moves use.

A row y is the point x = (1, y − origin). A component is a lower triangular *whitener* A, for which
A x is standard Normal in all but its first entry. Then A⁻¹ A⁻ᵀ is the component's matrix of moments
E[x xᵀ]. A Normal-inverse-Wishart is a matrix P, to which each row adds x xᵀ.
"""

from typing import Any, NamedTuple, Self

import numpy as np

from ...._core.types import Floats, Ints
from ...._numerics import lanes
from ...._numerics.compile import inlined, subroutine
from ...._numerics.lanes import WIDTH, Lanes
from ...._numerics.lanes_math import exp, log
from ....families.normal_gamma import NormalGamma

#: After a batch's points come each row's component, the one that it is pinned to, and its number.
OWNER, PIN, ROW, EXTRA = range(4)
FREE = -1
#: How a row is marked: as pinned to its own component, or to the next. A free row has 0.
TO_OWN, TO_NEXT = 1, 2
#: Fibonacci hashing scatters the rows' numbers, so that a sample follows no period in the data.
_GOLDEN = 2654435761
#: A Cholesky pivot with less than this share of its diagonal entry is mostly rounding error.
_TRUSTED = 1e-10


class JointBase(NamedTuple):
    mean: Floats
    kappa: float
    df: float
    scale: Floats

    @classmethod
    def of(cls, base: Any) -> Self:
        """From a Normal-Gamma or a Normal-inverse-Wishart, or a batch of one."""
        is_gamma, mean = isinstance(base, NormalGamma), np.array(base.mean, float).ravel()
        df, scale = (2 * base.shape, 2 * base.rate) if is_gamma else (base.df, base.scale)
        scale = np.array(scale, float, order="C").reshape(len(mean), -1)
        return cls(mean, float(np.sum(base.kappa)), float(np.sum(df)), scale)


@subroutine
def cholesky(matrix: Floats, factor: Floats) -> bool:
    """Of lower triangles. It is false unless the matrix is safely positive definite."""
    for r in range(len(matrix)):
        for j in range(r + 1):
            entry = matrix[r, j]
            for t in range(j):
                entry -= factor[r, t] * factor[j, t]
            if j == r and not entry > _TRUSTED * abs(matrix[r, r]):
                return False
            factor[r, j] = np.sqrt(entry) if j == r else entry / factor[j, j]
    return True


@subroutine
def divide(matrix: Floats, factor: Floats) -> None:
    """Multiply a lower triangle, on its right, by the inverse of another."""
    for r in range(len(matrix)):
        for j in range(r, -1, -1):
            for t in range(j + 1, r + 1):
                matrix[r, j] -= matrix[r, t] * factor[t, j]
            matrix[r, j] /= factor[j, j]


@subroutine
def invert(factor: Floats, inverse: Floats) -> None:
    for r in range(len(factor)):
        for j in range(r + 1):
            inverse[r, j] = 1.0 * (j == r)
    divide(inverse, factor)


@subroutine
def put_prior(base: JointBase, origin: Floats, prior: Floats) -> None:
    prior[0, 0] = base.kappa
    for r in range(len(origin)):
        prior[r + 1, 0] = base.kappa * (base.mean[r] - origin[r])
        for j in range(r + 1):
            prior[r + 1, j + 1] = base.scale[r, j] + prior[r + 1, 0] * (base.mean[j] - origin[j])


@subroutine
def draw_whitener(
    posterior: Floats, df: float, whitener: Floats, factor: Floats, rng: np.random.Generator
) -> bool:
    """By Bartlett's decomposition. It leaves the posterior's Cholesky ``factor`` too."""
    size = len(posterior)
    if not cholesky(posterior, factor):
        return False
    for r in range(1, size):
        for j in range(r):
            whitener[r, j] = rng.standard_normal()
        whitener[r, r] = np.sqrt(2 * rng.standard_gamma((df - size + 1 + r) / 2))
    divide(whitener, factor)
    whitener[0, 0] = 1
    return True


@subroutine
def log_determinant(triangle: Floats) -> float:
    """Without its first row."""
    total = 0.0
    for r in range(1, len(triangle)):
        total += np.log(triangle[r, r])
    return total


@subroutine
def misfit(whitener: Floats, matrix: Floats) -> float:
    """Half the squares of all the whitened points that the matrix has added up."""
    total = 0.0
    for r in range(1, len(matrix)):
        for j in range(r + 1):
            total += whitener[r, j] * whitener[r, j] * matrix[j, j] / 2
            for t in range(j):
                total += whitener[r, j] * whitener[r, t] * matrix[j, t]
    return total


@subroutine
def gather(
    rows: Floats,
    members: Ints,
    place: int,
    pinned: Ints,
    origin: Floats,
    every: int,
    points: Floats,
    room: tuple[int, int],
) -> tuple[int, int]:
    """Lay a component's rows out in the lanes that are still ``room``, and return what is left.

    One row in ``every``, a power of two, goes to the front, and the others to the back. Which rows
    those are depends on their numbers alone.
    """
    size, (front, back) = len(origin) + 1, room
    for member in members:
        is_sampled, i = (member * _GOLDEN >> 16) & (every - 1) == 0, np.uintp(member)
        number = np.uintp(front if is_sampled else back - 1)
        front, back = front + is_sampled, back - 1 + is_sampled
        at, lane = number // np.uintp(WIDTH), number % np.uintp(WIDTH)
        points[at, 0, lane], points[at, np.uintp(size + OWNER), lane] = 1, place
        points[at, np.uintp(size + PIN), lane] = place + pinned[i] - TO_OWN if pinned[i] else FREE
        points[at, np.uintp(size + ROW), lane] = member
        for column in range(len(origin)):
            points[at, np.uintp(column + 1), lane] = rows[i, column] - origin[column]
    return front, back


@subroutine
def add_points(points: Floats, place: int, matrix: Floats) -> int:
    """Add x xᵀ for the rows of one component, and return how many they are."""
    size, count = len(matrix), 0
    for r in range(size):
        for j in range(r + 1):
            total = lanes.splat(0.0)
            for at in range(len(points)):
                batch = points[at]
                product = lanes.load(batch, r) * lanes.load(batch, j)
                total += lanes.where(lanes.load(batch, size + OWNER) == place, product, 0.0)
            matrix[r, j] += lanes.total(total)
            count += int(lanes.total(total)) * (r == 0)
    return count


@inlined
def weigh(batch: Floats, whiteners: Floats, log_weights: Floats, white: Floats) -> Lanes:
    """log Σ weight × density, less log 2π. The weights must hold the whiteners' determinants.

    For each component, ``white`` gets its responsibilities and then the whitened points.
    """
    count, size, _ = whiteners.shape
    pins, peak, total = lanes.load(batch, size + PIN), lanes.splat(-1e300), lanes.splat(0.0)
    for k in range(count):
        squares = lanes.splat(0.0)
        for r in range(1, size):
            value = lanes.splat(whiteners[k, r, 0])
            for j in range(1, r + 1):
                value += whiteners[k, r, j] * lanes.load(batch, j)
            lanes.store(white, k * size + r, value)
            squares += value * value
        score = lanes.where((pins == FREE) + (pins == k), log_weights[k] - 0.5 * squares, -1e300)
        lanes.store(white, k * size, score)
        peak = lanes.maximum(peak, score)
    for k in range(count):
        weight = exp(lanes.load(white, k * size) - peak)
        lanes.store(white, k * size, weight)
        total += weight
    present = lanes.load(batch, 0)
    share = present / total
    for k in range(count):
        lanes.store(white, k * size, lanes.load(white, k * size) * share)
    return lanes.where(present, peak + log(total), 0.0)


@subroutine
def log_likelihood(points: Floats, whiteners: Floats, log_weights: Floats, white: Floats) -> float:
    total = lanes.splat(0.0)
    for at in range(len(points)):
        total += weigh(points[at], whiteners, log_weights, white)
    return float(lanes.total(total))


@subroutine
def draw_owners(
    points: Floats, whiteners: Floats, log_weights: Floats, white: Floats, rng: np.random.Generator
) -> None:
    """Draw each row's component afresh."""
    count, size, _ = whiteners.shape
    for at in range(len(points)):
        batch = points[at]
        weigh(batch, whiteners, log_weights, white)
        for lane in range(WIDTH):
            batch[size + OWNER, lane] = rng.random()
        left, choice = lanes.load(batch, size + OWNER), lanes.splat(0.0)
        for k in range(count - 1):
            left -= lanes.load(white, k * size)
            choice += left > 0.0
        pins = lanes.load(batch, size + PIN)
        lanes.store(batch, size + OWNER, lanes.where(pins == FREE, choice, pins))
