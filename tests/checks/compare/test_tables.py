"""Draws as Stan, JAGS, NumPyro and pm.fit give them. Each must be read as the plain arrays are."""

from functools import partial

import numpy as np
import pandas as pd
import polars as pl
import pymc as pm
import pytest
import xarray as xr
from numpy.testing import assert_array_equal
from scipy import stats

import exactbayes as eb
from exactbayes.checks.compare.answers.forms import answer_for
from exactbayes.checks.compare.reading import match
from exactbayes.checks.compare.variables import ModelVariables
from uncompiled import uncompiled

check = partial(eb.check, false_alarm=0.001)
CHAINS, DRAWS = 3, 150
#: Every element has a mean of its own, and a[10] comes before a[2] as text.
MEANS = {"mu": np.array(0.5), "a": np.arange(11.0), "w": np.arange(6.0).reshape(2, 3)}
EXACT = {name: stats.norm(mean) for name, mean in MEANS.items()}
_rng = np.random.default_rng(1)
ARRAYS = {name: _rng.normal(m, 1, (CHAINS, DRAWS, *m.shape)) for name, m in MEANS.items()}
FLAT = {name: values.reshape(-1, *values.shape[2:]) for name, values in ARRAYS.items()}


def elements(arrays, form="{}[{}]", between=",", first=1):
    """In Stan's order, with the first index fastest."""
    named = {}
    for name, values in arrays.items():
        for at in sorted(np.ndindex(MEANS[name].shape), key=lambda at: at[::-1]):
            index = between.join(str(i + first) for i in at)
            named[form.format(name, index) if at else name] = values[..., *at]
    return named


def table(chain="chain__", order="iter__", **naming):
    chains, iterations = np.indices((CHAINS, DRAWS)).reshape(2, -1) + 1
    place = {chain: chains, order: iterations}
    return pd.DataFrame(elements(FLAT, **naming) | {k: v for k, v in place.items() if k})


def shuffled(frame):
    return frame.sample(frac=1, random_state=1).sort_index(axis=1).reset_index(drop=True)


class DeviceArray:
    """Like JAX's, it is no NumPy array but becomes one."""

    def __init__(self, values):
        self._values, self.shape, self.ndim = values, values.shape, values.ndim

    def __array__(self, dtype=None, copy=None):
        return self._values


def read(draws, exact=EXACT, **keywords):
    answer = answer_for(exact, draws)
    matched = match(draws, answer, **keywords)
    return answer.read(matched.found, matched.chosen), matched


IN_CHAINS = {
    "CmdStanPy": shuffled(table().assign(lp__=np.nan, draw__=range(CHAINS * DRAWS))),
    "Stan's files": shuffled(table("chain", "draw", form="{}.{}", between=".")),
    "R's posterior": shuffled(table(".chain", ".iteration", between=", ")),
    "R's posterior, by draw": shuffled(table(".chain", None).assign(**{".draw": range(450)})),
    "read by R": table(form="{}.{}.", between="."),
    "JAGS": table("Chain", "Iteration").assign(deviance=3.5, Chain=np.repeat([*"abc"], DRAWS)),
    "from zero": table(first=0),
    "in the index": shuffled(table("chain", "draw")).set_index(["draw", "chain"]),
    "order in the index": table(order=None).sort_values("mu"),
    "interleaved": table().sort_values("iter__").drop(columns="iter__").reset_index(drop=True),
    "the count starts again": table(chain=None),
    "nullable": table().convert_dtypes(),
    "Polars": pl.from_dict(shuffled(table()).to_dict("list")),
    "dict of columns": shuffled(table()).to_dict("list"),
    "dict of elements": dict(sorted(elements(ARRAYS).items())),
    "Dataset of elements": xr.Dataset(
        {name: (("draw", "chain"), each.T) for name, each in elements(ARRAYS).items()}
    ),
    "NumPyro": {name: DeviceArray(values) for name, values in ARRAYS.items()},
    "beside a value for each chain": ARRAYS | {"step_size": np.ones(CHAINS)},
}
IN_ONE_RUN = {
    "table": table(None, None),
    "table by draw": shuffled(table(None, None).assign(**{".draw": range(450)})),
    "dict of elements": elements(FLAT),
    "NumPyro": {name: DeviceArray(values) for name, values in FLAT.items()},
}


