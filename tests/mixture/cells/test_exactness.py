"""Each kind of cell against enumeration with quadrature, and by Geweke's test.

A right sampler passes ``Z_LIMIT`` with a chance of 1.2e-5 for each quantity.
"""

from dataclasses import replace
from functools import cache
from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

import exactbayes as eb
from exactbayes.families.contract import family_of
from exactbayes.mixture.answers import loo
from exactbayes.mixture.cells.coding import Coding
from exactbayes.mixture.hyperpriors import draw_base, learnt_values, scale_floor
from exactbayes.mixture.kernels.chain import ChainState, Target
from exactbayes.mixture.kernels.collapsed.loop import CollapsedPlan
from exactbayes.mixture.kernels.collapsed.runner import Runner
from exactbayes.mixture.kernels.latent import Latent
from exactbayes.mixture.kernels.open_labels import OpenLabels
from exactbayes.mixture.kernels.uncollapsed.kernel import UncollapsedPlan, UncollapsedRunner
from exactbayes.mixture.prior import partition_law
from mixture_cases import LAWS, Z_LIMIT, blocks_of, chance_of_sizes, largest_z, summaries
from seatings import seatings

pytestmark = [
    pytest.mark.slow,
    pytest.mark.filterwarnings("ignore::exactbayes.ConvergenceWarning"),
]

QUIETLY = {"missing": "impute", "tune": 50, "random_seed": 1, "cores": 1, "progressbar": False}
LAW, INF = "Pitman-Yor", np.inf


def fixed(y, **overrides):
    """The kinds that these rows suggest, with a base that is not learnt."""
    found = eb.DPMixture.for_data(y, **overrides)
    parts = {name: getattr(found, name) for name in ("base", "kinds", "resolution")}
    return LAWS[LAW][0](**LAWS[LAW][1], **parts)


def enumerated(evidence, rows):
    """The expected ``summaries`` of the labels, and the log evidence."""
    every = seatings(len(rows))
    logs = [
        np.log(chance_of_sizes(LAW, tuple(sorted(map(len, blocks)))))
        + sum(evidence(tuple(rows[i] for i in block)) for block in blocks)
        for blocks in map(blocks_of, every)
    ]
    return special.softmax(logs) @ summaries(np.array(every)), special.logsumexp(logs)


def hold_to_enumeration(fit, evidence, n, new, log_score):
    """The labels, each row's leave-one-out score, and the score of the ``new`` row."""
    rows = list(range(n))
    expected, whole = enumerated(evidence, rows)
    assert largest_z(summaries(fit.label_draws()), expected) < Z_LIMIT
    left_out = [whole - enumerated(evidence, rows[:i] + rows[i + 1 :])[1] for i in rows]
    # These rest on 400 or 500 draws, in each of which a log score has an sd below 0.5.
    assert_allclose(fit.loo().elpd_i, left_out, atol=0.1)
    assert log_score == pytest.approx(enumerated(evidence, [*rows, new])[1] - whole, abs=0.1)


def by_quadrature(base, ends, log_units=0):
    """A block's log evidence, from each row's interval, or its value twice."""
    precision = stats.gamma(base.shape, scale=1 / base.rate).ppf((np.arange(400) + 0.5) / 400)
    sd, white = precision[:, None] ** -0.5, np.linspace(-6, 6, 601)
    mu, weights = base.mean + sd * white / base.kappa**0.5, stats.norm.pdf(white) * 0.02 / 400
    each = [
        stats.norm.pdf(a, mu, sd)
        if a == b
        else np.diff(special.ndtr(([[[a]], [[b]]] - mu) / sd), axis=0)[0]
        for a, b in ends
    ]
    units = np.zeros(len(ends)) + log_units
    return cache(
        lambda rows: (
            np.log(np.sum(np.prod([each[i] for i in rows], 0) * weights)) + units[list(rows)].sum()
        )
    )


def through(knee, depths):
    """The link: a logarithm up to the knee, and straight beyond it."""
    with np.errstate(divide="ignore"):
        return np.where(
            np.greater(depths, knee), depths, knee * (1 + np.log(np.divide(depths, knee)))
        )


