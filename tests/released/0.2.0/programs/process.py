"""The examples of process.md, as released."""

import numpy as np
from scipy import stats

import exactbayes as eb

y = eb.datasets.newcomb()
prior = eb.DirichletProcess(concentration=5, base=stats.norm(25, 10))
posterior = prior.update(y)
print(posterior.cdf_band([20, 30]).round(2))

G = prior.sample_measure(random_seed=1)
G.atoms, G.weights  # distinct and in order; the weights sum to one
G.cdf([20, 30]), G.ppf(0.9), G.mean(), G.std(), G.expect(np.abs)
G.rvs(10, random_state=1)

prior.urn(10, random_seed=1)  # values from one G, by Pólya's urn, with nothing truncated

posterior.concentration  # 71
posterior.base.atoms, posterior.base.weights  # ties are merged
posterior.base.slab, posterior.base.slab_weight  # H, and 5/71

following = posterior.predictive()
following.cdf(30), following.pmf(28), following.ppf(0.5), following.rvs(5, random_state=1)

assert prior.update(y[:30]).update(y[30:]) == posterior

x = np.linspace(10, 45, 36)
pointwise = posterior.cdf_band(x, prob=0.9)  # a DataFrame: mean, lower, upper
whole = posterior.cdf_band(x, prob=0.9, simultaneous=True, random_seed=1)

means = posterior.functional(lambda G: G.mean(), draws=500, random_seed=1)
quartiles = posterior.functional(lambda G: G.ppf([0.25, 0.75]), draws=500, random_seed=1)
np.quantile(means, [0.025, 0.975]), quartiles.shape  # (500, 2)

bootstrap = eb.DirichletProcess(concentration=1e-9, base=stats.norm(25, 10)).update(y)
bootstrap.functional(lambda G: G.mean(), draws=500, random_seed=1)

edges = [0, 20, 25, 30]
exact = posterior.on_cells(edges)
exact.summary()

cut_first = prior.on_cells(edges).update(np.searchsorted(edges, y))
np.testing.assert_allclose(cut_first.concentration, exact.concentration)

model = eb.dirichlet_process_model(y, prior, edges=edges)  # eb.check(pm.sample(model=model), exact)

poll = eb.DirichletCategorical(concentration={"yes": 1, "no": 1, "unsure": 0.5})
poll.update(["yes", "no", "yes"]).predictive().pmf("yes")
poll.update_counts({"yes": 412, "no": 388}).summary()
model = eb.dirichlet_categorical_model(["yes", "no", "yes"], poll)

restaurant = eb.ChineseRestaurant(concentration=2)
restaurant.predict(["tea", "coffee", "tea"])  # tea, coffee, something new: 0.4, 0.2, 0.4
restaurant.log_prob(["tea", "coffee", "tea"])  # of the partition, whatever the labels are called
restaurant.sample(10, random_seed=1)

tables = restaurant.n_clusters(1000)  # exact, with SciPy's frozen interface
tables.mean(), tables.interval(0.9), tables.pmf(12)

eb.ChineseRestaurant.for_expected_clusters(5, 82).concentration

eb.ChineseRestaurant(concentration=2, discount=0.5).n_clusters(1000).mean()

import pymc as pm

estimates = np.array([28.0, 8, -3, 7, -1, 1, 18, 12])
errors = np.array([15.0, 10, 16, 11, 9, 11, 10, 18])

with pm.Model(coords={"atom": range(20)}):
    alpha = pm.Gamma("alpha", 4, 4)
    w = eb.stick_breaking("w", alpha, truncation=20, dims="atom")
    effect = pm.Normal("effect", 0, 15, dims="atom")
    pm.NormalMixture("estimate", w, effect, errors[:, None], observed=estimates)
    idata = pm.sample(1000, tune=300, chains=2, random_seed=1)

draws = idata["posterior"]
mean_effect = (draws["w"] * draws["effect"]).sum("atom")
chance_of_gain = draws["w"].where(draws["effect"] > 0).sum("atom").mean()  # for a new school
