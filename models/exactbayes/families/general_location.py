"""Normal columns that are a regression on some leading ones, as in a general location model.

With categories' dummy variables in the lead, numbers depend on categories within a cluster (Olkin
and Tate 1961), and the cluster's parameters can still be integrated out.
"""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from .._core.types import Columns
from .._core.value import with_fields
from .contract import Family, family_of
from .normal_inverse_wishart import NormalInverseWishart, NormalInverseWishartFamily

#: Each label's effect has the prior of a mean of so many rows, so its sd is 1.4 of the cluster's.
#: A firmer prior would shrink a real effect in every small cluster, and so bias imputations.
_ROWS_OF_NO_EFFECT = 0.5
#: A prior that is worth so many rows holds the effects at zero.
_ROWS_OF_CERTAINTY = 1e12


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class GeneralLocation(NormalInverseWishart):
    """The joint prior of all the columns. In a mixture, the dummies' own density is left out."""

    #: How many of the leading columns are dummy variables.
    dummies: int = field(repr=False)

    @classmethod
    def around(cls, numbers: NormalInverseWishart, dummies: int, columns: Columns) -> Self:
        """The numbers keep their prior, but for a ``df`` that must cover the dummies too."""
        df = max(numbers.df, len(numbers.mean) + dummies + 2)
        scale = linalg.block_diag(
            _ROWS_OF_NO_EFFECT * np.eye(dummies), numbers.scale * df / numbers.df
        )
        mean = np.append(np.zeros(dummies), numbers.mean)
        return cls(
            mean=mean, kappa=numbers.kappa, df=df, scale=scale, columns=columns, dummies=dummies
        )

    def without_shifts(self) -> Self:
        scale, dummies = self.scale.copy(), np.arange(self.dummies)
        scale[dummies, dummies] = _ROWS_OF_CERTAINTY
        return with_fields(self, scale=scale)


@family_of.register(GeneralLocation)
class GeneralLocationFamily(NormalInverseWishartFamily):
    @property
    def measured(self) -> NDArray[np.bool_]:
        return np.arange(self.width) >= dummies_of(self.prior)


def dummies_of(prior: Any) -> int:
    return prior.dummies if isinstance(prior, GeneralLocation) else 0


def without_dummies_in(family: Family[Any]) -> Family[Any]:
    """For naming and summarising its unknowns, of which the dummies' own mean nothing."""
    first, *others = (block for _, block in family.parts)
    if not dummies_of(first.prior):
        return family
    numbers = first.select(np.flatnonzero(first.measured).tolist()).replace(dummies=0)
    return family.with_parts([numbers, *others])
