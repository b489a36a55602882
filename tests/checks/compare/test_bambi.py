"""Bambi's models and draws. A right fit fails each check with a chance of at most 1e-3."""

import pickle
from functools import partial

import arviz as az
import bambi as bmb
import numpy as np
import pandas as pd
import pymc as pm
import pytest
from numpy.testing import assert_allclose

import exactbayes as eb
from exactbayes.checks.compare.reading import match
from exactbayes.checks.compare.variables import ModelVariables
from exactbayes.graph.node import Program
from exactbayes.graph.reading.bambi import as_pymc
from exactbayes.graph.reading.model import ModelGraph, log_density
from uncompiled import uncompiled

pytestmark = pytest.mark.filterwarnings("ignore:The intercept is omitted")
check = partial(eb.check, false_alarm=0.001)
BY_BAMBI = {"inference_library": "pymc", "modeling_interface": "bambi"}
ROW = np.arange(36)
DATA = pd.DataFrame(
    {"x": np.linspace(1, 5, 36), "g": np.array([*"abcd"])[ROW % 4], "f": np.repeat([*"pqr"], 12)}
).assign(
    y=lambda d: 1 + 2 * d.x + np.sin(7 * d.x) + ROW % 4,
    count=ROW % 5,
    trials=6,
    event=ROW % 5 % 2,
    share=(ROW % 5 + 1) / 7,
    grade=np.array([*"ABC"])[ROW % 5 % 3],
)


def known_noise(**keywords):
    priors = {name: bmb.Prior("Normal", mu=1, sigma=3) for name in ("Intercept", "x")}
    return bmb.Model("y ~ x", DATA, priors=priors | {"sigma": 1.5}, **keywords)


def by_formula(y=DATA.y, centre=3, shape=(4, 500), random_seed=1):
    """Draws of ``known_noise``, with the intercept as Bambi's PyMC model has it."""
    design = np.column_stack([np.ones(36), DATA.x - centre])
    cov = np.linalg.inv(design.T @ design / 1.5**2 + np.eye(2) / 9)
    mean = cov @ (design.T @ y / 1.5**2 + 1 / 9)
    drawn = np.random.default_rng(random_seed).multivariate_normal(mean, cov, shape)
    return {"Intercept": drawn[..., 0], "x": drawn[..., 1]}


def uncentred(draws):
    return draws | {"Intercept": draws["Intercept"] - 3 * draws["x"]}


def tree(draws, attrs=BY_BAMBI):
    idata = az.from_dict({"posterior": draws}, coords={"__obs__": ROW}, dims={"mu": ["__obs__"]})
    idata["posterior"].attrs = attrs
    return idata


CENTRED = by_formula()
PLAIN = uncentred(CENTRED)


def test_the_intercept_is_the_plain_one_and_the_users_model_is_unchanged():
    model = known_noise()
    with pm.Model() as around:
        exact = eb.solve(model, random_seed=1)
    assert (model.built, model.backend, around.named_vars) == (False, None, {})
    assert set(exact.marginals()) == {"Intercept", "Intercept_centered", "x"}
    check(tree(PLAIN), model).assert_passed()
    check(pd.DataFrame({n: v.ravel() for n, v in PLAIN.items()}), exact).assert_passed()
    report = check(PLAIN, pickle.loads(pickle.dumps(exact)), var_names=["Intercept", "x"])
    assert repr(report).startswith("PASS: 4 chains of 500 draws against the model's solution\n")
    assert check(tree(CENTRED), exact).verdict == "fail"
    # Each is right by itself, but the two do not belong together.
    assert check(PLAIN | {"x": PLAIN["x"][::-1]}, exact).verdict == "fail"
    assert check({"Intercept": PLAIN["Intercept"]}, exact).verdict == "inconclusive"


def test_draws_of_bambis_pymc_model_have_the_centred_intercept():
    rows = {"mu": np.zeros((4, 500, 36))}
    exact = eb.solve(known_noise(), random_seed=1)
    check(tree(CENTRED | rows, {"inference_library": "pymc"}), exact).assert_passed()
    assert check(tree(PLAIN | rows, {"inference_library": "pymc"}), exact).verdict == "fail"
    check(tree(PLAIN | rows), exact).assert_passed()  # after predict


def test_bambis_pymc_model_never_fails_right_draws():
    centred, plain = known_noise(), known_noise(center_predictors=False)
    centred.build(), plain.build()
    exact = eb.solve(centred.backend.model, random_seed=1)
    for draws in (tree(PLAIN), PLAIN):
        report = check(draws, exact)
        assert report.verdict == "inconclusive"
        assert "Pass the bambi.Model itself" in report.findings[0]
    check(CENTRED, exact).assert_passed()
    assert check(tree(CENTRED), plain.backend.model).verdict == "fail"


def aliased():
    model = bmb.Model("y ~ x + f + (1|g)", DATA)
    model.set_alias({"Intercept": "a", "f": "level", "1|g": "u", "sigma": "sd", "mu": "m"})
    return model


def model_of(formula, family="gaussian", **keywords):
    return partial(bmb.Model, formula, DATA, family, **keywords)


