"""``plot_posterior`` of a vector, and of a solution's marginals."""

import numpy as np
import pymc as pm
import pytest
import xarray as xr
from scipy import stats

import exactbayes as eb
from exactbayes.solver.solve import solve_lazily

MEANS, SITES = np.array([0.0, 5.0, 2.0]), ["north", "south", "west"]


@pytest.fixture(scope="module")
def model():
    with pm.Model(coords={"site": SITES}) as model:
        pm.Normal("y", pm.Normal("b", MEANS, 2**0.5, dims="site"), 2**0.5, observed=MEANS)
        pm.Normal("z", pm.Normal("s"), observed=0)
    return model


@pytest.fixture(scope="module")
def solution(model):
    return solve_lazily(model, random_seed=0)


def ends(ax, k):
    """Of the k-th set of bars."""
    return np.array(ax.collections[k].get_segments())[..., 0].T


def test_a_vector_is_a_forest_beside_its_draws_and_prior(solution, drawn, rng):
    values = rng.normal(MEANS, 2, (2, 500, 3))
    shuffled = xr.DataArray(values, {"site": SITES}, ("chain", "draw", "site"))[..., ::-1]
    ax = eb.plot_posterior(solution, "b", draws={"b": shuffled}, prior={"b": stats.norm(0, 1e3)})
    assert [x.get_text() for x in ax.get_yticklabels()] == [f"b[{site}]" for site in SITES]
    np.testing.assert_allclose(drawn(ax, "exact posterior").get_xdata(), MEANS, atol=1e-4)
    np.testing.assert_allclose(ends(ax, 0), stats.norm(MEANS).interval(0.95), atol=1e-4)
    np.testing.assert_allclose(ends(ax, 1), stats.norm(MEANS).interval(0.5), atol=1e-4)
    np.testing.assert_allclose(
        (values[:, :, None] <= ends(ax, 3)).mean((0, 1)).T, [[0.25, 0.75]] * 3
    )
    np.testing.assert_allclose(ends(ax, 4)[:, 0], stats.norm(0, 1e3).interval(0.95))
    assert np.ptp(ax.get_xlim()) < 20


def test_forests_share_axes_only_if_they_share_rows(solution, drawn):
    ax = eb.plot_posterior(solution.marginals()["b"][["west", "north"]], label="first")
    np.testing.assert_allclose(drawn(ax, "first").get_data(), [[2, 0], [0, 1]], atol=1e-4)
    eb.plot_posterior(solution.marginals()["b"][::-2], label="second", ax=ax)
    assert 0 < drawn(ax, "second").get_ydata()[0] < 0.5
    with pytest.raises(ValueError, match="a forest of other elements"):
        eb.plot_posterior(solution, "b", ax=ax)


def test_any_answer_has_a_forest(drawn):
    ax = eb.plot_posterior({"b": stats.norm(MEANS)}, "b")
    np.testing.assert_allclose(drawn(ax, "exact posterior").get_xdata(), MEANS)
    y = eb.datasets.faithful()
    exact = eb.NormalInverseWishart.for_data(y).update(y)
    ax = eb.plot_posterior(exact, "cov", draws=exact.draw(100, random_seed=0))
    medians = stats.invgamma((exact.df - 1) / 2, scale=np.diag(exact.scale) / 2).median()
    np.testing.assert_allclose(drawn(ax, "exact posterior").get_xdata(), medians)


def test_an_element_or_an_expression_is_a_curve_over_its_draws(model, solution, drawn, rng):
    b, draws = model["b"], {"b": rng.normal(MEANS, 1, (2, 200, 3))}
    south, west = draws["b"][..., 1], draws["b"][..., 2]
    for marginal, name, law, values in [
        (solution.marginals()["b"]["south"], "b[south]", stats.norm(5), south),
        (solution.marginal(b[1] - b[2]), "b[1] - b[2]", stats.norm(3, 2**0.5), south - west),
    ]:
        ax = eb.plot_posterior(marginal, draws=draws)
        x, heights = drawn(ax, "exact posterior").get_data()
        np.testing.assert_allclose(heights, law.pdf(x), atol=1e-4)
        heights, edges, _ = drawn(ax, "draws").get_data()
        np.testing.assert_allclose(heights, np.histogram(values, edges, density=True)[0])
        assert ax.get_xlabel() == name


def test_refusals(model, solution):
    with pytest.raises(ValueError, match="takes no var_name"):
        eb.plot_posterior(solution.marginal("b"), "b[north]")
    with pytest.raises(ValueError, match=r"hold \['b'\], but not s"):
        eb.plot_posterior(
            solution.marginal(model["b"] + model["s"]), draws={"b": np.ones((1, 2, 3))}
        )
