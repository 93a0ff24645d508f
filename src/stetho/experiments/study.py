"""Studies: the variations of a recipe that give a paper's tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, model_validator

from stetho.datasets.dataset import Dataset
from stetho.evaluation.scores import ClassMetric, Metric
from stetho.experiments.results import Setup
from stetho.experiments.runner import recipe_setup
from stetho.pipeline.recipe import ClassifierRecipe, DetectorRecipe
from stetho.pipeline.recipe_files import bundled, checked, load_recipe, read_toml
from stetho.settings import Settings


class Variation(Settings):
    title: str
    set: dict[str, Any] = Field(default_factory=dict)
    """How it differs from the study's recipe."""


class StudyTable(Settings):
    title: str
    rows: tuple[str, ...]
    """Variations, by name."""
    metrics: tuple[Metric, ...] = ("accuracy", "balanced_accuracy", "macro_f1", "kappa", "auroc")
    published: dict[str, dict[Metric, float]] = Field(default_factory=dict)
    """The paper's figures, by row and metric."""
    per_class: ClassMetric | None = None
    """A metric to show for each class, in place of `metrics`."""
    per_fold: bool = False


class Study(Settings):
    description: str = ""
    recipe: str
    protocols: tuple[str, ...] = ("paper", "patient")
    variations: Annotated[
        dict[Annotated[str, Field(pattern=r"^\w[\w.-]*$")], Variation], Field(min_length=1)
    ]
    tables: tuple[StudyTable, ...] = ()

    @model_validator(mode="after")
    def _rows_exist(self) -> "Study":
        if unknown := {row for table in self.tables for row in table.rows} - set(self.variations):
            raise ValueError(f"a table names the variation {min(unknown)!r}, which is not defined")
        return self


@dataclass(frozen=True, eq=False)
class Plan:
    """A study whose recipes have all been checked."""

    name: str
    study: Study
    profile: str
    recipes: dict[str, DetectorRecipe | ClassifierRecipe]


def plan_study(name: str, *, profile: str, overrides: Mapping[str, object]) -> Plan:
    study = checked(Study, read_toml(name, "studies"), name)
    base = (
        study.recipe
        if study.recipe in bundled("recipes")
        else str(Path(name).parent / study.recipe)
    )
    recipes = {
        key: load_recipe(base, profile=profile, overrides=overrides, variation=variation.set)
        for key, variation in study.variations.items()
    }
    return Plan(Path(name).stem, study, profile, recipes)


def setups_of(plan: Plan, datasets: Mapping[str, Dataset]) -> list[Setup]:
    """One for each run, given each protocol's data. Its name is the variation's."""
    return [
        recipe_setup(recipe, dataset, name=name, protocol=protocol, profile=plan.profile)
        for name, recipe in plan.recipes.items()
        for protocol, dataset in datasets.items()
    ]
