"""The mixture prior that is used when none is given. It follows the data's units and offsets."""

from typing import Any

import numpy as np

from .._arguments import one_of
from .._data import Table, read_table, with_values
from .._moments import column_means, column_spreads, require_full_rank
from .._rounding import rounding_steps
from .._types import Data
from .._warnings import DataWarning, warn
from ..families.beta_binomial import BetaBinomial
from ..families.conjugate import Conjugate
from ..families.diagonal_normal_gamma import DiagonalNormalGamma
from ..families.gamma_poisson import GammaPoisson
from ..families.normal_gamma import NormalGamma
from ..families.normal_inverse_wishart import NormalInverseWishart
from .hyperpriors import can_learn
from .rounding import transformed

#: With more columns, each cluster's columns are independent unless a base says otherwise.
MOST_COLUMNS_WITH_COVARIANCE = 30
_FEW_VALUES = 10
#: A value this many interquartile ranges beyond the quartiles sets the scale no further.
_FENCE = 10
#: The family that each fact about the rows asks for.
FAMILY_OF_FACT: dict[str, type[Conjugate]] = {"trials": BetaBinomial, "exposure": GammaPoisson}
_REMEDY = "Or pass a prior with a base of your own."


def defaults_for(y: Data, overrides: dict[str, Any]) -> dict[str, Any]:
    """The overrides that are fields of a prior, and the base's fields that they leave out."""
    fields = dict(overrides)
    facts = {name: fields.pop(name) for name in FAMILY_OF_FACT if name in fields}
    transform = one_of("transform", fields.pop("transform", None), (None, "log"))
    base = fields.get("base") or _family_for(read_table(y), facts)
    if not (
        isinstance(base, Conjugate) or (isinstance(base, type) and issubclass(base, Conjugate))
    ):
        return fields  # the prior says what is wrong with it
    fields.setdefault("learn_base", can_learn(base))
    if isinstance(base, type):
        if can_learn(base):
            table = read_table(y, width=None if base._multivariate else 1)
            base = _base_for(base, transformed(table, transform), fields["learn_base"])
        else:
            base = base.for_data(y, **facts)  # type: ignore[attr-defined]
    if not base._discrete:
        fields.setdefault("resolution", rounding_steps(base._read(y)[0].values))
    return fields | {"base": base}


def warn_of_few_values(table: Table) -> None:
    """A label or a year, taken for a measurement, splits every group by its values."""
    for column, values in enumerate(table.values.T):
        distinct = len(np.unique(values))
        if distinct < _FEW_VALUES and len(values) >= 3 * distinct:
            warn(
                f"There are only {distinct} different values in {table.describe(column)}, so "
                "clusters may follow them rather than real groups. Leave it out if it is a label, "
                "or use a GammaPoisson or BetaBinomial base if it holds counts.",
                DataWarning,
            )


def _family_for(table: Table, facts: dict[str, Data]) -> type[Conjugate]:
    if facts:
        return FAMILY_OF_FACT[next(iter(facts))]
    if table.width == 1:
        return NormalGamma
    wide = table.width > MOST_COLUMNS_WITH_COVARIANCE
    return DiagonalNormalGamma if wide else NormalInverseWishart


def _base_for(family: Any, table: Table, learnt: bool) -> Conjugate:
    tamed = _within_fences(table)
    mean, variance = column_means(tamed, _REMEDY), column_spreads(tamed, _REMEDY) ** 2
    full = family is NormalInverseWishart
    width = table.width if full else 1
    # A base that is learnt starts wider than one that must serve as it is.
    kappa, df = (0.5, width + 2) if learnt else (0.1, width + 3)
    scale = (0.2 * df if learnt else 0.4) * variance
    shared = {"kappa": kappa, "columns": table.columns}
    if full:
        require_full_rank(tamed, "Or pass prior=DPMixture.for_data(y, base=DiagonalNormalGamma).")
        return family(mean=mean, df=df, scale=np.diag(scale), **shared)
    return family(mean=family._y(mean), shape=df / 2, rate=family._y(scale / 2), **shared)


def _within_fences(table: Table) -> Table:
    """One wild value would otherwise make all the others look like a single point."""
    if len(table) == 0:
        return table
    lower, upper = np.quantile(table.values, [0.25, 0.75], axis=0)
    reach = np.where(upper > lower, _FENCE * (upper - lower), np.inf)
    return with_values(table, table.values.clip(lower - reach, upper + reach))