def test_counts_follow_enumeration(rng):
    prior, y = fixed(rng.negative_binomial(2, 0.3, 200)), np.array([0, 0, 1, 9, 14, 3])
    ends = through(prior.kinds.columns[0].link.knee, np.column_stack([y, y + 1]))
    fit = eb.fit_mixture(y[:5], prior, draws=2000, **QUIETLY)
    hold_to_enumeration(fit, by_quadrature(prior.base, ends), 5, 5, fit.predictive().logpmf(3))

    wrong = enumerated(by_quadrature(prior.base, np.maximum(ends, ends[0, 1] - 1)), range(5))[0]
    assert largest_z(summaries(fit.label_draws()), wrong) > Z_LIMIT  # zero without its tail


def test_grades_follow_enumeration():
    counts, y = np.array([30, 10, 20, 15, 25]), np.array([1, 1, 3, 5, 4, 5])
    prior = fixed(np.repeat([1, 2, 3, 4, 5], counts))
    cuts = stats.norm.ppf(np.append(0, np.cumsum(counts + 0.5)) / np.sum(counts + 0.5))
    evidence = by_quadrature(prior.base, np.column_stack([cuts[y - 1], cuts[y]]))
    fit = eb.fit_mixture(y[:5], prior, draws=2000, **QUIETLY)
    hold_to_enumeration(fit, evidence, 5, 5, fit.predictive().logpmf(5))


CENSORED = np.array([[0.3, 0.3], [0.5, INF], [-INF, -1], [1.5, 2.5], [2.2, 2.2], [1, 1]])
NORMAL = eb.NormalGamma(mean=0.4, kappa=0.3, shape=2, rate=0.5)


def test_censored_values_follow_enumeration():
    prior, y = LAWS[LAW][0](**LAWS[LAW][1], base=NORMAL), [0.3, 0.5, -1, 2, 2.2]
    fit = eb.fit_mixture(y, prior, censored=tuple(CENSORED[:5].T), draws=2000, **QUIETLY)
    hold_to_enumeration(fit, by_quadrature(NORMAL, CENSORED), 5, 5, fit.predictive().logpdf(1))

    wrong = enumerated(by_quadrature(NORMAL, np.transpose([y, y])), range(5))[0]
    assert largest_z(summaries(fit.label_draws()), wrong) > Z_LIMIT


def test_censored_values_follow_enumeration_in_groups():
    """With so large a concentration, the groups are all alike."""
    prior = eb.HierarchicalDPMixture(concentration=1e6, top_concentration=1.3, base=NORMAL)
    options = {"censored": tuple(CENSORED[:5].T), "groups": [0, 1, 0, 1, 1], "draws": 2000}
    fit = eb.fit_mixture([0.3, 0.5, -1, 2, 2.2], prior, **options, **QUIETLY)
    evidence, every = by_quadrature(NORMAL, CENSORED), seatings(5)
    logs = [
        np.log(chance_of_sizes("DP", tuple(sorted(map(len, blocks))))) + sum(map(evidence, blocks))
        for blocks in map(blocks_of, every)
    ]
    expected = special.softmax(logs) @ summaries(np.array(every))
    assert largest_z(summaries(fit.label_draws()), expected) < Z_LIMIT


def test_each_value_keeps_its_own_step(rng):
    heaped = rng.gamma(2, 4, 600)
    heaped = np.where(rng.random(600) < 0.7, 2 * np.rint(heaped / 2), heaped.round(1))
    prior, y = fixed(heaped[heaped > 0]), np.array([2, 2, 2.3, 14, 12.7, 5.1])
    knee, steps = prior.kinds.columns[0].link.knee, np.array([2, 2, 0.1, 2, 0.1, 0.1])
    ends = through(knee, np.column_stack([y - steps / 2, y + steps / 2]))
    fit = eb.fit_mixture(y[:5], prior, draws=2000, **QUIETLY)
    evidence = by_quadrature(prior.base, ends, -np.log(steps))
    hold_to_enumeration(fit, evidence, 5, 5, fit.predictive().logpdf(5.1))


