"""The folder that a batch's reports are written to."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from stetho.analysis.batch import Failure
from stetho.analysis.explain import Evidence
from stetho.analysis.result import Analysis
from stetho.audio.labels import format_labels
from stetho.audio.recording import Audio
from stetho.cache import hash_file
from stetho.errors import UsageError
from stetho.reports.spreadsheet import write_csv
from stetho.reports.summary import Entry
from stetho.storage import write_text

_RECORDING_FILES = ("{}.html", "{}.json", "{}.labels.txt")
_LONGEST_STEM = 120
_INDEX_FILES = ("index{}.html", "summary{}.csv")


class ReportFolder:
    """Mirrors the inputs' folders, and replaces only an earlier report of the very same input.

    Each page carries a fingerprint of its input. Where a name is taken by anything else, in this
    run or on disk, or by a file that the user has edited, a number is added to it.
    """

    def __init__(
        self,
        path: Path,
        given: Sequence[str],
        files: Sequence[str],
        *,
        anonymous: bool,
        separate: bool,
    ) -> None:
        """`given` are the paths that the user gave, and `files` those found in them."""
        if path.is_file():
            raise UsageError(f"{path}: this is a file. Give a folder.")
        self.path = path
        self.index: Path | None = None
        self._anonymous = anonymous
        self._taken: set[str] = set()
        self._entries: list[Entry] = []
        if len(files) > 1 or (files and Path(given[0]).is_dir()):
            self._source = _hash_paths(given)
            number = self._claim("", _INDEX_FILES, lambda: self._source)
            self.index, self._table = (path / name.format(number) for name in _INDEX_FILES)
        # Separating adds half again to the time, so a batch does it only when asked.
        self._separated = separate or not self.index
        stems = self._aliases(files) if anonymous else _relative_stems(given, files)
        self._stems = {
            file: self._claim(stem, _RECORDING_FILES, partial(hash_file, file))
            for file, stem in zip(files, stems, strict=True)
        }
        self.names = self._stems if anonymous else {file: file for file in files}

    def report(self, file: str) -> Path:
        return self.path / f"{self._stems[file]}.html"

    def place(self, file: str) -> "Place":
        return Place(
            self.path / self._stems[file], self.names[file], self._anonymous, self._separated
        )

    def add(self, outcome: Analysis | Failure) -> None:
        """Give an outcome its row in the index."""
        file = str(outcome.file)
        if isinstance(outcome, Failure):
            entry = Entry(self.names[file], "Could not be read", error=outcome.cause)
        else:
            entry = Entry.of(outcome, file=self.names[file], report=f"{self._stems[file]}.html")
        self._entries.append(entry)

    def write_index(self) -> None:
        from stetho.reports.pages import index_page

        entries, self._entries = self._entries, []
        if self.index:
            write_csv(self._table, vars(Entry("", "")), (vars(row).values() for row in entries))
            write_text(self.index, index_page(entries, table=self._table.name, source=self._source))

    def _aliases(self, files: Sequence[str]) -> list[str]:
        """A recording keeps the alias that an earlier run gave it, and no other gets that one."""
        pages = sorted(self.path.glob("recording-*.html"))
        earlier = {_source_of(page): page.stem for page in pages}
        used = {page.stem for page in pages}
        free = (name for number in count(1) if (name := alias(number)) not in used)
        sources = (hash_file(file) if earlier else "" for file in files)
        return [earlier.pop(source, "") or next(free) for source in sources]

    def _claim(self, stem: str, patterns: Sequence[str], source: Callable[[], str]) -> str:
        """The first of `stem`, `stem-2`, ... whose files are free, or may be replaced."""
        for number in count(1):
            candidate = stem if number == 1 else f"{stem}-{number}"
            paths = [self.path / pattern.format(candidate) for pattern in patterns]
            page = str(paths[0]).casefold()
            if page not in self._taken and _is_free(paths, source):
                break
        self._taken.add(page)
        return candidate


@dataclass(frozen=True)
class Place:
    """Where one recording's files go."""

    stem: Path
    name: str
    anonymous: bool
    separated: bool

    def holds(self, source: str) -> bool:
        """Whether an earlier run left all of the files, from the same input and settings."""
        paths = [Path(name.format(self.stem)) for name in _RECORDING_FILES]
        return all(path.exists() for path in paths) and _stamp_of(paths[0]).startswith(source)

    def write(
        self, analysis: Analysis, audio: Audio, evidence: Mapping[int, Evidence], source: str
    ) -> None:
        """`source` is the hash of the input, a space, and one of all else that matters."""
        from stetho.reports.pages import recording_page  # Slow to import, and `--json` needs none.

        shown = replace(analysis, file=self.name)
        labels = format_labels(analysis.labels())
        stamp = f"{source} {hashlib.sha256(labels.encode()).hexdigest()[:16]}"
        contents = (
            recording_page(
                shown,
                audio,
                evidence,
                playable=not self.anonymous,
                separated=self.separated,
                source=stamp,
            ),
            json.dumps(shown.to_dict()) + "\n",
            labels,
        )
        for name, content in reversed(list(zip(_RECORDING_FILES, contents, strict=True))):
            write_text(Path(name.format(self.stem)), content)


def alias(number: int) -> str:
    return f"recording-{number:03}"


def _relative_stems(given: Sequence[str], files: Sequence[str]) -> list[str]:
    folders = [path if path.is_dir() else path.parent for path in map(Path, given) if path.exists()]
    root = os.path.commonpath([os.path.abspath(folder) for folder in folders or "."])  # noqa: PTH100
    paths = (Path(os.path.relpath(file, root)) for file in files)
    return [(path.parent / path.stem[:_LONGEST_STEM]).as_posix() for path in paths]


def _is_free(paths: Sequence[Path], source: Callable[[], str]) -> bool:
    """The page, `paths[0]`, is written last. A file that is newer has been edited since.

    Copying a folder loses those times, so the page also has a hash of the labels, `paths[-1]`.
    """
    page, existing = paths[0], [path for path in paths if path.exists()]
    if not existing:
        return True
    written = _stamp_of(page).split()[2:]
    corrected = written and paths[-1].exists() and written != [hash_file(paths[-1])]
    return (
        _source_of(page) == source()
        and not corrected
        and all(path.stat().st_mtime <= page.stat().st_mtime for path in existing)
    )


def _source_of(page: Path) -> str:
    return _stamp_of(page).partition(" ")[0] or "none"


def _stamp_of(page: Path) -> str:
    with suppress(OSError), page.open("rb") as file:
        if match := re.search(rb'"stetho-source" content="([\w ]+)"', file.read(512)):
            return match[1].decode()
    return ""


def _hash_paths(paths: Sequence[str]) -> str:
    resolved = sorted(str(Path(path).resolve()) for path in paths)
    return hashlib.sha256(ascii(resolved).encode()).hexdigest()[:16]
