"""Data that are labels, of any hashable kind, rather than numbers."""

from collections.abc import Hashable, Iterable, Mapping, Sequence, Set

import numpy as np
import pandas as pd

from .._types import Data, Ints


def read_labels(labels: Data, name: str) -> pd.Series:
    """One column of labels, none of them missing."""
    column = _as_series(labels, name)
    missing = (column.isna() | column.isin([np.inf, -np.inf])).to_numpy()
    if missing.any():
        count = int(missing.sum())
        raise ValueError(
            f"{name} has {count} missing or infinite label{'s' * (count > 1)}, the first at "
            f"position {missing.argmax()}. Drop those rows (in pandas, .dropna()) or label them."
        )
    return column


def label_positions(labels: pd.Series, categories: Sequence[Hashable], name: str) -> Ints:
    """Where each label stands among the categories."""
    codes, distinct = pd.factorize(labels)
    known = {category: position for position, category in enumerate(categories)}
    positions = np.array([known.get(label, -1) for label in distinct.tolist()], dtype=int)[codes]
    if (positions < 0).any():
        first = int(positions.argmin())
        listed = ", ".join([*map(repr, categories[:12]), *["..."] * (len(categories) > 12)])
        raise ValueError(
            f"{name} holds {distinct.tolist()[codes[first]]!r} at position {first}, which is not "
            f"one of the categories: {listed}."
        )
    return positions


def _as_series(labels: Data, name: str) -> pd.Series:
    if isinstance(labels, str | Mapping | Set):
        raise TypeError(f"{name} must be a list or a column of labels, got {labels!r}.")
    if isinstance(labels, pd.Series | pd.Index | pd.api.extensions.ExtensionArray):
        return pd.Series(labels)
    if not hasattr(labels, "shape"):
        # Not through NumPy, which would unpack tuples and turn 1 beside "a" into "1".
        items = list(labels) if isinstance(labels, Iterable) else [labels]
        if all(isinstance(item, Hashable) for item in items):
            return pd.Series(items, dtype=object)
        labels = np.array(items, dtype=object)
    if tuple(labels.shape[1:]) not in ((), (1,)):
        raise ValueError(f"{name} has shape {labels.shape}, but shape (n,) is needed.")
    if isinstance(labels, pd.DataFrame):
        return labels.iloc[:, 0]
    return pd.Series(np.asanyarray(labels).ravel(), name=getattr(labels, "name", None) or None)