STARTED = bmb.Prior("StudentT", nu=3, mu=0, sigma=2, initval=0.5)
MODELS = {
    "aliases": aliased,
    "group slopes": model_of("y ~ x * f + (x + f|g)"),
    "centred effects": model_of("y ~ x + (0 + f|g)", noncentered=False),
    "distributional": model_of(bmb.Formula("y ~ x", "sigma ~ x + (1|g)")),
    "no intercept": model_of("y ~ 0 + f + x", "t"),
    "a start": model_of("y ~ x", priors={"Intercept": STARTED}),
    "offset": model_of("count ~ x + offset(log(trials))", "poisson"),
    "categorical": model_of("grade ~ x + f + (1|g)", "categorical"),
    "centred categorical": model_of("grade ~ x + (1|g)", "categorical", noncentered=False),
    "cumulative": model_of("grade ~ x + (1|g)", "cumulative"),
}


QUICK = ("aliases", "group slopes", "distributional", "centred categorical")


@pytest.mark.parametrize(
    "make",
    [pytest.param(m, id=n, marks=[pytest.mark.slow] * (n not in QUICK)) for n, m in MODELS.items()],
)
def test_bambis_own_draws_are_completed_to_the_unknowns_that_they_came_from(make, rng):
    """Bambi itself turns values of its PyMC model's unknowns into draws, as it does after a fit."""
    model = make()
    model.build()
    theirs, expected = model.backend.model, ModelVariables(as_pymc(model))
    variables = ModelVariables(theirs)
    values = {
        n: np.sort(rng.uniform(0.1, 0.5, (1, 3, *variables.shape(n)))) for n in variables.free
    }
    coords = {dim: list(labels) for dim, labels in theirs.coords.items()}
    dims = {name: list(each) for name, each in theirs.named_vars_to_dims.items()}
    idata = az.from_dict({"posterior": values}, coords=coords, dims=dims)
    raw = idata.posterior.to_dataset()
    for name in (name.removesuffix("_offset") for name in values if name.endswith("_offset")):
        scale = next(n for n in values if n.startswith(f"{name}_s"))
        idata.posterior[name] = raw[f"{name}_offset"] * raw[scale]
    idata = model.backend._clean_results(idata, omit_offsets=True, include_response_params=False)

    matched = match(idata, expected)
    assert not matched.coverage.left_out
    ours = {n: v[0] for n, v in expected.read(matched.found, expected.free).items()}
    assert_allclose(
        log_density(expected.model, ours),
        log_density(theirs, {name: each[0] for name, each in values.items()}),
        rtol=1e-10,
    )
    graph = ModelGraph(expected.model, constrained=True)
    given = {v.unknown: ours[v.name][:, None] for v in graph.variables}
    for name, node in graph.deterministics.items():
        (value,) = Program([node])(given)
        assert_allclose(value[:, 0], expected.read(matched.found, [name])[name][0], rtol=1e-10)
    for name in (name for name in idata.posterior.data_vars if "|" in name):
        assert idata.posterior[name].dims[2:] == tuple(expected.axes(name))


@pytest.mark.slow
@uncompiled
def test_predict_takes_a_solutions_draws():
    model = bmb.Model("y ~ x + (1|g)", DATA)
    draws = eb.solve(model, random_seed=1).draw(50, 2, random_seed=1)
    new, posterior = pd.DataFrame({"x": [0.0, 10.0], "g": ["c", "a"]}), draws.posterior.copy()
    model.predict(draws, kind="response", data=new)
    expected = posterior["Intercept"] + 10 * posterior["x"] + posterior["1|g"][..., 0]
    assert_allclose(draws.posterior["mu"][..., 1], expected)
    assert draws.posterior_predictive["y"].shape == (2, 50, 2)


@pytest.mark.slow
def test_a_default_fit_passes_and_one_under_another_prior_fails():
    model = bmb.Model("y ~ x", DATA)
    idata = model.fit(chains=4, cores=1, random_seed=1, progressbar=False)
    check(idata, model).assert_passed()
    assert check(idata, model.backend.model).verdict == "inconclusive"
    model.set_priors({"x": bmb.Prior("Normal", mu=1, sigma=0.5)})
    assert check(idata, model).verdict == "fail"


FAMILIES = {
    "t": "y",
    "bernoulli": "event",
    "binomial": "p(count, trials)",
    "poisson": "count",
    "negativebinomial": "count",
    "gamma": "y",
    "beta": "share",
    "wald": "y",
    "zero_inflated_poisson": "count",
    "hurdle_poisson": "count",
}


@pytest.mark.slow
@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_is_solved_with_bambis_names(family):
    link = "log" if family in ("gamma", "wald") else None
    exact = eb.solve(
        bmb.Model(f"{FAMILIES[family]} ~ x", DATA, family, link=link), random_seed=1
    ).summary()["mean"]
    assert_allclose(exact["Intercept"], exact["Intercept_centered"] - 3 * exact["x"], atol=2e-3)


@pytest.mark.slow
@uncompiled
def test_calibrate_ranks_bambis_variables_and_takes_its_form_of_draws():
    def fit(model, random_seed, form=uncentred):
        y = model.rvs_to_values[model["y"]].get_value()
        return pd.DataFrame(form(by_formula(y, shape=60, random_seed=random_seed)))

    calibrate = partial(
        eb.calibrate, known_noise(), simulations=50, false_alarm=1e-3, random_seed=1
    )
    report = calibrate(fit=fit)
    report.assert_passed()
    assert set(report.table.index) == {"Intercept", "x", "log_prior", "log_likelihood"}
    assert calibrate(fit=partial(fit, form=dict)).table.loc["Intercept", "verdict"] == "fail"
