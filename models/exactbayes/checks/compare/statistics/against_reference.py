"""The statistics by which one quantity's draws are held to other draws: two-sample tests."""

from dataclasses import replace

import numpy as np
from scipy import special

from ...._core.convergence import ess_of_mean
from ...._core.types import Floats
from ..quantity import Quantity, Reference
from .intervals import between_rounded, cell_edges, furthest_interval, within
from .standard_errors import (
    DRAWS_A_KURTOSIS,
    QUANTILES,
    Gap,
    SeriesMoments,
    gap_of_average,
    gaps_of_reach,
)

#: Two samplers' routes to one number may differ by this share of it, in single precision.
_ROUNDING = 1e-6
#: With fewer different values than this for each draw, a quantity has no continuous part.
_FEW_LEVELS = 0.05


def is_constant(target: Reference) -> bool:
    lowest, highest = target.ppf([0, 1])
    known = target.moments is not None and target.moments[1] == 0
    return bool(known or highest - lowest <= 1e-13 * abs(highest))


class AgainstReference:
    """The rows of one quantity. ``ess`` serves where a series cannot tell its own."""

    def __init__(self, quantity: Quantity, target: Reference, ess: float) -> None:
        self.target, self.ess = target, ess
        self.draws, self.reference = quantity.draws.astype(float), target.draws.astype(float)
        self.reference_ess = _together(target.ess or target.draws.size, error=target.error)
        #: Whether right draws would all differ from each other.
        self.smooth = not is_constant(target) and _are_distinct(target)

    def gaps(self) -> dict[str, Gap]:
        if self.target.statistic:
            return {self.target.statistic: self._average(self.draws, self.reference)}
        if is_constant(self.target):
            return self._constant()
        gaps = self._moments()
        ess = _together(self.ess, self.reference_ess)
        reach = gaps_of_reach(self.draws, self.target, ess, self.target.error)
        reach |= self._interval(ess)
        if not self.smooth:
            return gaps | self._events() | reach
        return gaps | self._scores(gaps) | self._quantiles() | reach | {"extreme": self._extreme()}

    def _moments(self) -> dict[str, Gap]:
        """The mean and the sd, where they exist and the tails let so many draws estimate them."""
        known = self.target.moments
        with np.errstate(all="ignore"):
            mean, sd = known or (self.reference.mean(), self.reference.std())
        if not (np.isfinite(mean) and 0 < sd < np.inf):
            return {}
        ours, theirs = (self.draws - mean) / sd, (self.reference - mean) / sd
        squares = (theirs - theirs.mean()) ** 2
        first, second = SeriesMoments.of(theirs), SeriesMoments.of(squares)
        enough = _together(self.ess, self.reference_ess) / DRAWS_A_KURTOSIS
        gaps = {}
        if first.kurtosis <= enough:
            gap = self._average(ours, theirs, 0.0 if known else None)
            gaps["mean"] = replace(
                gap, sampled=mean + sd * gap.sampled, exact=mean, mcse=sd * gap.mcse
            )
        # Draws that sit at two points have a spread that only repeats their mean.
        if second.kurtosis <= enough and second.sd > 0.5:
            gaps["sd"] = self._spread(ours, theirs, sd, known=bool(known))
        return gaps

    def _scores(self, done: dict[str, Gap]) -> dict[str, Gap]:
        """In place of a mean or sd, those of the Normal scores of the ranks among all the draws."""
        gaps: dict[str, Gap] = {}
        if {"mean", "sd"} <= done.keys():
            return gaps
        pooled = Reference(np.append(self.draws, self.reference))
        ours, theirs = (special.ndtri(pooled.cdf(x)) for x in (self.draws, self.reference))
        ours, theirs = ((scores - theirs.mean()) / theirs.std() for scores in (ours, theirs))
        if "mean" not in done:
            gaps["score mean"] = self._average(ours, theirs)
        if "sd" not in done:
            gaps["score sd"] = self._spread(ours, theirs, 1.0, known=False)
        return gaps

    def _spread(self, ours: Floats, theirs: Floats, sd: float, *, known: bool) -> Gap:
        """Of values in units of ``sd``."""
        with np.errstate(over="ignore"):
            squares = [np.minimum((x - x.mean()) ** 2, 1e200) for x in (ours, theirs)]
        gap = self._average(squares[0], squares[1], 1.0 if known else None)
        return replace(gap, sampled=sd * np.sqrt(gap.sampled), exact=sd, mcse=sd * gap.mcse / 2)

    def _quantiles(self) -> dict[str, Gap]:
        """Judged by the share of the draws above the reference's quantile, shown in its units."""
        gaps = {}
        for label, share in QUANTILES.items():
            lower, quantile, upper = self.target.ppf([share - 0.01, share, share + 0.01])
            gap = self._average(1.0 * (self.draws > quantile), 1.0 * (self.reference > quantile))
            sampled, mcse = float(np.quantile(self.draws, share)), (upper - lower) / 0.02 * gap.mcse
            gaps[label] = replace(gap, sampled=sampled, exact=quantile, mcse=mcse)
        return gaps

    def _interval(self, ess: float) -> dict[str, Gap]:
        def judge(lower: float, upper: float, mass: float) -> Gap:
            ours, theirs = (within(x, lower, upper) for x in (self.draws, self.reference))
            # An interval that was picked for having few draws cannot vouch for their mixing.
            return self._average(ours, theirs, most_ess=self.ess)

        cuts = self.target.ppf(cell_edges(ess))
        if self.smooth:
            cuts = np.unique(between_rounded(self.draws, between_rounded(self.reference, cuts)))
        elif _may_be_rounding_error(self.reference):
            return {}
        else:
            cuts = np.unique(cuts + self._blur(cuts))
        return furthest_interval(self.draws, cuts, self.target.cdf(cuts), judge)

    def _blur(self, cuts: Floats) -> Floats:
        """How far rounding may move a value that recurs, at each of the ``cuts``."""
        sd = self.reference.std()
        return np.minimum(_ROUNDING * (np.abs(cuts) + sd), 1e-3 * sd)

    def _extreme(self) -> Gap:
        """The furthest draw, under a power-law tail twice as heavy as the reference suggests.

        Draws say little about what lies beyond them, so only a wild value is caught.
        """
        centre = self.target.ppf(0.5)
        distances = np.abs(self.reference - centre).ravel()
        count = max(len(distances) // 50, min(50, len(distances) // 2))
        tail = np.partition(distances, -count)[-count:]
        index = 2 * np.mean(np.log(tail / tail[0]))  # Hill's estimator, doubled
        furthest = self.draws.flat[np.abs(self.draws - centre).argmax()]
        beyond = max(abs(furthest - centre) / tail[0], 1) ** (-1 / max(index, 0.1))
        p_value = min(self.draws.size * count / len(distances) * beyond, 1)
        return Gap(furthest, np.nan, np.nan, np.nan, p_value)

    def _events(self) -> dict[str, Gap]:
        """The chances up to the quantiles, for a quantity that takes some values repeatedly."""
        cuts = np.unique(self.target.ppf(list(QUANTILES.values())))
        blur = self._blur(cuts)
        edges = {f"P(< {cuts[0]:.6g})": np.nextafter(cuts[0] - blur[0], -np.inf)}
        edges |= {f"P(<= {cut:.15g})": cut + each for cut, each in zip(cuts, blur, strict=True)}
        return {
            label: self._average(1.0 * (self.draws <= edge), 1.0 * (self.reference <= edge))
            for label, edge in edges.items()
        }

    def _constant(self) -> dict[str, Gap]:
        """Unless it is known to be constant, it may have other values that are only rare."""
        value = float(self.target.ppf(0.5))
        tolerance = _ROUNDING * abs(value) + 1e3 * np.ptp(self.reference)
        same = np.abs(self.draws - value) <= tolerance
        if self.target.moments is None or self.target.moments[1] > 0:
            return {f"P(= {value:.6g})": self._average(1.0 * same, np.ones_like(self.reference))}
        farthest = self.draws.flat[np.abs(self.draws - value).argmax()]
        return {
            "value": Gap(farthest, value, 0.0, 0.0 if same.all() else np.nan, float(same.all()))
        }

    def _average(
        self, ours: Floats, theirs: Floats, known: float | None = None, most_ess: float = np.inf
    ) -> Gap:
        """``known`` is the exact average, which then takes the place of the reference's.

        If the draws are right both series have one distribution, so its spread and skew are taken
        from both together, each by its effective size.
        """
        our_ess = min(ess_of_mean(ours, self.ess), most_ess)
        their_ess = ess_of_mean(theirs, self.target.ess) if self.target.ess else theirs.size
        shares = np.array([our_ess, their_ess]) / (our_ess + their_ess)
        sizes = [ours.size, theirs.size]
        pooled = SeriesMoments.of(np.append(ours, theirs), np.repeat(shares / sizes, sizes))
        exact = float(theirs.mean()) if known is None else known
        if pooled.sd == 0:
            return Gap(float(ours.mean()), exact, 0.0, 0.0, 1.0)
        ess = _together(our_ess, their_ess if known is None else np.inf, error=self.target.error)
        # The two averages' skews cancel as far as their sizes are alike.
        skewness = pooled.skewness * (shares[1] - shares[0] if known is None else 1)
        return gap_of_average(ours, SeriesMoments(exact, pooled.sd, skewness, pooled.kurtosis), ess)


def _together(*sizes: float, error: float = 0.0) -> float:
    """The size of one sample that has the errors of all these samples, and ``error`` sds more."""
    return 1 / (sum(1 / size for size in sizes) + error**2)


def _may_be_rounding_error(values: Floats) -> bool:
    """A sum that should be 0 takes a few values again and again, and each route to it others.

    So does a function of counts, but those are scanned themselves.
    """
    levels = np.unique(values)
    return bool((levels != np.rint(levels)).any() and len(levels) < _FEW_LEVELS * values.size)


def _are_distinct(target: Reference) -> bool:
    """Whether no value holds more than about a hundredth of the mass, and none is a count."""
    quantiles = target.ppf(np.linspace(0.005, 0.995, 100))
    is_fine = np.diff(quantiles) > 1e-13 * np.abs(quantiles[1:])
    return bool(is_fine.all() and (quantiles != np.rint(quantiles)).any())
