"""A map of the members, as points in the space of their predictions."""

from dataclasses import dataclass

import numpy as np
import scipy

from pacdiag._errors import Unavailable, check_choice, check_seed, needing_extra
from pacdiag._results import Result
from pacdiag._types import Floats
from pacdiag.measures.diversity import disagreements
from pacdiag.numerics.mixing import likelihood_ratios
from pacdiag.scoring.log_probs import sum_over_log_probs
from pacdiag.scoring.scores import Scores, column, grouping_of, require_scores

_PURPOSE = "An embedding"


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Embedding(Result):
    """The result of `embed`.

    Attributes
    ----------
    method, names
    coordinates : ndarray, [members, 2]
    explained : ndarray or None
        For PCA, each axis's share of the members' variance.
    """

    method: str
    names: tuple[str, ...]
    coordinates: Floats
    explained: Floats | None


def embed(scores: Scores, method: str = "pca", *, seed: int = 0) -> Embedding:
    """Place the members, or checkpoints, in a plane so that those that predict alike are close.

    A member is its probabilities on all examples; or its one-hot votes, its means, or its
    likelihoods relative to each example's largest. Distances are root mean squares over examples.

    Parameters
    ----------
    scores : Scores
    method : {"pca", "tsne"}
        t-SNE needs scikit-learn, and keeps neighbours but not distances.
    seed : int
        For t-SNE.

    Examples
    --------
    >>> import pacdiag
    >>> scores = pacdiag.score(means=[[0.0, 0.0], [1.0, 1.0], [5.0, 5.0]])
    >>> pacdiag.embed(scores).coordinates[:, 0].round(6)
    array([-2., -1.,  3.])
    """
    check_seed(seed)
    check_choice("method", method, ("pca", "tsne"))
    size = require_scores(scores).n_members
    if size < (least := 2 if method == "pca" else 4):
        raise Unavailable(
            f"An embedding by {method} needs {least} members; there are {size}.",
            code="too_few_members",
        )
    features = _features(scores)
    if method == "pca" and features is not None and size > features.shape[1] > 1:
        # With more members than examples, the examples' products are the smaller matrix.
        gram = features.T @ features
        variances, axes = _two_largest(gram)
        points = features @ (axes * (variances > 0))
    else:
        gram = _products(scores) if features is None else features @ features.T
        variances, directions = _two_largest(gram)
        points = directions * np.sqrt(variances)
    points *= np.sign(points[abs(points).argmax(axis=0), [0, 1]])  # an axis has no sign of its own

    explained = None
    if method == "pca":
        explained = variances / (gram.trace() or 1)
    elif points.any():
        points = _tsne(gram, points, seed)
    return Embedding(method=method, names=scores.names, coordinates=points, explained=explained)


def _two_largest(gram: Floats) -> tuple[Floats, Floats]:
    """Return the two largest eigenvalues, with rounding error set to 0, and their vectors."""
    values, vectors = scipy.linalg.eigh(gram, subset_by_index=(len(gram) - 2, len(gram) - 1))
    if len(values) < 2:  # LAPACK cannot always pick from equal ones, as equidistant members have
        values, vectors = (part[..., -2:] for part in np.linalg.eigh(gram))
    return np.where(values > 1e-12 * values[1], values, 0)[::-1], vectors[:, ::-1]


def _tsne(gram: Floats, start: Floats, seed: int) -> Floats:
    with needing_extra("tsne"):
        from sklearn.manifold import TSNE
    squared_distances = np.maximum(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram, 0)
    tsne = TSNE(
        perplexity=min(30, (len(gram) - 1) / 3),
        metric="precomputed",
        init=1e-4 * start / start[:, 0].std(),
        random_state=seed,
    )
    return np.asarray(tsne.fit_transform(np.sqrt(squared_distances)), np.float64)


def _features(scores: Scores) -> Floats | None:
    """Return the members as centred points, [members, examples]; None if they have classes."""
    if scores.predicted is not None:
        return None
    if scores.kind == "means":
        table = column(scores, "means", _PURPOSE)
    else:
        table, _ = likelihood_ratios(column(scores, "log_likelihoods", _PURPOSE))
    return np.asarray((table - table.mean(axis=0)) * np.sqrt(grouping_of(scores).shares))


def _products(scores: Scores) -> Floats:
    """Return the inner products of the members' centred probabilities, or one-hot votes."""
    shares = grouping_of(scores).shares
    if scores.kind == "votes":  # one-hot rows that differ are at a squared distance of 2
        products = -disagreements(column(scores, "predicted", _PURPOSE), shares)
        products -= products.mean(axis=0)
        return np.asarray(products - products.mean(axis=1, keepdims=True))

    def products_on(log_probs: Floats, rows: slice) -> Floats:
        probs = np.exp(log_probs)
        centred = (probs - probs.mean(axis=0)) * np.sqrt(shares[rows, None])
        points = centred.reshape(len(probs), -1)
        return np.asarray(points @ points.T)

    return sum_over_log_probs(products_on, scores, needed_for=_PURPOSE)
