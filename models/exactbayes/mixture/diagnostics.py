"""Whether a mixture's chains agree, judged on what is free of labels."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from .._types import Floats
from .._warnings import ConvergenceWarning, warn

MAX_R_HAT = 1.01
MIN_ESS = 400
_FEWEST_DRAWS = 8


def effective_draws(series: Floats) -> float:
    """ArviZ's bulk ESS of a (chain, draw) array. What never varies is worth all its draws."""
    from arviz_stats.base import array_stats

    if series.shape[1] < _FEWEST_DRAWS:
        return float(len(series))
    return float(array_stats.ess(series, method="bulk"))


def diagnose(quantities: Mapping[str, Floats]) -> pd.DataFrame:
    rows = {name: (effective_draws(series), _r_hat(series)) for name, series in quantities.items()}
    return pd.DataFrame.from_dict(rows, orient="index", columns=["ess", "r_hat"])


def fault_in(diagnostics: pd.DataFrame) -> str | None:
    ess, r_hat = diagnostics["ess"], diagnostics["r_hat"]
    faults = []
    if r_hat.max() > MAX_R_HAT:
        faults.append(f"R-hat is {r_hat.max():.3f} for {r_hat.idxmax()} (above {MAX_R_HAT})")
    if ess.min() < MIN_ESS:
        faults.append(f"{ess.idxmin()} has {ess.min():.0f} effective draws (below {MIN_ESS})")
    return ", and ".join(faults) or None


def warn_unless_converged(diagnostics: pd.DataFrame, remedy: str) -> None:
    if fault := fault_in(diagnostics):
        warn(f"The chains have not converged: {fault}. {remedy}", ConvergenceWarning)


def _r_hat(series: Floats) -> float:
    from arviz_stats.base import array_stats

    if series.shape[1] < _FEWEST_DRAWS or np.ptp(series) == 0:
        return np.nan
    if len(series) == 1:
        series = series[0, series.size % 2 :].reshape(2, -1)
    with np.errstate(divide="ignore", invalid="ignore"):  # chains that each hold one value
        return float(np.fmax(array_stats.rhat(series), array_stats.rhat(series, method="z_scale")))
