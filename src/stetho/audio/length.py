"""The limit on a recording's length, checked without trusting its header."""

import av
from av.container import InputContainer

from stetho.errors import InputError

LONGEST_S = 48 * 3600


def check_length(container: InputContainer, name: str) -> None:
    """Add up the packets' durations, which is many times faster than decoding them."""
    stream = container.streams.audio[0]
    left = int(LONGEST_S / (stream.time_base or 1))
    try:
        for packet in container.demux(stream):
            if (left := left - (packet.duration or 0)) < 0:
                raise InputError(
                    f"{name}: it lasts over the limit of {LONGEST_S // 3600} hours. Split it."
                )
    except av.FFmpegError:
        return  # Decoding will meet the damage too, and name it.
