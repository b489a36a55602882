"""Run the manual's examples, and write what they print and draw into it.

python -m docs.examples [PAGE ...]

A block of Python may be followed by a ``text`` block, which takes what it printed, and then by a
picture, which takes its figure. A block marked ``py`` is slow, and is run only on request.
"""

import contextlib
import io
import re
import sys
import tempfile
import textwrap
from collections.abc import Iterator
from pathlib import Path

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

ROOT = Path(__file__).resolve().parents[1]
USERS_PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*USERS_PAGES, *sorted(ROOT.glob("docs/maintainers/*.md")), ROOT / "CHANGELOG.md"]

EXAMPLE = re.compile(
    r"^```(?P<language>python|py)\n(?P<code>.*?)^```\n"
    r"(\n```text\n(?P<output>.*?)^```\n)?"
    r"(\n!\[[^\n]*\]\((?P<picture>[^)]+)\)\n)?",
    re.DOTALL | re.MULTILINE,
)
WIDTH = 100
STYLE = {"figure.figsize": (7, 3.6), "figure.constrained_layout.use": True}
DPI = 110


def run(page: Path, slow: bool = False) -> Iterator[tuple[re.Match[str], str, Figure | None]]:
    """Each example in turn, with what it printed and its last figure."""
    text, names = page.read_text("utf-8"), {"__name__": "example"}
    for example in EXAMPLE.finditer(text):
        if example["language"] == "py" and not slow:
            continue
        # After enough empty lines that an error gives the page's line.
        code = "\n" * text.count("\n", 0, example.start("code")) + example["code"]
        with contextlib.redirect_stdout(io.StringIO()) as printed, plt.rc_context(STYLE):
            exec(compile(code, page, "exec"), names)
        yield example, printed.getvalue(), plt.gcf() if plt.get_fignums() else None
        plt.close("all")


def wrapped(output: str) -> str:
    lines = (textwrap.fill(line, WIDTH, subsequent_indent="  ") for line in output.splitlines())
    return "".join(f"{line}\n" for line in lines)


def refresh(page: Path) -> None:
    text, pieces, end = page.read_text("utf-8"), [], 0
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for example, printed, figure in run(page, slow=True):
            if example["output"] is not None:
                pieces += [text[end : example.start("output")], wrapped(printed)]
                end = example.end("output")
            if example["picture"]:
                assert figure, f"Nothing was drawn for {example['picture']}."
                path = page.parent / example["picture"]
                figure.savefig(path, dpi=DPI, metadata={"Software": None})
    page.write_text("".join(pieces) + text[end:], "utf-8")


if __name__ == "__main__":
    plt.switch_backend("Agg")
    for page in [Path(name).resolve() for name in sys.argv[1:]] or USERS_PAGES:
        print(page.name, flush=True)
        refresh(page)