def by_regression(prior, options, values):
    """A block's log evidence, for one table of labels and one column of numbers.

    Given the labels the numbers are a multivariate t. Each row's cell is one of its ``options``.
    """
    (normal, table), design = prior.base.blocks.values(), np.array(prior.kinds.tables[0].design)
    worth = np.array(table.concentration)

    @cache
    def evidence(rows):
        logs, own = [], values[list(rows)]
        for cells in product(*(options[i] for i in rows)):
            counts = np.bincount(cells, minlength=len(worth))
            log = np.log(special.poch(worth, counts).prod() / special.poch(worth.sum(), len(rows)))
            x, seen = design[list(cells)][~np.isnan(own)], own[~np.isnan(own)]
            shape = np.eye(len(x)) + 1 / normal.kappa + x @ x.T / normal.scale[0, 0]
            if len(seen):
                shape, mean = shape * normal.scale[-1, -1] / normal.df, normal.mean[-1] + 0 * seen
                log += stats.multivariate_t(mean, shape, normal.df).logpdf(seen)
            logs.append(log)
        return special.logsumexp(logs)

    return evidence


def test_labels_that_shift_a_number_follow_enumeration(rng, monkeypatch):
    # With the usual 400 states, the first row's leave-one-out score has an sd of 0.04.
    monkeypatch.setattr(loo, "_MOST_STATES", 2400)
    a = rng.random(200) < 0.5
    b = np.where(a ^ (rng.random(200) < 0.2), "x", "w")
    prior = fixed(pd.DataFrame({"a": a, "b": b, "y": rng.normal(size=200)}))
    y = pd.DataFrame(
        {
            "a": [True, None, False, None, True, None],
            "b": ["x", "w", "w", None, "x", "x"],
            "y": [1.4, -0.2, -0.6, 1.1, np.nan, 0.9],
        }
    )
    options = [[3], [0, 2], [0], [0, 1, 2, 3], [3], [1, 3]]
    evidence = by_regression(prior, options, y["y"].to_numpy())
    fit = eb.fit_mixture(y[:5], prior, draws=2000, **QUIETLY)
    score = fit.predictive().logpdf(y[5:], missing="impute")[0]
    hold_to_enumeration(fit, evidence, 5, 5, score)

    if_true = by_regression(prior, [*options[:3], [2, 3], *options[4:]], y["y"].to_numpy())
    chance = np.exp(enumerated(if_true, range(5))[1] - enumerated(evidence, range(5))[1])
    drawn = np.array([[table.loc[3, "a"]] for table in fit.impute(800, random_seed=1)], float)
    assert largest_z(drawn, chance) < Z_LIMIT
    assert largest_z(drawn, 1 - chance) > Z_LIMIT


def test_a_heap_at_zero_follows_enumeration(rng):
    prior = fixed(np.where(rng.random(200) < 0.4, 0, rng.normal(0.5, 1, 200)))
    y = np.array([0, 0, 1.9, -0.7, 1.6, 0])
    normal, table = prior.base.blocks.values()
    of_amounts, worth = by_quadrature(normal, np.transpose([y, y])), np.array(table.concentration)

    def evidence(rows):
        amounts = tuple(i for i in rows if y[i])
        rising = special.poch(worth, [len(rows) - len(amounts), len(amounts)])
        return np.log(rising.prod() / special.poch(worth.sum(), len(rows))) + (
            of_amounts(amounts) if amounts else 0
        )

    fit = eb.fit_mixture(y[:5], prior, draws=2000, **QUIETLY)
    hold_to_enumeration(fit, evidence, 5, 5, fit.predictive().logpdf(0))


N = 5
#: Of a measurement that is censored above zero, a count, a grade, a hurdle and a category.
GAPS = np.array([[0, 0, 0, 0, 1], [1, 0, 0, 1, 0], [0, 1, 0, 0, 1], [0, 0, 1, 0, 0], [0] * 5], bool)