@pytest.mark.parametrize("draws", IN_CHAINS.values(), ids=IN_CHAINS)
def test_every_value_finds_its_chain_its_draw_and_its_element(draws):
    arrays, matched = read(draws)
    for name, values in ARRAYS.items():
        assert_array_equal(arrays[name], values)
    assert not matched.coverage.doubts
    assert "cannot be told apart" not in str(matched.notes)


@pytest.mark.parametrize("draws", IN_ONE_RUN.values(), ids=IN_ONE_RUN)
def test_draws_without_chains_are_one_chain_and_the_report_says_so(draws):
    arrays, matched = read(draws)
    for name, values in FLAT.items():
        assert_array_equal(arrays[name], values[None])
    assert "cannot be told apart" in matched.notes[0]


def test_a_table_passes_and_fails_as_its_arrays_do():
    right = table(order=None).assign(divergent__=np.arange(450) < 2)
    exact = {"mu": EXACT["mu"], "w": EXACT["w"]}
    report = check(right, exact)
    assert report.table.equals(check(ARRAYS, exact).table)
    assert "The sampler reported 2 divergences." in report.notes
    assert "taken to be in the order drawn" in repr(report)
    swapped = right.rename(columns={"w[1,2]": "w[2,1]", "w[2,1]": "w[1,2]"})
    assert {finding[:7] for finding in check(swapped, exact).findings} == {"w[0, 1]", "w[1, 0]"}


def test_elements_that_are_all_wrong_fail_against_a_model(rng):
    with pm.Model() as model:
        pm.Normal("a", shape=2), pm.Normal("b")
    exact = eb.solve(model, random_seed=1)
    right = dict(zip(["a[1]", "a[2]", "b"], rng.normal(size=(3, 4, 200)), strict=True))
    check(right, exact).assert_passed()
    wrong = right | {name: right[name] + 5 for name in ("a[1]", "a[2]")}
    assert check(wrong, exact).verdict == "fail"
    del wrong["a[1]"]
    assert "give every one" in check(wrong, exact).findings[0]


def test_a_models_shapes_are_known_without_solving_it():
    with pm.Model(coords={"row": ["p", "q"], "column": [7, 8, 9]}) as model:
        mu, a = pm.Flat("mu"), pm.Flat("a", shape=11)
        pm.Normal("w", dims=("row", "column"))
        pm.Deterministic("large", (a * mu)[:, None] * a)
    expected = ModelVariables(model)
    assert expected.by_default() == ["mu", "a", "w"]
    assert expected.axes("w") == {"row": ("p", "q"), "column": (7, 8, 9)}
    matched = match(FLAT, expected)
    assert_array_equal(expected.read(matched.found, ["w"])["w"], FLAT["w"][None])


def test_the_answers_shape_tells_draws_from_chains(rng):
    square = rng.normal(size=(60, 60))
    assert read({"x": square}, {"x": stats.norm(np.zeros(60))})[0]["x"].shape == (1, 60, 60)
    scalar = eb.NormalMean(mean=0, sd=1, noise_sd=1)
    assert read({"mu": square}, scalar)[0]["mu"].shape == (60, 60)
    assert "order (chain, draw)" in check({"mu": rng.normal(size=(500, 4))}, scalar).findings[0]


def test_where_any_shape_would_do_the_other_variables_decide():
    exact = {"mu": stats.norm(), "a": stats.norm()}
    assert read(FLAT, exact)[0]["a"].shape == (1, 450, 11)
    with pytest.raises(ValueError, match="may be 450 draws, or 450 chains of 11"):
        check({"a": FLAT["a"]}, exact)


