import numpy as np
import onnxruntime
import pytest
import xgboost
from numpy.testing import assert_allclose
from sklearn.metrics import log_loss

from stetho.recipe.classifier_schema import XGBoostSettings
from stetho.training.estimators import boosting
from stetho.training.estimators.boosting import grow_forest
from stetho.training.estimators.tree_export import forest_to_onnx

rng = np.random.default_rng(0)
FEATURES = rng.normal(size=(400, 60)).round(1).astype(np.float32)
LABELS = np.digitize(FEATURES[:, 41] + 0.3 * rng.normal(size=400), [-0.5, 1])
TRAIN, VALIDATION = np.arange(300), np.arange(300, 400)
SPLITS, WEIGHTS = (TRAIN, VALIDATION), (np.ones(300), np.ones(100))


def fit_forest(ranking=False, **settings):
    trees = XGBoostSettings(
        kind="xgboost", class_weight="none", n_estimators=24, block_rounds=4, **settings
    )
    columns = np.arange(60), np.arange(0)
    forest = grow_forest(
        FEATURES, LABELS, SPLITS, WEIGHTS, columns, trees, seed=0, threads=1, ranking=ranking
    )
    session = onnxruntime.InferenceSession(forest_to_onnx(forest, 3))
    return forest, session.run(None, {"features": FEATURES[VALIDATION]})[0]


def test_with_all_columns_it_equals_xgboost():
    train = xgboost.QuantileDMatrix(FEATURES[TRAIN], LABELS[TRAIN], base_margin=np.zeros((300, 3)))
    reference = xgboost.train(
        {"objective": "multi:softprob", "num_class": 3, "eta": 0.1}, train, 24
    )
    forest, probabilities = fit_forest()
    expected = reference.inplace_predict(FEATURES[VALIDATION], base_margin=np.zeros((100, 3)))
    assert_allclose(probabilities, expected, atol=1e-5)
    assert forest["gain"][41] == pytest.approx(
        reference.get_score(importance_type="total_gain")["f41"], rel=1e-4
    )


@pytest.mark.parametrize("settings", [{"block_columns": 20}, {"min_child_weight": 1e6}])
def test_the_exported_forest_has_the_loss_that_boosting_ended_on(settings):
    forest, probabilities = fit_forest(**settings)
    assert log_loss(LABELS[VALIDATION], probabilities) == pytest.approx(
        forest["curve"][-1, 2], abs=1e-5
    )


def test_copies_of_a_column_in_different_blocks_rank_alike():
    trees = XGBoostSettings(kind="xgboost", block_columns=1)
    columns = np.arange(4), np.arange(0)
    copies = FEATURES[:, [41, 41, 41, 41]]
    forest = grow_forest(
        copies, LABELS, SPLITS, WEIGHTS, columns, trees, seed=0, threads=1, ranking=True
    )
    gain = forest["gain"]
    assert_allclose(gain, gain[0])


def test_blocks_find_the_one_useful_column():
    assert fit_forest(ranking=True, block_columns=20)[0]["gain"].argmax() == 41


@pytest.mark.parametrize("block_columns", [0, 20])
def test_an_interrupted_fit_resumes_to_the_same_forest(tmp_path, monkeypatch, block_columns):
    settings = XGBoostSettings(
        kind="xgboost", n_estimators=24, block_rounds=4, block_columns=block_columns, subsample=0.7
    )
    data = FEATURES, LABELS, SPLITS, WEIGHTS, (np.arange(60), np.arange(0)), settings
    whole = grow_forest(*data, seed=0, threads=1)
    calls, train = [], xgboost.train

    def interrupted_once(*arguments):
        calls.append(None)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return train(*arguments)

    monkeypatch.setattr(xgboost, "train", interrupted_once)
    monkeypatch.setattr(boosting, "_CHECKPOINT_EVERY_S", 0)
    with pytest.raises(KeyboardInterrupt):
        grow_forest(*data, seed=0, threads=1, checkpoint=tmp_path / "state")
    resumed = grow_forest(*data, seed=0, threads=1, checkpoint=tmp_path / "state")
    assert len(calls) == 6 + 1
    np.testing.assert_equal(resumed, whole)
