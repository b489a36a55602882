"""The site's front page, which is the README, and the contents of the manual and the notebooks."""

from pathlib import Path

#: The manual in reading order. A page that is not named here is listed under "More".
MANUAL = {
    "Start here": "choosing models input",
    "Checking a sampler": "checking identities draws solving comparing calibration",
    "Mixtures": (
        "mixtures clustering answers tables cells groups own-model large-data saving scikit-learn"
    ),
    "Other models and tools": "regression process densities learning plots",
    "How it works": "performance sampler solver architecture",
}

NOTEBOOKS = """\
# Notebooks

A first course, in reading order. Each notebook is shown with its saved results. To run the code and
move the sliders, open them in JupyterLab with `python3 run.py notebooks`.
"""


def toctree(names: list[str], *options: str) -> str:
    return "\n".join(["\n```{toctree}", ":maxdepth: 1", *options, "", *names, "```\n"])


def manual(root: Path) -> str:
    present = sorted(page.stem for page in root.glob("docs/*.md"))
    parts = {title: names.split() for title, names in MANUAL.items()}
    parts["More"] = [name for name in present if not any(name in part for part in parts.values())]
    text = "# Manual\n"
    for title, names in parts.items():
        if found := [name for name in names if name in present]:
            text += toctree(found, f":caption: {title}")
    return text


def pages(root: Path) -> dict[str, str]:
    """The text of each page, by its path in the site's source."""
    sections = toctree(
        ["docs/index", "notebooks/index", "reference/index", "CHANGELOG"], ":hidden:"
    )
    notebooks = sorted(path.stem for path in root.glob("notebooks/*.ipynb"))
    return {
        "index.md": (root / "README.md").read_text("utf-8") + sections,
        "docs/index.md": manual(root),
        "notebooks/index.md": NOTEBOOKS + toctree(notebooks),
    }
