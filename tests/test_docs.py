import re
import shutil
from pathlib import Path

import pytest

import stetho
from stetho.experiments.study import plan_study
from stetho.pipeline.recipe_files import load_recipe

ROOT = Path(__file__).parents[1]


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)


def test_the_python_examples_run(cohort, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(cohort.parent, tmp_path / "work"))
    names = {}
    exec("\n".join(blocks("python.md", "python")), names)
    assert names["patterns"].shape == (15750,)
    assert Path("reports/index.html").is_file()


def test_the_export_example_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    stetho.export("detector")
    names = {}
    exec(*blocks("export.md", "python"), names)
    assert names["found"].shape == (7, 128)


def test_the_example_recipe_and_study_are_valid(tmp_path):
    for name, text in zip(("recipe", "study"), blocks("recipes.md", "toml"), strict=True):
        (tmp_path / name).write_text(text)
    assert len(load_recipe(str(tmp_path / "recipe")).features) == 2
    plan = plan_study(str(tmp_path / "study"), profile="full", overrides={})
    assert plan.steps[-1].recipe.select.share == 0.01


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda p: p.name
)
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []
