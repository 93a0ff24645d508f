"""The recordings that a list of files and folders stands for."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stetho.audio.search import AUDIO_SUFFIXES, MAKERS_SUFFIXES, find_files
from stetho.errors import InputError


@dataclass(frozen=True)
class Failure:
    """A file that could not be analyzed. The rest of its batch goes on."""

    file: str
    cause: str

    @classmethod
    def of(cls, file: str, error: InputError) -> Self:
        return cls(file, str(error).removeprefix(f"{file}: "))

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


def gather(paths: Iterable[str]) -> tuple[list[str], list[Failure]]:
    """List each file once, as it was given or found, and name the folders that hold none."""
    files: dict[str, str] = {}
    empty = []
    for path in paths:
        found = [path]
        if Path(path).is_dir():
            found = [str(file) for file in find_files(Path(path), AUDIO_SUFFIXES | MAKERS_SUFFIXES)]
        if not found:
            empty.append(Failure(path, "the folder holds no audio files."))
        for file in found:
            files.setdefault(os.path.abspath(file), file)  # noqa: PTH100 (links stay apart)
    return list(files.values()), empty
