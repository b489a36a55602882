"""A reader of the built site finds what they came for: by search, by a link or as a download."""

import re
from urllib.parse import quote

import pytest

pytestmark = pytest.mark.site

RESULTS = """(async () => {
  while (!document.querySelector('.search-summary')?.innerText) await new Promise(setTimeout);
  return [...document.querySelectorAll('ul.search a')].map(link => link.getAttribute('href'));
})()"""


@pytest.mark.parametrize(
    ("query", "page"),
    [
        ("check my model", "docs/checking"),
        ("is my MCMC right", "docs/checking"),
        ("check", "docs/checking"),
        ("solve a model", "docs/solving"),
        ("compare models", "docs/comparing"),
        ("missing values", "docs/tables"),
        ("clustering", "docs/clustering"),
        ("save a fit", "docs/saving"),
        ("fit_mixture", "reference/exactbayes.fit_mixture"),
        ("NormalGamma", "reference/exactbayes.NormalGamma"),
    ],
)
def test_a_search_puts_the_page_first_or_second(browser, site, query, page):
    browser.open(f"{(site / 'search.html').as_uri()}?q={quote(query)}")
    pages = dict.fromkeys(link.partition(".html")[0] for link in browser.run(RESULTS))
    assert page in list(pages)[:2]
    assert browser.seen("Runtime.exceptionThrown") == []


def test_each_notebook_can_be_downloaded_from_its_page(site):
    notebooks = sorted(site.parents[1].glob("notebooks/*.ipynb"))
    assert notebooks
    for notebook in notebooks:
        page = (site / f"notebooks/{notebook.stem}.html").read_text("utf-8")
        link = re.search(r'href="\.\./([^"]+)"><span>Download this notebook', page)
        assert link[1].endswith(f"/{notebook.name}")
        assert '"nbformat"' in (site / link[1]).read_text("utf-8")


def test_every_public_name_is_a_link(site):
    pages = {page: page.read_text("utf-8") for page in site.rglob("*.html")}
    described = re.findall(r'<dt [^>]*id="exactbayes\.([\w.]+)"', "".join(pages.values()))
    names = {*described, *(name.removeprefix("sklearn.") for name in described)}
    assert {"Solution.marginal", "DPMixtureClusterer", "datasets.galaxies"} <= names
    for page, text in pages.items():
        unlinked = re.sub(r"<(a|h\d|title)\b.*?</\1>", "", text, flags=re.DOTALL)
        written = re.findall(r'<code[^>]*><span class="pre">(?:eb\.)?([\w.]+)[(<]', unlinked)
        others = {name for name in written if not page.stem.endswith(f".{name}")}
        assert others & names == set(), page.name
