"""The likely cause of identities that do not hold, named only where the pattern is plain."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from ...graph.reading.model import Variable
from ..compare.causes import missed_neck
from ..compare.matching import listed
from .balance import SHAPES
from .examination import Examination

#: The draws' Normality and independence are judged on so many of their columns.
_MOST_COLUMNS = 200
#: Draws that are Normal, or uncorrelated, seem not to be this seldom.
_CHANCE = 1e-3
#: In log density.
_ROUNDING = 1e-3
#: A z beyond which a row is plainly off.
_PLAINLY = 4.0


@dataclass(frozen=True)
class Upsets:
    examination: Examination
    table: pd.DataFrame
    #: The rows that are off or, if the chains have not converged, far off. The gravest is first.
    suspects: pd.DataFrame
    converged: bool

    def variables(self) -> list[Variable]:
        by_name = {variable.name: variable for variable in self.examination.joint.variables}
        return [by_name[name] for name in self.suspects["variable"].unique() if name in by_name]


def likely_cause(upsets: Upsets) -> list[str]:
    """At most one, from the pattern that is hardest to mistake to the easiest."""
    for pattern in (_normal_fit, _funnel, _missing_jacobian, _own_term):
        for cause in pattern(upsets):
            return [f"Likely cause: {cause}"]
    return []


def _normal_fit(upsets: Upsets) -> Iterator[str]:
    """Independent draws that are Normal on the unconstrained scale, and lack what the model has."""
    draws, statistics = upsets.examination.draws, upsets.suspects["statistic"]
    is_misshapen = statistics.str.contains("spread|skew|tail|dependence").any()
    if not (is_misshapen and upsets.converged and draws.layout.is_continuous.all()):
        return
    columns = [*upsets.suspects["column"].clip(lower=0), *range(draws.layout.size)]
    columns = list(dict.fromkeys(columns))[:_MOST_COLUMNS]
    rows = draws.rows[:, columns]
    is_independent = np.median(draws.ess[columns]) > len(rows) / 2
    if not (is_independent and stats.normaltest(rows).pvalue.min() > _CHANCE / len(columns)):
        return
    correlations = np.atleast_2d(np.corrcoef(rows.T)) - np.eye(len(columns))
    chance = stats.norm.isf(_CHANCE / len(columns) ** 2) / np.sqrt(len(rows))
    if (statistics == "dependence").any() and np.abs(correlations).max() < chance:
        yield (
            "a mean-field variational fit, such as ADVI's. It leaves out the correlations, and so "
            "is too narrow for each unknown alone. Use pm.sample."
        )
    elif not _is_normal(upsets.examination):
        yield (
            "a Normal approximation, such as ADVI's or Laplace's. The draws are Normal on the "
            "unconstrained scale, and the posterior is not. Use pm.sample."
        )


def _is_normal(examination: Examination) -> bool:
    """Whether the log density is a parabola between draws, with no third difference."""
    pilot = examination.draws.pilot
    heights = np.array([examination.joint(each) for each in np.linspace(pilot, pilot[::-1], 4)])
    return bool(np.abs(np.diff(heights, 3, axis=0)).max() < _ROUNDING)


def _funnel(upsets: Upsets) -> Iterator[str]:
    """A positive unknown in the prior of a larger variable is too seldom small, or mixes worst."""
    draws, graph, table = upsets.examination.draws, upsets.examination.joint.graph, upsets.table
    thin = upsets.suspects.query("statistic == 'low tail' and z < 0")["column"].tolist()
    for column in thin if upsets.converged else [*thin, draws.ess.argmin()]:
        scale = graph.variables[draws.layout.owners[column]]
        is_parent = any(
            v.unknown.size > scale.unknown.size and scale.unknown in graph.factors[v.name].unknowns
            for v in graph.variables
        )
        # A scale that is too large throughout has another cause.
        high = table[(table["column"] == column) & (table["statistic"] == "high tail")]
        if is_parent and scale.value.bounds.lower >= 0 and not (high["z"] > _PLAINLY).any():
            yield missed_neck(draws.labels[column])


def _missing_jacobian(upsets: Upsets) -> Iterator[str]:
    """The identities hold once the density is without it."""
    transformed = [v for v in upsets.examination.joint.variables if not v.log_jacobian.is_constant]
    suspect = [variable for variable in upsets.variables() if variable in transformed][:1]
    if not (suspect and upsets.converged):
        return
    before = upsets.suspects.loc[upsets.suspects["variable"] == suspect[0].name, "z"].abs().max()
    for lacking in [suspect, *[transformed] * (len(transformed) > 1)]:
        after = upsets.examination.without_jacobians(lacking).table(suspect, 1.0)
        if after["p_value"].min() > _CHANCE and after["z"].abs().max() < before / 1.5:
            yield (
                "a missing Jacobian. The draws fit the model's density without that of the "
                f"transform of {listed([variable.name for variable in lacking])}."
            )


def _own_term(upsets: Upsets) -> Iterator[str]:
    """If all other conditionals are right, the density errs by a function of one variable."""
    variables, suspects = upsets.variables(), upsets.suspects
    if not (variables and upsets.converged and len(upsets.examination.joint.variables) > 1):
        return
    name = variables[0].name
    if suspects["statistic"].iloc[0] == "dependence":
        return
    conditionals = suspects[suspects["statistic"].isin([*SHAPES, "dependence", "jump"])]
    if set(conditionals["variable"]) <= {name} < set(upsets.table["variable"]):
        yield (
            f"a wrong prior on {name}, or another term in {name} alone. Each of the other unknowns "
            "is right, given the rest."
        )
