"""Telling a file that was cut short, which FFmpeg would decode without complaint."""

import os
import struct
from pathlib import Path
from typing import BinaryIO

import av
from av.container import InputContainer

# Recorders that stream a WAV file write a size near 2 or 4 GiB, meaning "unknown".
_UNKNOWN_WAV_SIZE = 0x7FFF0000
_LONGEST_OGG_PAGE = 65_307


def ends_early(path: Path, container: InputContainer, decoded_s: float) -> bool:
    """Whether the file holds less audio than it declares."""
    with path.open("rb") as file:
        match container.format.name:
            case "wav":
                return _wav_ends_early(file)
            case "ogg":
                return _ogg_ends_early(file)
            case "aac":  # Declares no length: FFmpeg guesses one from the first frames.
                return False
            case "mp3":
                return _mp3_declares_length(file) and _falls_short(container, decoded_s)
    return _falls_short(container, decoded_s)


def _falls_short(container: InputContainer, decoded_s: float) -> bool:
    stream = container.streams.audio[0]
    if stream.duration and stream.time_base:
        declared_s = float(stream.duration * stream.time_base)
    elif len(container.streams) == 1:
        declared_s = (container.duration or 0) / av.time_base
    else:
        return False
    # Lossy encoders count up to a few frames of padding that the decoder drops.
    padding_s = 0 if container.format.name == "flac" else 2400 / stream.sample_rate
    return decoded_s < 0.99 * declared_s - padding_s


def _wav_ends_early(file: BinaryIO) -> bool:
    end = file.seek(0, os.SEEK_END)
    file.seek(12)
    while len(header := file.read(8)) == 8:
        name, size = struct.unpack("<4sI", header)
        if name == b"data":
            # Some recorders count the header into the size.
            return bool(end < size < _UNKNOWN_WAV_SIZE)
        file.seek(size + size % 2, os.SEEK_CUR)
    return False


def _ogg_ends_early(file: BinaryIO) -> bool:
    """Whether the last page is incomplete. Browsers omit the end-of-stream flag itself."""
    file.seek(max(0, file.seek(0, os.SEEK_END) - _LONGEST_OGG_PAGE))
    tail = file.read()
    page = tail[tail.rfind(b"OggS\0") :]
    if len(page) < 27:
        return True
    body = 27 + page[26]
    return len(page) < body + sum(page[27:body])


def _mp3_declares_length(file: BinaryIO) -> bool:
    head = file.read(16_384)
    return b"Xing" in head or b"Info" in head
