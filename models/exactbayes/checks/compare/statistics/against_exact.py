"""The statistics by which one quantity's draws are held to an exact target."""

from dataclasses import replace
from numbers import Real

import numpy as np
from scipy import special

from ...._core.convergence import ess_of_mean
from ...._core.types import Distribution, Floats
from ...._numerics.distributions import is_discrete
from ..quantity import Mean, Quantity
from .intervals import between_rounded, cell_edges, furthest_interval, within
from .standard_errors import (
    DRAWS_A_KURTOSIS,
    QUANTILES,
    Gap,
    SeriesMoments,
    gap_from_mean,
    gap_of_average,
    gaps_of_reach,
)

#: A distribution is read at the quantiles that have these Normal scores.
_SCORES = np.linspace(-6, 6, 241)
_SCORE_WEIGHTS = special.softmax(-(_SCORES**2) / 2)
#: Samplers round what is smaller than this to zero, or up to it.
_UNDERFLOW = 1e-140


class AgainstExact:
    """The rows of one quantity. ``ess`` serves where a series cannot tell its own."""

    def __init__(self, quantity: Quantity, ess: float) -> None:
        self.name, self.target, self.ess = quantity.name, quantity.target, ess
        self.draws = quantity.draws.astype(float)
        kind = quantity.draws.dtype
        self.rounding = 16 * float(np.finfo(kind if kind.kind == "f" else float).eps)
        if isinstance(self.target, Mean) and kind.kind == "b":
            self.target = replace(self.target, lower=0.0, upper=1.0)
        #: Whether right draws would all differ from each other.
        self.smooth = False

    def gaps(self) -> dict[str, Gap]:
        if isinstance(self.target, Mean):
            return {self.target.statistic: gap_from_mean(self.draws, self.target, self.ess)}
        if isinstance(self.target, Real):
            return {"value": self._constant(float(self.target))}
        with np.errstate(all="ignore"):  # heavy tails overflow, and are then left to the scores
            return self._of_distribution(self.target)

    def _of_distribution(self, exact: Distribution) -> dict[str, Gap]:
        quantiles = np.asarray(exact.ppf(list(QUANTILES.values())), dtype=float)
        if np.isnan(quantiles).any():
            raise ValueError(
                f"The exact distribution of {self.name} has invalid parameters. "
                "For a constant, pass the number itself."
            )
        if is_discrete(exact):
            return self._of_discrete(exact, quantiles)
        nodes = np.asarray(exact.ppf(special.ndtr(_SCORES)), dtype=float)
        if exact.std() == 0:
            return {"value": self._constant(nodes[0])}

        # Doubles cannot tell apart much of a Beta(5, 0.01), which they round to 1.
        blur = exact.cdf(nodes + self._blur(nodes)) - exact.cdf(nodes - self._blur(nodes))
        sharp = np.isfinite(nodes) & (blur < 1e-3) & (np.abs(nodes) > _UNDERFLOW)
        self.smooth = bool((blur < 1e-3)[np.abs(_SCORES) < 4].all())
        gaps = self._moments(exact, nodes, _SCORE_WEIGHTS)
        if self.smooth:
            gaps |= self._scores(exact, gaps) | self._quantiles(exact, quantiles)
            gaps |= gaps_of_reach(self.draws, exact, self.ess)
            cuts = np.asarray(exact.ppf(cell_edges(self.ess)), dtype=float)
            gaps |= self._interval(exact, between_rounded(self.draws, cuts))
        elif sharp.any():
            nearest = np.abs(special.ndtr(_SCORES[sharp]) - np.c_[list(QUANTILES.values())])
            gaps |= self._events(exact, np.unique(nodes[sharp][nearest.argmin(axis=1)]))
            gaps |= self._interval(exact, nodes[sharp & (np.abs(_SCORES) < 3)])
        ends = np.array([self.draws.min(), self.draws.max()])
        blurred = ends + self._blur(ends) * [1, -1]
        tails = np.array([exact.cdf(blurred[0]), _survival(exact, blurred[1])])
        return gaps | {"extreme": self._extreme(ends, tails)}

    def _of_discrete(self, exact: Distribution, quantiles: Floats) -> dict[str, Gap]:
        gaps = {}
        if 0 < exact.std() < np.inf:
            nodes = np.unique(exact.ppf(special.ndtr(_SCORES)))
            gaps = self._moments(exact, nodes, np.diff(exact.cdf(nodes), prepend=0))
        gaps |= self._events(exact, np.unique(quantiles))
        lowest = quantiles[0]
        below = float(exact.cdf(lowest) - exact.pmf(lowest))
        gaps |= self._event(f"P(< {lowest:.15g})", self.draws < lowest, below)
        gaps |= self._interval(exact, exact.ppf(cell_edges(self.ess)))

        values = np.unique(self.draws)
        mass = exact.pmf(values)
        tails = np.minimum(exact.cdf(values), _survival(exact, values) + mass) * (mass > 0)
        gaps["extreme"] = self._extreme(values, tails)
        return {"value": self._constant(lowest)} if exact.std() == 0 else gaps

    def _moments(self, exact: Distribution, nodes: Floats, weights: Floats) -> dict[str, Gap]:
        """The mean and the sd, where they exist and the tails let so many draws estimate them."""
        mean, sd = float(exact.mean()), float(exact.std())
        if not (np.isfinite(sd) and np.isfinite(nodes).all()):
            return {}
        first, second = (SeriesMoments.of(((nodes - mean) / sd) ** k, weights) for k in (1, 2))
        gaps = {}
        if first.kurtosis * DRAWS_A_KURTOSIS <= self.ess:
            gaps["mean"] = self._centre(self.draws, mean, sd, first.skewness)
        # Draws that sit at two points have a spread that only repeats their mean.
        if second.kurtosis * DRAWS_A_KURTOSIS <= self.ess and second.sd > 0.5:
            gaps["sd"] = self._spread(self.draws, sd, second)
        return gaps

    def _scores(self, exact: Distribution, done: dict[str, Gap]) -> dict[str, Gap]:
        """In place of a mean or sd, those of Φ⁻¹(F(draw)), which is Normal whatever the tails."""
        gaps: dict[str, Gap] = {}
        if {"mean", "sd"} <= done.keys():
            return gaps
        scores = special.ndtri(np.clip(exact.cdf(self.draws), 1e-12, 1 - 1e-12))
        if "mean" not in done:
            gaps["score mean"] = self._centre(scores, 0.0, 1.0, 0.0)
        if "sd" not in done:
            gaps["score sd"] = self._spread(
                scores, 1.0, SeriesMoments.of(_SCORES**2, _SCORE_WEIGHTS)
            )
        return gaps

    def _centre(self, values: Floats, mean: float, sd: float, skewness: float) -> Gap:
        gap = self._average((values - mean) / sd, SeriesMoments(0.0, 1.0, skewness, np.nan))
        return replace(gap, sampled=mean + sd * gap.sampled, exact=mean, mcse=sd * gap.mcse)

    def _spread(self, values: Floats, sd: float, of_squares: SeriesMoments) -> Gap:
        gap = self._average(((values - values.mean()) / sd) ** 2, replace(of_squares, mean=1.0))
        return replace(gap, sampled=sd * np.sqrt(gap.sampled), exact=sd, mcse=sd * gap.mcse / 2)

    def _quantiles(self, exact: Distribution, quantiles: Floats) -> dict[str, Gap]:
        """Judged by the share of the draws above the exact quantile, and shown in its units."""
        gaps = {}
        for (label, share), quantile in zip(QUANTILES.items(), quantiles, strict=True):
            gap = self._average(1.0 * (self.draws > quantile), SeriesMoments.of_event(1 - share))
            slope = np.diff(exact.ppf([share - 0.005, share + 0.005]))[0] / 0.01
            sampled = float(np.quantile(self.draws, share))
            gaps[label] = replace(gap, sampled=sampled, exact=quantile, mcse=slope * gap.mcse)
        return gaps

    def _events(self, exact: Distribution, cuts: Floats) -> dict[str, Gap]:
        gaps: dict[str, Gap] = {}
        for cut in cuts:
            gaps |= self._event(f"P(<= {cut:.15g})", self.draws <= cut, float(exact.cdf(cut)))
        return gaps

    def _event(self, label: str, happened: Floats, chance: float) -> dict[str, Gap]:
        if not 1e-12 < chance < 1 - 1e-12:
            return {}
        return {label: gap_from_mean(1.0 * happened, Mean(chance, 0.0, 1.0), self.ess)}

    def _interval(self, exact: Distribution, cuts: Floats) -> dict[str, Gap]:
        def judge(lower: float, upper: float, mass: float) -> Gap:
            return gap_from_mean(within(self.draws, lower, upper), Mean(mass, 0.0, 1.0), self.ess)

        cuts = np.unique(np.asarray(cuts, dtype=float))
        return furthest_interval(self.draws, cuts, np.asarray(exact.cdf(cuts)), judge)

    def _extreme(self, values: Floats, tails: Floats) -> Gap:
        """The least likely draw. The bound on its chance holds under any autocorrelation."""
        p_value = min(2 * self.draws.size * float(tails.min()), 1.0)
        return Gap(values[tails.argmin()], np.nan, np.nan, np.nan, p_value)

    def _constant(self, value: float) -> Gap:
        farthest = self.draws.flat[np.abs(self.draws - value).argmax()]
        same = abs(farthest - value) <= max(self.rounding, 1e-12) * abs(value) + _UNDERFLOW
        return Gap(farthest, value, 0.0, 0.0 if same else np.nan, float(same))

    def _average(self, series: Floats, exact: SeriesMoments) -> Gap:
        return gap_of_average(series, exact, ess_of_mean(series, self.ess))

    def _blur(self, values: Floats) -> Floats:
        return self.rounding * np.abs(values) + _UNDERFLOW


def _survival(exact: Distribution, x: Floats) -> Floats:
    return exact.sf(x) if hasattr(exact, "sf") else 1 - exact.cdf(x)
