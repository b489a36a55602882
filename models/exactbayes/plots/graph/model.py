"""A PyMC model's variables, and the arrows between them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch, Patch, Rectangle
from matplotlib.textpath import text_to_path

from .. import style
from .layout import Layout, NodeGroup, Parents, lay_out

_MOST_VARIABLES = 60
#: In points: a variable's name, and the smaller print.
_LARGE, _SMALL = 10, 8
#: In inches: a node's height, a plate's margin, and the room for its label.
_HEIGHT, _MARGIN, _FOOT = 0.56, 0.1, 0.14
_BENDS = (0, 0.15, -0.15, 0.3, -0.3, 0.45, -0.45, 0.6, -0.6)


@dataclass(frozen=True)
class _Vertex:
    name: str
    #: Its distribution, or what it is instead.
    caption: str
    plate: str
    is_random: bool
    is_known: bool

    @property
    def width(self) -> float:
        words = max(_inches(self.name, _LARGE), _inches(self.caption, _SMALL))
        return max(0.8, 1.3 * words + 0.2 if self.is_random else words + 0.25)


def plot_model(
    model: Any, *, var_names: str | Sequence[str] | None = None, ax: Axes | None = None
) -> Axes:
    """Draw a PyMC model's graph, with no need for Graphviz.

    An arrow leads to each variable from those that it depends on. Random variables are ellipses
    and the rest are boxes. What is observed is shaded. A plate, the frame around variables that
    are repeated, gives their dimensions and sizes.

    Parameters
    ----------
    model : pymc.Model
        Any model. At most 60 variables are drawn.
    var_names : str or list of str, optional
        Draw only these variables and their ancestors.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, a new figure of the graph's own size.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import exactbayes as eb
    >>> import pymc as pm
    >>> with pm.Model() as model:
    ...     mu = pm.Normal("mu")
    ...     y = pm.Normal("y", mu, observed=[0.3, 1.2, 0.8])
    >>> [text.get_text() for text in eb.plot_model(model).texts]
    ['3', 'mu', 'Normal', 'y', 'Normal']
    """
    nodes, parents = _read(model, [var_names] if isinstance(var_names, str) else var_names)
    groups = _groups(nodes, parents)
    layout = lay_out(parents, {name: node.width for name, node in nodes.items()}, groups)
    ax, scale = _open(ax, layout)

    for group, (left, right) in zip(groups, layout.spans, strict=True):
        if label := nodes[group.names[0]].plate:
            heights = [layout.centres[name][1] for name in group.names]
            bottom = min(heights) - _HEIGHT / 2 - _MARGIN - _FOOT
            size = right - left, max(heights) + _HEIGHT / 2 + _MARGIN - bottom
            look: style.Look = {"fill": False, "edgecolor": style.GREY, "linewidth": 0.8 * scale}
            ax.add_patch(
                FancyBboxPatch((left, bottom), *size, "round,pad=0,rounding_size=0.06", **look)
            )
            # The label takes the corner away from the arrows that leave.
            children = [n for n in nodes if n not in group.names and {*parents[n]} & {*group.names}]
            if sum(layout.centres[n][0] - (left + right) / 2 for n in children) > 0:
                _write(ax, left + 0.06, bottom + 0.11, label, _SMALL * scale, "left")
            else:
                _write(ax, right - 0.06, bottom + 0.11, label, _SMALL * scale, "right")

    shapes = {name: _draw(ax, node, *layout.centres[name], scale) for name, node in nodes.items()}
    for child in parents:
        for parent in parents[child]:
            arrow = FancyArrowPatch(
                layout.centres[parent],
                layout.centres[child],
                patchA=shapes[parent],
                patchB=shapes[child],
                arrowstyle="-|>",
                connectionstyle=f"arc3,rad={_bend(parent, child, nodes, layout)}",
                mutation_scale=11 * scale,
                shrinkA=0,
                shrinkB=1,
                linewidth=scale,
                color="#333333",
            )
            ax.add_patch(arrow)
    return ax


def _read(model: Any, var_names: Sequence[str] | None) -> tuple[dict[str, _Vertex], Parents]:
    import pymc as pm
    from pymc.model_graph import ModelGraph, random_variable_symbol

    from ...graph.internals import printed_name

    style.require("model", model, pm.Model, "a pm.Model")
    graph = ModelGraph(model)
    found = graph.make_compute_graph(var_names)
    # PyMC gives sets. The model's own order makes the picture the same in every run.
    names = [name for name in model.named_vars if name in found]
    if not names:
        raise ValueError("There are no variables to draw.")
    if len(names) > _MOST_VARIABLES:
        raise ValueError(
            f"The graph has {len(names)} variables, and at most {_MOST_VARIABLES} can be drawn. "
            "Choose some with var_names."
        )
    plates = {
        member.var.name: " × ".join(
            f"{dim} ({size})" if dim else str(size)
            for dim, size in zip(plate.dim_info.names, plate.dim_info.lengths, strict=True)
        )
        for plate in graph.get_plates(names)
        for member in plate.variables
    }
    nodes = {}
    for name in names:
        variable = model[name]
        is_random, is_data = variable in model.basic_RVs, variable in model.data_vars
        if is_random:
            caption = printed_name(variable) or random_variable_symbol(variable)
        elif variable in model.potentials:
            caption = "Potential"
        else:
            caption = "Data" if is_data else "Deterministic"
        is_known = is_data or variable in model.observed_RVs
        nodes[name] = _Vertex(name, caption, plates[name], is_random, is_known)
    return nodes, {child: [name for name in names if name in found[child]] for child in names}


def _groups(nodes: dict[str, _Vertex], parents: Parents) -> list[NodeGroup]:
    """Variables of one shape share a plate if an arrow or a child joins them."""
    together = {name: {name} for name in nodes}
    for child in parents:
        family = [child, *parents[child]]
        for plate in {nodes[name].plate for name in family} - {""}:
            joined = set().union(*(together[n] for n in family if nodes[n].plate == plate))
            together |= dict.fromkeys(joined, joined)
    members = dict.fromkeys(tuple(n for n in nodes if n in together[name]) for name in nodes)
    return [
        NodeGroup(names, _MARGIN, _inches(plate, _SMALL))
        if (plate := nodes[names[0]].plate)
        else NodeGroup(names)
        for names in members
    ]


def _open(ax: Axes | None, layout: Layout) -> tuple[Axes, float]:
    """Axes in inches, and the factor by which the graph must shrink to fit in them."""
    heights = [y for _, y in layout.centres.values()]
    left, right = np.min(layout.spans) - 0.4, np.max(layout.spans) + 0.4
    bottom, top = min(heights) - _HEIGHT - 0.05, max(heights) + _HEIGHT - 0.1
    size, is_ours = np.array([right - left, top - bottom]), ax is None
    ax = style.open_axes(ax, *size)
    room = size if is_ours else np.divide(ax.bbox.size, ax.figure.dpi)
    scale = min(1, *(room / size))
    spare_x, spare_y = (room / scale - size) / 2
    ax.set(xlim=(left - spare_x, right + spare_x), ylim=(bottom - spare_y, top + spare_y))
    ax.set_aspect("equal")
    ax.set_axis_off()
    return ax, scale


def _draw(ax: Axes, node: _Vertex, x: float, y: float, scale: float) -> Patch:
    shape = (
        Ellipse((x, y), node.width, _HEIGHT)
        if node.is_random
        else Rectangle((x - node.width / 2, y - 0.4 * _HEIGHT), node.width, 0.8 * _HEIGHT)
    )
    colour = "#d9d9d9" if node.is_known else "white"
    shape.set(
        facecolor=colour, edgecolor="#333333", linewidth=scale, label=f"_{node.name}", zorder=2
    )
    _write(ax, x, y + 0.08, node.name, _LARGE * scale)
    _write(ax, x, y - 0.1, node.caption, _SMALL * scale)
    return ax.add_patch(shape)


def _write(ax: Axes, x: float, y: float, words: str, size: float, align: str = "center") -> None:
    text = ax.text(x, y, style.text(words), size=size, color="black", ha=align, va="center")
    if align != "center":  # a plate's label, which an arrow may have to cross
        text.set_bbox({"facecolor": "white", "linewidth": 0, "pad": 0.5})


def _inches(words: str, size: float) -> float:
    font = FontProperties(size=size)
    return text_to_path.get_text_width_height_descent(words, font, ismath=False)[0] / 72


def _bend(parent: str, child: str, nodes: dict[str, _Vertex], layout: Layout) -> float:
    """The gentlest curve that passes behind no other node, or else the one that is least hidden."""
    start, end = complex(*layout.centres[parent]), complex(*layout.centres[child])
    t = np.linspace(0, 1, 50)
    others = [(*layout.centres[n], nodes[n].width) for n in nodes if n not in (parent, child)]

    def hidden(bend: float) -> int:
        path = start + (end - start) * (t - 2j * bend * t * (1 - t))  # Matplotlib's "arc3"
        return sum(
            np.sum((abs(path.real - x) < width / 2 + 0.03) & (abs(path.imag - y) < _HEIGHT / 2))
            for x, y, width in others
        )

    return min(_BENDS, key=hidden)
