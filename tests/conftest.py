import os
import shutil
import subprocess
import sys
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import settings

import stetho

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def need(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {what}")
    return found


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = Path(os.environ.get("STETHO_DATA", Path(__file__).parents[2] / "shared" / "data"))
    need(folder.is_dir(), "real recordings: set STETHO_DATA")
    return folder


@pytest.fixture(scope="session")
def chromium():
    return need(shutil.which("chromium") or shutil.which("chromium-browser"), "Chromium on PATH")


@pytest.fixture(scope="session")
def speak(tmp_path_factory):
    espeak = need(shutil.which("espeak-ng"), "espeak-ng on PATH")

    def speak(voice):
        path = tmp_path_factory.mktemp("speech") / "speech.wav"
        text = "Please sit up, breathe in through your mouth, and tell me where it hurts. " * 2
        subprocess.run([espeak, "-v", voice, "-w", path, text], check=True)
        return stetho.read_audio(path)

    return speak


@pytest.fixture(scope="session")
def wheezing():
    """15 s at 8 kHz, with a wheeze in every breath."""
    return stetho.simulate(wheezes=1, seed=1)


@pytest.fixture(scope="session")
def encode():
    """Write samples, (samples,) or (channels, samples), in the format of the path's suffix."""

    def encode(path, samples, rate=8000, codec=None, **options):
        codecs = {".wav": "pcm_s16le", ".flac": "flac", ".mp3": "libmp3lame", ".m4a": "aac"}
        samples = np.atleast_2d(samples).astype(np.float32)
        layout = {1: "mono", 2: "stereo", 8: "7.1"}.get(len(samples), f"{len(samples)} channels")
        path.parent.mkdir(parents=True, exist_ok=True)
        with av.open(str(path), "w", container_options=options) as container:
            codec = codec or codecs.get(path.suffix, "libopus")
            stream = container.add_stream(codec, rate=rate, layout=layout)
            stream.bit_rate = min(128_000, 6 * rate) * len(samples)
            frame = av.AudioFrame.from_ndarray(samples.T.reshape(1, -1).copy(), "flt", layout)
            frame.sample_rate, frame.pts = rate, 0
            container.mux(stream.encode(frame))
            container.mux(stream.encode(None))
        return path

    return encode


@pytest.fixture
def run(tmp_path):
    """Run the command as a user would, in an empty folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "stetho", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run
