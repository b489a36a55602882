"""The counting estimate for one region."""

import math
from dataclasses import dataclass

import pandas as pd
from scipy import stats

from .._arguments import probability
from .._display import html_card
from .._types import Data
from .sample import read_observations, read_per_column


@dataclass(frozen=True)
class RegionDensity:
    """``count`` of ``n`` observations fell in a region of this ``volume``."""

    count: int
    n: int
    volume: float

    @property
    def density(self) -> float:
        """K/(NV), which is unbiased for the mean density over the region."""
        return self.count / (self.n * self.volume)

    @property
    def standard_error(self) -> float:
        """√(P(1 − P)/N)/V at P = K/N. It is 0 for an empty or full region: see ``interval``."""
        share = self.count / self.n
        return (share * (1 - share) / self.n) ** 0.5 / self.volume

    def interval(self, prob: float = 0.95) -> tuple[float, float]:
        """Clopper and Pearson's, which covers the mean density with at least this probability."""
        share = stats.binomtest(self.count, self.n).proportion_ci(probability("prob", prob))
        return float(share.low / self.volume), float(share.high / self.volume)

    def __repr__(self) -> str:
        return (
            f"RegionDensity(count={self.count}, n={self.n}, volume={self.volume:.6g}, "
            f"density={self.density:.4g} ± {self.standard_error:.2g})"
        )

    def _repr_html_(self) -> str:
        row = [self.density, self.standard_error, *self.interval()]
        table = pd.DataFrame([row], ["density"], ["estimate", "se", "lower", "upper"])
        heading = f"{self.count:,} of {self.n:,} rows in a volume of {self.volume:.6g}"
        return html_card(heading, table, "lower and upper bound a 95% interval")


def region_density(y: Data, lower: Data, upper: Data) -> RegionDensity:
    """Count the K of N rows in a box of volume V: K ~ Binomial(N, P), and p(x) ≈ K/(NV).

    The box must be large for K/N to be near P, and small for the density to be flat across it.
    ``lower`` and ``upper`` are its corners, each a number or one a column. Its faces are inside.

    >>> import exactbayes as eb
    >>> eb.region_density([1, 2, 2, 6], 1.5, 3.5)
    RegionDensity(count=2, n=4, volume=2, density=0.25 ± 0.12)
    """
    table = read_observations(y)
    low, high = read_per_column(lower, table, "lower"), read_per_column(upper, table, "upper")
    if (low >= high).any():
        column = int((low >= high).argmax())
        raise ValueError(
            f"lower must be below upper, but for {table.describe(column)} they are "
            f"{low[column]:g} and {high[column]:g}."
        )
    volume = math.prod((high - low).tolist())
    if not 1e-300 < volume < 1e300:
        raise ValueError("The region's volume is not between 1e-300 and 1e300. Use other units.")
    inside = ((low <= table.values) & (table.values <= high)).all(axis=1)
    return RegionDensity(int(inside.sum()), len(table), volume)
