"""The saved notebooks read well, and ``pytest -m notebooks`` runs each from a clean kernel.

Their checks are seeded, and each would fail right draws at most once in 1,000 other seeds.
"""

import re
from itertools import pairwise
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

FOLDER = Path(__file__).parents[1] / "notebooks"
PATHS = sorted(FOLDER.glob("*.ipynb"))
each_notebook = pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)


def read(path):
    return nbformat.read(path, as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


def solutions(notebook):
    folded = [cell.source for cell in notebook.cells if "<details>" in cell.source]
    return [code for text in folded for code in re.findall(r"```python\n(.*?)```", text, re.S)]


def complaints(outputs):
    return [o for o in outputs if o["output_type"] == "error" or o.get("name") == "stderr"]


def prose(notebook):
    return "\n".join(cell.source for cell in notebook.cells if cell.cell_type == "markdown")


def citations(text):
    """The surnames and year of each "Kass and Raftery (1995)" or "(Rubin, 1981)"."""
    surname = r"[A-Z][\w-]+"
    pattern = rf"({surname}(?:(?:,| and) (?:{surname}|others))*)(?:, | \()(\d{{4}})\b"
    found = re.findall(pattern, " ".join(text.split()))
    return [(re.findall(surname, authors), year) for authors, year in found]


def test_the_index_lists_them_all_and_each_leads_to_the_next():
    names = [path.name for path in PATHS]
    index = (FOLDER / "README.md").read_text(encoding="utf-8")
    assert len(names) == 11
    assert re.findall(r"^\| \[.*?\]\((.*?)\)", index, re.M) == names
    for path, following in pairwise(PATHS):
        assert f"]({following.name})" in read(path).cells[-1].source


@each_notebook
def test_it_was_saved_after_one_clean_run(path):
    notebook = read(path)
    nbformat.validate(notebook)
    cells = code_cells(notebook)
    outputs = [output for cell in cells for output in cell.outputs]
    kinds = {kind for output in outputs for kind in output.get("data", ())}

    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert not complaints(outputs)
    assert "image/png" in kinds
    # Without its kernel, a saved slider or progress bar shows only as an error.
    assert kinds <= {"image/png", "text/html", "text/plain"}
    assert "widgets" not in notebook.metadata
    assert path.stat().st_size < 1_000_000

    texts = [o.get("text", "") + o.get("data", {}).get("text/plain", "") for o in outputs]
    debris = r"site-packages|/(home|Users|tmp|root)/|[A-Z]:\\|\x1b|\r|<Axes| at 0x"
    assert not re.search(debris, "\n".join(texts))


@each_notebook
def test_it_has_exercises_and_its_links_lead_somewhere(path):
    notebook = read(path)
    assert len(solutions(notebook)) in (2, 3)
    for target in re.findall(r"\]\(([\w./-]+\.(?:ipynb|md))\)", prose(notebook)):
        assert (FOLDER / target).exists()


@each_notebook
def test_it_writes_a_model_out_and_keeps_its_checks_out_of_the_way(path):
    notebook = read(path)
    shown = [c for c in code_cells(notebook) if "remove-cell" not in c.metadata.get("tags", ())]
    code = "\n".join(cell.source for cell in shown)

    assert "with pm.Model(" in code
    assert "eb.plot_model(" in code
    assert not re.search(r"^\s*assert ", code, re.M)
    assert len(shown) < len(code_cells(notebook))
    assert "## Where to read on" in prose(notebook)


@each_notebook
def test_each_picture_is_described(path):
    for cell in code_cells(read(path)):
        pictures = sum("image/png" in output.get("data", ()) for output in cell.outputs)
        description = cell.metadata.get("mystnb", {}).get("image", {}).get("alt", "")
        # A cell has one description, so it can have only one picture.
        assert pictures == (len(description.split()) >= 5), cell.source


@each_notebook
def test_no_line_needs_scrolling(path):
    notebook = read(path)
    texts = solutions(notebook)
    for cell in code_cells(notebook):
        texts.append(cell.source)
        for output in cell.outputs:
            data = output.get("data", {})
            if "text/html" not in data:
                texts.append(output.get("text", "") + data.get("text/plain", ""))
    assert not [line for line in "\n".join(texts).splitlines() if len(line) > 100]


@each_notebook
def test_what_it_cites_is_in_the_bibliography(path):
    bibliography = (FOLDER.parent / "docs" / "bibliography.md").read_text(encoding="utf-8")
    works = re.findall(r"^- (.*?) \((\d{4})\)", bibliography, re.M)
    text = prose(read(path))

    assert "](../docs/bibliography.md)" in text
    assert len(citations(text)) >= 3
    for surnames, year in citations(text):
        that_year = [authors.split(", ") for authors, date in works if date == year]
        assert surnames in [authors[: len(surnames)] for authors in that_year], year


@pytest.mark.notebooks
@each_notebook
def test_it_runs_with_its_solutions(path, tmp_path, monkeypatch):
    monkeypatch.delenv("MPLBACKEND")  # the kernel then draws inline, as it does for a reader
    notebook = read(path)
    notebook.cells += [nbformat.v4.new_code_cell(code) for code in solutions(notebook)]
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    # What goes wrong under a slider is kept in its widget, and raises nothing.
    saved = notebook.metadata.get("widgets", {}).values()
    widgets = [widget["state"] for group in saved for widget in group["state"].values()]
    holders = [*code_cells(notebook), *widgets]
    assert not complaints(output for holder in holders for output in holder.get("outputs", ()))
