"""The examples that a scikit-learn bagging model left out, where that can be trusted."""

import inspect
import math
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import Array

BAGGED = (
    "RandomForestClassifier", "ExtraTreesClassifier", "BaggingClassifier",
    "RandomForestRegressor", "ExtraTreesRegressor", "BaggingRegressor",
)  # fmt: skip
#: Bagging gives all rows to a member that takes weights. These ignore the rows of weight 0.
_BLIND = ("DecisionTreeClassifier", "ExtraTreeClassifier", "LogisticRegression", "RidgeClassifier")
_STANDARD_ERRORS = 8
_FULLY_GROWN = {
    "max_depth": None, "max_leaf_nodes": None, "min_samples_leaf": 1, "min_samples_split": 2,
    "min_weight_fraction_leaf": 0, "min_impurity_decrease": 0, "ccp_alpha": 0,
}  # fmt: skip


def check_model(model: Any) -> None:
    """Refuse a model whose members may depend on the examples that they did not draw."""
    member = model.estimators_[0]
    if type(model).__name__ not in BAGGED:
        code, reason = "unknown_sampling", "may draw its samples by looking at the labels"
    elif not hasattr(model, "classes_"):
        code = "bagged_regressor"
        reason = "is a regressor, and out-of-bag certificates are for the error rate"
    elif not model.bootstrap:
        code = "no_bootstrap"
        reason = "was fitted without bootstrap, so it records no examples as out of bag"
    elif any(getattr(part, "class_weight", None) is not None for part in (model, member)):
        code = "class_weights"
        reason = "has class weights, through which its members can depend on every label"
    elif (
        type(member).__name__ not in _BLIND
        and "sample_weight" in inspect.signature(member.fit).parameters
    ):
        code = "weighted_sampling"
        reason = (
            f"shows every row to each {type(member).__name__}, with weights. In a Pipeline, a "
            "member would get only the rows that it drew"
        )
    elif not hasattr(type(model), "estimators_samples_"):
        code, reason = "unknown_sampling", "does not show its samples before scikit-learn 1.4"
    elif len(model.estimators_samples_) != len(model.estimators_):
        code = "unknown_sampling"
        reason = "was warm-started, and has forgotten its first members' samples"
    else:
        return
    raise InputError(
        f"This {type(model).__name__} {reason}. Examples that it never saw can be used, with "
        "held_out=True.",
        code=code,
    )


def is_fully_grown(member: Any) -> bool:
    return all(getattr(member, name, ...) == value for name, value in _FULLY_GROWN.items())


def grew_on(member: Any, inputs: Any, drawn: Array) -> bool | None:
    """Say whether these rows fill a tree's leaves as its sample did; None if it is no tree."""
    if drawn.max() >= inputs.shape[0]:
        return False
    if not hasattr(member, "tree_"):
        return None
    tree = member.tree_
    reached = np.bincount(member.apply(inputs)[np.unique(drawn)], minlength=tree.node_count)
    return np.array_equal(reached, tree.n_node_samples * (tree.children_left < 0))


def masks(samples: list[Array], n: int, labels: Array | None) -> list[Array]:
    """Return what each sample left out, if all were drawn evenly from the n rows."""
    counts = [np.bincount(drawn, minlength=n) for drawn in samples]
    pooled = np.sum(counts, axis=0)
    expected = pooled.mean()
    excess = ((pooled - expected) ** 2).sum() / expected - n
    deviations = [excess / math.sqrt(n * (2 + 1 / expected))]
    if labels is not None:
        sizes = np.bincount(labels)
        surplus = np.bincount(labels, pooled - expected)
        deviations += (abs(surplus) / np.sqrt(np.maximum(sizes * expected, 10))).tolist()
    if max(deviations) > _STANDARD_ERRORS:
        raise InputError(
            "The members' samples were not drawn evenly from these rows. Either the model was "
            "fitted with sample weights, or X has rows that it was not fitted on.",
            code="uneven_samples",
        )
    return [times == 0 for times in counts]
