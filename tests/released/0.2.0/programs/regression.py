"""The examples of regression.md, as released."""

import exactbayes as eb

geyser = eb.datasets.faithful()
y, X = geyser["waiting"], geyser[["eruptions"]]

posterior = eb.LinearRegression.flat().update(y, X=X)
print(posterior.summary().round(2))
eb.plot_regression(posterior, y, X=X)

new = {"eruptions": [2.0, 4.5]}
posterior.predictive(X=new).interval(0.95)
posterior.line(new).interval(0.95)

prior = eb.LinearRegression.for_data(y, X)
model = eb.linear_regression_model(y, prior, X=X)  # precision, sigma and beta
exact = prior.update(y, X=X)

import numpy as np
import pandas as pd

rng = np.random.default_rng(0)
X = pd.DataFrame({"dose": rng.uniform(-5, 5, 200)})
y = rng.choice([-0.8, 0.8], 200) * X["dose"] + rng.normal(0, 0.5, 200)

fit = eb.fit_mixture(y.rename("response"), X=X, random_seed=1)
slopes = fit.row_summary()["beta[dose]_mean"]
print(slopes.groupby(fit.partition().labels).median().head(2).round(1).tolist())
eb.plot_regression(fit)

schools = eb.datasets.eight_schools()
y, se = schools["effect"], schools["se"]

common = eb.NormalMean(mean=0, sd=100).update(y, se=se)  # 7.7 ± 4.1

exact = eb.DPMixture.for_data(y, se=se).update(y, se=se)  # or eb.fit_mixture(y, se=se)
print(exact.row_summary().round(1).head(3))
eb.plot_row_summary(exact)

hits = pd.Series([18, 17, 16, 14, 11, 10, 9, 7], name="hits")
fit = eb.fit_mixture(hits, trials=45, random_seed=1)
fit.row_summary()[["p_mean", "p_lower", "p_upper"]]
