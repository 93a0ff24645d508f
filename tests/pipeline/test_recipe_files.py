import pytest

from stetho import UsageError
from stetho.pipeline.recipe_files import load_recipe, parse_override


def test_overrides_beat_the_profile_which_beats_the_recipe():
    overrides = dict(map(parse_override, ["training.batches = 7", "description=my own"]))
    recipe = load_recipe("detector", profile="smoke", overrides=overrides)
    assert (recipe.training.epochs, recipe.training.batches) == (2, 7)
    assert recipe.training.learning_rate == load_recipe("detector").training.learning_rate
    assert recipe.description == "my own"


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("detectr", {}, "Did you mean detector"),
        ("detector", {"profile": "huge"}, "Choose from: full, smoke, standard"),
        ("detector", {"overrides": {"training.epoch": 3}}, "training.epoch. Did you mean epochs"),
        ("detector", {"overrides": {"training.epochs": 0}}, "training.epochs: .*greater than 0"),
        ("detector", {"overrides": {"features.long.hop": 80}}, "four times"),
    ],
)
def test_a_mistake_is_named_with_the_way_out(name, options, message):
    with pytest.raises(UsageError, match=message):
        load_recipe(name, **options)


def test_broken_toml_is_named_with_its_line(tmp_path):
    (tmp_path / "mine.toml").write_text('description = "mine"\nseed = \n')
    with pytest.raises(UsageError, match=r"mine\.toml: .*line 2"):
        load_recipe(str(tmp_path / "mine.toml"))
