"""The manual is short, its examples run and show their results, and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
examples = runpy.run_path(str(ROOT / "docs/examples.py"))
PAGES, USERS_PAGES, EXAMPLE = (examples[name] for name in ("PAGES", "USERS_PAGES", "EXAMPLE"))
WITH_EXAMPLES = [page for page in PAGES if EXAMPLE.search(page.read_text("utf-8"))]
FOR_LOOKING_UP = {"README", "bibliography", "choosing", "glossary", "performance"}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.name)


def test_the_users_pages_can_be_read_in_an_hour_and_a_half():
    assert sum(len(page.read_text("utf-8").split()) for page in USERS_PAGES) <= 20_000


@each([page for page in USERS_PAGES if page.stem not in FOR_LOOKING_UP])
def test_a_page_opens_with_an_example_and_its_result(page):
    opening = page.read_text("utf-8").partition("\n## ")[0]
    assert any(example["output"] or example["picture"] for example in EXAMPLE.finditer(opening))


def test_each_picture_is_made_by_an_example():
    made = {
        page.parent / example["picture"]
        for page in PAGES
        for example in EXAMPLE.finditer(page.read_text("utf-8"))
        if example["picture"]
    }
    assert made == set(ROOT.glob("docs/pictures/*"))


@pytest.mark.slow
@each(WITH_EXAMPLES)
# PyMC's workers are forked from this process, which other tests have left with threads.
@pytest.mark.filterwarnings("ignore:.*use of fork.*:DeprecationWarning")
def test_examples_run_and_have_something_to_show(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for example, printed, figure in examples["run"](page):
        assert example["output"] != ""
        assert printed or example["output"] is None
        assert figure or not example["picture"]


@each(PAGES)
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            slugs = [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]
            assert anchor in slugs, f"{path}#{anchor}"
