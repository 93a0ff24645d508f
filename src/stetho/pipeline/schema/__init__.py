"""What a recipe may say. A recipe is a TOML file that names a method's stages and their values."""

from stetho.pipeline.schema.classifier import ClassifierRecipe
from stetho.pipeline.schema.detector import DetectorRecipe
from stetho.pipeline.schema.separator import SeparatorRecipe

AnyRecipe = DetectorRecipe | ClassifierRecipe | SeparatorRecipe

RECIPES: dict[str, type[AnyRecipe]] = {
    "frames": DetectorRecipe,
    "windows": ClassifierRecipe,
    "cycles": ClassifierRecipe,
    "separation": SeparatorRecipe,
}
"""By the kind of their task."""
