"""Links that the pages' authors need not write: to the reference, and to a notebook's own file."""

import inspect
import re
from functools import cache
from pathlib import PurePosixPath

from docutils import nodes
from sphinx import addnodes
from sphinx.application import Sphinx

from .reference import members, public_names

UNLINKED = (nodes.reference, nodes.title, addnodes.pending_xref, addnodes.desc_signature)


@cache
def targets() -> dict[str, str]:
    """The full name of everything in the reference, by each way of writing it."""
    found = {}
    for name, value in public_names().items():
        endings = ["", *(f".{each}" for each in members(value))] if inspect.isclass(value) else [""]
        for written in (name.removeprefix("exactbayes."), name.rpartition(".")[2]):
            found |= {written + ending: name + ending for ending in endings}
    return found


def target_of(code: str) -> str | None:
    """Where `check`, `eb.solve(model)` or `Solution.marginal` is described."""
    if not (match := re.fullmatch(r"(?:eb\.|exactbayes\.)?([\w.]+)(?:\(.*\))?", code, re.DOTALL)):
        return None
    # An attribute has no entry of its own, but is listed with its class.
    owner = match[1].rpartition(".")[0]
    return targets().get(match[1]) or (targets().get(owner) if owner[:1].isupper() else None)


def may_be_linked(node: nodes.Element | None) -> bool:
    return node is None or (not isinstance(node, UNLINKED) and may_be_linked(node.parent))


def link_public_names(app: Sphinx, doctree: nodes.document) -> None:
    for code in list(doctree.findall(nodes.literal)):
        target = target_of(code.astext())
        if target and app.env.docname != f"reference/{target}" and may_be_linked(code):
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            code.parent.replace(code, link)
            link += code
    # Sphinx alone would look for a name under See Also only in the page's own module.
    for link in doctree.findall(addnodes.pending_xref):
        if link.get("refdomain") == "py":
            link["reftarget"] = target_of(link["reftarget"]) or link["reftarget"]


def offer_notebook(app: Sphinx, doctree: nodes.document) -> None:
    file = PurePosixPath(app.env.docname).name + ".ipynb"
    if app.env.doc2path(app.env.docname).name == file:
        text = nodes.inline(text="Download this notebook")
        link = addnodes.download_reference("", "", text, reftarget=file)
        doctree.next_node(nodes.section).insert(1, nodes.paragraph("", "", link))


def setup(app: Sphinx) -> None:
    app.connect("doctree-read", link_public_names)
    app.connect("doctree-read", offer_notebook, priority=400)  # before downloads are collected
