"""Whether a mixture's chains agree, judged on what is free of labels."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from .._core.convergence import MAX_R_HAT, MIN_ESS, hardly_varies, mixing_of
from .._core.progress import duration
from .._core.types import Floats, Ints
from .._core.warnings import ConvergenceWarning, warn
from .clusters.interface import SIZE
from .draws import Draws, evenly

#: The rows of the table that each stand for several quantities, and the answers that rest on them.
_ANSWERS = {
    "density": "the density where most rows lie",
    "large_clusters": "the number and sizes of the large clusters",
}
_DENSITY_ROWS = 16
#: A large cluster has at least this weight.
_LARGE = 0.01
#: Those quantities are taken from no more draws of a chain, which can only understate their ESS.
_MOST_DRAWS = 1000
#: With fewer jumps than this, the modes' shares of the draws are not known to within a tenth.
_FEWEST_JUMPS = 50
#: Advice aims so many times past what is needed, since short chains flatter their own ESS.
_MARGIN = 3
#: Chains with a higher R-hat lie apart. Its excess then says little, and is counted up to this.
_APART, _MOST_EXCESS = 1.1, 50


class SeparateModes(NamedTuple):
    """Modes that only jumps cross, as warm-up found them."""

    n_clusters: list[float]
    #: The jumps to be expected, into and out of the mode that is hardest to leave.
    jumps_a_draw: float


def diagnose(unknowns: Mapping[str, Floats], draws: Draws, rows: Floats) -> pd.DataFrame:
    """The ESS and R-hat of each unknown, and the worst of the density's and the large clusters'.

    ``rows`` are packed, on the scale that is modelled. The density is followed at a few of them.
    """
    n_chains, length = draws.n_clusters.shape
    numbers = np.arange(n_chains)[:, None] * length + evenly(length, _MOST_DRAWS)
    terms, owners = draws.components(numbers.ravel()), draws.positions(numbers.ravel())[1]
    sizes, starts = terms.clusters[:, SIZE], np.flatnonzero(terms.clusters[:, SIZE] == 0)
    # The weights are drawn given the sizes. Otherwise a slow drift of a few rows, which is nothing
    # beside the posterior's spread, would be all that these quantities show.
    pulls = np.maximum(sizes, 1) - draws.law.discount
    noise = np.where(sizes > 0, np.random.default_rng(0).gamma(pulls) / pulls, 1)
    weights = np.exp(terms.log_weights) * noise + np.finfo(float).tiny
    weights /= np.add.reduceat(weights, starts)[owners]
    points = rows[evenly(len(rows), _DENSITY_ROWS)]
    logs = replace(terms, log_weights=np.log(weights)).log_sums(points, owners, numbers.size)
    several = {"density": logs, "large_clusters": _of_large(weights * (sizes > 0), starts)}
    quantities = {name: [series] for name, series in unknowns.items()} | {
        name: list(each.round(9).reshape(-1, *numbers.shape)) for name, each in several.items()
    }
    table = {name: _worst(each) for name, each in quantities.items()}
    return pd.DataFrame.from_dict(table, orient="index", columns=["ess", "r_hat"])


def _of_large(weights: Floats, starts: Ints) -> Floats:
    """By draw: the largest weight, the sum of the squared weights, and how many are large."""
    count = np.add.reduceat(weights >= _LARGE, starts, dtype=float)
    by_weight = [np.maximum.reduceat(weights, starts), np.add.reduceat(weights**2, starts)]
    return np.array(by_weight + [count] * (not hardly_varies(count)))


def _worst(several: Iterable[Floats]) -> tuple[float, float]:
    found = [mixing_of(series) for series in several]
    return min(each.ess for each in found), np.fmax.reduce([each.r_hat for each in found])


@dataclass(frozen=True, eq=False)
class MixingVerdict:
    """What a fit says of its own convergence, in its summary and in its warning alike."""

    diagnostics: pd.DataFrame
    chains: int
    draws: int
    modes: SeparateModes | None = None

    def __str__(self) -> str:
        if self.shortfall > 1:
            return f"Not converged: {self._faults}"
        if self.chains == 1:
            return "One chain cannot show convergence, though its two halves agree."
        return "The chains agree."

    def warn_unless_converged(
        self,
        remedy: str | None = None,
        seconds_a_draw: float | None = None,
        time_limit: float | None = None,
    ) -> None:
        """``time_limit`` is given if it ended the run."""
        if self.shortfall > 1:
            remedy = remedy or self._how_much_longer(seconds_a_draw, time_limit)
            message = f"The chains have not converged: {self._faults} {remedy}"
            warn(message.strip(), ConvergenceWarning)

    @property
    def shortfall(self) -> float:
        """How many times too short the run is."""
        table = self.diagnostics
        shortfall = _shortfall(table["ess"].min(), table["r_hat"].max())
        return max(shortfall, _FEWEST_JUMPS / max(self._jumps_in(self.draws), 1))

    def could_pass_with(self, draws: int) -> bool:
        """Not if too few jumps between separate modes are to be expected."""
        return self._jumps_in(draws) >= _FEWEST_JUMPS

    def _jumps_in(self, draws: int) -> float:
        return self.modes.jumps_a_draw * self.chains * draws if self.modes else np.inf

    def _how_much_longer(self, seconds_a_draw: float | None, time_limit: float | None) -> str:
        more = int(self.draws * (_MARGIN * self.shortfall - 1))
        if not self.could_pass_with(self.draws + more):
            return ""
        remedy = f"fit = fit.extend({_rounded_up(more):_})"
        if seconds_a_draw is None:
            return f"Run them for longer, with {remedy}."
        # Chains that have not yet met give no sign of when they will.
        about = "at least" if self.diagnostics["r_hat"].max() > _APART else "about"
        longer = f"{about} {duration(more * seconds_a_draw)} more"
        if time_limit is None:
            return f"Run them for {longer}, with {remedy}."
        enough = _rounded_up(int(2 * time_limit + more * seconds_a_draw) + 1)
        return (
            f"The time limit of {time_limit:g} s ended the run, which needs {longer}. Go on with "
            f"{remedy}, or fit again with time_limit={enough:_}."
        )

    @property
    def _faults(self) -> str:
        fault = _fault_in(self.diagnostics)
        if self.modes:  # then no answer is safe, however well it mixes within a mode
            counts = " and ".join(f"{count:.0f}" for count in sorted(self.modes.n_clusters))
            return (
                f"{fault + ', and ' if fault else ''}the posterior has separate modes, with "
                f"about {counts} clusters. The chains cross between them too seldom to tell how "
                "probable each is. If you know how wide a cluster should be, pass a prior with "
                "that base and learn_base=False."
            )
        settled = [
            answer
            for name, answer in _ANSWERS.items()
            if self.chains > 1 and not _fault_in(self.diagnostics.loc[[name]])
        ]
        if not settled:
            return f"{fault}. Trust none of the answers yet."
        return f"{fault}. The chains do agree on {' and on '.join(settled)}: trust only that much."


def shortfall_of(several: Iterable[Floats]) -> float:
    """How many times too short a run is for these quantities."""
    return _shortfall(*_worst(several))


def _shortfall(ess: float, r_hat: float) -> float:
    """The ESS grows in proportion to the draws, and R-hat's excess over 1 shrinks so."""
    excess = np.nan_to_num((r_hat - 1) / (MAX_R_HAT - 1)).clip(max=_MOST_EXCESS)
    return float(max(MIN_ESS / ess, excess))


def _rounded_up(number: int) -> int:
    """To two digits."""
    unit: int = 10 ** max(len(str(number)) - 2, 0)
    return -(-number // unit) * unit


def _fault_in(diagnostics: pd.DataFrame) -> str:
    ess, r_hat = diagnostics["ess"], diagnostics["r_hat"]
    faults = []
    if r_hat.max() > MAX_R_HAT:
        faults.append(f"R-hat is {r_hat.max():.3f} for {r_hat.idxmax()} (above {MAX_R_HAT})")
    if ess.min() < MIN_ESS:
        faults.append(f"{ess.idxmin()} has {ess.min():.0f} effective draws (below {MIN_ESS})")
    return ", and ".join(faults)
