"""A finished detector that training goes on from."""

from dataclasses import dataclass
from pathlib import Path

from stetho.errors import UsageError
from stetho.pipeline.predictor import FramePredictor, load_predictor
from stetho.pipeline.recipe_files import checked
from stetho.pipeline.saved import model_folder
from stetho.pipeline.schema.detector import DetectorModel, DetectorRecipe
from stetho.training.detector.network import Detector
from stetho.training.export import read_weights


@dataclass(frozen=True, eq=False)
class Start:
    folder: Path
    predictor: FramePredictor

    def shape(self, recipe: DetectorRecipe) -> DetectorRecipe:
        """The recipe with this model's stages, which its weights depend on."""
        own = self.predictor.description
        model = checked(DetectorModel, own.recipe.get("model", {}), str(self.folder))
        model = model.model_copy(update={"start": f"{own.name} {own.version}"})
        stages = {"prepare": own.prepare, "features": own.features, "model": model}
        return recipe.model_copy(update=stages)

    def load_into(self, network: Detector) -> None:
        try:
            network.load_state_dict(read_weights(self.folder))
        except RuntimeError as error:
            raise UsageError(
                f"{self.folder}: this detector has the network of an earlier release. It still "
                "runs, but to adapt one, start from `bundled` or from a newly trained one."
            ) from error


def read_start(name: str) -> Start:
    name = "detector" if name == "bundled" else name
    predictor = load_predictor(name)
    if not isinstance(predictor, FramePredictor):
        raise UsageError(f"{name}: a detector can only start from a detector, not a classifier.")
    return Start(model_folder(name), predictor)
