"""TeX becomes MathML as the site is built, so a reader needs no network and no script to see it."""

import html
import re
from importlib.metadata import distribution
from pathlib import Path
from xml.etree.ElementTree import Element, fromstring, tostring

from docutils import nodes
from fontTools.ttLib import TTFont
from math_core import LatexError, LatexToMathML
from sphinx.application import Sphinx
from sphinx.util import logging
from sphinx.writers.html5 import HTML5Translator

#: Without a font made for mathematics, a browser cannot stretch brackets, roots or sums.
FONT = "ziamath/fonts/STIXTwoMath-Regular.ttf"
RELATIONS = set("=∼∝≈≤≥→⟶")
HTML_ONLY = re.compile(r"&(?!lt;|gt;|amp;|quot;)\w+;")  # entities that XML does not know
CONVERTER = LatexToMathML(fancy_error=False)


def is_gap(term: Element) -> bool:
    return term.tag == "mspace" and term.get("width") in ("1em", "2em")


def phrases(math: Element) -> list[list[list[Element]]]:
    r"""The terms, cut into phrases at each \quad, and those into pieces before each relation.

    Browsers never break a line inside <math>, but they do between one and the next.
    """
    found: list[list[list[Element]]] = [[[]]]
    depth = 0
    for term in math:
        # In (a + b)^2 it is the closing bracket that bears the power.
        base = term[0] if term.tag in ("msub", "msup", "msubsup") else term
        sign = base.text if base.tag == "mo" else None
        depth += (sign in ("(", "[", "{")) - (sign in (")", "]", "}"))
        if depth == 0 and is_gap(term):
            found.append([[]])
            continue
        if depth == 0 and sign in RELATIONS and found[-1][-1]:
            found[-1].append([])
        found[-1][-1].append(term)
    return [phrase for phrase in found if phrase[0]]


def to_html(tex: str, displayed: bool) -> str:
    mathml = CONVERTER.convert_with_local_state(tex, displaystyle=displayed)
    math = fromstring(HTML_ONLY.sub(lambda entity: html.unescape(entity[0]), mathml))

    def piece(terms: list[Element]) -> str:
        part = Element("math", displaystyle=str(displayed).lower())
        part.extend(terms)
        return tostring(part, encoding="unicode", short_empty_elements=False)

    spans = (f"<span>{'<wbr>'.join(map(piece, phrase))}</span>" for phrase in phrases(math))
    tag = "div" if displayed else "span"
    return f'<{tag} class="math">{"".join(spans)}</{tag}>'


def visit(translator: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    try:
        translator.body.append(to_html(node.astext(), isinstance(node, nodes.math_block)))
    except LatexError as error:
        logging.getLogger(__name__).warning(f"{error} in {node.astext()}", location=node)
    raise nodes.SkipNode


def copy_font(app: Sphinx) -> None:
    """Without its hints, which at the size of text make θ look like ϑ."""
    file = Path(str(distribution("ziamath").locate_file(FONT)))
    (app.outdir / "_static").mkdir(parents=True, exist_ok=True)
    with TTFont(file) as font:
        for table in ("fpgm", "prep", "cvt ", "gasp"):
            del font[table]
        for glyph in font.getGlyphOrder():
            font["glyf"][glyph].removeHinting()
        font.save(app.outdir / "_static" / file.name)


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (visit, None), (visit, None))
    app.connect("builder-inited", copy_font)
