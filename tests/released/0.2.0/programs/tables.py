"""The examples of tables.md, as released."""

import exactbayes as eb

penguins = eb.datasets.penguins().drop(columns="year")
fit = eb.fit_mixture(penguins, missing="impute", random_seed=1)

clusters = fit.partition(n_clusters=6).table
print(clusters[["size", "mean[body_mass_g]", "share[species=Gentoo]", "share[sex=male]"]].round(2))
print(fit.impute().loc[[3, 8, 9], ["bill_length_mm", "body_mass_g", "sex"]].round(1))

eb.plot_partition(fit)  # two columns of numbers
eb.plot_partition(fit, columns=["species", "island", "sex"])  # each cluster's shares
fit.save("penguins.nc")

tables = fit.impute(draws=200, random_seed=1)
masses = sorted(table.loc[3, "body_mass_g"] for table in tables)
lower, upper = masses[9], masses[190]  # a 90% interval

base = eb.Independent(
    blocks={
        "sex": eb.DirichletCategorical(concentration={"f": 1, "m": 1}),
        "visits": eb.GammaPoisson(shape=1, rate=1),
    }
)
y = {"sex": ["f", "f", None], "visits": [2, 0, 5]}
print(base.update(y, missing="impute").summary()["mean"].to_dict())
# {'p_sex[f]': 0.75, 'p_sex[m]': 0.25, 'lam_visits': 2.0}
