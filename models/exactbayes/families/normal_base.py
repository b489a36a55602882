"""A mixture's default base for columns of measurements."""

from typing import Any

import numpy as np

from .._core.arguments import finite, positive_array
from .._core.data import Table, with_values
from .._core.summaries.moments import column_means, column_spreads, require_full_rank
from .._core.summaries.outliers import tamed
from .contract import family_type

_REMEDY = "Or pass a prior with a base of your own."
_DIAGONAL_REMEDY = "Or pass prior=DPMixture.for_data(y, base=DiagonalNormalGamma)."


def normal_base(kind: Any, table: Table, learnt: bool, given: dict[str, Any], *, full: bool) -> Any:
    """Each cluster's variance is expected to be a fifth of the data's.

    With ``full``, the columns share a covariance matrix.
    """
    bulk, squeeze = with_values(table, tamed(table.values)), family_type(kind).squeeze
    width = table.width if full else 1
    # A base that is learnt starts wider than one that must serve as it is.
    kappa, usual_df = _learnt_kappa_and_df(width) if learnt else (0.1, width + 3)
    values: dict[str, Any] = {"kappa": kappa, "columns": table.columns}
    if full:
        df = values["df"] = finite("df", given.get("df", usual_df))
    else:
        values["shape"] = positive_array("shape", given.get("shape", usual_df / 2))
        df = 2 * values["shape"]
    # A larger df or shape says more firmly how wide the clusters are, not that they are narrower.
    share = 0.2 * (df if learnt else np.maximum(df - width - 1, 1))
    if "mean" not in given:
        values["mean"] = squeeze(column_means(bulk, _REMEDY))
    if not given.keys() & {"scale", "rate"}:
        scale = share * column_spreads(bulk, _REMEDY) ** 2
        if full:
            require_full_rank(bulk, _DIAGONAL_REMEDY)
        values |= {"scale": np.diag(scale)} if full else {"rate": squeeze(scale / 2)}
    return kind(**values | given)


def _learnt_kappa_and_df(width: int) -> tuple[float, float]:
    """For so many columns that share a covariance.

    The spread of an inverse-Wishart matrix's eigenvalues is set by width / df, so df keeps pace
    with the width. A kappa near 1 lets one Normal group pass for a heap of overlapping small ones.
    Their pull on kappa grows with the width, and so does the hyperprior's pull against them.
    """
    return (0.5, 3) if width == 1 else (0.1 / width, 2 * width)
