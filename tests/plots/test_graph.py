from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
import pytest
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.cbook import is_math_text
from matplotlib.patches import Ellipse, FancyArrowPatch, FancyBboxPatch

import exactbayes as eb
from exactbayes.plots.graph.layout import NodeGroup, lay_out

NAME = r"$\oops$ <b>"


@pytest.fixture(scope="module")
def schools():
    with pm.Model(coords={"school": range(8)}) as model:
        mu, tau = pm.Normal("mu"), pm.HalfCauchy(NAME, 5)
        theta = pm.Deterministic("theta", mu + tau * pm.Normal("z", dims="school"), dims="school")
        pm.Normal(
            "y", theta, pm.Data("se", np.ones(8), dims="school"), observed=np.ones(8), dims="school"
        )
        pm.Potential("penalty", -(mu**2))
    return model


def nodes_in(ax):
    return {patch.get_label()[1:]: patch for patch in ax.patches if patch.get_zorder() == 2}


def arrows_in(ax):
    """Each arrow's line as it is drawn, in pixels."""
    arrows = [patch for patch in ax.patches if isinstance(patch, FancyArrowPatch)]
    return [
        ax.transData.transform(arrow.get_path().to_polygons(closed_only=False)[0])
        for arrow in arrows
    ]


def test_it_shows_what_the_model_says(schools):
    ax = eb.plot_model(schools)
    ax.figure.canvas.draw()
    nodes = nodes_in(ax)
    boxes = {name: node.get_window_extent() for name, node in nodes.items()}

    def nearest(point):
        return next(name for name, box in boxes.items() if box.padded(12).contains(*point))

    assert {(nearest(line[0]), nearest(line[-1])) for line in arrows_in(ax)} == {
        ("mu", "theta"), (NAME, "theta"), ("z", "theta"), ("theta", "y"), ("se", "y"),
        ("mu", "penalty"),
    }  # fmt: skip
    assert {n for n in nodes if nodes[n].get_facecolor()[0] < 1} == {"y", "se"}
    assert {n for n in nodes if isinstance(nodes[n], Ellipse)} == {"mu", NAME, "z", "y"}
    (plate,) = (p.get_window_extent() for p in ax.patches if isinstance(p, FancyBboxPatch))
    assert {n for n in nodes if plate.overlaps(boxes[n])} == {"z", "theta", "se", "y"}
    texts = [text.get_text() for text in ax.texts]
    assert {"school (8)", "HalfCauchy", "Potential", "Data", "Deterministic"} <= set(texts)
    assert not any(map(is_math_text, texts))


def test_names_fit_their_nodes_in_small_axes(schools):
    figure, (ax, other) = plt.subplots(1, 2, figsize=(4, 2))
    assert eb.plot_model(schools, ax=ax) is ax
    figure.canvas.draw()
    name = next(text for text in ax.texts if "<b>" in text.get_text())
    assert name.get_window_extent().width < nodes_in(ax)[NAME].get_window_extent().width
    assert plt.get_fignums() == [figure.number]
    assert not other.has_data()


def test_an_arrow_goes_round_a_node_in_its_way():
    with pm.Model() as model:
        a = pm.Normal("a")
        pm.Normal("c", a + pm.Normal("b", a))
    ax = eb.plot_model(model)
    ax.figure.canvas.draw()
    longest = max(arrows_in(ax), key=lambda line: np.ptp(line[:, 1]))
    middle = nodes_in(ax)["b"].get_window_extent()
    assert longest[:, 0].min() < middle.x0 or longest[:, 0].max() > middle.x1


def test_var_names_keeps_their_ancestors(schools):
    assert set(nodes_in(eb.plot_model(schools, var_names="theta"))) == {"mu", NAME, "z", "theta"}


def test_what_cannot_be_drawn_is_refused_and_leaves_no_figure(schools):
    with pm.Model() as large:
        for index in range(61):
            pm.Data(f"x{index}", 0.0)
    with pytest.raises(TypeError, match=r"model must be a pm\.Model; got list"):
        eb.plot_model([])
    with pytest.raises(ValueError, match="no variables"):
        eb.plot_model(pm.Model())
    with pytest.raises(ValueError, match="nu is not in this model"):
        eb.plot_model(schools, var_names=["nu"])
    with pytest.raises(ValueError, match=r"61 variables.*var_names"):
        eb.plot_model(large)
    assert plt.get_fignums() == []


@given(st.integers(1, 14), st.integers(0, 1000))
def test_parents_are_above_and_nothing_overlaps(size, seed):
    rng = np.random.default_rng(seed)
    names = [str(index) for index in range(size)]
    parents = {name: [p for p in names[:i] if rng.random() < 0.25] for i, name in enumerate(names)}
    widths = dict(zip(names, rng.uniform(0.5, 3, size), strict=True))
    labels = rng.integers(size, size=size)
    groups = [NodeGroup([n for n in names if labels[int(n)] == k], 0.1) for k in np.unique(labels)]

    layout = lay_out(parents, widths, groups)

    x, y = ({name: centre[axis] for name, centre in layout.centres.items()} for axis in (0, 1))
    assert all(y[parent] > y[child] for child in names for parent in parents[child])
    for a, b in combinations(names, 2):
        assert y[a] != y[b] or abs(x[a] - x[b]) > (widths[a] + widths[b]) / 2
    for group, (left, right) in zip(groups, layout.spans, strict=True):
        heights = [y[name] for name in group.names]
        level = [name for name in names if min(heights) <= y[name] <= max(heights)]
        inside = {n for n in level if left - widths[n] / 2 < x[n] < right + widths[n] / 2}
        assert inside == set(group.names)
