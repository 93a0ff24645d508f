"""Writing 16-bit audio."""

from collections.abc import Iterable
from typing import BinaryIO, Literal

import av
import numpy as np

from stetho.arrays import Floats

_CODECS = {"wav": "pcm_s16le", "flac": "flac"}


def write_audio(
    file: BinaryIO, blocks: Iterable[Floats], sample_rate: int, *, kind: Literal["wav", "flac"]
) -> None:
    """Encode consecutive blocks of one channel, each of shape (samples,), with full scale at 1."""
    with av.open(file, "w", format=kind) as container:
        stream = container.add_stream(_CODECS[kind], rate=sample_rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        # At low sample rates the default frames are tiny, and each costs a call from Python.
        stream.options = {"frame_size": "4608"} if kind == "flac" else {}
        for block in filter(len, blocks):
            pcm = np.rint(np.clip(block, -1, 1) * 32767).astype(np.int16)
            frame = av.AudioFrame.from_ndarray(pcm[None], format="s16", layout="mono")
            frame.sample_rate = sample_rate
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
