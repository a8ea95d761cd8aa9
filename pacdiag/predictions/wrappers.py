"""Looking through scikit-learn's pipelines and searches, to the ensemble inside."""

from typing import Any

from pacdiag._errors import InputError


def is_a(model: Any, *class_names: str) -> bool:
    """Say whether a model's class, or one of its bases, has one of these names."""
    return any(kind.__name__ in class_names for kind in type(model).__mro__)


def unwrapped(model: Any, X: Any, held_out: bool) -> tuple[Any, Any]:
    """Return the innermost model, and ``X`` as that receives it.

    A wrapper that has learned from all the training rows leaves none of them out of bag, so it is
    refused unless ``X`` is held out.
    """
    if is_a(model, "BaseSearchCV"):
        if not hasattr(model, "best_estimator_"):
            raise InputError(
                f"This {type(model).__name__} has no best_estimator_. Fit it, with refit=True.",
                code="not_fitted",
            )
        if not held_out:
            raise _has_seen_every_row("search chose its settings by")
        return unwrapped(model.best_estimator_, X, held_out)
    if not is_a(model, "Pipeline"):
        return model, X

    steps = [(name, step) for name, step in model.steps[:-1] if step not in (None, "passthrough")]
    if steps and not held_out:
        raise _has_seen_every_row(f"pipeline's step {steps[0][0]!r} may have learned from")
    for name, step in steps:
        if hasattr(step, "fit_resample"):  # imbalanced-learn's samplers act only during fit
            continue
        try:
            X = step.transform(X)
        except (ValueError, AttributeError) as error:
            raise InputError(
                f"The pipeline's step {name!r} cannot transform X ({error}). Fit the pipeline, and "
                "give X as its predict takes it.",
                code="not_fitted" if is_a(error, "NotFittedError") else "other_features",
            ) from error
    return unwrapped(model.steps[-1][1], X, held_out)


def _has_seen_every_row(how: str) -> InputError:
    return InputError(
        f"This {how} every training row, so no row is out of bag. Examples that it never saw can "
        "be used, with held_out=True.",
        code="needs_held_out",
    )
