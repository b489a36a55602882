"""Right draws in Bambi's form never fail, and wrong ones still do. The graphs are as Bambi's."""

from functools import partial

import arviz as az
import numpy as np
import pymc as pm
import pytest

import exactbayes as eb

check = partial(eb.check, false_alarm=0.001)
X = np.linspace(1, 5, 30)
Y = 1 + 2 * X + np.sin(7 * X)
BY_BAMBI = {"inference_library": "pymc", "modeling_interface": "bambi"}


def regression(centre, name="Intercept"):
    """Its solution, and draws of it by the Normal formula."""
    design = np.column_stack([np.ones_like(X), X - centre])
    with pm.Model(coords={"__obs__": range(len(X))}) as model:
        level, slope = pm.Normal(name, 0, 10), pm.Normal("x", 0, 10, shape=1)
        pm.Normal("y", level + pm.math.dot(design[:, 1:], slope), 1, observed=Y)
    cov = np.linalg.inv(design.T @ design + np.eye(2) / 100)
    drawn = np.random.default_rng(1).multivariate_normal(cov @ design.T @ Y, cov, (4, 1000))
    return eb.solve(model, random_seed=1), drawn[..., 0], drawn[..., 1:]


def tree(draws, attrs=BY_BAMBI):
    idata = az.from_dict({"posterior": draws})
    idata["posterior"].attrs = attrs
    return idata


@pytest.mark.parametrize("name", ["Intercept", "an_alias"])
def test_the_intercept_is_set_aside_and_the_rest_is_judged(name):
    exact, level, slope = regression(X.mean(), name)
    plain = {name: level - X.mean() * slope[..., 0], "x": slope}
    for draws, var_names in ((tree(plain), None), (plain, [name])):
        report = check(draws, exact, var_names=var_names)
        assert report.verdict == "inconclusive"
        assert report.findings[0].startswith(f"{name} cannot be compared: Bambi")
    report = check(tree(plain | {"x": slope + 0.1}), exact)
    assert report.verdict == "fail"
    assert {finding[:4] for finding in report.findings} == {"x[0]"}
    check(tree({name: level, "x": slope}), exact).assert_passed()
    assert check(tree(plain, {"inference_library": "pymc"}), exact).verdict == "fail"


def test_the_intercept_is_judged_where_nothing_was_centred():
    exact, level, slope = regression(0)
    assert check(tree({"Intercept": level + 0.3, "x": slope}), exact).verdict == "fail"


def test_dropped_group_effects_withhold_the_pass(rng):
    with pm.Model() as model:
        pm.Deterministic("1|g", 2 * pm.Normal("1|g_offset", shape=2))
    report = check(tree({"1|g": rng.normal(0, 2, (4, 1000, 2))}), model)
    assert report.verdict == "inconclusive"
    assert "omit_offsets=False" in report.findings[0]
