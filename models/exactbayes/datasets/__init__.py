"""Published measurements that ship with the package, written out from R's datasets and MASS.

>>> import exactbayes as eb
>>> eb.datasets.faithful().shape
(272, 2)
"""

from importlib import resources

import pandas as pd

__all__ = ["faithful", "galaxies", "insect_sprays", "iris", "newcomb"]


def faithful() -> pd.DataFrame:
    """272 eruptions of Old Faithful: their length and the wait, in minutes. 16 rows repeat.

    Härdle (1991); Azzalini and Bowman (1990).
    """
    return _read("faithful")


def galaxies() -> pd.Series:
    """Velocities of 82 galaxies, in km/s. The 78th is 26960, as MASS's help corrects it.

    Postman, Huchra and Geller (1986); Roeder (1990).
    """
    return _read("galaxies")["velocity"]


def insect_sprays() -> pd.DataFrame:
    """72 counts of insects under six sprays.

    Beall (1942).
    """
    return _read("insect_sprays")


def iris() -> pd.DataFrame:
    """Four lengths, in cm, of 150 flowers of three species.

    Anderson (1935); Fisher (1936).
    """
    return _read("iris")


def newcomb() -> pd.Series:
    """66 passage times of light, in ns above 24,800, with two outliers.

    Newcomb (1882); Stigler (1977).
    """
    return _read("newcomb")["time"]


def _read(name: str) -> pd.DataFrame:
    with (resources.files(__name__) / f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)