def test_a_name_that_looks_like_an_element_may_be_a_scalar():
    draws = table().rename(columns={"mu": "beta.1"})
    arrays, matched = read(draws, {"beta.1": EXACT["mu"]})
    assert_array_equal(arrays["beta.1"], ARRAYS["mu"])
    arrays, matched = read(
        draws, {"b": EXACT["w"], "c": stats.norm()}, names={"w": "b", "a[3]": "c"}
    )
    assert_array_equal(arrays["b"], ARRAYS["w"])
    assert_array_equal(arrays["c"], ARRAYS["a"][..., 2])
    assert not matched.coverage.doubts
    hint = read(draws, {"b": EXACT["w"], "a": EXACT["a"]})[1].coverage.doubts[0]
    assert 'names={"w": "b"}' in hint


def test_a_variable_may_have_the_name_of_a_counter():
    arrays, _ = read(table(order=None).rename(columns={"mu": "draw"}), {"draw": EXACT["mu"]})
    assert_array_equal(arrays["draw"], ARRAYS["mu"])


def test_jags_gives_no_index_to_a_vector_of_one():
    for draws, chains in ((table(), CHAINS), (table(None, None), 1)):
        arrays, _ = read(draws, {"mu": stats.norm([0.5])})
        assert_array_equal(arrays["mu"], ARRAYS["mu"].reshape(chains, -1, 1))


@pytest.mark.parametrize("reference", [table().assign(lp__=1), FLAT], ids=["table", "NumPyro"])
def test_reference_draws_take_the_same_forms(reference):
    arrays, matched = read(table().assign(lp__=2), reference)
    assert {name: each.shape for name, each in arrays.items()} == {
        name: each.shape for name, each in ARRAYS.items()
    }
    assert not matched.coverage.left_out


@pytest.mark.parametrize("draws", [table(), {"w": FLAT["w"]}], ids=["table", "NumPyro"])
def test_a_plot_takes_the_same_forms(draws):
    import matplotlib.pyplot as plt

    plain, other = (eb.plot_posterior(EXACT, "w[1, 0]", draws=each) for each in (ARRAYS, draws))
    assert_array_equal(*(ax.patches[0].get_path().vertices for ax in (plain, other)))
    plt.close("all")


@pytest.mark.parametrize(
    ("draws", "message"),
    [
        (table().iloc[:-1], r"differ in length: \[150, 150, 149\]"),
        (pd.concat([table(), table()]), "several rows with the same 'chain__' and 'iter__'"),
        (shuffled(table(chain=None)), "does not say which chain"),
        (table().assign(chain__=np.nan), "missing values in its column 'chain__'"),
        (pd.concat([table(), table()["mu"]], axis=1), "two columns named 'mu'"),
        (table().assign(**{".log_weight": 0}), "have weights"),
        (table().drop(columns="a[11]"), r"needs \(chain, draw, 11\)"),
        (table().assign(mu="n/a"), "mu must be real numbers"),
        (table().assign(mu=pd.array([None] * 450, "Float64")), "mu has missing"),
        (table().iloc[:0], "has no rows"),
        (ARRAYS | {"w": FLAT["w"]}, "differ in their numbers of chains"),
    ],
)
def test_what_cannot_be_read_is_an_error_that_names_the_cause(draws, message):
    with pytest.raises((TypeError, ValueError), match=message):
        check(draws, EXACT)


@pytest.mark.slow
@uncompiled
def test_a_variational_fit_is_drawn_from_with_a_fixed_seed():
    """A mean-field fit that starts at the posterior is right until it is moved."""
    with pm.Model() as model:
        pm.Normal("a", [1, 5], 2)
        fit = pm.MeanField(start={"a": np.array([1.0, 5.0])}, start_sigma={"a": np.full(2, 2.0)})
    exact = eb.solve(model, random_seed=1)
    with pm.Model():
        report = check(fit, exact)
    report.assert_passed()
    assert report.title.startswith("4 chains of 1000 draws")
    assert report.table.equals(check(fit, exact).table)
    fit.params[0].set_value(np.array([1.0, 5.3]))
    assert check(fit, exact).findings[0].startswith("a[1]: the mean is too high")
