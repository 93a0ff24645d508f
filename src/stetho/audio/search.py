"""Finding recordings in folders."""

import os
from collections.abc import Collection
from pathlib import Path

AUDIO_SUFFIXES = frozenset(
    {".wav", ".wave", ".w64", ".flac", ".mp3", ".ogg", ".oga", ".opus", ".m4a", ".mp4", ".aac"}
    | {".webm", ".weba", ".aif", ".aiff", ".caf"}
)
MAKERS_SUFFIXES = frozenset({".zsa"})
"""Formats that only a stethoscope's own software reads: Littmann's StethAssist."""


def find_files(folder: Path, suffixes: Collection[str] = AUDIO_SUFFIXES) -> list[Path]:
    """List the files with one of `suffixes` at any depth, in order.

    Hidden files and folders are skipped, and with them the `._*` companions that macOS writes.
    """
    found: list[Path] = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
        paths = (Path(parent, name) for name in names if not name.startswith("."))
        found += (path for path in paths if path.suffix.lower() in suffixes)
    return sorted(found)
