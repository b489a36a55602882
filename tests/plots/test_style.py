"""What every plot promises."""

import matplotlib.pyplot as plt
import pandas as pd
import pytest
from matplotlib.cbook import is_math_text
from matplotlib.lines import Line2D
from matplotlib.text import Text
from scipy import stats

import exactbayes as eb

NAME = r"$\oops$ <b>"
Y = pd.Series([1.2, 0.4, 2.1, 0.4, 7.0], name=NAME)
PRIOR = eb.NormalMean(mean=0, sd=2, noise_sd=1)
PROCESS = eb.DirichletProcess(concentration=2, base=stats.norm(0, 3)).update(Y)
TWO_COLUMNS = eb.DiagonalNormalGamma.for_data(pd.DataFrame({NAME: Y, "other": Y**2}))


def from_the_prior(y, random_seed):
    return TWO_COLUMNS.draw(20, chains=1, random_seed=random_seed)


def two_column_mixture():
    table = pd.DataFrame({NAME: Y, "other": Y**2})
    base = eb.NormalInverseWishart.for_data(table, df=5)
    return eb.DPMixture(concentration=1, base=base).update(table)


SUBJECTS = {
    "plot_base": lambda fit: PROCESS,
    "plot_calibration": lambda fit: eb.calibrate(
        TWO_COLUMNS, 2, from_the_prior, simulations=5, random_seed=1
    ),
    "plot_cdf_band": lambda fit: PROCESS,
    "plot_check": lambda fit: eb.check({NAME: [[0.1, 0.5, 0.2, 0.9]]}, {NAME: stats.norm()}),
    "plot_conditional": lambda fit: two_column_mixture(),
    "plot_density": lambda fit: eb.KernelDensity(Y),
    "plot_learning_path": lambda fit: eb.learning_path(PRIOR, Y),
    "plot_measure": lambda fit: PROCESS.sample_measure(random_seed=1),
    "plot_n_clusters": lambda fit: fit,
    "plot_partition": lambda fit: fit,
    "plot_posterior": lambda fit: PRIOR.update(Y),
    "plot_regression": lambda fit: eb.LinearRegression.flat().update(Y, X={NAME: Y**2}),
    "plot_row_summary": lambda fit: fit,
    "plot_seating": lambda fit: [NAME, "b", NAME],
    "plot_similarity": lambda fit: fit,
    "plot_student_t_weights": lambda fit: eb.StudentT(df=4, base=PRIOR).update(Y),
}


#: A matrix fills its axes.
NO_OVERLAY = {"plot_similarity"}


def test_every_plot_is_covered_here():
    # A model's graph has no axes to name and no legend. It has tests of its own.
    assert {*SUBJECTS, "plot_model"} == {name for name in eb.__all__ if name.startswith("plot_")}


@pytest.mark.parametrize("name", SUBJECTS)
def test_it_draws_on_the_axes_given_and_leaves_all_else_alone(name, galaxy_fit, monkeypatch):
    monkeypatch.setattr(plt, "show", lambda: pytest.fail("show was called"))
    figure, (ax, other) = plt.subplots(2, dpi=30)
    settings = dict(plt.rcParams)

    assert getattr(eb, name)(SUBJECTS[name](galaxy_fit), ax=ax) is ax
    figure.canvas.draw()

    assert ax.has_data()
    assert ax.get_xlabel()
    assert not other.has_data()
    assert plt.get_fignums() == [figure.number]
    assert dict(plt.rcParams) == settings
    texts = [text.get_text() for text in ax.findobj(Text)]
    if name not in ("plot_measure", "plot_n_clusters"):
        assert any("<b>" in text for text in texts)
    assert not any(is_math_text(text) for text in texts if "<b>" in text)


@pytest.mark.parametrize("name", SUBJECTS)
def test_a_wrong_subject_is_named_and_leaves_no_figure(name):
    wrong = "abc" if name == "plot_seating" else Y
    with pytest.raises(TypeError, match=r"must be .*got (Series|'abc')"):
        getattr(eb, name)(wrong)
    assert plt.get_fignums() == []


@pytest.mark.parametrize("label", [None, "$B$"])
@pytest.mark.parametrize("name", sorted(set(SUBJECTS) - NO_OVERLAY))
def test_a_second_plot_has_its_own_colour_and_names(name, label, galaxy_fit):
    plot, subject = getattr(eb, name), SUBJECTS[name](galaxy_fit)
    ax = plot(subject)
    first = set(ax.get_legend_handles_labels()[0])
    plot(subject, label=label, ax=ax)
    names = [text.get_text() for text in ax.get_legend().get_texts()]
    assert len(set(names)) == len(names) > len(first)
    assert any(r"\$B\$" in name for name in names) == bool(label)
    added = [line for line in ax.get_legend_handles_labels()[0] if line not in first]
    colours = {line.get_color() for line in added if isinstance(line, Line2D)}
    assert colours
    assert "#0072b2" not in colours or name == "plot_partition"


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(set(SUBJECTS) - NO_OVERLAY))
def test_a_label_that_starts_with_an_underscore_is_in_the_legend(name, galaxy_fit):
    plot, subject = getattr(eb, name), SUBJECTS[name](galaxy_fit)
    plain, marked = (
        [text.get_text() for text in plot(subject, label=label).get_legend().get_texts()]
        for label in ("@b", "_b")
    )
    assert marked == [text.replace("@", "_") for text in plain] != plain


def test_so_is_a_category_and_both_outlast_a_later_plot():
    y = pd.DataFrame({"x": [0.1, 0.5, 2.0], "kind": ["_a", "b", "_a"]})
    exact = eb.DPMixture(concentration=1, base=eb.Independent.for_data(y)).update(y)
    ax = eb.plot_posterior(PRIOR, ax=eb.plot_conditional(exact, "kind", "x"), label="_c")
    assert {"_a", "b", "_c"} <= {text.get_text() for text in ax.get_legend().get_texts()}


def test_cleared_axes_start_again():
    ax = eb.plot_cdf_band(PROCESS)
    ax.clear()
    assert eb.plot_cdf_band(PROCESS, ax=ax).lines[0].get_color() == "#0072b2"


def test_unknowns_are_named_with_their_meaning():
    path = eb.learning_path(eb.GammaPoisson(shape=1, rate=1), {"count": [1, 2]})
    assert eb.plot_learning_path(path).get_ylabel() == "lam (Poisson rate)"


def test_several_axes_are_refused():
    with pytest.raises(TypeError, match="ax must be one Matplotlib Axes, got ndarray"):
        eb.plot_posterior(PRIOR, ax=plt.subplots(2)[1])
