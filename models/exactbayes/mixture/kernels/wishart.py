"""Wishart draws by Bartlett's decomposition, on lower triangles packed row by row."""

import numpy as np

from ..._compile import inlined, subroutine
from ..._types import Floats
from .interface import gamma_above


@inlined
def below(row: int) -> int:
    """Where a row of a packed triangle starts."""
    return row * (row + 1) >> 1


@subroutine
def draw_whitener(
    whitener: Floats, scale: Floats, df: float, width: int, rng: np.random.Generator
) -> None:
    """The lower triangular W with Wᵀ W = cov⁻¹, for cov ~ InverseWishart(df, factored scale)."""
    for r in range(width):
        for j in range(r, -1, -1):
            if j == r:
                entry = np.sqrt(2 * rng.standard_gamma((df - width + 1 + r) / 2))
            else:
                entry = rng.standard_normal()
            entry /= np.sqrt(scale[below(j) + j])
            for t in range(j + 1, r + 1):
                entry -= whitener[below(r) + t] * scale[below(t) + j]
            whitener[below(r) + j] = entry


@subroutine
def draw_scale(
    scale: Floats, rate: Floats, df: float, floor: Floats, rng: np.random.Generator
) -> None:
    """A factored Wishart(df, rate⁻¹) matrix, given that its pivots exceed ``floor``.

    Each pivot is one of Bartlett's chi-squares, rescaled, so the bounds can be met one by one.
    The lower triangle of ``rate`` is overwritten.
    """
    width = len(rate)
    # rate = Gᵀ G, with G lower triangular.
    for r in range(width - 1, -1, -1):
        for j in range(r, -1, -1):
            for t in range(r + 1, width):
                rate[r, j] -= rate[t, r] * rate[t, j]
            rate[r, j] = np.sqrt(rate[r, r]) if j == r else rate[r, j] / rate[r, r]
    # Column j of the Cholesky factor G⁻¹ T, divided by its diagonal entry.
    for j in range(width):
        chi_square = 2 * gamma_above((df - j) / 2, floor[j] * rate[j, j] ** 2 / 2, rng)
        root = np.sqrt(chi_square) / rate[j, j]
        scale[below(j) + j] = root * root
        for r in range(j + 1, width):
            entry = rng.standard_normal() / root - rate[r, j]
            for t in range(j + 1, r):
                entry -= rate[r, t] * scale[below(t) + j]
            scale[below(r) + j] = entry / rate[r, r]
