"""``from_sklearn``: scikit-learn models become ``Predictions``, by public attributes only."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array, Kind
from pacdiag.predictions import bagging
from pacdiag.predictions.arrays import as_array
from pacdiag.predictions.assemble import assemble
from pacdiag.predictions.out_of_bag import with_out_of_bag
from pacdiag.predictions.predictions import Predictions
from pacdiag.predictions.weights import read_weights
from pacdiag.predictions.wrappers import is_a, unwrapped


def from_sklearn(model: Any, X: Any, y: Any = None, *, held_out: bool = False) -> Predictions:
    """Get the members' predictions from a fitted scikit-learn ensemble, or from any estimators.

    Given a forest or bagging classifier with its training data, each member is marked with the
    examples that its bootstrap left out. `certify` and `diagnose` then bound the error of the
    model's own ``predict``, with no held-out set. The model must have been fitted without sample
    weights, and its settings chosen without these examples or their out-of-bag score.

    Parameters
    ----------
    model : forest, bagging or voting model, or list or dict of fitted estimators
        The ensemble may be the last step of a pipeline, or the best model of a search. A vote's
        weights become the ``prior``, so the ensemble is the model's own. Listed classifiers give
        probabilities if all of them can, and otherwise votes.
    X, y : array, sparse matrix or DataFrame; labels
        For a forest or bagging model, the training data in its order. For listed estimators,
        held-out examples.
    held_out : bool
        Says that an ensemble's examples are held out too, which allows the full diagnosis. Votes,
        searches and pipelines with preprocessing need it, since they have seen every training row.

    Returns
    -------
    Predictions
    """
    if isinstance(model, Mapping):
        return _listed({str(name): member for name, member in model.items()}, X, y)
    if isinstance(model, list | tuple):
        return _listed({str(m): member for m, member in enumerate(model)}, X, y)
    model, X = unwrapped(model, X, held_out)
    if is_a(model, "VotingClassifier", "VotingRegressor"):
        return _voting(model, X, y, held_out)
    return _bagged(model, X, y, held_out)


def _voting(model: Any, X: Any, y: Any, held_out: bool) -> Predictions:
    name = type(model).__name__
    if not hasattr(model, "estimators_"):
        raise InputError(f"This {name} is not fitted.", code="not_fitted")
    if not held_out:
        raise InputError(
            f"Each member of a {name} saw every training row, so no row is out of bag. Examples "
            "that it never saw can be used, with held_out=True.",
            code="needs_held_out",
        )
    is_kept = [estimator != "drop" for estimator in model.named_estimators_.values()]
    names = [name for name, kept in zip(model.named_estimators_, is_kept, strict=True) if kept]

    # A classifier's members were fitted to the indices of its classes.
    classes = as_array(model.classes_, "classes") if hasattr(model, "classes_") else None
    kind: Kind
    if classes is None:
        kind, members = "means", [member.predict(X) for member in model.estimators_]
    elif model.voting == "hard":
        indices = (np.asarray(member.predict(X), np.intp) for member in model.estimators_)
        kind, members = "votes", [classes[index] for index in indices]
    else:
        columns = np.arange(len(classes))
        kind, members = "probs", [_probabilities(one, X, columns) for one in model.estimators_]
    if model.weights is None:
        return assemble(names, [kind] * len(names), members, y, None, classes)

    weights = np.asarray(model.weights, np.float64)[is_kept]
    notes = [Note("model_weights", f"Took the {name}'s own weights as the prior.")]
    predictions = assemble(names, [kind] * len(names), members, y, None, classes, notes)
    return replace(predictions, prior=read_weights(weights / weights.sum(), names))


def _bagged(model: Any, X: Any, y: Any, held_out: bool) -> Predictions:
    _check_bagged(model)
    if not held_out:
        bagging.check_model(model)
    inputs, estimators = _as_fitted(model, X), model.estimators_
    features = getattr(model, "estimators_features_", [slice(None)] * len(estimators))
    names = [str(m) for m in range(len(estimators))]
    samples = list(getattr(model, "estimators_samples_", ()))
    matches = [
        bagging.grew_on(estimator, inputs[:, columns], drawn)
        for estimator, columns, drawn in zip(estimators, features, samples, strict=False)
    ]
    if held_out and matches and all(matches):
        raise InputError(
            "X is the model's training data, so it is not held out.", code="not_held_out"
        )
    if not held_out and False in matches:
        raise InputError(
            "X is not the model's training data in its order, or some rows had weight 0. If these "
            "are examples that it never saw, pass held_out=True.",
            code="not_training_data",
        )
    views = zip(estimators, (inputs[:, columns] for columns in features), strict=True)
    if not hasattr(model, "classes_"):
        means = [estimator.predict(view) for estimator, view in views]
        return assemble(names, ["means"] * len(names), means, y, None, None)

    classes, notes = as_array(model.classes_, "classes"), []
    indices = np.arange(len(classes))  # which the members were fitted to
    kind: Kind = "probs"
    if not held_out and bagging.is_fully_grown(estimators[0]):
        kind, members = "votes", [classes[e.predict(view).astype(np.intp)] for e, view in views]
        sentence = "Fully grown trees vote as predict does, unless equal rows differ in label."
        notes.append(Note("trees_as_votes", sentence))
    else:
        members = [_probabilities(estimator, view, indices) for estimator, view in views]
    if not held_out and None in matches:
        sentence = "Took X for the training data in its order, which only trees can confirm."
        notes.append(Note("training_data_unconfirmed", sentence))
    predictions = assemble(names, [kind] * len(names), members, y, None, classes, notes)
    if held_out:
        return predictions
    return with_out_of_bag(predictions, bagging.masks(samples, inputs.shape[0], predictions.labels))


def _check_bagged(model: Any) -> None:
    name = type(model).__name__
    if "Boost" in name or name.startswith(("XGB", "LGBM")):
        raise InputError(
            f"{name} is boosted: its stages correct each other, and all see every example, so they "
            "are no members and none is out of bag. Pass whole models in a list, with held-out "
            "examples.",
            code="boosted_model",
        )
    if not is_a(model, *bagging.BAGGED):
        raise InputError(
            f"{name} is no forest, bagging or voting model. Pass fitted estimators in a list, with "
            "held-out examples.",
            code="not_bagged",
        )
    if not hasattr(model, "estimators_"):
        raise InputError(f"This {name} is not fitted.", code="not_fitted")
    if getattr(model, "n_outputs_", 1) != 1:
        raise InputError(
            f"This {name} has several outputs. Fit one for each.", code="several_outputs"
        )


def _as_fitted(model: Any, X: Any) -> Any:
    """Return the plain matrix that the model hands to its members."""
    names = list(getattr(model, "feature_names_in_", ()))
    if names and list(getattr(X, "columns", names)) != names:
        raise InputError(
            "X must have the columns that the model was fitted on, in their order.",
            code="other_features",
        )
    if hasattr(X, "iloc") and X.isna().any(axis=None):
        X = X.to_numpy(na_value=np.nan)
    inputs = X.tocsr() if hasattr(X, "tocsr") else np.asarray(X)
    if inputs.shape[1:] != (model.n_features_in_,):
        raise InputError(
            f"X has shape {inputs.shape}, for {model.n_features_in_} features.",
            code="other_features",
        )
    return inputs


def _probabilities(estimator: Any, inputs: Any, classes: Array) -> Array:
    """Return a column for each of the classes, even those that the estimator never saw."""
    if not hasattr(estimator, "predict_proba"):
        return np.asarray(estimator.predict(inputs)[:, None] == classes, np.float64)
    seen = np.asarray(estimator.predict_proba(inputs))
    probs = np.zeros((len(seen), len(classes)), seen.dtype)
    probs[:, np.searchsorted(classes, estimator.classes_)] = seen
    return probs


def _listed(estimators: Mapping[str, Any], X: Any, y: Any) -> Predictions:
    for name, estimator in estimators.items():
        if not hasattr(estimator, "predict"):
            raise InputError(
                f"Member {name!r} is a {type(estimator).__name__}, with no predict.",
                code="not_an_estimator",
                member=name,
            )
    models = list(estimators.values())
    known = [model.classes_ for model in models if hasattr(model, "classes_")]
    if 0 < len(known) < len(models):
        raise InputError(
            "Some estimators are classifiers, and others regressors or not fitted.",
            code="mixed_estimators",
        )
    classes = np.unique(np.concatenate(known)) if known else None
    kind: Kind = "votes" if known else "means"
    if classes is not None and all(hasattr(model, "predict_proba") for model in models):
        kind, members = "probs", [_probabilities(model, X, classes) for model in models]
    else:
        members = [as_array(model.predict(X), "A prediction") for model in models]
    return assemble(list(estimators), [kind] * len(models), members, y, None, classes)
