"""What the manual gave in its tables and its prose, beyond the first release's, with no example."""

import warnings

import numpy as np
import pymc as pm

import exactbayes as eb
from exactbayes.sklearn import DPMixtureClusterer

geyser = eb.datasets.faithful().iloc[:40]
y, X = geyser["waiting"], geyser[["eruptions"]]

# Solving
with pm.Model() as model:
    pm.Binomial("y", 9, pm.Beta("p", 1, 1), observed=7)
exact = eb.solve(model)
assert isinstance(exact, eb.Solution)
p = exact.marginals()["p"]
assert abs(p.sf(p.isf(0.1)) - 0.1) < 1e-4
p.error, p.cdf_error, exact.method, exact.error, exact.log_evidence
report = eb.check(exact.draw(200, random_seed=1), exact, var_names=["p"])
assert isinstance(report, eb.CheckReport)
assert issubclass(eb.NotSolvableError, ValueError)
eb.plot_model(model)

# Regression
through_zero = eb.LinearRegression(
    mean=0, kappa=0.01, shape=1, rate=1, intercept=False, covariates=["eruptions"]
)
assert not through_zero.update(y, X=X).intercept

# Mixtures
short = {"draws": 20, "tune": 20, "random_seed": 1, "progressbar": False}
with warnings.catch_warnings(action="ignore", category=eb.ConvergenceWarning):
    fit = eb.fit_mixture(geyser, eb.DPMixture.for_data(geyser, join_fragments=False), **short)
    grouped = eb.fit_mixture(y, groups=np.arange(40) % 2, **short)
    clusterer = DPMixtureClusterer(random_state=1, draws=20, tune=20).fit(geyser)
assert isinstance(fit.partition(), eb.Partition)
waiting = fit.predictive().given({"eruptions": [2.0]})
assert isinstance(waiting, eb.ConditionalPredictive)
waiting.quantile_band(0.5, 0.9), waiting.support()
assert isinstance(grouped, eb.HierarchicalFit)
grouped.share_draws()
clusterer.score(geyser), clusterer.score_samples(geyser)
counts = eb.GammaPoisson(shape=1, rate=1).predictive()
assert isinstance(counts, eb.DiscretePredictive)
counts.logpmf(2)

# The types of results
for kind in (eb.CalibrationReport, eb.CheckReport, eb.TotalVarianceReport):
    assert issubclass(kind, eb.Report)
eb.ContinuousPredictive, eb.LabelPredictive, eb.Marginal, eb.Measure, eb.SpikeAndSlab
eb.ExactMixture, eb.ExactHierarchicalMixture, eb.MixtureDensity, eb.MixturePredictive
eb.Failure, eb.RegionDensity, eb.StudentTPosterior, eb.StudentTWeights
