import matplotlib.pyplot as plt
import pytest

import exactbayes as eb


@pytest.fixture(autouse=True)
def _close_figures():
    plt.close("all")  # those that tests in other folders left
    yield
    plt.close("all")


@pytest.fixture(scope="session")
def drawn():
    """Finds what a plot drew, by its name in the legend."""

    def find(ax, label):
        return dict(zip(*ax.get_legend_handles_labels()[::-1], strict=True))[label]

    return find


@pytest.fixture(scope="session")
def galaxy_fit():
    return eb.fit_mixture(eb.datasets.galaxies().rename("$v$ <b>"), random_seed=1)


@pytest.fixture(scope="session")
def iris_fit():
    return eb.fit_mixture(eb.datasets.iris().drop(columns="species"), random_seed=1)
