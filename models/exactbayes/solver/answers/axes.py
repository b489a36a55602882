"""A model's dimensions and their labels, which every answer carries."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ...graph.node import Array


@dataclass(frozen=True, eq=False)
class Dimension:
    name: str
    #: The model's coords, or else the positions.
    labels: pd.Index
    has_coords: bool

    @property
    def coords(self) -> list[Any] | None:
        return list(self.labels.to_numpy()) if self.has_coords else None


class ModelAxes:
    """Those of a model as it is now."""

    def __init__(self, model: Any) -> None:
        self._dims = {name: tuple(dims) for name, dims in model.named_vars_to_dims.items()}
        self._coords = {
            dim: pd.Index(list(labels), tupleize_cols=False)
            for dim, labels in model.coords.items()
            if labels is not None
        }

    def of(self, name: str, shape: tuple[int, ...], dims: Any = None) -> list[Dimension]:
        """A variable's own, unless ``dims`` are given. One whose coords do not fit is unnamed."""
        named = [*(dims or self._dims.get(name, ())), *[None] * len(shape)]
        found = []
        for axis, (dim, size) in enumerate(zip(named, shape, strict=False)):
            labels = self._coords.get(dim, pd.RangeIndex(size))
            if dim is None or len(labels) != size:
                dim, labels = f"{name}_dim_{axis}", pd.RangeIndex(size)
            found.append(Dimension(dim, labels, dim in self._coords))
        return found

    def dataset(self, variables: Mapping[str, Array], leading: tuple[str, ...] = ()) -> xr.Dataset:
        """The variables with their coords, after some ``leading`` dimensions such as the chains."""
        coords: dict[str, Array] = {}
        labelled = {}
        for name, values in variables.items():
            coords |= zip(leading, map(np.arange, values.shape), strict=False)
            dims = list(leading)
            for axis, own in enumerate(self.of(name, values.shape[len(leading) :])):
                # PyMC lets data of several lengths share a dimension that has no coords.
                fits = len(coords.get(own.name, own.labels)) == len(own.labels)
                dims.append(own.name if fits else f"{name}_dim_{axis}")
                coords[dims[-1]] = own.labels.to_numpy()
            labelled[name] = dims, values
        return xr.Dataset(labelled, {dim: x for dim, x in coords.items() if dim not in variables})


def row_names(name: str, axes: list[Dimension]) -> list[str]:
    """Each element's name, such as ``b[north]``."""
    labels = (axis.labels.to_numpy() for axis in axes)
    places = (", ".join(map(str, place)) for place in product(*labels))
    return [f"{name}[{place}]" if axes else name for place in places]
