"""What every factory shares: how a model opens, names its dimensions and holds its data."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pymc as pm

from .._data import Table

#: A symbolic PyTensor or PyMC variable.
type Tensor = Any


def open_model(name: str | None) -> pm.Model:
    """A model that stands alone or, given a name, nests in the model whose block is open."""
    return pm.Model(name=name) if name else pm.Model(model=None)


def require_prior(prior: Any, kind: Any, factory: str) -> None:
    if not isinstance(prior, kind):
        raise TypeError(f"{factory} needs a {kind.__name__} prior, got {prior!r}.")


def add_dim(name: str, labels: int | Sequence[Hashable]) -> str:
    """Add a dimension, and return its name.

    Submodels share their dimensions, so a name that is taken gets the model's prefix. A dimension
    given by its length has no labels, and ``pm.set_data`` may resize it.
    """
    model = pm.modelcontext(None)
    if name in model.dim_lengths:
        name = model.name_for(name)
    if isinstance(labels, int):
        model.add_coord(name, length=labels)
    else:
        model.add_coord(name, labels)
    return name


def add_obs_dim(table: Table) -> str:
    """The ``obs`` dimension, labelled by the data's index if that says anything."""
    index = table.index
    labelled = (
        index.is_unique and index.nlevels == 1 and not index.equals(pd.RangeIndex(len(index)))
    )
    return add_dim("obs", list(index) if labelled else len(index))


def hold(name: str, values: Any, dims: tuple[str, ...], *, whole: bool = False) -> Tensor:
    """A ``pm.Data`` with its own copy of the values."""
    return pm.Data(name, np.array(values, dtype=np.int64 if whole else float), dims=dims)
