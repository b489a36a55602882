"""What a report by the identities says: its findings, its doubts and its notes."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..._core.convergence import MAX_R_HAT, Mixing
from ..._core.types import Ints
from ...graph.node import Node, Program
from ...graph.reading.model import Variable
from ..compare.matching import listed
from ..compare.mixing import unmixed
from ..compare.report import signed
from .balance import SHAPES
from .examination import Examination
from .peaks import MissedPeak
from .sample import UnconstrainedDraws

_ALLOWED = "the model's density allows the draw"
#: Rounding may put a few draws on the end of their range, or across the step of a Deterministic,
#: and chance may put a few R-hats over their limit.
_FEW = 0.01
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


def gravest_first(rows: pd.DataFrame) -> pd.DataFrame:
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


def sentences_for(rows: pd.DataFrame) -> list[str]:
    """A joint row that only repeats the plain one, or the other way round, has none."""
    kinds = rows.assign(kind=rows["statistic"].str.removeprefix("joint "), is_high=rows["z"] > 0)
    return list(map(_sentence, kinds.drop_duplicates(["quantity", "kind", "is_high"]).itertuples()))


def _sentence(row: Any) -> str:
    share = f"{100 * row.sampled:.3g}%"
    if row.quantity == _ALLOWED:
        return f"{share} of the draws are impossible: the model gives them no density."
    if np.isnan(row.z):
        return f"{row.quantity}: {share} of its draws are not what the model makes of the unknowns."
    words = _WORDS[row.kind][int(row.is_high)]
    given = ", given the other unknowns" * (row.statistic in SHAPES)
    if row.kind == "spread" and row.is_high:
        given = ", or too loosely tied to the other unknowns"
    return f"{row.quantity}: the draws {words.format(row.partner)}{given} (z = {signed(row.z)})."


def peak_sentence(peak: MissedPeak, examination: Examination) -> str:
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


def broken_rules(draws: UnconstrainedDraws, nodes: dict[str, Node]) -> pd.DataFrame:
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


def unmixed_chains(draws: UnconstrainedDraws, columns: Ints) -> list[str]:
    """Sentences on chains that have not converged, the first of which says what to do."""
    (ess, r_hat), labels = draws.mixing, draws.labels
    r_hat = np.where(_high_by_chance(draws), np.nan, r_hat)
    mixings = {
        labels[k]: Mixing(float(ess[k]), float(r_hat[k])) for k in columns if not np.isnan(ess[k])
    }
    # A column that is out of range, or rounded onto its end, is told of elsewhere.
    is_stuck = np.isnan(ess) & draws.layout.is_continuous & np.isfinite(draws.rows).all(axis=0)
    return unmixed([labels[k] for k in columns[is_stuck[columns]]], mixings)


def _high_by_chance(draws: UnconstrainedDraws) -> NDArray[np.bool_]:
    """The columns whose R-hat is over the limit, as a few among hundreds always are.

    Their ESS still counts, and it falls as the chains disagree.
    """
    is_high = draws.mixing[1] > MAX_R_HAT
    for variable, columns in draws.layout.columns.items():
        is_high[columns] &= is_high[columns].sum() <= _FEW * variable.unknown.size
    return is_high


def immobile(table: pd.DataFrame, draws: UnconstrainedDraws) -> list[str]:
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


def lost_draws(draws: UnconstrainedDraws) -> list[str]:
    share = draws.is_on_edge.mean()
    names = [draws.labels[k] for k in np.flatnonzero(np.isinf(draws.rows).any(axis=0))]
    return [
        f"{share:.0%} of the draws cannot be judged, since {listed(names)} is rounded onto the end "
        "of its range."
    ] * bool(share > _FEW)


def notes_for(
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
