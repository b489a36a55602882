"""Some elements of a variable, chosen by position or by label."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from ...graph.node import Array, positions
from .axes import Dimension, row_names


@dataclass(frozen=True)
class Recipe:
    """How a quantity follows from a sampler's draws."""

    #: The variables that it needs, with their axes.
    inputs: dict[str, list[Dimension]]
    #: Takes their draws, along the first axis, and the number of those.
    function: Callable[[Mapping[str, Array], int], Array]


@dataclass(frozen=True, eq=False)
class Selection:
    name: str
    recipe: Recipe
    #: The whole variable's axes, and those that are left of them.
    whole_axes: list[Dimension]
    axes: list[Dimension]
    #: Each element's place in the flattened variable.
    places: Array

    @classmethod
    def whole(cls, name: str, axes: list[Dimension], recipe: Recipe | None = None) -> Self:
        """Without a recipe, it is a variable of the model."""
        recipe = recipe or Recipe({name: axes}, lambda draws, _: draws[name])
        return cls(name, recipe, axes, axes, positions(tuple(len(axis.labels) for axis in axes)))

    @property
    def whole_shape(self) -> tuple[int, ...]:
        return tuple(len(axis.labels) for axis in self.whole_axes)

    @cached_property
    def names(self) -> list[str]:
        """Of each element, as in the summary."""
        names = row_names(self.name, self.whole_axes)
        return [names[place] for place in self.places.flat]

    def at(self, index: tuple[Any, ...]) -> Self:
        """By position alone, with one entry for each of the first axes."""
        places, axes = self.places, list(self.axes)
        for k, key in reversed(list(enumerate(index))):
            places = places[*[slice(None)] * k, key, ...]
            is_dropped = places.ndim < len(axes)
            axes[k : k + 1] = [] if is_dropped else [replace(axes[k], labels=axes[k].labels[key])]
        return replace(self, axes=axes, places=places)

    def __getitem__(self, key: Any) -> Self:
        """As in NumPy, but that a label may stand for a position."""
        is_one = not isinstance(key, tuple) or (len(self.axes) == 1 and _find(self.axes[0], key))
        keys = [key] if is_one else list(key)
        if dots := [k for k, each in enumerate(keys) if each is Ellipsis]:
            keys[dots[0] : dots[0] + 1] = [slice(None)] * (len(self.axes) - len(keys) + 1)
        if len(keys) > len(self.axes):
            raise IndexError(f"Too many indices for the shape {self.places.shape} of {self.name}.")
        index = tuple(map(_positions, self.axes, keys))
        if sum(isinstance(each, np.ndarray) for each in index) > 1:
            raise IndexError("Give a list for one axis at a time.")
        return self.at(index)


def _positions(axis: Dimension, key: Any) -> int | slice | Array:
    size = len(axis.labels)
    if isinstance(key, slice):
        ends = [end for end in (key.start, key.stop) if end is not None]
        if any(not _is_whole(end) or (end > size and _find(axis, end)) for end in ends):
            raise IndexError(f"A slice is by position. Give labels of {axis.name} as a list.")
        return key
    if not pd.api.types.is_list_like(key) or isinstance(key, tuple):
        return _position(axis, key)
    keys = np.asarray(key).tolist() if hasattr(key, "dims") else list(key)
    if not keys or not all(isinstance(each, bool | np.bool_) for each in keys):
        return np.array([_position(axis, each) for each in keys], dtype=int)
    if len(keys) != size:
        raise IndexError(f"The mask has {len(keys)} entries, but {axis.name} has {size}.")
    return np.flatnonzero(keys)


def _position(axis: Dimension, key: Any) -> int:
    """A whole number may be a position or a label, and is refused if those differ."""
    found, size = _find(axis, key), len(axis.labels)
    if _is_whole(key) and -size <= key < size:
        if found and found != [key % size]:
            raise IndexError(
                f"{key} is both a position along {axis.name} and the label of another element. "
                f"For the position use a slice or {key % size - size}, and for the label give "
                "Solution.marginal the name of its row in the summary."
            )
        return int(key)
    if len(found) > 1:
        raise IndexError(f"{len(found)} elements of {axis.name} have the label {key!r}.")
    if not found:
        kind = "a position or a label" if axis.has_coords else "a position"
        raise IndexError(f"{key!r} is not {kind} along {axis.name}, which has {size} elements.")
    return found[0]


def _find(axis: Dimension, label: Any) -> list[int]:
    """The positions that have a label. True is not taken for 1."""
    is_truth = isinstance(label, bool | np.bool_)
    if not axis.has_coords or is_truth != (axis.labels.dtype == bool):
        return []
    try:
        found = axis.labels.get_loc(label)
    except (KeyError, TypeError, pd.errors.InvalidIndexError):
        return []
    return np.atleast_1d(np.arange(len(axis.labels))[found]).tolist()


def _is_whole(key: Any) -> bool:
    return isinstance(key, int | np.integer) and not isinstance(key, bool)
