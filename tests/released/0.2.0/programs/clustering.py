"""The examples of clustering.md, as released."""

import pandas as pd

import exactbayes as eb

iris = eb.datasets.iris()
fit = eb.fit_mixture(iris.drop(columns="species"), random_seed=1)
groups = fit.partition()
print(pd.crosstab(groups.labels, iris["species"]))

fit.partition(n_clusters=2).table
fit.predict_proba([[6.0, 3.0, 4.8, 1.7]], n_clusters=2)  # for a new flower
eb.plot_partition(fit, n_clusters=2, columns=["petal_length", "petal_width"])
