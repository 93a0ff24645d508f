"""Tables as people and spreadsheets save them. Every table that users write is read here."""

import csv
import io
import math
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from stetho.errors import InputError, UsageError

_BLANKS = {"", "na", "n/a", "#n/a", "nan", "null"}
_YES = {"yes", "y", "true", "1", "1.0", "1,0", "present"}
_NO = {"no", "n", "false", "0", "0.0", "0,0", "absent"}
MOST_BYTES = 500_000_000
"""Of a text file, or of a workbook once it is unpacked."""
_WORKBOOKS = (".xlsx", ".xlsm")
_ROWS_ABOVE_HEADER = 30
_PAST_THE_END = "\n" * 9
"""Blank rows, unless an open quote has swallowed them and all rows before."""
_GUARD = re.compile(r"^'(?=[=+\-@\d])")
"""A leading apostrophe is how spreadsheets, and stetho, keep a cell from being a formula."""

Rows = Iterator[tuple[int, list[str]]]


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as text, indexed by the row numbers that a spreadsheet shows."""

    path: Path
    cells: pd.DataFrame

    def error(self, row: object, cause: str) -> InputError:
        return InputError(f"{self.path}, row {row}: {cause}")

    def column(
        self, name: str, parse: Callable[[str], Any] = str, *, required: bool = False
    ) -> pd.Series:
        """Parse a column's cells. Blank ones, and all of a column that is absent, become None."""
        texts = self.cells.get(name, pd.Series("", self.cells.index))
        values: dict[str, Any] = {}
        for row, text in texts.drop_duplicates().items():
            blank = text.casefold() in _BLANKS
            if blank and required:
                raise self.error(row, f"{name} is empty.")
            try:
                values[text] = None if blank else parse(text)
            except ValueError as error:
                raise self.error(row, f"{name} {error}") from error
        return pd.Series([values[text] for text in texts], texts.index, object)


def read_table(
    path: Path, required: Collection[str], aliases: Mapping[str, str] | None = None
) -> Table:
    """Read CSV or Excel from the first row that names the `required` columns.

    Column names come in lower case, with underscores for spaces and hyphens.
    """
    found = []
    for rows in _readings(path):
        for number, cells in islice(rows, _ROWS_ABOVE_HEADER):
            names = _renamed(list(map(to_header, cells)), aliases or {})
            if set(required) <= set(names):
                found.append((number, names, rows))
                break
    if not found:
        columns = "column" + "s" * (len(required) > 1)
        raise InputError(f"{path}: no row names the {columns} {' and '.join(required)}.")
    # A table of one column fits every delimiter. The last leaves its decimal commas alone.
    if len(found) > 1 and path.suffix.lower() in _WORKBOOKS:
        raise InputError(f"{path}: {len(found)} sheets hold such a table. Put it all on one.")
    return _below(path, *found[-1])


def read_text(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path}: the file does not exist.")
    _check_size(path, path.stat().st_size)
    # What Excel and Notepad write. Mess is no reason to refuse: ids and paths look like it.
    text = from_bytes(
        path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1
    ).best()
    if text is None:
        raise InputError(f"{path}: this is not text. Save it as CSV UTF-8 or as .xlsx.")
    return str(text)


def to_label(text: str) -> str:
    """One spelling for any case and spacing, and for 1 and 1.0."""
    return re.sub(
        r"^(\d+)[.,]0+$", r"\1", " ".join(unicodedata.normalize("NFKC", text).split()).lower()
    )


def to_header(text: str) -> str:
    return re.sub(r"[ -]+", "_", to_label(text))


def find_column(table: pd.DataFrame, name: str) -> str:
    """The column that a user means by `name`."""
    if to_header(name) not in table:
        raise UsageError(f"The data has no column {name!r}. It has: {', '.join(table.columns)}.")
    return to_header(name)


def to_number(text: str) -> float:
    """Read a number with a decimal point or comma. No value here is large enough to be grouped."""
    try:
        number = float(unicodedata.normalize("NFKC", text).replace(",", ".").replace("\u2212", "-"))
    except ValueError:
        number = math.nan
    if not math.isfinite(number):
        raise ValueError(f"must be a number, not {text!r}.")
    return number


def to_yes_no(text: str) -> bool:
    if text.lower() not in _YES | _NO:
        raise ValueError(f"must be yes or no, not {text!r}.")
    return text.lower() in _YES


def _check_size(path: Path, size: int) -> None:
    if size > MOST_BYTES:
        raise InputError(
            f"{path}: it holds {size / 1e6:,.0f} MB, and the limit is {MOST_BYTES / 1e6:.0f} MB."
        )


def _renamed(names: list[str], aliases: Mapping[str, str]) -> list[str]:
    return [name if aliases.get(name) in names else aliases.get(name, name) for name in names]


def _readings(path: Path) -> Iterator[Rows]:
    """The file's rows in each way of reading it: by sheet, or by delimiter."""
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: this format is not read. Save it as .xlsx or CSV.")
    if path.suffix.lower() in _WORKBOOKS and path.is_file():
        try:
            with zipfile.ZipFile(path) as workbook:
                _check_size(path, sum(part.file_size for part in workbook.infolist()))
            sheets = pd.read_excel(
                path, None, header=None, dtype=str, na_filter=False, engine="openpyxl"
            )
        except InputError:
            raise
        except (ValueError, KeyError, zipfile.BadZipFile) as error:
            raise InputError(f"{path}: this is not a readable Excel workbook.") from error
        for sheet in sheets.values():
            # A formula's error, such as #DIV/0!, comes as NaN.
            yield enumerate(sheet.fillna("").to_numpy().tolist(), start=1)
        return
    text = read_text(path)
    for delimiter in ",;\t|":
        yield _csv_rows(path, text, delimiter)


def _csv_rows(path: Path, text: str, delimiter: str) -> Rows:
    reader = csv.reader(
        io.StringIO(text + _PAST_THE_END, newline=None), delimiter=delimiter, skipinitialspace=True
    )
    try:
        yield from enumerate(reader, start=1)
    except csv.Error as error:
        raise InputError(f"{path}, row {reader.line_num}: {error}. Is a quote open?") from error


def _below(path: Path, header_row: int, names: list[str], rows: Rows) -> Table:
    used = {name: position for position, name in enumerate(names) if name}
    if repeated := [name for name in used if names.count(name) > 1]:
        raise InputError(f"{path}, row {header_row}: two columns are named {repeated[0]}.")
    content = {}
    for number, row in rows:
        if row and row[-1].endswith(_PAST_THE_END):
            raise InputError(f"{path}, row {number}: a quote is left open.")
        cells = [_GUARD.sub("", cell.strip()) for cell in row]
        if any(cells[len(names) :]):
            raise InputError(
                f"{path}, row {number}: more cells than columns. Quote text that has commas."
            )
        if any(cells):
            content[number] = [cells[at] if at < len(cells) else "" for at in used.values()]
    return Table(
        path, pd.DataFrame(list(content.values()), list(content), list(used), dtype=object)
    )
