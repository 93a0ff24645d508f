"""Analyzing one recording, or many."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from html import escape
from pathlib import Path

from numpy.typing import ArrayLike

from stetho.analysis.analyze import analyze_audio
from stetho.analysis.batch import Failure, gather
from stetho.analysis.result import Analysis
from stetho.api.arguments import PathLike, listed
from stetho.audio.decode import open_audio
from stetho.audio.recording import Audio, Recording
from stetho.errors import InputError, UsageError
from stetho.jobs import progress, run_jobs
from stetho.pipeline.predictor import FramePredictor, WindowPredictor, load_predictor
from stetho.reports.folder import ReportFolder, alias


@dataclass(frozen=True, eq=False)
class Result(Analysis):
    """An analysis that can show itself. In a notebook it appears as its report."""

    audio: Audio = field(repr=False)

    def to_html(self, *, anonymous: bool = False) -> str:
        """The report, as one page that works offline. `anonymous` leaves out audio and name."""
        from stetho.reports.pages import recording_page

        shown = replace(self, file=None) if anonymous else self
        return recording_page(shown, self.audio, playable=not anonymous)

    def _repr_html_(self) -> str:
        style = "width: 100%; height: 52rem; border: 0"
        return f'<iframe title="Report" style="{style}" srcdoc="{escape(self.to_html())}"></iframe>'


def analyze(
    source: PathLike | Recording | ArrayLike,
    *,
    sample_rate: float | None = None,
    channel: int | None = None,
    model: PathLike = "detector",
) -> Result:
    """Analyze one recording: a file, a `Recording`, or samples with their `sample_rate`.

    The detector hears the mix of all live channels, or `channel` alone, counted from 1. A
    `model` from `train` takes its place or, if it is a classifier, adds a `prediction`.

    >>> import stetho
    >>> result = analyze(stetho.simulate(wheezes=1).recording)
    >>> result.findings["wheeze"].present
    True
    """
    is_array = not isinstance(source, str | os.PathLike | Recording)
    if is_array == (sample_rate is None):
        raise UsageError("Give one path, a Recording, or an array of samples with its sample_rate.")
    file = None
    audio: Audio
    if isinstance(source, str | os.PathLike):
        file = os.fspath(source)
        audio = open_audio(file)
    elif isinstance(source, Recording):
        audio = source
    else:
        audio = Recording.from_array(source, sample_rate or 0)
    analysis = analyze_audio(audio, load_predictor(model), file=file, channel=channel)
    return Result(**vars(analysis), audio=audio)


@dataclass(frozen=True, eq=False)
class Batch:
    """Recordings to analyze. Iterating does the work, and yields the outcomes in order."""

    names: dict[str, str]
    """For each file, what the results that are written call it."""
    empty_folders: list[Failure]
    folder: ReportFolder | None
    predictor: FramePredictor | WindowPredictor
    channel: int | None
    jobs: int | None

    def __iter__(self) -> Iterator[Analysis | Failure]:
        yield from self.empty_folders
        outcomes = run_jobs(self._analyze, list(self.names), jobs=self.jobs)
        for outcome in progress(outcomes, "Analyzing", total=len(self.names)):
            if self.folder:
                self.folder.add(outcome)
            yield outcome
        if self.folder:
            self.folder.write_index()

    def _analyze(self, file: str) -> Analysis | Failure:
        try:
            audio = open_audio(file)
            analysis = analyze_audio(audio, self.predictor, file=file, channel=self.channel)
            if self.folder:
                self.folder.write_recording(analysis, audio)
        except InputError as error:
            return Failure.of(file, error)
        except OSError as error:
            return Failure(file, f"reading it or writing its report failed: {error.strerror}.")
        return analysis


def analyze_many(
    paths: PathLike | Iterable[PathLike],
    *,
    out: PathLike | None = None,
    anonymous: bool = False,
    channel: int | None = None,
    model: PathLike = "detector",
    jobs: int | None = None,
) -> Batch:
    """Analyze files and folders on `jobs` cores (default: all), writing reports into `out`.

    A file that cannot be read gives a `Failure`, and the rest go on. With `anonymous`, what is
    written holds no audio and no file name.
    """
    given = listed(paths)
    predictor = load_predictor(model)
    files, empty = gather(given)
    folder = None if out is None else ReportFolder(Path(out), given, files, anonymous=anonymous)
    names = {file: alias(number) if anonymous else file for number, file in enumerate(files, 1)}
    return Batch(folder.names if folder else names, empty, folder, predictor, channel, jobs)
