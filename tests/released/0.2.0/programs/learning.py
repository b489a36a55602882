"""The examples of learning.md, as released."""

import exactbayes as eb

prior = eb.NormalMean(mean=0, sd=5, noise_sd=10)
path = eb.learning_path(prior, eb.datasets.newcomb(), prob=0.9)
print(path.loc[[0, 1, 4, 66], ["mu_mean", "mu_sd", "mu_mle", "mle_weight"]].round(2))

prior = eb.NormalGamma(mean=0, kappa=2, shape=6, rate=3)
report = eb.total_variance(prior, 5, random_seed=1)
report.assert_passed()
report.table.loc["mu"]

wider = report.posterior_variances["precision"] > prior.marginals()["precision"].var()
wider.mean()  # the share of data sets that leave you less sure than you were

heavy = eb.NormalGamma(mean=0, kappa=2, shape=0.8, rate=3)  # mu is a t with 1.6 degrees of freedom
eb.total_variance(heavy, 5, simulations=400, random_seed=1).findings
