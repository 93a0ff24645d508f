"""Fixtures that the tests share: real data, external programs, simulated cohorts and models."""

import os
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import settings
from playwright.sync_api import expect, sync_playwright

import stetho
from stetho.audio.labels import Span, format_labels

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# Playwright's own 5 s are too short on a loaded machine. Only a failing test waits this long.
expect.set_options(timeout=60_000)


def need(resource, description):
    """Return `resource`. If it is missing, skip the test, or fail it in CI."""
    if not resource:
        if os.environ.get("CI"):
            pytest.fail(f"needs {description}")
        pytest.skip(f"needs {description}")
    return resource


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
def openssl():
    return need(shutil.which("openssl"), "openssl on PATH")


@pytest.fixture(scope="session")
def speak(tmp_path_factory):
    """A function that synthesises speech in an eSpeak voice, and returns it as a `Recording`."""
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


@pytest.fixture(scope="session", autouse=True)
def isolated_cache(tmp_path_factory):
    """Keep the tests out of the user's cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("STETHO_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def cohort(tmp_path_factory, encode):
    """The manifest of 18 simulated patients with two recordings each, in three classes."""
    folder = tmp_path_factory.mktemp("cohort")
    rows = ["path,patient,label,device,age,sex,ward"]
    for number in range(36):
        patient = number // 2
        label = ["normal", "wheeze", "crackle"][patient % 3]
        sounds = {"wheezes": label == "wheeze", "crackles": label == "crackle"}
        recording = stetho.simulate(duration_s=6, rate_bpm=40, seed=number, **sounds).recording
        encode(folder / f"audio/{number}.wav", recording.samples)
        device, age, sex = "ab"[patient % 2], 20 + patient // 3 * 10, "FM"[patient // 9]
        rows.append(f"audio/{number}.wav,{patient:03},{label},{device},{age},{sex},w{patient // 6}")
    (folder / "cohort.csv").write_text("\n".join(rows) + "\n")
    return folder / "cohort.csv"


@pytest.fixture(scope="session")
def annotated(tmp_path_factory, encode):
    """12 patients with label tracks; the last six are the test set."""
    folder = tmp_path_factory.mktemp("annotated")
    rows = ["path,patient,events,split"]
    for n in range(12):
        crackles, wheezes = [(0, 0), (0.6, 0), (0, 0.6)][n % 3]
        simulation = stetho.simulate(crackles=crackles, wheezes=wheezes, seed=n)
        encode(folder / f"{n}.wav", simulation.recording.samples)
        clear = [
            Span(max(breath.start_s, 0), breath.end_s, "normal")
            for breath in simulation.breaths
            if 0 < breath.end_s < 15 and not any(map(breath.overlap, simulation.events))
        ]
        (folder / f"{n}.txt").write_text(format_labels([*clear, *simulation.events]))
        rows.append(f"{n}.wav,{n},{n}.txt,{'train' if n < 6 else 'test'}")
    (folder / "cohort.csv").write_text("\n".join(rows))
    return folder / "cohort.csv"


@pytest.fixture(scope="session")
def airflow_cohort(tmp_path_factory):
    """The manifest of 12 simulated subjects on three channels, who differ in mid expiration."""
    out = tmp_path_factory.mktemp("airflow") / "cohort"
    return stetho.simulate_cohort(out, subjects=12, channels=3, seconds=12, strength=2)


@pytest.fixture(scope="session")
def wheeze_model(tmp_path_factory, encode):
    """An ECAPA-TDNN that tells simulated recordings with a wheeze from those without."""
    folder = tmp_path_factory.mktemp("wheezes")
    rows = ["path,patient,label"]
    for number in range(60):
        label = ["normal", "wheeze"][number % 2]
        sound = stetho.simulate(
            duration_s=5 + number % 3 * 5,
            rate_bpm=15 + number % 19,
            wheezes=number % 2,
            seed=number,
        )
        rows.append(f"{encode(folder / f'{number}.wav', sound.recording.samples)},{number},{label}")
    (folder / "cohort.csv").write_text("\n".join(rows))
    overrides = {"select.lasso": "none", "prepare.sample_rate": 4000, "training.batches": 50}
    overrides |= {"features": {"bands": 32, "window": 256, "hop": 128}}
    stetho.train(
        "ecapa-copd", data=folder / "cohort.csv", out=folder / "model", overrides=overrides, jobs=1
    )
    return folder / "model"


@pytest.fixture(scope="module")
def launch(chromium):
    """A function that starts Chromium."""
    with sync_playwright() as playwright:
        yield partial(playwright.chromium.launch, executable_path=chromium)


@pytest.fixture
def run(tmp_path):
    """Run the command as a user would, in an empty folder."""

    def run(*arguments):
        command = [sys.executable, "-m", "stetho", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)

    return run


@pytest.fixture
def run_on_full_disk():
    """Like `run`, in `folder`, where no file can grow past 2,000 bytes."""
    import resource  # Windows has none, and the other fixtures need not fail there.

    def run_on_full_disk(folder, *arguments):
        return subprocess.run(
            [sys.executable, "-m", "stetho", *map(str, arguments)],
            cwd=folder,
            # Python 3.11 would leave truncated .pyc files, which break every later import.
            env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
            capture_output=True,
            text=True,
            check=False,
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
        )

    return run_on_full_disk
