"""What ``check`` returns: the rows that it displays, and the sentences that say what is off."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import special

from ..._core.display import show_to_error
from ..._core.report import Report
from .quantity import Quantity
from .statistics.intervals import INTERVAL
from .statistics.standard_errors import REACHES, unreached

_HEADLINES = ("mean", "sd", "score mean", "score sd", "value", "location", "spread")
_LONGEST_IN_ORDER = 40
_ON_SCORES = (
    "Where tails are too heavy for a mean or sd to be estimated, each draw is replaced by its "
    "score: the standard Normal value at the same quantile. Right scores have mean 0 and sd 1."
)
#: Chains that have not converged understate their errors, so only a larger z means anything.
_FAR_Z = 4
#: A tail is worth a sentence if it holds this share of the mass, and should hold so many draws.
_FAR_MASS, _FAR_DRAWS = 0.02, 20
_MOST_FAR = 2


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class CheckReport(Report):
    """The ``Report`` that ``check`` returns.

    It displays the means, the sds, and any other statistic that is off.

    Attributes
    ----------
    table : pandas.DataFrame
        A row for each quantity and statistic, with the columns ``sampled``, ``exact``, ``mcse``,
        ``z``, ``p_value``, ``ess``, ``r_hat`` and ``off``.
    method : {"solution", "identities"}
        Whether the draws were compared with an answer, or held to identities that need none.

    Examples
    --------
    >>> import exactbayes as eb
    >>> exact = eb.NormalMean(mean=0, sd=2, noise_sd=2).update([3, 4, 5])
    >>> report = eb.check(exact.draw(random_seed=1), exact)
    >>> print(report.verdict, report.table.loc[("mu", "mean"), "exact"])
    pass 3.0
    """

    method: Literal["solution", "identities"] = "solution"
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
            "sampled": [_shown_values(row)[0] for row in rows],
            "exact": [_shown_values(row)[1] for row in rows],
            "z": ["" if np.isnan(row.z) else signed(row.z) for row in rows],
            "ess": ["" if np.isnan(row.ess) else f"{row.ess:.0f}" for row in rows],
            "": ["off" if row.off else "" for row in rows],
        }
        return pd.DataFrame(columns, index=table.index)

    def _notes(self) -> list[str]:
        scores = self._shown().index.get_level_values("statistic").str.startswith("score").any()
        return super()._notes() + [_ON_SCORES] * int(scores)


def minor_quantities(report: CheckReport) -> frozenset[str]:
    """Those that are shown only when they are off."""
    return report._minor


def what_is_off(rows: pd.DataFrame, quantities: Mapping[str, Quantity]) -> list[str]:
    """A sentence a row, the gravest first: the unknowns themselves, and then by the size of z."""
    names = rows.index.get_level_values("quantity")
    order = rows.assign(
        picked=[quantities[name].stands_for is not None for name in names],
        # Any other fault also puts too many draws in some interval, and says more.
        vague=rows.index.get_level_values("statistic").str.startswith(INTERVAL),
    )
    # A row without a z is as grave as the z that has its p-value.
    size = order["z"].abs().fillna(-special.ndtri(order["p_value"].clip(lower=1e-100)))
    order = order.assign(size=-size).sort_values(["picked", "vague", "size"], kind="stable")
    return [_sentence(row, quantities[row.Index[0]]) for row in order.itertuples()]


def far_off(table: pd.DataFrame, quantities: Mapping[str, Quantity], limit: float) -> pd.Series:
    """Which rows are too far off for slow mixing to be the whole story."""
    far = (table["z"].abs() > _FAR_Z) & (table["p_value"] < 0.01)
    far |= table["z"].isna() & (table["p_value"] < limit)
    for name, statistic in table.index[table.index.isin(REACHES, level="statistic")]:
        quantity = quantities[name]
        enough = max(_FAR_MASS, _FAR_DRAWS / quantity.draws.size)
        far[name, statistic] = _unreached(quantity, statistic) >= enough
    return far & np.array([not quantities[name].minor for name, _ in table.index])


def what_is_far_off(rows: pd.DataFrame, quantities: Mapping[str, Quantity]) -> list[str]:
    """The few sentences that matter most: tails never reached, then one a quantity."""
    is_reach = rows.index.isin(REACHES, level="statistic")
    tails = sorted(
        rows[is_reach].itertuples(),
        key=lambda row: -_unreached(quantities[row.Index[0]], row.Index[1]),
    )
    others = rows[~is_reach].sort_values("z", key=abs, ascending=False, kind="stable")
    # A mean or an sd says more than a quantile, however far out that is.
    is_moment = others.index.isin(["mean", "sd"], level="statistic")
    others = pd.concat([others[is_moment], others[~is_moment]])
    others = others[~others.index.get_level_values("quantity").duplicated()]
    chosen = [*tails[:_MOST_FAR], *others.head(_MOST_FAR).itertuples()]
    return [_sentence(row, quantities[row.Index[0]]) for row in chosen]


def _shown_values(row: Any) -> tuple[str, str]:
    """A row's sampled and exact values, with the digits that tell them apart."""
    step = row.mcse
    if row.Index[1] in REACHES:
        step = min(abs(row.sampled), abs(row.sampled - row.exact)) / 10
    return show_to_error(row.sampled, step), show_to_error(row.exact, step)


def signed(z: float) -> str:
    return f"{z:+.1f}" if abs(z) < 1e4 else f"{z:+.0e}"


def _unreached(quantity: Quantity, statistic: str) -> float:
    return unreached(quantity.draws, quantity.target)[statistic]


def _sentence(row: Any, quantity: Quantity) -> str:
    name, statistic = row.Index
    sampled, exact = _shown_values(row)
    if statistic in REACHES:
        mass = f"{100 * _unreached(quantity, statistic):.2g}".replace("1e+02", "100")
        side = "below" if statistic == "lowest" else "above"
        return f"{name}: no draw falls {side} {sampled}, where {mass}% of the mass lies."
    if statistic == "extreme":
        return f"{name}: a draw of {sampled} is impossible, or too far out to be chance."
    if statistic == "value" and quantity.draws.dtype == bool and row.exact == 1:
        return f"{name}: false in {np.sum(~quantity.draws)} of the draws, but it must always hold."
    if statistic == "value":
        return f"{name}: it should always be {exact}, but a draw is {sampled}."
    words = ("narrow", "wide") if statistic.endswith("sd") else ("low", "high")
    statistic += " quantile" * statistic.endswith("%")
    return (
        f"{name}: the {statistic} is too {words[int(row.z > 0)]}, {sampled} against {exact} "
        f"(z = {signed(row.z)})."
    )
