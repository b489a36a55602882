"""Which columns of a table are categories, and which text is more likely a misread file."""

import re
import unicodedata
from collections import Counter
from collections.abc import Hashable

import pandas as pd

from .data import as_frame, is_number
from .labels import Categories, are_numbers, respelt
from .types import Data
from .warnings import DataWarning, warn

MOST_CATEGORIES = 200
#: With so many different labels, and one for every so many cells, a column names its rows.
_FEWEST_NAMES, _SHARE_DISTINCT = 4, 0.7

_MONTHS = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
#: "3,6", "$12", "< 0.5", "12 kg", "EUR 3.5", "2020-01-31" or "Fri, Jan 5".
_NUMBER_OR_DATE = re.compile(
    rf"[\W_]*\d|\w{{1,3}}\W*\d+[.,:/]\d|(\w+\W+)?({_MONTHS})\w*\W+\d", re.IGNORECASE
)
#: "2nd", "18-24" or "65+", which are labels although they start with a number.
_RANK_OR_BAND = re.compile(
    r"\d+(st|nd|rd|th)\b\D*|(0|[1-9]\d{0,2}) ?(-|–|to) ?[1-9]\d{0,2}( [a-z]+)?|\d+\+( [a-z]+)?"
)
#: Markup, terminal colours, and what trails or wraps a word. "+" and "-" mean something in "A+".
_DECORATION = re.compile(
    r"</?\w+>|&nbsp;|\x1b\[[\d;]*m|[\x00\u200b]|^[\s*_'\"]+(?=\w)|(?<=\w)[\s*_'\".]+$"
)
_GAP_MARKS = {"?", "-", "--", "—", "–", ".", "na", "n/a", "n.a.", "nan", "null", "missing", "\\n"}
_IF_MEANT = 'If these are its labels, convert it with .astype("category").'


def find_categories(y: Data, every_column: bool = False) -> Categories:
    """The labels of the text, Boolean and categorical columns of ``y``, or of every column."""
    frame, named = as_frame(y, "y")
    frame = frame.astype("category") if every_column else frame
    found = {}
    for position, (name, column) in enumerate(frame.items()):
        where = f"y, column {name!r}," if named or frame.shape[1] > 1 else "y"
        if labels := _labels_of(column, name, where):
            if len(labels) > MOST_CATEGORIES:
                if are_numbers(labels) and not every_column:
                    continue  # so many different numbers are measurements
                raise ValueError(
                    f"{where} has {len(labels):,} categories, past the limit of {MOST_CATEGORIES} "
                    "for a default. Leave it out, or join its rare categories."
                )
            found[position] = labels
    return found


def _labels_of(column: pd.Series, name: Hashable, where: str) -> tuple[Hashable, ...]:
    """Empty for a column of numbers, and for one that ``read_table`` will refuse."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return tuple(respelt(column).cat.categories.tolist())
    if column.dtype.kind not in "bOU":
        return ()
    cells = column.dropna()
    if pd.api.types.infer_dtype(cells) == "boolean":
        return False, True
    if not any(isinstance(cell, str) for cell in cells):
        return ()
    if not all(isinstance(cell, str) or is_number(cell) for cell in cells):
        return ()
    as_written, cells = dict.fromkeys(cells.tolist()), respelt(cells)
    counts = Counter(cells.tolist())
    _refuse_numbers(counts, where)
    _refuse_misread(counts, name, where)
    _refuse_other_rows(cells, counts, where)
    _refuse_spellings(counts, where)
    for label in as_written:
        if str(label).strip().lower() in _GAP_MARKS or re.fullmatch(r"#[A-Z/0]+[!?]?", str(label)):
            warn(
                f"{where} holds {label!r}, which looks like a mark for a missing value, and is "
                f"used as a category. If it is a gap, read the file with na_values=[{label!r}].",
                DataWarning,
            )
    return tuple(sorted(counts, key=str))


def _refuse_numbers(counts: Counter[Hashable], where: str) -> None:
    texts = {label: str(label).strip() for label in counts}
    numbers = [
        label
        for label, text in texts.items()
        if _NUMBER_OR_DATE.match(text) and not _RANK_OR_BAND.fullmatch(text)
    ]
    cells = sum(counts[label] for label in numbers)
    if 2 * cells >= counts.total() or 2 * len(numbers) > len(counts):
        # One "n/a" turns a whole column of a file into text: show it, not its innocent neighbours.
        words = [label for label in counts if isinstance(label, str)]
        culprit = words[int(pd.to_numeric(pd.Series(words), errors="coerce").isna().argmax())]
        raise TypeError(
            f"{where} holds {culprit!r}, which is not a real number, and the column is mostly "
            "numbers or dates. Leave it out, or convert it: pandas.read_csv has sep=, decimal=, "
            f"thousands= and na_values=. {_IF_MEANT}"
        )


def _refuse_misread(counts: Counter[Hashable], name: Hashable, where: str) -> None:
    first = next(iter(counts))
    for mark in ";\t|,":
        marked = sum(count for label, count in counts.items() if mark in str(label))
        if mark in str(name) and marked > 0.9 * counts.total():
            raise TypeError(
                f"{where} holds {first!r}, which looks like several columns in one. Read the file "
                f"with sep={mark!r}. {_IF_MEANT}"
            )
    if len(counts) >= max(_FEWEST_NAMES, _SHARE_DISTINCT * counts.total()):
        raise TypeError(
            f"{where} has {len(counts):,} different values in {counts.total():,} cells, such as "
            f"{first!r}, so it names rows rather than groups them. Leave it out, or make it the "
            f"index. {_IF_MEANT}"
        )


def _refuse_other_rows(cells: pd.Series, counts: Counter[Hashable], where: str) -> None:
    name, first, last = cells.name, cells.iloc[0], cells.iloc[-1]
    # Under a title, pandas leaves columns without names, or makes an index of all but the last.
    nameless_index = cells.index.dtype.kind == "O" and cells.index.nlevels > 1
    nameless_index &= not any(cells.index.names)
    titled = str(name).startswith("Unnamed: ") or nameless_index
    if counts[name] == 1 or (titled and counts[first] == 1):
        raise TypeError(
            f"{where} holds {name if name in counts else first!r}, which looks like a header. "
            f"Drop that row, or read the file with skiprows=. {_IF_MEANT}"
        )
    if counts[last] == 1 and re.fullmatch(r"\W*(grand )?(totals?|sum)\W*", str(last).lower()):
        raise TypeError(
            f"{where} ends in {last!r}, which looks like a row of totals. Drop it. {_IF_MEANT}"
        )


def _refuse_spellings(counts: Counter[Hashable], where: str) -> None:
    seen: dict[str, Hashable] = {}
    for label in counts:
        text = _DECORATION.sub("", unicodedata.normalize("NFKC", str(label)))
        plain = " ".join(text.casefold().split())
        if not plain:
            raise ValueError(
                f"{where} holds the blank label {label!r}. If it is a gap, replace it with None. "
                + _IF_MEANT
            )
        if seen.setdefault(plain, label) != label:
            raise ValueError(
                f"{where} holds both {seen[plain]!r} and {label!r}, which differ only in case, "
                "inner spaces or the way they are written. Make them one, as with .str.lower() or "
                f".replace(). {_IF_MEANT}"
            )
