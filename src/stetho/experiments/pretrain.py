"""A model that a study trains only to start others from."""

from contextlib import suppress
from pathlib import Path

from stetho.cache import cache_path
from stetho.datasets.dataset import Dataset
from stetho.errors import UsageError
from stetho.pipeline.saved import write_model
from stetho.pipeline.schema import AnyRecipe
from stetho.pipeline.schema.classifier import ClassifierRecipe
from stetho.pipeline.schema.networks import Network
from stetho.training.train import train_model


def with_pretraining(
    recipe: AnyRecipe, first: AnyRecipe, dataset: Dataset, jobs: int | None
) -> AnyRecipe:
    """Fit `first` on the surveyed `dataset`, and make `recipe` start from it."""
    if not (isinstance(recipe, ClassifierRecipe) and isinstance(recipe.model, Network)):
        raise UsageError("Only a classifier's network can be pretrained.")
    model = train_model(first, dataset, name="pretrained", profile="", note="", jobs=jobs)
    folder: Path = cache_path("pretrained", (), model.description.sha256)
    # It is there already after an earlier run.
    with suppress(OSError):
        write_model(folder, model, "")
    started = recipe.model.model_copy(update={"start": str(folder)})
    return recipe.model_copy(update={"model": started})
