"""The pages of the manual, and the programs that their examples make up."""

import ast
import re
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "CHANGELOG.md"]


def blocks(page):
    """Each Python block, after enough empty lines that an error gives the page's line."""
    text = page.read_text("utf-8")
    for block in re.finditer(r"^```python\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        yield "\n" * text.count("\n", 0, block.start(1)) + block[1]


def page_that_runs(program):
    """A page whose examples begin with this whole program, but for its comments and layout."""
    wanted = _statements(program)
    for page in PAGES:
        if _statements("".join(blocks(page)))[: len(wanted)] == wanted:
            return page
    return None


def _statements(program):
    module = ast.parse(program)
    return [ast.dump(each) for each in module.body[ast.get_docstring(module) is not None :]]
