"""Immutable values that compare by content and print readably: the base of every prior."""

import copy
from dataclasses import dataclass, fields
from html import escape
from typing import Any

import numpy as np
from scipy import stats

#: SciPy's class for a distribution that is given by a table of values.
_FROM_TABLE = type(stats.rv_discrete(values=([0], [1])))


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Value:
    """Subclasses are dataclasses with these same options. Only printed fields are compared."""

    def _fields(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self) if field.repr}

    def _set(self, **values: Any) -> None:
        """Store checked values. For ``__post_init__`` and ``with_fields`` alone."""
        for name, value in values.items():
            if isinstance(value, np.ndarray) and value.ndim > 0:
                value = value.view()
                value.flags.writeable = False
            elif isinstance(value, np.ndarray | np.generic):
                value = value.item()
            object.__setattr__(self, name, value)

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


def fields_of(value: Value) -> dict[str, Any]:
    """The fields that are printed and compared, by name: a prior's hyperparameters."""
    return value._fields()


def with_fields[V: Value](value: V, **changes: Any) -> V:
    """A copy with some fields changed, and not checked again."""
    changed = copy.copy(value)
    changed._set(**changes)
    return changed


def show(value: Any) -> str:
    """A hyperparameter as one would type it."""
    if isinstance(value, np.ndarray | np.generic) and value.ndim == 0:
        value = value.item()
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
        return _frozen_content(value)
    return value


def _frozen_content(frozen: Any) -> Any:
    """A frozen distribution's parameters, where they are known to be all that there is to it.

    A user's own class may hold any state, so there the frozen object equals only itself.
    """
    dist, kind = frozen.dist, type(frozen.dist)
    named = kind is type(getattr(stats, str(dist.name), None))
    if not (named or kind is _FROM_TABLE or is_ours(kind)):
        return frozen
    keywords = sorted(frozen.kwds)
    tables = (getattr(dist, name, ()) for name in ("xk", "pk"))
    arguments = (dist.a, dist.b, *frozen.args, *(frozen.kwds[name] for name in keywords), *tables)
    return kind, tuple(keywords), *map(_content, arguments)


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == __name__.partition(".")[0]
