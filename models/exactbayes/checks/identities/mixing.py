"""The ESS and R-hat of thousands of series at once (Vehtari et al. 2021).

ArviZ takes one series at a time, which for 5,000 unknowns lasts longer than the sampling. Every
array here has the shape (series, chain, draw).
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, special

from ..._core.convergence import TAIL
from ..._core.types import Floats


def ess_of_means(series: NDArray[Any]) -> Floats:
    """By Geyer's (1992) initial monotone sequence. NaN for a series that never varies."""
    halves = _halves(series)
    length, size = halves.shape[2], halves[0].size
    centred = (halves - halves.mean(axis=2, keepdims=True, dtype=float)).astype(np.float32)
    padded = fft.next_fast_len(2 * length, real=True)
    spectrum = fft.rfft(centred, padded)
    power = (spectrum.real**2 + spectrum.imag**2).mean(axis=1)
    covariances = fft.irfft(power, padded)[:, : length - length % 2] / length
    within = covariances[:, :1] * length / (length - 1)
    total = covariances[:, :1] + halves.mean(axis=2, dtype=float).var(axis=1, ddof=1)[:, None]
    with np.errstate(divide="ignore", invalid="ignore"):
        correlations = 1 - (within - covariances) / total
    correlations[:, 0] = 1
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    times = np.maximum(2 * np.maximum(pairs, 0).sum(axis=1) - 1, 1 / np.log10(size))
    return np.where(np.ptp(halves, axis=(1, 2)) > 0, size / times, np.nan)


def mixing_of_each(series: Floats) -> tuple[Floats, Floats]:
    """The smaller of the bulk and tail ESS, and R-hat. NaN where one value fills most of it."""
    count, size = len(series), series[0].size
    ordered = np.sort(series.reshape(count, -1), axis=1)

    def has_run(share: float) -> Floats:
        length = int(share * size)
        return (ordered[:, length:] == ordered[:, :-length]).any(axis=1)

    def quantile(share: float) -> Floats:
        return ordered[:, int(share * size), None, None]

    bulk, folded = _normal_scores(series), _normal_scores(np.abs(series - quantile(0.5)))
    tails = np.fmin(*(ess_of_means(series <= quantile(share)) for share in (TAIL, 1 - TAIL)))
    # A series with many ties has no tails to speak of.
    ess = np.fmin(ess_of_means(bulk), np.where(has_run(TAIL), np.nan, tails))
    is_rare = has_run(1 - TAIL)
    r_hat = np.fmax(_split_r_hat(bulk), _split_r_hat(folded))
    return np.where(is_rare, np.nan, ess), np.where(is_rare, np.nan, r_hat)


def _halves(series: Floats) -> Floats:
    half = series.shape[2] // 2
    return np.concatenate([series[:, :, :half], series[:, :, -half:]], axis=1, dtype=np.float32)


def _normal_scores(series: Floats) -> NDArray[Any]:
    """By Blom's rule. Ties share their mean rank. SciPy's stable ranking takes thrice as long."""
    flat, size = series.reshape(len(series), -1), series[0].size
    order, places = flat.argsort(axis=1), np.arange(size, dtype=np.int32)
    is_new = np.diff(np.take_along_axis(flat, order, 1), prepend=np.nan, append=np.nan) != 0
    first = np.maximum.accumulate(np.where(is_new[:, :-1], places, 0), axis=1)
    last = np.minimum.accumulate(np.where(is_new[:, 1:], places, size)[:, ::-1], axis=1)[:, ::-1]
    of_half_ranks = special.ndtri((np.arange(2 * size - 1) / 2 + 5 / 8) / (size + 1 / 4))
    scores = np.empty(flat.shape, np.float32)
    np.put_along_axis(scores, order, of_half_ranks[first + last], 1)
    return scores.reshape(series.shape)


def _split_r_hat(series: Floats) -> Floats:
    halves = _halves(series)
    within, between = (
        halves.var(axis=2, ddof=1).mean(axis=1),
        halves.mean(axis=2).var(axis=1, ddof=1),
    )
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.sqrt(1 - 1 / halves.shape[2] + between / within)
