"""One call's share of an axes, so that a later call takes another colour and other names."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from matplotlib.artist import Artist
from matplotlib.axes import Axes

from . import style


class Layer(Artist):
    """It is an invisible artist, so that the axes remember it until they are cleared."""

    def __init__(self, ax: Axes, label: str | None = None) -> None:
        super().__init__()
        layers = [artist for artist in ax.artists if isinstance(artist, Layer)]
        self.turn = len(layers)
        #: The layers of the same kind that were drawn before.
        self.earlier: list[Any] = [layer for layer in layers if type(layer) is type(self)]
        self.title = None if label is None else style.text(label)
        self.colour = style.COLOURS[self.turn % len(style.COLOURS)]
        self.dashes = style.DASHES[self.turn % len(style.DASHES)]
        self.marker = style.MARKERS[self.turn % len(style.MARKERS)]
        self._taken = [name.partition(" (")[0] for name in ax.get_legend_handles_labels()[1]]
        self.set(visible=False, in_layout=False)
        ax.add_artist(self)

    def name(self, part: str) -> str:
        """What the legend calls a part of this layer, such as its band."""
        if self.title is not None:
            return style.in_legend(f"{self.title}: {part}")
        part = style.in_legend(part)
        return f"{part} ({self.turn + 1})" if part in self._taken else part

    def main_name(self, default: str) -> str:
        return self.name(default) if self.title is None else style.in_legend(self.title)

    def accent(self, colour: str) -> str:
        """A second colour for the first plot on the axes, unless its label says more will come."""
        return colour if self.turn == 0 and self.title is None else self.colour


@contextmanager
def only_in_view(ax: Axes, view: style.Span) -> Iterator[None]:
    """What is drawn within may run far to either side, but the x axis makes room only for ``view``.

    So a curve is there already when a later plot widens the axes.
    """
    before, lowest, highest = ax.dataLim.intervalx.copy(), *view
    yield
    ax.dataLim.intervalx = min(before[0], lowest), max(before[1], highest)
    ax.autoscale_view()
