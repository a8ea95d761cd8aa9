"""Which array of a file is which, from the names that people usually give them."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING

from pacdiag._errors import InputError
from pacdiag._types import Kind
from pacdiag._words import some
from pacdiag.inputs.formats import POSTERIOR

if TYPE_CHECKING:
    from pacdiag.inputs.files import ArrayFile

#: In order of preference, where a file holds several. None: the key does not give the kind.
PREDICTIONS: dict[Kind | None, tuple[str, ...]] = {
    "logits": ("logits", "logit"),
    "probs": ("probs", "prob", "probabilities", "probability", "proba", "probas", "softmax"),
    "means": ("means", "mean", "mu"),
    "log_likelihoods": ("log_likelihoods", "log_likelihood", "log_lik", "loglik"),
    None: ("predictions", "preds", "pred", "scores", "score", "outputs", "output", "log_probs"),
    "votes": ("votes",),
}
LABELS = (
    "labels", "label", "label_ids", "label_id", "y", "true", "targets", "target", "ground_truth",
    "gt", "truth", "actual", "observed", "gold", "gold_label", "gold_standard", "class",
    "actual_label", "actual_class", "ytrue",
)  # fmt: skip
SCALES = ("scales", "scale", "std", "stds", "stddev", "sd", "sigma", "sigmas")
OUT_OF_BAG = ("out_of_bag", "oob", "oob_mask")
IDS = ("id", "ids", "indices", "idx", "uid", "uuid", "filename", "file_name", "image_name")
GROUPS = ("groups", "group", "group_id", "group_ids")
FOLDS = ("fold", "folds", "cv_fold", "fold_id", "fold_idx", "fold_index", "kfold", "k_fold")
SPLITS = ("split", "set", "subset", "partition")
MEMBER_COLUMNS = (
    "member", "member_id", "member_name", "model", "model_id", "model_name", "seed", "run",
    "run_id", "estimator", "checkpoint", "epoch", "chain", "draw",
)  # fmt: skip
NAMES = ("member_names", "members", "model_names", "names")
CLASSES = ("classes", "class_names")
_SPLIT = r"train|training|val|valid|validation|dev|test|eval"
_NOT_MEMBERS = (
    *LABELS, *SCALES, *IDS, *OUT_OF_BAG, *NAMES, *CLASSES, *GROUPS, *FOLDS, "x", "features",
    "var", "vars", "variance", "variances", "weight", "weights", "sample_weight", "loss", "losses",
    "nll", "index",
)  # fmt: skip
#: Columns that people save beside their predictions.
_BOOKKEEPING = (
    *SPLITS, "row", "repeat", "repetition", "correct", "is_correct", "confidence", "conf",
    "entropy", "error", "abs_error", "residual", "residuals", "time", "timestamp", "date",
    "lower", "upper", "max_prob",
)  # fmt: skip


def natural(name: object) -> list[str | int]:
    """Sort model_2 before model_10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


def split_of(key: str) -> str | None:
    """``"test_logits"`` is of the split ``"test"``."""
    words = re.split(r"[^a-z]+", key.lower())
    return next((word for word in reversed(words) if re.fullmatch(_SPLIT, word)), None)


