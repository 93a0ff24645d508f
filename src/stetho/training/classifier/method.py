"""Fitting a classifier of windows: search, fit, select, fit again."""

from functools import cached_property, partial

import numpy as np
import pandas as pd
import xgboost

from stetho.arrays import Floats, Ints
from stetho.cache import Arrays, cache_path, cached, fingerprint
from stetho.datasets.dataset import Dataset
from stetho.errors import InputError
from stetho.evaluation.dealing import kinds_of
from stetho.evaluation.predictions import with_probabilities
from stetho.evaluation.scores import score
from stetho.pipeline.predictor import WindowPredictor
from stetho.pipeline.recipe import ClassifierRecipe, Trees
from stetho.pipeline.saved import ClassifierDescription, HeldOut, checksum
from stetho.training.classifier.forest import forest_to_onnx
from stetho.training.classifier.matrix import FEATURE_CODE, feature_matrix
from stetho.training.classifier.trees import grow_forest
from stetho.training.method import Fit
from stetho.training.samples import Exclusions, labelled_windows, readable

_CODE = (*FEATURE_CODE, "training/classifier/trees.py", "training/classifier/forest.py")
_EMBEDDED_COLUMNS = 500


class ClassifierMethod:
    side_by_side = True

    def __init__(
        self, recipe: ClassifierRecipe, dataset: Dataset, exclusions: Exclusions, jobs: int | None
    ) -> None:
        self._recipe, self._jobs = recipe, jobs
        self._rate = recipe.prepare.sample_rate
        self._length = recipe.task.length(self._rate)
        recordings = readable(dataset, exclusions)
        self.samples = labelled_windows(
            recordings, dataset.events, recipe.task, self._rate, exclusions
        )
        self.kinds = kinds_of(self.samples.label)
        self._labels, classes = pd.factorize(self.samples.label, sort=True)
        self._classes = list(classes)
        if len(classes) < 2:
            raise InputError(
                f"A classifier needs two classes, and the data has only {classes[0]!r}."
            )
        self._names = [stage.names(self._length) for stage in recipe.features]
        # A saved model says where its labels came from, and keeps every window of a new cohort.
        source = recipe.task.labels
        if source == "events" and dataset.events.empty:
            source = "label"
        self._task = recipe.task.model_copy(
            update={"labels": source, "classes": (), "downsample": {}, "most_per_patient": 0}
        )
        identity = self.samples[["digest", "duration_s", "start_s"]].to_numpy().tolist()
        self._data = fingerprint(identity, self._labels, recipe.features, self._rate, self._length)

    @cached_property
    def _features(self) -> Floats:
        """Computed on first use, so that a split which cannot work is refused before."""
        return feature_matrix(
            self.samples, self._recipe.features, self._rate, self._length, self._jobs
        )

    def check(self, validation: Ints) -> None:
        if self._recipe.search.trials and not len(validation):
            raise InputError(
                "A search needs validation patients. Add data, or raise protocol.validation."
            )

    def fit(self, train: Ints, validation: Ints, *, repeat: int, threads: int) -> Fit:
        recipe, seed, parts = self._recipe, self._recipe.seed + repeat, (train, validation)

        def grow(settings: Trees, columns: tuple[Ints, Ints], *, ranking: bool = False) -> Arrays:
            inputs = xgboost.__version__, self._data, *parts, *columns, settings, seed, ranking
            work = partial(grow_forest, self._features, self._labels, parts, columns, settings)
            return cached(
                cache_path("forests", _CODE, *inputs),
                partial(work, seed=seed, threads=threads, ranking=ranking),
            )

        settings, columns, chosen, gain = recipe.model, self._columns(), None, None
        if recipe.search.trials:
            settings = min(
                _candidates(recipe, seed), key=lambda each: grow(each, columns)["curve"][-1, 2]
            )
            chosen = settings.model_dump(include=set(recipe.search.space))
        if recipe.select.share < 1:
            gains = grow(settings, columns, ranking=True)["gain"]
            gain = pd.Series(gains, [name for names in self._names for name in names])
            kept = max(1, round(recipe.select.share * len(gains)))
            best = np.argsort(-gains, kind="stable")[:kept]
            columns = np.sort(best), best[:0]
        forest = grow(settings, columns)

        network = forest_to_onnx(forest, len(self._classes))
        description = ClassifierDescription(
            sha256=checksum(network),
            labels=tuple(self._classes),
            prepare=recipe.prepare,
            segment=self._task,
            features=recipe.features,
        )
        curve = pd.DataFrame(forest["curve"], columns=["step", "training", "validation"])
        return Fit(WindowPredictor(description, network), curve, gain=gain, chosen=chosen)

    def predict(self, fit: Fit, rows: Ints, exclusions: Exclusions) -> pd.DataFrame:
        assert isinstance(fit.predictor, WindowPredictor)
        batches = np.array_split(rows, 1 + len(rows) // 512)
        probabilities = np.vstack([fit.predictor.classify(self._features[own]) for own in batches])
        return with_probabilities(self.samples.loc[rows], probabilities, self._classes)

    def held_out(self, fit: Fit, parts: pd.Series) -> tuple[HeldOut, ...]:
        if parts.empty:
            return ()
        predictions = self.predict(fit, parts.index.to_numpy(), Exclusions())
        predictions = predictions.assign(seed=0, part=parts)
        return tuple(
            HeldOut(
                dataset=str(dataset),
                part=str(part),
                patients=own.patient.nunique(),
                recordings=own.recording.nunique(),
                metrics=score(own).metrics,
            )
            for (dataset, part), own in predictions.groupby(["dataset", "part"])
        )

    def embedding(self, rows: Ints) -> Floats:
        """Columns drawn at random: those chosen for the labels would flatter the map."""
        columns = np.random.default_rng(0).permutation(self._features.shape[1])[:_EMBEDDED_COLUMNS]
        return self._features[rows].take(columns, axis=1)

    def _columns(self) -> tuple[Ints, Ints]:
        """Those that blocks take in turn, and a small stage's, which would drown among them."""
        sizes = np.array([len(names) for names in self._names])
        small = np.repeat(4 * sizes <= self._recipe.model.block_columns, sizes)
        return np.flatnonzero(~small), np.flatnonzero(small)


def _candidates(recipe: ClassifierRecipe, seed: int) -> list[Trees]:
    rng = np.random.default_rng(seed)
    drawn = [
        {key: rng.choice(values) for key, values in recipe.search.space.items()}
        for _ in range(recipe.search.trials)
    ]
    return [Trees.model_validate(dict(recipe.model) | changes) for changes in [{}, *drawn]]