@cache
def every_kind():
    rng = np.random.default_rng(1)
    columns = (
        rng.normal(size=200),
        rng.poisson(2, 200),
        rng.integers(1, 6, 200),
        np.where(rng.random(200) < 0.4, 0, rng.lognormal(size=200)),
        rng.choice(list("abc"), 200),
    )
    return eb.PitmanYorMixture.for_data(
        pd.DataFrame(dict(enumerate(columns))), kinds={1: "count"}, concentration=0.1, discount=0.4
    )


def geweke_z(plan, plant=lambda latent: latent, rounds=1600):
    prior, rng = every_kind(), np.random.default_rng(3)
    given, law, coding = prior.base, partition_law(prior), Coding.of(prior.kinds)
    width, floor = family_of(given).width, scale_floor(given, None)
    numbers = np.flatnonzero(family_of(given).measured)

    def simulate(base, labels):
        atoms = family_of(base).draw((labels.max() + 1,), rng)
        return coding.sampled(family_of(base), {k: x[labels] for k, x in atoms.items()}, N, {}, rng)

    def statistics(base, labels, z):
        learnt, same = learnt_values(base), labels[:, None] == labels
        close = np.exp(-np.abs(z[:, None, numbers[0] :] - z[:, numbers[0] :]))[same].sum(axis=0)
        steps = z[:4, numbers[0] :] - z[4, numbers[0] :]
        tilts = np.tanh(steps[:, :, None] * steps[:, None]).mean(axis=0)
        scale = np.arcsinh(learnt["scale"])
        pairs = [each[np.triu_indices(len(each))] for each in (tilts, scale)]
        return [len(set(labels)), *same[:4, 4], np.log(learnt["kappa"]), *close, *np.hstack(pairs)]

    direct = []
    for _ in range(rounds):
        base, labels = draw_base(given, None, rng), law.sample(N, rng)[1]
        direct.append(statistics(base, labels, simulate(base, labels)[:, :width]))

    target, chained = Target(given, law, np.zeros((N, width)), has_gaps=True), []
    family = target.compiled(N)
    state = ChainState.start(target, labels, rng)
    state.clusters[0, 1 : family.at.cache] = family.pack(base)[0]
    kind = UncollapsedRunner if isinstance(plan, UncollapsedPlan) else Runner
    for _ in range(rounds):
        z = simulate(base, state.labels)
        y, censoring = np.where(GAPS, np.nan, coding.values(z)), np.full((N, 5, 2), np.nan)
        censoring[y[:, 0] > 0, 0] = 0, INF
        known = coding.intervals(y, censoring)
        drawn = known.gaps[:, :width] & family_of(given).measured
        ends = np.dstack(known[:, :width].open_ends())
        ends[~(known.wide[:, :width] | drawn)] = np.nan
        open_labels = OpenLabels.of(known.tables, known.point)
        latent = Latent(
            floor=floor, gaps=drawn, ends=ends, open_labels=open_labels, has_shifts=True
        )
        target = replace(target, rows=z[:, :width].copy(), latent=plant(latent))
        runner = kind(target, ChainState.start(target, state.labels, rng, state.base))
        run, state = runner.run(plan, draws=1), runner.state()
        base = family_of(family.unpack(given, run.clusters[:1, 1:])).take(0).prior
        chained.append(statistics(base, state.labels, state.rows))

    batches = np.reshape(chained, (40, rounds // 40, -1)).mean(axis=1)
    error = np.sqrt(batches.var(axis=0, ddof=1) / 40 + np.var(direct, axis=0) / rounds)
    return np.max(np.abs(batches.mean(axis=0) - np.mean(direct, axis=0)) / error)


@pytest.mark.parametrize(
    "plan", [CollapsedPlan(8, 1), UncollapsedPlan(8, held=2, proposal_rate=0.3)]
)
def test_every_kind_of_cell_keeps_the_joint_distribution(plan):
    assert geweke_z(plan) < Z_LIMIT


def test_a_planted_error_breaks_the_joint_distribution():
    def without_tails(latent):
        lower, upper = np.moveaxis(latent.ends, -1, 0)
        upper[:] = np.where(np.isfinite(lower), np.minimum(upper, lower + 0.5), upper)
        return latent

    assert geweke_z(CollapsedPlan(8, 1), without_tails, 800) > Z_LIMIT
