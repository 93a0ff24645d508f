"""Recognising a public dataset by its file names."""

import os
from pathlib import Path

from stetho.audio.search import find_files
from stetho.datasets import hls_cmds, icbhi, kauh, respiratory_tr, sprsound
from stetho.datasets.dataset import Dataset
from stetho.errors import InputError

_READERS = (sprsound, icbhi, kauh, hls_cmds, respiratory_tr)


def load_dataset(path: str | os.PathLike[str]) -> Dataset:
    """Read the labels of the public dataset in the folder `path`. No audio is decoded."""
    root = Path(path)
    if not root.is_dir():
        raise InputError(f"{root}: no such folder. Give the folder of a public dataset.")
    files = find_files(root)
    found = {
        reader: own
        for reader in _READERS
        if (own := [file for file in files if reader.NAME.fullmatch(file.stem)])
    }
    titles = ", ".join(reader.SOURCE.title for reader in found or _READERS)
    if not found:
        raise InputError(f"{root}: no recordings here are named as in {titles}.")
    if len(found) > 1:
        raise InputError(f"{root}: this holds several datasets ({titles}). Give each one's folder.")
    ((reader, own),) = found.items()
    dataset: Dataset = reader.read(root, own)
    return dataset
