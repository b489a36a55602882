"""A sample of the random models of ``benchmarks/generated.py``, and tests of their judge."""

import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from pymc.model.transform.conditioning import remove_value_transforms
from scipy import stats

sys.path.append(str(Path(__file__).parents[2] / "benchmarks"))

from generated_models import judge
from generated_models.axes import continuous
from generated_models.density import Density
from generated_models.linear import Combination, Linear
from generated_models.quadrature import Quantity, integrate
from generated_models.truth import Exists, UnsettledError

from uncompiled import uncompiled

pytestmark = pytest.mark.slow


def first_seeds(each):
    """The lowest seeds of every family."""
    counts = Counter()
    for seed in range(100):
        counts[family := judge.family_of(seed)] += 1
        if counts[family] <= each:
            yield seed


def test_random_models_are_solved_within_their_stated_error():
    records = [judge.run(seed).record for seed in first_seeds(2)]
    wrong = {r["seed"]: r["faults"] for r in records if r.get("faults")}
    unsolved = {r["seed"]: r for r in records if r["outcome"] != "solved"}
    assert not [r for r in records if "unsettled" in r]
    assert not wrong
    assert all(r["outcome"] == "refused" for r in unsolved.values()), unsolved
    assert len(unsolved) <= 0.05 * len(records), unsolved


@pytest.fixture(scope="module")
def trial():
    return judge.run(0)


@pytest.mark.parametrize(
    ("kind", "field"),
    [("mean", "mean"), ("sd", "sd"), ("quantile", "lower"), ("quantile", "upper")],
)
@pytest.mark.parametrize("sign", [-1, 1])
def test_a_number_moved_by_five_times_its_error_is_caught(trial, kind, field, sign):
    row = trial.answer.rows["a", 0]
    moved = replace(row, **{field: getattr(row, field) + sign * 5 * row.error * row.sd})
    assert kind in kinds(trial, rows=trial.answer.rows | {("a", 0): moved})


def test_a_wrong_evidence_or_cdf_or_a_false_infinity_is_caught(trial):
    rows, row = trial.answer.rows, trial.answer.rows["a", 0]
    assert not kinds(trial)
    assert kinds(trial, log_evidence=trial.answer.log_evidence + 0.01) == {"evidence"}
    assert kinds(trial, log_evidence=None) == {"evidence"}
    assert kinds(trial, rows=rows | {("a", 0): replace(row, sd=np.inf)}) == {"finiteness"}
    shifted = replace(row, cdf=lambda x: row.cdf(x) + 5 * row.cdf_error)
    assert kinds(trial, rows=rows | {("a", 0): shifted}) == {"cdf"}


def kinds(trial, **changes):
    found = judge.faults(replace(trial.answer, **changes), trial.truth, trial.case.has_evidence)
    return {fault["kind"] for fault in found}


def on_the_line(log_density):
    def integrand(points, _):
        return [log_density(points[:, 0]), points[:, 0]]

    with np.errstate(all="ignore"):
        return integrate([continuous(-np.inf, np.inf, 0.3, 1.0)], integrand, [Quantity(("x", 0))])


def test_the_oracle_finds_a_narrow_mode_between_its_first_nodes():
    first, second = stats.norm(0.1, 0.002), stats.norm(7.3, 1e-3)
    truth = on_the_line(lambda x: np.logaddexp(first.logpdf(x), second.logpdf(x)))
    x = truth.marginals["x", 0]
    assert abs(truth.log_evidence.value - np.log(2)) < truth.log_evidence.error < 1e-8
    assert abs(x.mean.value - 3.7) < x.mean.error < 1e-7
    with np.errstate(all="ignore"):
        level, error = x.cdf(7.301)
    assert abs(level - (1 + stats.norm.cdf(1)) / 2) < error < 1e-6


@pytest.mark.parametrize(
    ("nu", "mean", "sd"),
    [(1, Exists.NO, Exists.NO), (2, Exists.YES, Exists.NO), (3, Exists.YES, Exists.YES)],
)
def test_the_oracle_knows_which_moments_exist(nu, mean, sd):
    x = on_the_line(stats.t(nu).logpdf).marginals["x", 0]
    assert (x.mean.exists, x.sd.exists) == (mean, sd)


def test_the_oracle_gives_no_answer_if_mass_lies_beyond_its_grid():
    with pytest.raises(UnsettledError, match="edge"):
        on_the_line(stats.t(0.1).logpdf)


@uncompiled
def test_the_oracles_density_is_the_one_that_pymc_compiles():
    for seed in first_seeds(1):
        trial, model = judge.prepare(seed, limit=30)
        keys = list(trial.case.axes)
        if judge.family_of(seed).__module__.endswith("grammar"):
            means = [trial.truth.marginals[key].mean.value for key in keys]
            point = {
                rv.name: np.array(
                    [m for (name, _), m in zip(keys, means, strict=True) if name == rv.name]
                )
                .astype(rv.dtype)
                .reshape([-1] * rv.ndim)
                for rv in model.free_RVs
            }
            with np.errstate(all="ignore"):
                ours = Density(model, keys, [])(np.array([means, means]))[0]
            theirs = remove_value_transforms(model).compile_logp()(point)
            np.testing.assert_allclose(ours, theirs, rtol=1e-6)


def test_the_linear_oracle_agrees_with_dense_algebra(rng):
    x, z, y = rng.normal(size=(9, 2)), rng.normal(size=(9, 4)), rng.normal(size=9)
    sds, weights = np.array([2.0, 0.5, 1.3, 1.3, 1.3, 1.3]), rng.normal(size=6)
    design = np.hstack([x, z]) * sds
    covariance = design @ design.T + 0.7**2 * np.eye(9)
    cross = design @ (sds * weights)
    gain = np.linalg.solve(covariance, cross)
    wanted = [Combination(weights[:2], weights[2:])]
    log_likelihood, means, variances = Linear(y, x, z, sds[:2]).given(0.7, 1.3, wanted)
    assert log_likelihood == pytest.approx(stats.multivariate_normal(cov=covariance).logpdf(y))
    assert means[0] == pytest.approx(gain @ y)
    assert variances[0] == pytest.approx(((sds * weights) ** 2).sum() - gain @ cross)


#: Seeds whose models each need one safeguard.
HARD = {
    "a state of little mass holds part of a variance": 515,
    "a ridge is finer than the steps across it": 521,
    "both lattices miss the notch of a spike": 355,
    "one mode has a share of the other's tail": 390,
    "a predicted count has a heavy tail": 53,
}


@pytest.mark.parametrize("name", HARD)
def test_hard_cases(name):
    record = judge.run(HARD[name]).record
    assert (record["outcome"], record.get("faults")) == ("solved", [])
