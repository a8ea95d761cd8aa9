"""Votes, pipelines and searches give the ensemble that scikit-learn itself predicts with."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pacdiag
from tests.helpers import refused

pytest.importorskip("sklearn")
from sklearn import compose, ensemble, linear_model, metrics, naive_bayes, preprocessing, tree
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline

RNG = np.random.default_rng(0)
X = RNG.normal(size=(300, 4)) * [1, 10, 100, 1]
CODES = (X[:, :3] / [1, 10, 100] + RNG.normal(size=(300, 3))).argmax(axis=1)
Y = np.array(["emu", "cat", "dog"])[CODES]
FIT, NEW = slice(200), slice(200, None)


def vote(voting="soft", weights=None):
    members = [
        ("linear", linear_model.LogisticRegression(max_iter=500)),
        ("unused", "drop"),
        ("bayes", naive_bayes.GaussianNB()),
        ("tree", tree.DecisionTreeClassifier(max_depth=2, random_state=0)),
    ]
    return ensemble.VotingClassifier(members, voting=voting, weights=weights)


def forest():
    return ensemble.RandomForestClassifier(4, max_depth=3, random_state=0)


def scaled(model):
    return make_pipeline(preprocessing.StandardScaler(), "passthrough", model)


def held_out(model, y=Y, inputs=X):
    model.fit(inputs[FIT], y[FIT])
    return pacdiag.from_sklearn(model, inputs[NEW], y[NEW], held_out=True)


@pytest.mark.parametrize(
    "y", [Y, np.array([7, 1, 3])[CODES], CODES == 0], ids=["names", "numbers", "flags"]
)
@pytest.mark.parametrize("weights", [None, [3, 9, 1, 2], [0, 1, 1, 2]])
def test_a_soft_vote(weights, y):
    model = vote(weights=weights)
    predictions = held_out(model, y)
    assert predictions.names == ("linear", "bayes", "tree")
    assert_allclose(pacdiag.combine(predictions), model.predict_proba(X[NEW]))
    report = pacdiag.diagnose(predictions)
    loss = metrics.log_loss(y[NEW], model.predict_proba(X[NEW]))
    assert report.decomposition.log_loss.ensemble_loss == pytest.approx(loss)
    assert report.weights_fixed
    assert not pacdiag.score(predictions, prior=[0.2, 0.3, 0.5]).notes


@pytest.mark.parametrize("y", [Y, np.array([7, 1, 3])[CODES]], ids=["names", "numbers"])
@pytest.mark.parametrize("weights", [None, [3, 9, 1, 2]])
def test_a_hard_vote_breaks_its_ties_as_the_model_does(weights, y):
    model = vote("hard", weights)
    predictions = held_out(model, y)
    assert_array_equal(pacdiag.combine(predictions), model.predict(X[NEW]))
    assert pacdiag.diagnose(predictions).accuracy == pytest.approx(model.score(X[NEW], y[NEW]))


def test_a_voting_regressor():
    members = [("line", linear_model.Ridge()), ("tree", tree.DecisionTreeRegressor(max_depth=2))]
    model, y = ensemble.VotingRegressor(members, weights=[1, 3]), X[:, 0] ** 2
    loss = pacdiag.decompose(pacdiag.score(held_out(model, y))).ensemble_loss
    assert loss == pytest.approx(metrics.mean_squared_error(y[NEW], model.predict(X[NEW])))


def test_the_weights_last_until_others_are_given():
    model = vote(weights=[3, 9, 1, 2]).fit(X[FIT], Y[FIT])
    predictions = pacdiag.from_sklearn(model, X[NEW], held_out=True)
    assert_allclose(pacdiag.score(predictions, Y[NEW]).weights, [3 / 6, 1 / 6, 2 / 6])
    assert_allclose(pacdiag.score(predictions.select(["tree", "bayes"])).weights, [2 / 3, 1 / 3])
    assert_allclose(pacdiag.score(predictions, weights=[1, 0, 0]).weights, [1, 0, 0])


WRAPPED = {
    "vote": vote,
    "pipeline": lambda: scaled(forest()),
    "pipeline of bagging": lambda: scaled(ensemble.BaggingClassifier(n_estimators=3)),
    "pipeline of a vote": lambda: scaled(vote(weights=[1, 1, 2, 4])),
    "search": lambda: GridSearchCV(forest(), {"max_depth": [1, 4]}, cv=2),
    "nested": lambda: GridSearchCV(
        Pipeline([("inner", scaled(forest()))]), {"inner__standardscaler__with_std": [True]}, cv=2
    ),
}


@pytest.mark.parametrize("name", WRAPPED)
def test_what_saw_every_training_row_needs_held_out_examples(name):
    model = WRAPPED[name]()
    with refused("not_fitted"):
        pacdiag.from_sklearn(model, X, Y, held_out=True)
    assert_allclose(pacdiag.combine(held_out(model)), model.predict_proba(X[NEW]))
    with refused("needs_held_out", saying="held_out=True"):
        pacdiag.from_sklearn(model, X[FIT], Y[FIT])


def test_a_pipeline_takes_a_frame_with_text():
    frame = pd.DataFrame(X, columns=list("abcd")).assign(e=np.where(X[:, 0] > 0, "up", "down"))
    encoder = compose.make_column_transformer((preprocessing.OneHotEncoder(), ["e"]))
    model = make_pipeline(encoder.set_params(remainder="passthrough"), forest())
    predictions = held_out(model, inputs=frame)
    assert_allclose(pacdiag.combine(predictions), model.predict_proba(frame[NEW]))
    with refused("not_held_out"):
        pacdiag.from_sklearn(model, frame[FIT], Y[FIT], held_out=True)
    with refused("other_features", saying="columntransformer"):
        pacdiag.from_sklearn(model, frame[NEW].drop(columns="e"), Y[NEW], held_out=True)


def test_a_pipeline_that_does_nothing_keeps_the_rows_out_of_bag():
    model = make_pipeline("passthrough", forest()).fit(X, Y)
    found, plain = (pacdiag.from_sklearn(one, X, Y) for one in (model, model[-1]))
    assert_array_equal(found.out_of_bag, plain.out_of_bag)
