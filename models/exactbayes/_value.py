"""Immutable values that compare by content and print readably: the base of every prior."""

import copy
from dataclasses import dataclass, fields
from html import escape
from typing import Any, Self

import numpy as np


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Value:
    """Subclasses are dataclasses with these same options. Only printed fields are compared."""

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    def _set(self, **values: Any) -> None:
        """Store checked values. For ``__post_init__`` alone."""
        for name, value in values.items():
            if isinstance(value, np.ndarray) and value.ndim > 0:
                value = value.view()
                value.flags.writeable = False
            elif isinstance(value, np.ndarray | np.generic):
                value = value.item()
            object.__setattr__(self, name, value)

    def _replace(self, **values: Any) -> Self:
        """A copy with some fields changed, and not checked again."""
        changed = copy.copy(self)
        changed._set(**values)
        return changed

    def _key(self) -> tuple[Any, ...]:
        return type(self), *map(_content, self._fields().values())

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Value) and self._key() == other._key()

    def __hash__(self) -> int:
        return hash(self._key())

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={show(value)}" for name, value in self._fields().items())
        return f"{type(self).__name__}({arguments})"

    def _repr_html_(self) -> str:
        return f"<p><code>{escape(repr(self))}</code></p>"


def show(value: Any) -> str:
    """A hyperparameter as one would type it."""
    if isinstance(value, float):
        return f"{value:.6g}" if abs(value) < 1e5 else f"{value:.12g}"
    if isinstance(value, np.ndarray):
        items = [show(item) for item in (value[:12] if value.ndim > 1 else value[:12].tolist())]
        return f"[{', '.join(items + ['...'] * (len(value) > 12))}]"
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        keywords = (f"{name}={show(item)}" for name, item in value.kwds.items())
        return f"{value.dist.name}({', '.join([*map(show, value.args), *keywords])})"
    return repr(value)


def _content(value: Any) -> Any:
    if isinstance(value, np.ndarray | list | tuple):
        return np.shape(value), tuple(np.ravel(value).tolist())
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        # A frozen SciPy distribution, which may be one made from a table of values.
        tabulated = [getattr(value.dist, name, ()) for name in ("xk", "pk")]
        keywords = sorted(value.kwds)
        arguments = (*value.args, *(value.kwds[name] for name in keywords), *tabulated)
        return type(value.dist), tuple(keywords), *map(_content, arguments)
    return value
