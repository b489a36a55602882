"""Mark what style.css may wrap on a narrow screen, and what would then lose its meaning."""

import html
import re
from collections.abc import Iterable, Iterator

from docutils import nodes
from pygments.formatters import HtmlFormatter
from sphinx.application import Sphinx
from sphinx.highlighting import PygmentsBridge
from sphinx.writers.html5 import HTML5Translator

#: A row of a printed table: a gap that is not before a comment, or a ruled line.
COLUMNS = re.compile(r"^[^#]*[^\s#] {2,}[^\s#]|[─━│┃]|-{8}")


class Lines(HtmlFormatter):
    """Gives each line an element, so that it can wrap under its own indentation or stay whole."""

    def wrap(self, source: Iterable[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        return super().wrap((is_code, mark_line(line)) for is_code, line in source)


def mark_line(line: str) -> str:
    text = html.unescape(re.sub(r"<[^>]*>", "", line))
    prompt = re.match(r">>> |\.\.\. ", text)
    if not prompt and COLUMNS.search(text):
        return f'<span class="aligned">{line}</span>'
    indent = re.match(r"(>>>|\.\.\.)? *", text).end()
    style = f' style="--indent: {indent}ch"' if indent else ""
    return f'<span class="line"{style}>{line}</span>'


def is_figure(text: str) -> bool:
    return len(text) < 30 and bool(re.match(r"\W*(\d|$)", text))


def mark_tables(app: Sphinx, doctree: nodes.document, page: str) -> None:
    """On a phone a table of prose is stacked, so each of its cells needs its column's heading."""
    for table in doctree.findall(nodes.table):
        rows = list(table.next_node(nodes.tbody).findall(nodes.row))
        cells = [cell.astext() for row in rows for cell in row[1:]]
        has_short_labels = all(len(row[0].astext()) < 60 for row in rows)
        if has_short_labels and sum(map(is_figure, cells)) > 2 / 3 * len(cells):
            continue
        table["classes"].append("prose")
        if head := table.next_node(nodes.thead):
            for row in rows:
                for heading, cell in zip(head[0], row, strict=True):
                    cell["heading"] = heading.astext() if cell.astext() else ""


def visit_cell(translator: HTML5Translator, cell: nodes.entry) -> None:
    HTML5Translator.visit_entry(translator, cell)
    if heading := html.escape(cell.get("heading", "")):
        translator.body[-1] = translator.body[-1].replace("<td", f'<td data-heading="{heading}"')


def setup(app: Sphinx) -> None:
    PygmentsBridge.html_formatter = Lines
    app.add_node(nodes.entry, override=True, html=(visit_cell, HTML5Translator.depart_entry))
    app.connect("doctree-resolved", mark_tables)
