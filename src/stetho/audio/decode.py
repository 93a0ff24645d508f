"""Reading audio files, whole or block by block."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import av
import numpy as np
from av.container import InputContainer

from stetho.arrays import Floats
from stetho.audio.length import check_length
from stetho.audio.recording import (
    BLOCK_VALUES,
    Audio,
    Recording,
    check_channels,
    check_finite,
    check_sample_rate,
    to_float,
)
from stetho.audio.search import MAKERS_SUFFIXES
from stetho.audio.truncation import ends_early
from stetho.errors import InputError

# Playlists and other formats that name further files or addresses are left out.
_DEMUXERS = "wav,w64,flac,mp3,ogg,mov,matroska,aiff,caf,aac"
_OPTIONS = {
    "format_whitelist": _DEMUXERS,
    "protocol_whitelist": "file",
    # Read WAV in large packets, and do not search its samples for another codec's bitstream.
    "max_size": "65536",
    "max_probe_packets": "0",
}
_TRUNCATED = "the file is truncated or damaged. Copy or export it again."
_EXPORT = "Export it as WAV from the stethoscope's software."


@dataclass(frozen=True)
class AudioFile:
    """A long recording that stays on disk, and is decoded anew on each pass."""

    path: str
    sample_rate: int
    channels: int

    def blocks(self) -> Iterator[Floats]:
        return (block.samples for block in _decode(self.path))


def open_audio(path: str | os.PathLike[str]) -> Audio:
    """Open a file of any length: a short one is read at once, a long one as it is used."""
    audio = _open(os.fspath(path))
    check_sample_rate(audio.sample_rate, os.fspath(path))
    return audio


def read_audio(path: str | os.PathLike[str]) -> Recording:
    """Read a whole file, with all of its channels, at its own sample rate."""
    return Recording.of(open_audio(path))


def read_signal(path: str | os.PathLike[str]) -> Recording:
    """The same for what need not be sound, such as airflow, and may have any rate."""
    return Recording.of(_open(os.fspath(path)))


def _open(path: str) -> Audio:
    blocks = _decode(path)
    first = next(blocks)
    if next(blocks, None) is None:
        return first
    with _container(path) as container:
        check_length(container, path)
    return AudioFile(path, first.sample_rate, first.channels)


def _decode(path: str) -> Iterator[Recording]:
    """Yield at least one block, or raise an `InputError` that names the file."""
    with _container(path) as container:
        decoded_s = 0.0
        try:
            for block in _blocks(container, path):
                decoded_s += block.duration_s
                yield block
        except av.FFmpegError as error:
            raise InputError(f"{path}: {_TRUNCATED}") from error
        if ends_early(Path(path), container, decoded_s):
            raise InputError(f"{path}: {_TRUNCATED}")
        if not decoded_s:
            raise InputError(f"{path}: the file is empty: it has a header but no audio.")


@contextmanager
def _container(path: str) -> Iterator[InputContainer]:
    file = Path(path)
    if not file.exists():
        raise InputError(f"{path}: the file does not exist.")
    if not file.is_file():
        raise InputError(f"{path}: this is not a file.")
    if file.stat().st_size == 0:
        raise InputError(f"{path}: the file is empty.")
    if file.suffix.lower() in MAKERS_SUFFIXES:
        raise InputError(f"{path}: this is a stethoscope maker's own format. {_EXPORT}")
    try:
        container = av.open(
            str(file.absolute()), container_options=_OPTIONS, metadata_errors="ignore"
        )
    except PermissionError as error:
        raise InputError(f"{path}: permission to read the file was denied.") from error
    except av.FFmpegError as error:
        raise InputError(
            f"{path}: this is not a readable audio file, or it is truncated. "
            f"In a stethoscope maker's own format? {_EXPORT}"
        ) from error
    with container:
        if not container.streams.audio:
            raise InputError(f"{path}: the file has no audio track.")
        yield container


def _blocks(container: InputContainer, path: str) -> Iterator[Recording]:
    pieces: list[np.ndarray] = []
    values = rate = channels = 0
    for frame in container.decode(audio=0):
        if not rate:
            rate, channels = frame.sample_rate, frame.layout.nb_channels
            check_channels(channels, path)
        elif (frame.sample_rate, frame.layout.nb_channels) != (rate, channels):
            raise InputError(f"{path}: the sample rate or channel count changes midway.")
        samples = frame.to_ndarray()
        pieces.append(samples if frame.format.is_planar else samples.reshape(-1, channels).T)
        values += samples.size
        if values >= BLOCK_VALUES:
            yield _join(pieces, rate, path)
            pieces, values = [], 0
    if values:
        yield _join(pieces, rate, path)


def _join(pieces: list[np.ndarray], rate: int, path: str) -> Recording:
    samples = to_float(np.concatenate(pieces, axis=1))
    check_finite(samples, path)
    return Recording(samples, rate)
