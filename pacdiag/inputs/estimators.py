"""``from_sklearn``: scikit-learn models become ``Predictions``, by public attributes only."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array, Kind
from pacdiag.inputs.arrays import as_array
from pacdiag.inputs.predictions import Predictions, assemble, with_out_of_bag

_BAGGED = (
    "RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier",
    "RandomForestRegressor", "ExtraTreesRegressor", "BaggingRegressor",
)  # fmt: skip
_USE_HELD_OUT = "Pass other examples, with held_out=True."


def from_sklearn(model: Any, X: Any, y: Any = None, *, held_out: bool = False) -> Predictions:
    """Get the members' predictions from a fitted forest or bagging model, or from any estimators.

    Given a forest or bagging classifier with its training data, each member is marked with the
    examples that its bootstrap left out. `certify` and `diagnose` then bound the error of the
    model's own ``predict``, with no held-out set. The model must have been fitted without sample
    weights, and its settings chosen without these examples or their out-of-bag score.

    Parameters
    ----------
    model : forest or bagging model, or list or dict of fitted estimators
        Listed classifiers give probabilities if all of them can, and otherwise votes.
    X, y : array, sparse matrix or DataFrame; labels
        For a forest or bagging model, the training data in its order. For listed estimators,
        held-out examples.
    held_out : bool
        Says that a forest's examples are held out too, which allows the full diagnosis.

    Returns
    -------
    Predictions
    """
    if isinstance(model, Mapping):
        return _listed({str(name): each for name, each in model.items()}, X, y)
    if isinstance(model, list | tuple):
        return _listed({str(m): each for m, each in enumerate(model)}, X, y)
    _check_bagged(model)
    if not held_out:
        _check_out_of_bag(model)
    inputs = _as_fitted(model, X)
    features = getattr(model, "estimators_features_", [slice(None)] * len(model.estimators_))
    views = (inputs[:, own] for own in features)
    names = [str(m) for m in range(len(features))]
    if not hasattr(model, "classes_"):
        means = [each.predict(view) for each, view in zip(model.estimators_, views, strict=True)]
        return assemble(names, ["means"] * len(names), means, y, None, None)

    # The members were fitted to the classes' indices.
    indices, members, masks = np.arange(len(model.classes_)), [], []
    samples = [None] * len(names) if held_out else model.estimators_samples_
    for estimator, view, drawn in zip(model.estimators_, views, samples, strict=True):
        members.append(_probabilities(estimator, view, indices))
        if drawn is not None:
            masks.append(_left_out(estimator, view, drawn))
    kind: Kind = "probs"
    if not held_out and all((member.max(axis=1) == 1).all() for member in members):
        # With pure leaves the average is the vote, for which there are more bounds.
        kind, members = (
            "votes",
            [as_array(model.classes_, "classes")[p.argmax(axis=1)] for p in members],
        )
    predictions = assemble(names, [kind] * len(names), members, y, None, model.classes_)
    return predictions if held_out else with_out_of_bag(predictions, masks)


def _check_bagged(model: Any) -> None:
    name = type(model).__name__
    if "Boost" in name or name.startswith(("XGB", "LGBM")):
        raise InputError(
            f"{name} is boosted: its stages correct each other, and all see every example, so they "
            "are no members and none is out of bag. Pass whole models in a list, with held-out "
            "examples."
        )
    if not any(kind.__name__ in _BAGGED for kind in type(model).__mro__):
        raise InputError(
            f"{name} is no forest or bagging model. Pass fitted estimators in a list, with "
            "held-out examples."
        )
    if not hasattr(model, "estimators_"):
        raise InputError(f"This {name} is not fitted.")
    if getattr(model, "n_outputs_", 1) != 1:
        raise InputError(f"This {name} has several outputs. Fit one for each.")


def _check_out_of_bag(model: Any) -> None:
    if type(model).__name__ not in _BAGGED:
        reason = "may draw its samples by looking at the labels"
    elif not hasattr(model, "classes_"):
        reason = "is a regressor, and out-of-bag certificates are for the error rate"
    elif not model.bootstrap:
        reason = "was fitted without bootstrap, so it records no examples as out of bag"
    elif getattr(model, "class_weight", None) is not None:
        reason = "has class weights, through which its members can depend on every label"
    elif not hasattr(type(model), "estimators_samples_"):
        reason = "does not show its samples before scikit-learn 1.4"
    else:
        return
    raise InputError(f"This {type(model).__name__} {reason}. {_USE_HELD_OUT}")


def _as_fitted(model: Any, X: Any) -> Any:
    """Return the plain matrix that the model hands to its members."""
    names = list(getattr(model, "feature_names_in_", ()))
    if names and list(getattr(X, "columns", names)) != names:
        raise InputError("X must have the columns that the model was fitted on, in their order.")
    inputs = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    if inputs.shape[1:] != (model.n_features_in_,):
        raise InputError(f"X has shape {inputs.shape}, for {model.n_features_in_} features.")
    return inputs


def _left_out(estimator: Any, inputs: Any, drawn: Array) -> Array:
    """Mark the examples not drawn. A tree's leaves show whether these are the rows it grew on."""
    matches = drawn.max() < inputs.shape[0]
    if matches and hasattr(estimator, "tree_"):
        tree = estimator.tree_
        reached = np.bincount(estimator.apply(inputs)[np.unique(drawn)], minlength=tree.node_count)
        matches = np.array_equal(reached, tree.n_node_samples * (tree.children_left < 0))
    if not matches:
        raise InputError(
            "X is not the model's training data in its order, or some rows had weight 0. If these "
            "are held-out examples, pass held_out=True."
        )
    return np.asarray(np.bincount(drawn, minlength=inputs.shape[0]) == 0)


def _probabilities(estimator: Any, inputs: Any, classes: Array) -> Array:
    """Return a column for each of the classes, even those that the estimator never saw."""
    if not hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict(inputs)[:, None] == classes, np.float64)
    own = np.asarray(estimator.predict_proba(inputs))
    probs = np.zeros((len(own), len(classes)), own.dtype)
    probs[:, np.searchsorted(classes, estimator.classes_)] = own
    return probs


def _listed(estimators: Mapping[str, Any], X: Any, y: Any) -> Predictions:
    for name, estimator in estimators.items():
        if not hasattr(estimator, "predict"):
            raise InputError(f"Member {name!r} is a {type(estimator).__name__}, with no predict.")
    models = list(estimators.values())
    known = [each.classes_ for each in models if hasattr(each, "classes_")]
    if 0 < len(known) < len(models):
        raise InputError("Some estimators are classifiers, and others regressors or not fitted.")
    classes = np.unique(np.concatenate(known)) if known else None
    kind: Kind = "votes" if known else "means"
    if classes is not None and all(hasattr(each, "predict_proba") for each in models):
        kind, members = "probs", [_probabilities(each, X, classes) for each in models]
    else:
        members = [as_array(each.predict(X), "A prediction") for each in models]
    return assemble(list(estimators), [kind] * len(models), members, y, None, classes)
