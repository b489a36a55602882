"""From quantities to a table, a verdict and the sentences that explain it."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from .._display import show_to_error
from .convergence import (
    MAX_R_HAT,
    MIN_DRAWS_A_CHAIN,
    MIN_ESS,
    Mixing,
    diagnose,
    diagnose_rare,
    hardly_varies,
)
from .draws import require_finite
from .quantity import Comparison
from .report import Report
from .statistics import Statistics

_HEADLINES = ("mean", "sd", "score mean", "score sd", "value")
_LONGEST_IN_ORDER = 40
_ON_SCORES = (
    "Scores, the draws mapped to a standard Normal, stand in where tails are too heavy for so "
    "many draws."
)


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CheckReport(Report):
    """``table`` has a row for each quantity and statistic. The means, the sds and whatever is off
    are displayed.
    """

    _minor: frozenset[str] = frozenset()

    def _shown(self) -> pd.DataFrame:
        table = self.table
        names, statistics = (table.index.get_level_values(level) for level in (0, 1))
        # Scores say nothing in the unknown's own units, so the median stands beside them.
        median = (statistics == "median") & names.isin(names[statistics == "score mean"])
        headline = statistics.isin(_HEADLINES) | median | ~names.duplicated()
        minor = names.isin(self._minor)
        table = table[headline & (~minor | minor.all()) | table["off"].to_numpy()]
        if len(table) > _LONGEST_IN_ORDER:
            table = table.sort_values("off", ascending=False, kind="stable")
        rows = list(table.itertuples())
        columns = {
            "sampled": [show_to_error(row.sampled, row.mcse) for row in rows],
            "exact": [show_to_error(row.exact, row.mcse) for row in rows],
            "z": ["" if np.isnan(row.z) else _signed(row.z) for row in rows],
            "ess": ["" if np.isnan(row.ess) else f"{row.ess:.0f}" for row in rows],
            "": ["off" if row.off else "" for row in rows],
        }
        return pd.DataFrame(columns, index=table.index)

    def _notes(self) -> list[str]:
        scores = self._shown().index.get_level_values("statistic").str.startswith("score").any()
        return super()._notes() + [_ON_SCORES] * int(scores)


def judge(comparison: Comparison, false_alarm: float, subject: str) -> CheckReport:
    quantities = comparison.quantities
    for quantity in quantities:
        require_finite(quantity.name, quantity.draws)
    chains, draws = quantities[0].draws.shape
    mixings = [diagnose(quantity.draws.astype(float)) for quantity in quantities]
    # What hardly varies, such as a rare event, is taken to mix like the slowest of the rest or,
    # if there is no rest, as slowly as is allowed.
    slowest = min(chains * draws, min((m.ess for m in mixings if m), default=MIN_ESS))
    most = chains * draws if any(mixings) else slowest
    if not any(mixings):
        mixings = [diagnose_rare(quantity.draws.astype(float)) for quantity in quantities]

    rows, stuck = [], []
    for quantity, mixing in zip(quantities, mixings, strict=True):
        statistics = Statistics(quantity, min(mixing.ess, most) if mixing else slowest)
        diagnostics = asdict(mixing or Mixing(np.nan, np.nan))
        rows += [
            {"quantity": quantity.name, "statistic": statistic} | asdict(gap) | diagnostics
            for statistic, gap in statistics.gaps().items()
        ]
        if statistics.smooth and hardly_varies(quantity.draws):
            stuck.append(f"{quantity.name} hardly moves, though it should: the chains are stuck.")
    table = pd.DataFrame(rows).set_index(["quantity", "statistic"])
    table["off"] = ~(table["p_value"] >= false_alarm / len(table))

    unmixed = {q.name: m for q, m in zip(quantities, mixings, strict=True) if m and not m.converged}
    doubts = [*comparison.doubts, *(_too_few(chains, draws) or [*stuck, *_unconverged(unmixed)])]
    if doubts:
        table["off"] = False  # standard errors from such chains cannot be trusted
    off = table[table["off"]].sort_values("z", key=abs, ascending=False, kind="stable")
    notes = [
        f"z is in Monte Carlo standard errors. All {len(table)} comparisons are in .table; right "
        f"draws fail any of them with a chance of at most {false_alarm:g}.",
        *comparison.notes,
    ]
    if chains == 1:
        notes.append("One chain can only be compared with itself: more would show a missed mode.")
    return CheckReport(
        title=f"{chains} chain{'s' * (chains > 1)} of {draws} draws against {subject}",
        verdict="inconclusive" if doubts else "fail" if len(off) else "pass",
        table=table,
        findings=tuple(doubts or map(_finding, off.itertuples())),
        notes=tuple(notes),
        _minor=frozenset(quantity.name for quantity in quantities if quantity.minor),
    )


def _too_few(chains: int, draws: int) -> list[str]:
    if draws >= MIN_DRAWS_A_CHAIN and chains * draws >= MIN_ESS:
        return []
    return [
        f"Too few draws: at least {MIN_DRAWS_A_CHAIN} a chain and {MIN_ESS} in all are needed."
        + " Are the axes in the order (chain, draw)?" * (chains > draws)
    ]


def _unconverged(unmixed: dict[str, Mixing]) -> list[str]:
    if not unmixed:
        return []
    sentences = []
    for name, mixing in sorted(unmixed.items(), key=lambda item: item[1].ess):
        faults = [
            *[f"R-hat {mixing.r_hat:.4f}, above {MAX_R_HAT}"] * (mixing.r_hat > MAX_R_HAT),
            *[f"{np.floor(mixing.ess):.0f} effective draws, below {MIN_ESS}"]
            * (mixing.ess < MIN_ESS),
        ]
        sentences.append(f"{name} has {', and '.join(faults)}.")
    return ["The chains have not converged: run them for longer, or reparameterise.", *sentences]


def _finding(row: Any) -> str:
    name, statistic = row.Index
    sampled, exact = show_to_error(row.sampled, row.mcse), show_to_error(row.exact, row.mcse)
    if statistic == "extreme":
        return f"{name}: a draw of {sampled} is impossible, or too far out to be chance."
    if statistic == "value":
        return f"{name}: it should always be {exact}, but a draw is {sampled}."
    words = ("narrow", "wide") if statistic.endswith("sd") else ("low", "high")
    statistic += " quantile" * statistic.endswith("%")
    return (
        f"{name}: the {statistic} is too {words[int(row.z > 0)]}, {sampled} against {exact} "
        f"(z = {_signed(row.z)})."
    )


def _signed(z: float) -> str:
    return f"{z:+.1f}" if abs(z) < 1e4 else f"{z:+.0e}"
