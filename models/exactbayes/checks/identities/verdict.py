"""From a model and its draws to a report, with no solution."""

import warnings
from collections.abc import Sequence
from typing import Literal

import numpy as np
import pandas as pd

from ..._core.refusals import NotSolvableError, reason_for
from ..._core.report import Verdict
from ...graph.reading.model import ModelGraph
from ...solver.threads import one_blas_thread
from ..compare.draws import distinct, require_shape
from ..compare.matching import listed
from ..compare.mixing import too_few
from ..compare.reading import MatchedDraws
from ..compare.report import CheckReport
from ..compare.variables import ModelVariables
from ..compare.verdict import BEFORE_THE_CAUSE
from .balance import SHAPES
from .causes import Upsets, likely_cause
from .densities import JointDensity
from .examination import Examination
from .findings import (
    broken_rules,
    gravest_first,
    immobile,
    lost_draws,
    notes_for,
    peak_sentence,
    sentences_for,
    unmixed_chains,
)
from .peaks import missed_peak
from .sample import UnconstrainedDraws

_SUBJECT = "the model's identities, which cannot see a missed mode"
_COLUMNS = ["sampled", "exact", "mcse", "z", "p_value", "ess", "r_hat", "off"]
#: A variable with more elements is displayed by their average, and by those that are off.
_MOST_DISPLAYED = 10
#: A peak that no draw is near matters if it has this share of the mass.
_TELLING_SHARE = 0.02
#: For chains that have not converged: a z and a p-value that slow mixing can hardly explain.
_FAR_Z, _FAR_P = 4, 0.01


def judge_by_identities(
    expected: ModelVariables, matched: MatchedDraws, false_alarm: float, causes: Sequence[str] = ()
) -> CheckReport:
    """``causes`` are what is known to make the draws differ, to be told if they do."""
    if lacking := expected.left_out(list(matched.found)):
        need = f"The identities need every unknown, and the draws lack {listed(lacking)}."
        return without_tests(need, *matched.coverage.doubts[:-1])
    free = expected.free
    values = expected.read(matched.found, list(dict.fromkeys([*free, *matched.chosen])))
    for name, each in values.items():
        require_shape(name, each, expected.shape(name))
    if not free:
        raise ValueError("The model has no free variables, so there is nothing to check.")
    if short := too_few(*values[free[0]].shape[:2]):
        return without_tests(*short)
    # Far from the draws, where the steps and the climbs go, anything may overflow.
    with np.errstate(all="ignore"), one_blas_thread(), warnings.catch_warnings(action="ignore"):
        try:
            joint = JointDensity(ModelGraph(expected.model))
            axes = {name: expected.axes(name) for name in values}
            draws = UnconstrainedDraws(expected.model, joint, values, axes)
            return _report(Examination.of(draws, joint), matched, false_alarm, causes)
        except NotSolvableError as refused:
            return without_tests(f"The model's density cannot be used: {reason_for(refused)}.")


def without_tests(
    *findings: str, method: Literal["solution", "identities"] = "identities"
) -> CheckReport:
    index = pd.MultiIndex.from_arrays([[], []], names=["quantity", "statistic"])
    table = pd.DataFrame(columns=_COLUMNS, index=index, dtype=float).astype({"off": bool})
    title = f"the draws could not be held to the model's {method}"
    return CheckReport(
        title=title, verdict="inconclusive", table=table, findings=findings, method=method
    )


def _report(
    examination: Examination, matched: MatchedDraws, false_alarm: float, causes: Sequence[str]
) -> CheckReport:
    draws, graph = examination.draws, examination.joint.graph
    nodes = {v.name: v.value for v in graph.variables} | graph.deterministics
    nodes = {
        n: nodes[n] for n in matched.chosen if n in nodes and graph.chance not in nodes[n].unknowns
    }
    needed = frozenset().union(*(node.unknowns for node in nodes.values()))
    variables = [variable for variable in graph.variables if variable.unknown in needed]
    if not variables:
        return without_tests(f"No unknown lies behind {listed(matched.chosen)}.")
    columns = draws.layout.columns_of(variables)
    table = _labelled(examination.table(variables, false_alarm), draws)
    table = pd.concat([table, broken_rules(draws, nodes)], ignore_index=True)

    unmixed = unmixed_chains(draws, columns)
    table["off"] = ~(table["p_value"] >= false_alarm) & (not unmixed)
    is_far = ~(table["z"].abs() <= _FAR_Z) & (table["p_value"] < _FAR_P)
    suspects = gravest_first(table[is_far if unmixed else table["off"]])
    sentences = sentences_for(suspects)
    cause = [f"Likely cause: {each}" for each in causes if sentences]
    if not (cause or suspects["z"].isna().any()):
        cause = likely_cause(Upsets(examination, table, suspects, not unmixed))

    peak = missed_peak(examination.joint, examination.marginal, draws)
    is_telling = peak is not None and peak.share > _TELLING_SHARE and peak.column in columns
    missed = [peak_sentence(peak, examination)] if peak and is_telling else []
    doubts = [*missed, *lost_draws(draws), *immobile(table, draws), *matched.coverage.doubts]
    verdict: Verdict = "inconclusive"
    if peak and is_telling and (peak.is_higher or peak.share > 1 / 2):
        verdict, findings = "fail", [*missed, *sentences, *unmixed]
    elif unmixed:
        findings = [unmixed[0], *missed, *sentences[:BEFORE_THE_CAUSE], *cause, *unmixed[1:]]
    elif sentences:
        verdict = "fail"
        findings = [*sentences[:BEFORE_THE_CAUSE], *cause, *missed, *sentences[BEFORE_THE_CAUSE:]]
    elif not (findings := doubts):
        verdict = "pass"

    sizes = table["variable"].map({v.name: v.unknown.size for v in variables})
    minor = table.loc[
        (sizes > _MOST_DISPLAYED) & (table["column"] >= 0) | table["z"].isna(), "quantity"
    ]
    run = f"{draws.chains} chain{'s' * (draws.chains > 1)} of {draws.length} draws"
    return CheckReport(
        title=f"{run} against {_SUBJECT}{matched.coverage.caveat()}",
        verdict=verdict,
        table=table.set_index(["quantity", "statistic"])[_COLUMNS],
        findings=tuple(findings),
        notes=(
            *notes_for(examination, table, len(columns), false_alarm),
            *["Climbs from the prior found no mode that the draws miss."] * (not missed),
            *(doubt for doubt in doubts if doubt not in findings),
            *matched.remarks(draws.chains),
        ),
        method="identities",
        _minor=frozenset(minor),
    )


def _labelled(table: pd.DataFrame, draws: UnconstrainedDraws) -> pd.DataFrame:
    """In the model's order, each variable's average first."""
    order = {variable.name: k for k, variable in enumerate(draws.layout.variables)}
    table = table.assign(
        order=table["variable"].map(order),
        is_joint=~table["statistic"].isin(SHAPES),
    ).sort_values(["order", "column", "is_joint"], kind="stable")
    at, is_average = table["column"].to_numpy(), table["column"] < 0
    ess, r_hat = (np.where(is_average, np.nan, each[at]) for each in draws.mixing)
    labels = np.array(distinct(draws.labels), object)[at]
    quantities = (table["variable"] + "[:]").where(is_average, labels)
    partners = table["partner"].map(dict(enumerate(draws.labels)))
    return table.assign(quantity=quantities, partner=partners, ess=ess, r_hat=r_hat)
