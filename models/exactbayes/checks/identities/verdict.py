"""From a model and its draws to a report, with no solution."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.convergence import MAX_R_HAT, Mixing
from ..._core.refusals import NotSolvableError, reason_for
from ..._core.report import Verdict
from ..._core.types import Ints
from ...graph.node import Node, Program
from ...graph.reading.model import ModelGraph, Variable
from ...solver.threads import one_blas_thread
from ..compare.draws import distinct, require_shape
from ..compare.matching import listed
from ..compare.mixing import too_few, unconverged
from ..compare.reading import MatchedDraws
from ..compare.report import CheckReport, signed
from ..compare.variables import ModelVariables
from .balance import SHAPES
from .causes import Upsets, likely_cause
from .densities import JointDensity
from .examination import Examination
from .peaks import MissedPeak, missed_peak
from .sample import UnconstrainedDraws

_SUBJECT = "the model's identities, which cannot see a missed mode"
_COLUMNS = ["sampled", "exact", "mcse", "z", "p_value", "ess", "r_hat", "off"]
_ALLOWED = "the model's density allows the draw"
#: A variable with more elements is displayed by their average, and by those that are off.
_MOST_DISPLAYED = 10
#: Rounding may put a few draws on the end of their range, or across the step of a Deterministic,
#: and chance may put a few R-hats over their limit.
_FEW = 0.01
#: A peak that no draw is near matters if it has this share of the mass.
_TELLING_SHARE = 0.02
#: For chains that have not converged: a z and a p-value that slow mixing can hardly explain.
_FAR_Z, _FAR_P = 4, 0.01
#: A likely cause follows so many findings, which keeps it among those that are displayed.
_BEFORE_THE_CAUSE = 3
#: What a negative z says of the draws, and a positive one.
_WORDS = {
    "location": ("are too low", "are too high"),
    "spread": ("are too narrow", "are too wide"),
    "skew": ("lean too far to the left", "lean too far to the right"),
    "low tail": ("reach too seldom into the low tail", "lie too often in the low tail"),
    "high tail": ("reach too seldom into the high tail", "lie too often in the high tail"),
    "jump": ("favour the low values too much", "favour the high values too much"),
    "dependence": ("go too little with {}", "go too much with {}"),
}
#: Steps can move a whole number if they change it this often, beside how often two draws differ.
_MOBILE = 0.01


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
    table = pd.concat([table, _broken_rules(draws, nodes)], ignore_index=True)

    unmixed = _unmixed(draws, columns)
    table["off"] = ~(table["p_value"] >= false_alarm) & (not unmixed)
    is_far = ~(table["z"].abs() <= _FAR_Z) & (table["p_value"] < _FAR_P)
    suspects = _gravest_first(table[is_far if unmixed else table["off"]])
    sentences = [_sentence(row) for row in suspects.itertuples()]
    cause = [f"Likely cause: {each}" for each in causes if sentences]
    if not (cause or suspects["z"].isna().any()):
        cause = likely_cause(Upsets(examination, table, suspects, not unmixed))

    peak = missed_peak(examination.joint, examination.marginal, draws)
    is_telling = peak is not None and peak.share > _TELLING_SHARE and peak.column in columns
    missed = [_peak_sentence(peak, examination)] if peak and is_telling else []
    doubts = [*missed, *_lost(draws), *_immobile(table, draws), *matched.coverage.doubts]
    verdict: Verdict = "inconclusive"
    if peak and is_telling and (peak.is_higher or peak.share > 1 / 2):
        verdict, findings = "fail", [*missed, *sentences, *unmixed]
    elif unmixed:
        findings = [unmixed[0], *missed, *sentences[:_BEFORE_THE_CAUSE], *cause, *unmixed[1:]]
    elif sentences:
        verdict = "fail"
        findings = [*sentences[:_BEFORE_THE_CAUSE], *cause, *missed, *sentences[_BEFORE_THE_CAUSE:]]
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
            *_notes(examination, table, len(columns), false_alarm),
            *["Climbs from the prior found no mode that the draws miss."] * (not missed),
            *(doubt for doubt in doubts if doubt not in findings),
            *matched.remarks(draws.chains),
        ),
        method="identities",
        _minor=frozenset(minor),
    )


def _gravest_first(rows: pd.DataFrame) -> pd.DataFrame:
    """By the size of z, with an unknown's own rows by their flows, and false dependence last.

    An unknown that is moved upsets its neighbours' conditionals, and one whose prior is wrong
    upsets their marginals. Only its own are both upset, so such a one comes first.
    """
    is_plain, size = rows["statistic"].isin(SHAPES), rows["z"].abs().fillna(np.inf)
    is_joint = rows["statistic"].str.contains("^joint [^j]|tail")
    furthest = rows.loc[size[is_joint].nlargest(1).index, "quantity"]
    is_doubly_off = rows["quantity"].isin(set(furthest) & set(rows.loc[is_plain, "quantity"]))
    is_last = rows["statistic"] == "dependence"
    keys = pd.DataFrame(
        {
            "rule": rows["z"].notna(),
            "last": is_last,
            "doubly": ~is_doubly_off,
            "size": -size.groupby([rows["quantity"], is_last]).transform("max"),
            "flow": -rows["sampled"].abs().round(2),
        }
    )
    return rows.loc[keys.sort_values(list(keys), kind="stable").index]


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


def _broken_rules(draws: UnconstrainedDraws, nodes: dict[str, Node]) -> pd.DataFrame:
    """A row for each thing that must always hold, and does not."""
    broken = []
    if draws.is_impossible.any():
        broken.append((_ALLOWED, draws.is_impossible.mean()))
    for name, node in nodes.items():
        if node.inputs:
            shares = draws.mismatch(name, node)
            pairs = zip(draws.element_names(name, node.shape), shares, strict=True)
            broken += [(label, share) for label, share in pairs if share > _FEW]
    table = pd.DataFrame(broken, columns=["quantity", "sampled"]).astype({"sampled": float})
    return table.assign(statistic="wrong share", exact=0.0, p_value=0.0, column=-1)


def _unmixed(draws: UnconstrainedDraws, columns: Ints) -> list[str]:
    """Sentences on chains that have not converged, the first of which says what to do."""
    (ess, r_hat), labels = draws.mixing, draws.labels
    r_hat = np.where(_high_by_chance(draws), np.nan, r_hat)
    slow = unconverged(
        {labels[k]: Mixing(float(ess[k]), float(r_hat[k])) for k in columns if not np.isnan(ess[k])}
    )
    # A column that is out of range, or rounded onto its end, is told of elsewhere.
    is_stuck = np.isnan(ess) & draws.layout.is_continuous & np.isfinite(draws.rows).all(axis=0)
    stuck = [
        f"{labels[k]} hardly moves, though it should: the chains are stuck."
        for k in columns[is_stuck[columns]]
    ]
    advice = "The chains have not converged: run them for longer, or reparameterise."
    return [*stuck[:1], *[advice] * bool(slow), *stuck[1:], *slow]


def _high_by_chance(draws: UnconstrainedDraws) -> NDArray[np.bool_]:
    """The columns whose R-hat is over the limit, as a few among hundreds always are.

    Their ESS still counts, and it falls as the chains disagree.
    """
    is_high = draws.mixing[1] > MAX_R_HAT
    for variable, columns in draws.layout.columns.items():
        is_high[columns] &= is_high[columns].sum() <= _FEW * variable.unknown.size
    return is_high


def _immobile(table: pd.DataFrame, draws: UnconstrainedDraws) -> list[str]:
    """Where nothing flows, everything balances, so the tests say nothing."""
    mobility = table.groupby("column")["mobility"].max().dropna()
    mobility = mobility[~draws.layout.is_continuous[mobility.index]]
    values = draws.rows[:, mobility.index]
    differ = (values != np.roll(values, len(values) // 2, axis=0)).mean(axis=0)
    is_frozen = mobility.groupby(draws.layout.owners[mobility.index]).transform("max") == 0
    names = [draws.labels[k] for k in mobility.index[is_frozen | (mobility < _MOBILE * differ)]]
    return [
        f"{listed(names)} cannot be judged: the model lets it change only with many other "
        "unknowns. Sum it out of the model, or use calibrate."
    ] * bool(names)


def _lost(draws: UnconstrainedDraws) -> list[str]:
    share = draws.is_on_edge.mean()
    names = [draws.labels[k] for k in np.flatnonzero(np.isinf(draws.rows).any(axis=0))]
    return [
        f"{share:.0%} of the draws cannot be judged, since {listed(names)} is rounded onto the end "
        "of its range."
    ] * bool(share > _FEW)


def _sentence(row: Any) -> str:
    share = f"{100 * row.sampled:.3g}%"
    if row.quantity == _ALLOWED:
        return f"{share} of the draws are impossible: the model gives them no density."
    if np.isnan(row.z):
        return f"{row.quantity}: {share} of its draws are not what the model makes of the unknowns."
    words = _WORDS[row.statistic.removeprefix("joint ")][int(row.z > 0)]
    given = ", given the other unknowns" * (row.statistic in SHAPES)
    given += ", or too loosely tied to them" * (row.statistic == "spread" and row.z > 0)
    return f"{row.quantity}: the draws {words.format(row.partner)}{given} (z = {signed(row.z)})."


def _peak_sentence(peak: MissedPeak, examination: Examination) -> str:
    layout, label = examination.draws.layout, examination.draws.labels[peak.column]
    variable: Variable = layout.variables[layout.owners[peak.column]]
    value = peak.row[peak.column]
    if not label.startswith("unconstrained "):
        (values,) = Program([variable.value])(layout.values(peak.row[None]))
        value = values.flat[peak.column - layout.columns[variable].start]
    return (
        f"A missed mode: the density has {'a higher' if peak.is_higher else 'another'} peak near "
        f"{label} = {value:.3g}, with roughly {peak.share:.0%} of the mass, and no draw is near "
        "it. Start the chains far apart, or use a tempered sampler such as pm.sample_smc. If it "
        "only swaps labels, order them."
    )


def _notes(
    examination: Examination, table: pd.DataFrame, unknowns: int, false_alarm: float
) -> list[str]:
    notes = [
        "Each row is a flow that right draws balance, and z is in Monte Carlo standard errors. "
        f"All {len(table)} are in .table; right draws fail any of them with a chance of at most "
        f"{false_alarm:g}."
    ]
    tried = ((table["statistic"] == "location") & (table["column"] >= 0)).sum()
    if tried < unknowns:
        notes.append(f"Of {unknowns} unknowns, the {tried} that looked furthest off were tested.")
    if (is_high := _high_by_chance(examination.draws)).any():
        highest = examination.draws.mixing[1][is_high].max()
        notes.append(
            f"R-hat is above {MAX_R_HAT}, up to {highest:.3f}, for "
            f"{is_high.sum()} of the unknowns. That is put down to chance, since it is at most "
            f"{_FEW:.0%} of a variable's elements."
        )
    if examination.marginal:
        names = [
            v.name for v in examination.joint.variables if v not in examination.marginal.variables
        ]
        notes.append(f"The joint tests of the other unknowns integrate out {listed(names)}.")
    return notes
