"""Every page of the built site, opened from its file as on a desktop and as on a phone."""

import socket
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

pytestmark = pytest.mark.site

WIDTHS = [1280, 390]
FAULTS = Path(__file__).with_name("faults.js").read_text("utf-8")
LINKS = "[...document.querySelectorAll('a[href]')].map(link => link.href)"
ANCHORS = "[...document.querySelectorAll('[id]')].map(element => element.id)"


def file_at(address):
    return Path(unquote(urlsplit(address).path))


def faults_of_loading(browser, site):
    for sent in browser.seen("Network.requestWillBeSent"):
        address = sent["request"]["url"]
        if address.startswith(f"{site.as_uri()}/"):
            if not file_at(address).is_file():
                yield "missing file", address
        elif not address.startswith("data:"):
            yield "request leaves the site", address
    for thrown in browser.seen("Runtime.exceptionThrown"):
        yield "script error", str(thrown["exceptionDetails"].get("exception"))
    for logged in browser.seen("Runtime.consoleAPICalled"):
        if logged["type"] == "error":
            yield "script error", str(logged["args"])


def faults_of_links(links, anchors, site):
    for address in sorted(links):
        if address.startswith("file:"):
            file, anchor = file_at(address), unquote(urlsplit(address).fragment)
            if not (file.is_relative_to(site) and file.is_file()):
                yield "broken link", address
            elif anchor and anchor not in anchors.get(file, ()):
                yield "broken anchor", address


def faults_of(browser, site):
    """Each fault as (page, kind, detail)."""
    pages = [page for page in sorted(site.rglob("*.html")) if "_static" not in page.parts]
    found, links, anchors = {page: {} for page in pages}, {}, {}
    widths = list(WIDTHS)
    for page in pages:
        browser.resize(widths[0])
        browser.open(page.as_uri())
        for width in widths:
            browser.resize(width)
            for kind, detail in browser.run(FAULTS):
                found[page].setdefault((kind, detail), f"{detail} (at {width} px)")
        widths.reverse()  # the next page opens at this width, which saves laying one out again
        found[page] |= {fault: fault[1] for fault in faults_of_loading(browser, site)}
        links[page], anchors[page] = set(browser.run(LINKS)), set(browser.run(ANCHORS))
    for page in pages:
        found[page] |= {fault: fault[1] for fault in faults_of_links(links[page], anchors, site)}
    return [
        (page.relative_to(site).as_posix(), kind, detail)
        for page in pages
        for (kind, _), detail in found[page].items()
    ]


def test_no_page_has_a_fault(browser, site):
    if faults := faults_of(browser, site):
        pytest.fail("\n".join(": ".join(fault) for fault in faults), pytrace=False)


WORDS = "some words " * 8  # which fit a desktop's line, but not a phone's
FIGURES = f"<div style='overflow: auto'><table><tr>{'<td>1.2345</td>' * 12}</tr></table></div>"
PICTURE = "data:image/svg+xml,<svg xmlns='http://www.w3.org/2000/svg' width='600' height='9'/>"
PLANTED = [
    (f"<p id='here'>{WORDS} at $5 or $6 <code>\\alpha</code> <a href='#here'>a link</a>", []),
    (f"<p>Scroll for more</p>{FIGURES}", []),
    (FIGURES, ["scrolls unseen"]),
    (r"<p>\(\alpha\)", ["raw TeX"]),
    ("<p>$x + y$", ["raw TeX"]),
    (f"<pre>{WORDS}</pre>", ["cut off", "page overflows"]),
    (f"<pre style='overflow: hidden'>{WORDS}</pre>", ["cut off"]),
    (f"<p style='overflow: hidden; height: 2em'>{WORDS * 2}", ["cut off"]),
    (f"<p>Scroll for more</p><pre style='overflow: auto'>{WORDS}</pre>", ["scrolls sideways"]),
    (f"<p style='overflow: auto'><math>{'<mi>x</mi><mo>+</mo>' * 40}</math>", ["scrolls sideways"]),
    (f'<p style="overflow: clip"><img alt="A wide line" src="{PICTURE}">', ["cut off"]),
    ("<math style='font-size: 8px'><mi>x</mi></math>", ["tiny equation"]),
    (f'<img width="9" src="{PICTURE}">', ["no alt text"]),
    (f'<img width="9" alt="_images/9f86d081.png" src="{PICTURE}">', ["no alt text"]),
    ("<img alt='A lost plot' src='lost.png'>", ["broken picture", "missing file"]),
    (
        "<style>@font-face {font-family: f; src: url(data:,)}</style><p style='font-family: f'>x",
        ["broken font"],
    ),
    ("<a href='lost.html'>a link</a>", ["broken link"]),
    ("<a href='page.html#lost'>a link</a>", ["broken anchor"]),
    ("<script src='http://127.0.0.1:PORT/a.js'></script>", ["request leaves the site"]),
    ("<script>undefinedFunction()</script>", ["script error"]),
    ("<script>console.error('no')</script>", ["script error"]),
]


@pytest.mark.parametrize(("body", "kinds"), PLANTED, ids=[" ".join(kinds) for _, kinds in PLANTED])
def test_a_planted_fault_is_seen(browser, tmp_path, body, kinds):
    with socket.socket() as ours:
        ours.bind(("127.0.0.1", 0))
        body = body.replace("PORT", str(ours.getsockname()[1]))
        (tmp_path / "page.html").write_text(f"<!doctype html><article>{body}</article>", "utf-8")
        assert sorted({kind for _, kind, _ in faults_of(browser, tmp_path)}) == kinds
