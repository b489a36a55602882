"""The likely cause of what is off, named only where the pattern is plain."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..._core.types import Floats
from .matching import listed
from .quantity import Comparison, Quantity
from .statistics.standard_errors import remoteness, trend, unreached

#: The draws are judged afresh, under weights, on so many of the quantities that are furthest off.
_MOST_REWEIGHED = 20
#: A mode is parted from another by a valley whose density is this many times below both.
_VALLEY = 4
_SPREADS = ("sd", "score sd")


@dataclass(frozen=True)
class Symptoms:
    comparison: Comparison
    table: pd.DataFrame
    #: The rows that are off or, if the chains have not converged, far off.
    suspects: pd.DataFrame
    #: The continuous elements of the unknowns, whose targets have a CDF and quantiles.
    smooth: list[Quantity]
    divergences: int
    converged: bool

    def sign(self, name: str, statistic: str) -> float:
        """+1 if it is too high, −1 if it is too low, and 0 if it is not suspect."""
        return float(np.sign(self.suspects["z"].get((name, statistic), 0)))


def likely_causes(symptoms: Symptoms) -> list[str]:
    """At most one, from the pattern that is hardest to mistake to the easiest."""
    if len(symptoms.suspects) and symptoms.comparison.causes:
        return [f"Likely cause: {cause}" for cause in symptoms.comparison.causes]
    for pattern in (_missed_mode, _missing_jacobian, _mean_field, _funnel):
        for cause in pattern(symptoms):
            return [f"Likely cause: {cause}"]
    return []


def _missed_mode(symptoms: Symptoms) -> Iterator[str]:
    """Mass that no draw reaches, beyond a valley in the exact density."""
    shares = np.linspace(0.005, 0.995, 100)
    for quantity in _suspect(symptoms):
        for side, mass in unreached(quantity.draws, quantity.target).items():
            if not 0.04 < mass < 0.96:
                continue
            quantiles = _law(quantity).ppf(shares if side == "lowest" else shares[::-1])
            # Where the density is low, equal shares of the mass are wide.
            widths, edge = np.abs(np.diff(quantiles)), int(100 * mass)
            peak, other = widths[: edge - 1].argmin(), edge + widths[edge:].argmin()
            if widths[peak:other].max() > _VALLEY * max(widths[peak], widths[other]):
                yield (
                    f"a missed mode. {quantity.name} has one near {quantiles[peak]:.3g} that no "
                    "chain found. Start the chains far apart, or use a tempered sampler such as "
                    "pm.sample_smc."
                )


def _missing_jacobian(symptoms: Symptoms) -> Iterator[str]:
    """A sampler that moves log x, and leaves out the Jacobian, draws from the posterior over x."""
    suspect = _suspect(symptoms)[:_MOST_REWEIGHED]
    candidates = _log_jacobians(symptoms.smooth) if symptoms.converged and suspect else {}
    if not any(candidates.values()):
        return
    ranks = np.array([_law(q).cdf(q.draws.astype(float)).ravel() for q in suspect])
    scores = np.concatenate([trend(ranks), remoteness(ranks)])
    ess = np.tile([symptoms.table.loc[q.name, "ess"].iloc[0] for q in suspect], 2)
    ess = np.minimum(ess, ranks.shape[1])

    def furthest(log_weights: Floats) -> tuple[float, float]:
        """The largest z without the weights and with them, both by the errors that they leave."""
        weights = np.exp(log_weights - log_weights.max())
        weights /= weights.sum()
        errors = np.sqrt(len(weights) * (weights @ weights) / ess)
        before, after = np.abs([scores.mean(axis=1), scores @ weights]) / errors
        return before.max(), after.max()

    for transform, jacobians in candidates.items():
        together = {listed(list(jacobians)): sum(jacobians.values())}
        for name, log_weights in (jacobians | together if jacobians else {}).items():
            before, after = furthest(np.ravel(log_weights))
            if before > 4 and after < min(3, before / 2.5):
                yield (
                    "a missing Jacobian. The draws match the posterior once they are weighted by "
                    f"the Jacobian of the {transform} transform of {name}."
                )


def _mean_field(symptoms: Symptoms) -> Iterator[str]:
    """Independent draws that are too narrow, and lack a correlation that the posterior has."""
    suspects = symptoms.suspects
    pairs = suspects[suspects.index.isin(["rank correlation"], level="statistic")]
    lost = (pairs["exact"].abs() > 0.3) & (pairs["sampled"].abs() < 0.15)
    narrow = [q for q in symptoms.smooth if min(symptoms.sign(q.name, s) for s in _SPREADS) < 0]
    independent = all(symptoms.table.loc[q.name, "ess"].iloc[0] > q.draws.size / 2 for q in narrow)
    if lost.any() and len(narrow) > 1 and independent:
        yield (
            "a mean-field variational fit, such as ADVI's. It leaves out the correlations, and so "
            'is too narrow. Try method="fullrank_advi", or pm.sample.'
        )


def _funnel(symptoms: Symptoms) -> Iterator[str]:
    """The small values of a scale, where the unknowns that it governs are squeezed together."""
    for quantity in _suspect(symptoms):
        tails = unreached(quantity.draws, quantity.target)
        is_cut_off = (quantity.name, "lowest") in symptoms.suspects.index and tails[
            "highest"
        ] < 0.02
        is_thin = symptoms.divergences > 0 and symptoms.sign(quantity.name, "5%") > 0
        # A scale that is too large throughout has another cause.
        is_shifted = _law(quantity).cdf(np.quantile(quantity.draws, 0.95)) > 0.99
        if (
            quantity.name in symptoms.comparison.scales
            and (is_cut_off or is_thin)
            and not is_shifted
        ):
            yield missed_neck(quantity.name)


def missed_neck(scale: str) -> str:
    return (
        f"the neck of a funnel was missed. Where {scale} is small, the unknowns that it scales are "
        "squeezed too tightly for the sampler's steps. Write them non-centred: as their mean + the "
        "scale × a standard Normal."
    )


def _log_jacobians(elements: list[Quantity]) -> dict[str, dict[str, Floats]]:
    """At each draw, for each transform, of each unknown whose values it could have been used on."""
    jacobians: dict[str, dict[str, Floats]] = {"log": {}, "log-odds": {}}
    by_unknown: dict[str, list[Floats]] = {}
    for quantity in elements:
        by_unknown.setdefault(str(quantity.unknown), []).append(quantity.draws.astype(float))
    for name, draws in by_unknown.items():
        if np.min(draws) > 0:
            jacobians["log"][name] = np.log(draws).sum(axis=0)
            if np.max(draws) < 1:
                complement = np.log1p(np.negative(draws)).sum(axis=0)
                jacobians["log-odds"][name] = jacobians["log"][name] + complement
    return jacobians


def _suspect(symptoms: Symptoms) -> list[Quantity]:
    """The continuous elements that have a suspect row, the furthest off first."""
    furthest = symptoms.suspects["z"].abs().fillna(0).groupby(level="quantity").max()
    return sorted(
        (q for q in symptoms.smooth if q.name in furthest), key=lambda q: -furthest[q.name]
    )


def _law(quantity: Quantity) -> Any:
    """A continuous element's target: a distribution or a reference, with cdf and ppf."""
    return quantity.target
