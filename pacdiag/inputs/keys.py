"""Which array of a file is which, from the names that people usually give them."""

import re
from collections.abc import Collection, Sequence

from pacdiag._errors import InputError
from pacdiag._types import Kind
from pacdiag._words import some
from pacdiag.inputs.files import ArrayFile

#: In order of preference, where a file holds several. None: the key does not give the kind.
PREDICTIONS: dict[Kind | None, tuple[str, ...]] = {
    "logits": ("logits", "logit"),
    "probs": ("probs", "prob", "probabilities", "proba", "probas", "softmax"),
    "means": ("means", "mean", "mu"),
    "log_likelihoods": ("log_likelihoods", "log_likelihood", "log_lik", "loglik"),
    None: ("predictions", "preds", "pred", "scores", "score", "outputs", "output", "log_probs"),
    "votes": ("votes",),
}
LABELS = ("labels", "label", "label_ids", "y", "true", "targets", "target", "ground_truth", "gt")
SCALES = ("scales", "scale", "std", "stds", "stddev", "sd", "sigma", "sigmas")
OUT_OF_BAG = ("out_of_bag", "oob", "oob_mask")
IDS = ("id", "ids", "index", "indices", "idx")
NAMES = ("member_names", "members", "model_names", "names")
CLASSES = ("classes", "class_names")
_SPLIT = r"train|training|val|valid|validation|dev|test|eval"
_NOT_MEMBERS = (
    *LABELS, *SCALES, *IDS, *OUT_OF_BAG, *NAMES, *CLASSES, "x", "features", "fold", "folds",
    "var", "vars", "variance", "variances", "weight", "weights", "sample_weight", "loss", "losses",
    "nll",
)  # fmt: skip


def split_of(key: str) -> str | None:
    """``"test_logits"`` is of the split ``"test"``."""
    words = re.split(r"[^a-z]+", key.lower())
    return next((word for word in reversed(words) if re.fullmatch(_SPLIT, word)), None)


def plain(key: str) -> str:
    """Drop case and the words that do not say what an array is: ``"Y_test_prob"`` is ``"prob"``."""
    words = [w for w in re.split(r"[\s_-]+", key.strip().lower()) if not re.fullmatch(_SPLIT, w)]
    while len(words) > 1 and words[0] in ("y", "all", "true", "pred", "predicted"):
        if words[0].startswith("pred") and "_".join(words[1:]) in (*LABELS, *CLASSES):
            return "votes"
        words = words[1:]
    return "_".join(words)


def is_member(key: str) -> bool:
    """Say whether an array or file of this name may hold predictions."""
    return plain(key) not in _NOT_MEMBERS


def names_labels(stem: str) -> bool:
    """Recognise ``y_test`` and ``seed0_targets``, but not ``model_y`` or ``seed0_pred_labels``."""
    words = plain(stem).split("_")
    return plain(stem) in LABELS or (
        words[-1] in ("labels", "targets") and not any(word.startswith("pred") for word in words)
    )


def kind_of(key: str) -> Kind | None:
    return next((kind for kind, usual in PREDICTIONS.items() if plain(key) in usual), None)


def find(file: ArrayFile, usual: Collection[str], option: str, split: str | None) -> str | None:
    """Return the one key with a usual name, not of another split; refuse to choose among two."""
    found = [key for key in file if plain(key) in usual]
    if split is not None:
        found = [key for key in found if split_of(key) == split] or [
            key for key in found if split_of(key) is None
        ]
    if len(found) > 1:
        raise InputError(f"{file.path}: it could be any of {some(found)}. {option}")
    return found[0] if found else None


def require(file: ArrayFile, key: str) -> str:
    if key not in file:
        held = "a .npy file has no keys" if "" in file else f"it holds {some(list(file), 20)}"
        raise InputError(f"{file.path}: there is no array {key!r}; {held}.")
    return key


def prediction_keys(
    file: ArrayFile, kind: Kind | None, keys: Sequence[str], labels_key: str | None
) -> list[str]:
    """Return the key of the predictions, or one key a member."""
    if "" in file:
        return [""]
    if keys:
        return [require(file, key) for key in keys]
    option = "Choose the predictions with key= (--key), once for each array."
    preferred = [PREDICTIONS[kind], PREDICTIONS[None]] if kind else []
    for usual in (*preferred, *PREDICTIONS.values()):
        if key := find(file, usual, option, None):
            numbered = [k for k in file if re.fullmatch(re.escape(key) + r"[_-]?[0-9]+", k)]
            if numbered:
                raise InputError(f"{file.path}: it holds {some([key, *numbered])}. {option}")
            return [key]

    # What is left may be numpy.savez(file, resnet=a, vit=b, labels=y).
    rest = [key for key in file if key != labels_key and is_member(key) and file.shape(key)]
    if len({(file.shape(key), split_of(key)) for key in rest}) == 1:
        return rest
    raise InputError(f"{file.path}: cannot tell which of {some(list(file), 20)} to use. {option}")
