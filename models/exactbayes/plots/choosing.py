"""Which unknown, or which columns, a plot is about."""

from collections.abc import Hashable, Sequence
from typing import Any

from .._data import column_labels
from .._types import Columns

_MOST_LISTED = 12


def choose_unknown(var_name: str | None, names: Sequence[str]) -> str:
    if var_name is None:
        return names[0]
    if not isinstance(var_name, str) or var_name not in names:
        listed = ", ".join(
            [*map(repr, names[:_MOST_LISTED]), *["..."] * (len(names) > _MOST_LISTED)]
        )
        raise ValueError(f"var_name must be one of {listed}; got {var_name!r}.")
    return var_name


def choose_columns(wanted: Any, columns: Columns, width: int) -> list[int]:
    """The positions of one or two columns, given by name or else by position."""
    if wanted is None:
        return list(range(min(width, 2)))
    labels = column_labels(columns, width)
    single = isinstance(wanted, Hashable) and (wanted in labels or not isinstance(wanted, tuple))
    names: list[Any] = [wanted] if single else list(wanted)
    for choices in (labels, list(range(width))):
        if all(name in choices for name in names):
            positions = [choices.index(name) for name in names]
            if len(set(positions)) == len(positions) and len(positions) in (1, 2):
                return positions
    raise ValueError(f"columns must be one or two of {labels}; got {wanted!r}.")
