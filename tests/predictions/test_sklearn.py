import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import pacdiag
from tests.helpers import refused

ensemble = pytest.importorskip("sklearn.ensemble")
linear_model = pytest.importorskip("sklearn.linear_model")

RNG = np.random.default_rng(0)
X = RNG.normal(size=(600, 5))
Y = np.array(["cat", "dog", "emu"])[(X[:, :3] + 0.3 * RNG.normal(size=(600, 3))).argmax(axis=1)]


def forest(**options):
    return ensemble.RandomForestClassifier(8, random_state=0, **options)


def bagging(base=None, **options):
    return ensemble.BaggingClassifier(base, 8, random_state=0, **options)


@pytest.mark.parametrize(
    ("model", "predictor"),
    [
        (forest(), "vote"),
        (forest(min_samples_leaf=5, max_samples=0.5), "average"),
        (ensemble.ExtraTreesClassifier(8, bootstrap=True, random_state=0), "vote"),
        (bagging(max_features=0.8, bootstrap_features=True), "vote"),
        (bagging(linear_model.LogisticRegression()), "average"),
        (bagging(linear_model.RidgeClassifier()), "average"),
    ],
)
def test_the_certified_predictor_is_the_models_own(model, predictor):
    predictions = pacdiag.from_sklearn(model.fit(X, Y), X, Y)
    combined = pacdiag.combine(predictions)
    found = combined if combined.ndim == 1 else model.classes_[combined.argmax(axis=1)]
    assert_array_equal(found, model.predict(X))
    for mask, drawn in zip(predictions.out_of_bag, model.estimators_samples_, strict=True):
        assert set(np.flatnonzero(~mask)) == set(drawn)
    assert pacdiag.diagnose(predictions).certificates[0].predictor == predictor


def test_the_masks_give_scikit_learns_out_of_bag_probabilities():
    model = ensemble.RandomForestClassifier(40, max_depth=3, oob_score=True, random_state=0)
    predictions = pacdiag.from_sklearn(model.fit(X, Y), sparse.csc_matrix(X), Y)
    masks = predictions.out_of_bag[..., None]
    assert_allclose(
        (masks * predictions.members).sum(0) / masks.sum(0), model.oob_decision_function_
    )


@pytest.mark.parametrize(
    ("model", "code"),
    [
        (forest(bootstrap=False), "no_bootstrap"),
        (ensemble.ExtraTreesClassifier(3), "no_bootstrap"),
        (forest(class_weight="balanced"), "class_weights"),
        (type("Balanced", (ensemble.BaggingClassifier,), {})(), "unknown_sampling"),
        (bagging(linear_model.LogisticRegression(class_weight="balanced")), "class_weights"),
        (bagging(ensemble.GradientBoostingClassifier(n_estimators=2)), "weighted_sampling"),
        (ensemble.AdaBoostClassifier(n_estimators=3), "boosted_model"),
        (ensemble.GradientBoostingClassifier(n_estimators=3), "boosted_model"),
        (linear_model.LogisticRegression(), "not_bagged"),
    ],
)
def test_models_without_valid_masks_are_refused(model, code):
    with refused(code):
        pacdiag.from_sklearn(model.fit(X, Y), X, Y)


def test_other_rows_than_the_training_data_are_refused():
    with refused("not_fitted"):
        pacdiag.from_sklearn(forest(), X, Y)
    model = forest().fit(X, Y)
    for rows in slice(None, None, -1), slice(300):
        with refused("not_training_data", saying="held_out=True"):
            pacdiag.from_sklearn(model, X[rows], Y[rows])
    with refused("uneven_samples"):
        pacdiag.from_sklearn(model, np.tile(X, (2, 1)), np.tile(Y, 2))
    with refused("not_held_out"):
        pacdiag.from_sklearn(model, X, Y, held_out=True)


def test_masks_that_depend_on_the_labels_are_refused():
    model = forest().fit(X, Y, sample_weight=1 + (Y == "cat"))
    drawn = Y[np.concatenate(model.estimators_samples_)]
    if (drawn == "cat").mean() < 0.42:
        pytest.skip("this scikit-learn draws its samples without the weights")
    with refused("uneven_samples", saying="sample weights"):
        pacdiag.from_sklearn(model, X, Y)


def test_held_out_examples_get_the_whole_diagnosis():
    model = forest(bootstrap=False).fit(X[:300], Y[:300])
    report = pacdiag.diagnose(pacdiag.from_sklearn(model, X[300:], Y[300:], held_out=True))
    assert report.accuracy == model.score(X[300:], Y[300:])
    assert report.regime.verdict == "combination"

    model = ensemble.RandomForestRegressor(3, random_state=0).fit(X[:300], X[:300, 0])
    assert_allclose(
        pacdiag.combine(pacdiag.from_sklearn(model, -X, held_out=True)), model.predict(-X)
    )


def test_any_estimators():
    two = Y != "dog"
    models = {
        "all": forest().fit(X, Y),
        "two": linear_model.LogisticRegression().fit(X[two], Y[two]),
    }
    predictions = pacdiag.from_sklearn(models, X, Y)
    assert predictions.names == ("all", "two")
    assert_array_equal(predictions.members[1][:, [0, 2]], models["two"].predict_proba(X))

    ridge = linear_model.RidgeClassifier().fit(X, Y)
    errors = pacdiag.decompose(pacdiag.score(pacdiag.from_sklearn([ridge, models["all"]], X, Y)))
    assert errors.member_losses[0] == pytest.approx(1 - ridge.score(X, Y))
    with refused("mixed_estimators"):
        pacdiag.from_sklearn([ridge, linear_model.Ridge().fit(X, X[:, 0])], X, Y)