def plain(key: str) -> str:
    """Drop case and the words that do not say what an array is: ``"Y_test_prob"`` is ``"prob"``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key.rpartition("/")[2])
    words = [w for w in re.split(r"[\s_.-]+", spaced.lower()) if w and not re.fullmatch(_SPLIT, w)]
    while len(words) > 1 and words[0] in ("y", "all", "true", "pred", "predicted"):
        if words[0].startswith("pred") and "_".join(words[1:]) in (*LABELS, *CLASSES):
            return "votes"
        words = words[1:]
    return "_".join(words)


def is_member(key: str) -> bool:
    """Say whether an array or file of this name may hold predictions."""
    return plain(key) not in _NOT_MEMBERS


def is_index(key: str) -> bool:
    """Recognise a column in which pandas saved its index."""
    return re.fullmatch(r"unnamed:_0|index|level_0|index_level_[0-9]+", plain(key)) is not None


def is_id(key: str) -> bool:
    """Recognise ``id`` and ``image_id``, but not ``model_id``, ``class_id`` or ``input_ids``."""
    name = plain(key)
    other = r"(class|label|target|pred|prediction|predicted|prob|logit|input|token_type)_.*"
    if name in (*LABELS, *FOLDS, *MEMBER_COLUMNS) or re.fullmatch(other, name):
        return False
    return (
        name in IDS or re.fullmatch(r".+_(ids?|idx|index)|(image|sample|row)id", name) is not None
    )


def is_bookkeeping(key: str) -> bool:
    """Say whether a column of this name holds something other than predictions."""
    return not is_member(key) or is_id(key) or is_index(key) or plain(key) in _BOOKKEEPING


def is_usual(key: str) -> bool:
    """Say whether this is a name that headers often have."""
    return is_bookkeeping(key) or any(plain(key) in usual for usual in PREDICTIONS.values())


def is_posterior(key: str) -> bool:
    return key.startswith(POSTERIOR)


def distinctive(found: Sequence[str]) -> list[str]:
    """Shorten ``"resnet/logits"`` and ``"vit/logits"`` to what tells them apart."""
    parts = [key.split("/") for key in found]
    shared = set.intersection(*map(set, parts))
    short = ["/".join(part for part in own if part not in shared) for own in parts]
    return short if all(short) and len(set(short)) == len(short) else list(found)


def names_labels(stem: str) -> bool:
    """Recognise ``y_test`` and ``seed0_targets``, but not ``model_y`` or ``seed0_pred_labels``."""
    words = plain(stem).split("_")
    return plain(stem) in LABELS or (
        words[-1] in ("labels", "targets") and not any(word.startswith("pred") for word in words)
    )


def kind_of(key: str) -> Kind | None:
    parts = set(map(plain, key.split("/")))
    return next((kind for kind, usual in PREDICTIONS.items() if parts & set(usual)), None)


def _parent(key: str) -> str:
    return key.rpartition("/")[0]


def find(
    file: ArrayFile, usual: Collection[str], option: str, split: str | None, near: str = ""
) -> str | None:
    """Return the one key with a usual name, not of another split; refuse to choose among two.

    A key in the same group of the file as ``near`` comes first.
    """
    found = [key for key in file if plain(key) in usual and not is_posterior(key)]
    found = [key for key in found if _parent(key) == _parent(near) != ""] or found
    if split is not None:
        found = [key for key in found if split_of(key) == split] or [
            key for key in found if split_of(key) is None
        ]
    if len(found) > 1:
        raise InputError(f"{file}: it could be any of {some(found)}. {option}")
    return found[0] if found else None


def require(file: ArrayFile, key: str) -> str:
    if key not in file:
        held = "a .npy file has no keys" if "" in file else f"it holds {some(list(file), 20)}"
        raise InputError(f"{file}: there is no array {key!r}; {held}.")
    return key


def prediction_keys(
    file: ArrayFile, kind: Kind | None, keys: Sequence[str], labels_keys: Sequence[str]
) -> list[str]:
    """Return the key of the predictions, or one key a member."""
    if "" in file:
        return [""]
    if keys:
        return [require(file, key) for key in keys]
    option = "Choose the predictions with key= (--key), once for each array."
    if any(map(is_posterior, file)):
        if len(file) == 1:  # named after the observed variable, which is often `y`
            return [*file]
        raise InputError(f"{file}: it holds {some([*file])}. Choose one with key= (--key).")
    preferred = [PREDICTIONS[kind], PREDICTIONS[None]] if kind else []
    for usual in (*preferred, *PREDICTIONS.values()):
        found = [key for key in file if plain(key) in usual]
        if len(set(map(_parent, found))) == len(found) > 1 == len(set(map(split_of, found))):
            return sorted(found, key=natural)  # a group a member
        if key := find(file, usual, option, None):
            numbered = [k for k in file if re.fullmatch(re.escape(key) + r"[_-]?[0-9]+", k)]
            if numbered:
                raise InputError(f"{file.path}: it holds {some([key, *numbered])}. {option}")
            return [key]

    # What is left may be numpy.savez(file, resnet=a, vit=b, labels=y).
    rest = [key for key in file if key not in labels_keys and key not in file.read]
    rest = [key for key in rest if is_member(key) and not is_id(key) and file.shape(key)]
    if len({(file.shape(key), split_of(key)) for key in rest}) == 1:
        return rest if file.path.suffix in (".npz", ".pt", ".pth") else sorted(rest, key=natural)
    raise InputError(f"{file.path}: cannot tell which of {some(list(file), 20)} to use. {option}")
