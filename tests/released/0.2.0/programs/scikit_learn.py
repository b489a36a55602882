"""The examples of scikit-learn.md, as released."""

from sklearn.model_selection import cross_val_score

import exactbayes as eb
from exactbayes.sklearn import DPMixtureClusterer, DPMixtureImputer

y = eb.datasets.faithful()
clusterer = DPMixtureClusterer(n_clusters=2, random_state=1).fit(y)
print(clusterer.predict(y[:4]))
cross_val_score(DPMixtureClusterer(random_state=1), y, cv=2)  # held-out log densities

imputer = DPMixtureImputer(random_state=1).set_output(transform="pandas").fit(y)
print(imputer.transform(y[:2].assign(eruptions=float("nan"))).round(1))
