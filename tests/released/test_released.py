"""Both promises: a program keeps working in every later release, and what it stored still opens.

Each release that changed a saved format wrote a folder here. A folder never changes: a later
release adds its own.
"""

import json
import pickle
import re
import runpy
import warnings
from functools import reduce
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics import rand_score

import exactbayes as eb
import exactbayes.sklearn
from released import answers
from released.surface import arguments, received

HERE = Path(__file__).parent


def each(pattern):
    paths = sorted(HERE.glob(f"*/{pattern}"))
    assert paths
    return pytest.mark.parametrize("path", paths, ids=lambda path: str(path.relative_to(HERE)))


def release(path):
    return [int(part) for part in path.relative_to(HERE).parts[0].split(".")]


def broken_calls(released, present):
    """The ways in which a call that suited the ``released`` arguments may not suit the present."""

    def by_position(listed):
        return [a.partition("=")[0] for a in listed[: [a[0] for a in [*listed, "*"]].index("*")]]

    then, now = (
        {a.partition("=")[0]: a.partition("=")[2] for a in listed if a[0] != "*"}
        for listed in (released, present)
    )
    if by_position(present)[: len(by_position(released))] != by_position(released):
        yield "the order changed"
    for name, default in then.items():
        if name not in now:
            yield f"{name} is gone"
        elif default and now[name] != default:
            yield f"the default of {name} changed"
    yield from (f"{name} is new and required" for name in now if name not in then and not now[name])
    if any(a.startswith("**") for a in released) and not any(a.startswith("**") for a in present):
        yield "further keywords are gone"


@pytest.mark.parametrize(
    ("present", "fault"),
    [
        ("y prob=0.95 more=None * ax=None label=None **others", None),
        ("y more=None prob=0.95 * ax=None **rest", "the order changed"),
        ("y * prob=0.95 ax=None **rest", "the order changed"),
        ("y prob=0.95 **rest", "ax is gone"),
        ("y prob=0.89 * ax=None **rest", "the default of prob changed"),
        ("y prob=0.95 * ax=None label **rest", "label is new and required"),
        ("y prob=0.95 * ax=None", "further keywords are gone"),
    ],
)
def test_each_way_to_break_a_call_is_seen(present, fault):
    released = ["y", "prob=0.95", "*", "ax=None", "**rest"]
    assert list(broken_calls(released, present.split())) == [fault] * bool(fault)


def faults(owner, members):
    for name, released in members.items():
        try:
            member = reduce(getattr, name.split("."), owner)
        except AttributeError:
            yield f"{name} is gone"
            continue
        if released is not None:
            yield from (f"{name}: {f}" for f in broken_calls(released.split(), arguments(member)))


#: Changes that were made on purpose. The changelog gives the upgrade step for each.
UPGRADES = {
    *(f"Independent.{name} is gone" for name in ("mean", "kappa", "df", "scale")),
    "HierarchicalFit.functional: the default of random_seed changed",
    "HierarchicalFit.density_draws: the default of random_seed changed",
}


def test_each_deliberate_change_is_in_the_changelog():
    changelog = (Path(__file__).parents[2] / "CHANGELOG.md").read_text("utf-8")
    assert [fault for fault in UPGRADES if fault.split()[0].rstrip(":") not in changelog] == []


@each("surface.json")
def test_every_name_method_and_argument_is_still_there(path):
    surface, objects = json.loads(path.read_text("utf-8")), received()
    found = list(faults(eb, surface["names"]))
    for call, members in surface["received"].items():
        found += [f"{call}.{fault}" for fault in faults(objects[call], members)]
    assert set(found) - UPGRADES == set()


@each("programs")
def test_the_programs_use_every_name(path):
    so_far = [each for each in HERE.glob("*/programs/*.py") if release(each) <= release(path)]
    text = "".join(program.read_text("utf-8") for program in so_far)
    names = json.loads((path.parent / "surface.json").read_text("utf-8"))["names"]
    unused = {name.split(".")[-1] for name in names} - set(re.findall(r"\w+", text))
    assert unused <= {"setup_chain", "categories"}  # one is PyMC's to call, and one is only read


@pytest.mark.slow
@each("programs/*.py")
# PyMC's workers are forked from this process, which other tests have left with threads.
@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
def test_a_program_of_that_release_still_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(path))
    plt.close("all")


#: With ``join_fragments``, these answers come from a model of groups, which a release may improve.
OF_GROUPS = {"partition", "uncertainty", "predict_proba", "shares"}


def assert_the_groups_are_alike(gives, gave):
    """Nine pairs of rows in ten are together, or apart, as they were. The probabilities agree."""
    for loss in ("vi", "binder"):
        assert rand_score(*(each[f"partition by {loss}"] for each in (gives, gave))) > 0.9
    labels, chances = np.array(gives["partition by vi"], int), np.array(gives["predict_proba"])
    assert_allclose(chances.sum(axis=1), 1)
    assert np.mean(chances.argmax(axis=1) == labels) > 0.9


@pytest.mark.slow
@each("fits/*.nc")
def test_a_saved_fit_gives_the_answers_that_it_gave(path, tmp_path):
    gave = json.loads(path.with_suffix(".json").read_text("utf-8"))
    numbers, fit = gave.pop("numbers"), eb.MixtureFit.load(path)
    fit.save(tmp_path / "again.nc")
    for opened in (fit, eb.MixtureFit.load(tmp_path / "again.nc")):
        gives = answers.of_fit(opened)
        assert {name: gives[name] for name in gave} == gave
        for name, expected in numbers.items():
            found = gives["numbers"][name]
            if not (fit.prior.join_fragments and name.split()[0] in OF_GROUPS):
                assert_allclose(found, expected, rtol=1e-9, atol=1e-12, err_msg=name)
        if fit.prior.join_fragments:
            assert_the_groups_are_alike(gives["numbers"], numbers)
    with warnings.catch_warnings(action="ignore", category=eb.ConvergenceWarning):
        longer = fit.extend(5, progressbar=False)
    assert_allclose(longer.label_draws()[:, :-5], numbers["labels"])


@pytest.mark.slow
@each("priors.pickle")
def test_pickled_priors_give_the_answers_that_they_gave(path):
    stored = pickle.loads(path.read_bytes())
    for prior, y, log_evidence, *row_data in stored["evidence"]:
        # The Student-t's is a quadrature, good to about 1e-6.
        tolerance = 1e-5 if isinstance(prior, eb.StudentT) else 1e-9
        gives = prior.log_evidence(y, **dict(*row_data))
        assert_allclose(gives, log_evidence, atol=tolerance, err_msg=repr(prior))
    if "process" in stored:
        process, x, cdf = stored["process"]
        assert_allclose(process.predictive().cdf(x), cdf, rtol=1e-12)
        restaurant, labels, log_prob = stored["restaurant"]
        assert_allclose(restaurant.log_prob(labels), log_prob, rtol=1e-12)
        assert stored["learnt"].learn_base
        assert stored["learnt"].simulate(3, random_seed=1)[1].shape == (3, 2)
