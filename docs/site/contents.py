"""The site's menus: its sections, and the order of the pages in each."""

from pathlib import Path

#: The manual in reading order. A page that is not named here is listed last.
MANUAL = {
    "Start here": "choosing input",
    "Check a sampler": "checking identities draws calibration",
    "Exact answers": "solving comparing models regression process learning",
    "Mixtures": (
        "mixtures clustering answers tables cells groups own-model large-data saving scikit-learn"
    ),
    "More": "densities plots performance glossary bibliography",
}
SECTIONS = [
    "docs/index",
    "Notebooks <notebooks/README>",
    "reference/index",
    "CHANGELOG",
    "docs/maintainers/index",
]


def toctree(names: list[str], *options: str) -> str:
    return "\n".join(["\n```{toctree}", ":maxdepth: 1", *options, "", *names, "```\n"])


def names_in(source: Path, pattern: str) -> list[str]:
    return sorted(page.stem for page in source.glob(pattern))


def manual(source: Path) -> str:
    groups = {title: names.split() for title, names in MANUAL.items()}
    named = {name for names in groups.values() for name in names}
    groups["More"] += [name for name in names_in(source, "docs/*.md") if name not in named]
    menus = (toctree(names, f":caption: {title}") for title, names in groups.items())
    return "# Manual\n" + "".join(menus)


def maintainers(source: Path) -> str:
    names = names_in(source, "docs/maintainers/*.md")
    return "# Maintainers\n" + toctree(sorted(names, key=lambda name: name != "architecture"))


def pages(source: Path) -> dict[str, str]:
    """The text of each page that holds a menu, by its path in the site's source."""
    menus = {"index.md": SECTIONS, "notebooks/README.md": names_in(source, "notebooks/*.ipynb")}
    return {
        "docs/index.md": manual(source),
        "docs/maintainers/index.md": maintainers(source),
        **{
            page: (source / page).read_text("utf-8") + toctree(names, ":hidden:")
            for page, names in menus.items()
        },
    }
