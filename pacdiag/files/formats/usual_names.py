"""The names that people usually give their arrays, columns and files."""

import re
from collections.abc import Sequence
from functools import lru_cache

from pacdiag._types import Kind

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
#: An array of this name holds the name of the groups, which are then used without being asked for.
GROUPED_BY = "grouped_by"
FOLDS = ("fold", "folds", "cv_fold", "fold_id", "fold_idx", "fold_index", "kfold", "k_fold")
SPLITS = ("split", "set", "subset", "partition")
MEMBER_COLUMNS = (
    "member", "member_id", "member_name", "model", "model_id", "model_name", "seed", "run",
    "run_id", "estimator", "checkpoint", "epoch", "chain", "draw",
)  # fmt: skip
NAMES = ("member_names", "members", "model_names", "names")
CLASSES = ("class_names", "classes")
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

#: Each name is asked about many times. This keeps more answers than a table has columns.
_cached = lru_cache(maxsize=1 << 17)


def natural(name: object) -> list[str | int]:
    """Sort model_2 before model_10."""
    parts = re.split(r"([0-9]+)", str(name))
    return [int(part) if i % 2 else part for i, part in enumerate(parts)]


@_cached
def split_of(key: str) -> str | None:
    """``"test_logits"`` is of the split ``"test"``."""
    words = re.split(r"[^a-z]+", key.lower())
    return next((word for word in reversed(words) if re.fullmatch(_SPLIT, word)), None)


@_cached
def plain(key: str) -> str:
    """Drop case and the words that do not say what an array is: ``"Y_test_prob"`` is ``"prob"``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key.rpartition("/")[2])
    words = [w for w in re.split(r"[\s_.-]+", spaced.lower()) if w and not re.fullmatch(_SPLIT, w)]
    if words in (["prediction", "label"], ["prediction", "class"]):
        return "votes"
    while len(words) > 1 and words[0] in ("y", "all", "true", "pred", "predicted"):
        if words[0].startswith("pred") and "_".join(words[1:]) in (*LABELS, *CLASSES):
            return "votes"
        words = words[1:]
    return "_".join(words)


def is_label(key: str) -> bool:
    return plain(key) in LABELS


def may_be_member(key: str) -> bool:
    """Say whether an array or file of this name may hold predictions."""
    return plain(key) not in _NOT_MEMBERS


@_cached
def is_index(key: str) -> bool:
    """Recognise a column in which pandas saved its index."""
    return re.fullmatch(r"unnamed:_0|index|level_0|index_level_[0-9]+", plain(key)) is not None


@_cached
def is_id(key: str) -> bool:
    """Recognise ``id`` and ``image_id``, but not ``model_id``, ``class_id`` or ``input_ids``."""
    name = plain(key)
    other = r"(class|label|target|pred|prediction|predicted|prob|logit|input|token_type|word)_.*"
    if name in (*LABELS, *FOLDS, *MEMBER_COLUMNS) or re.fullmatch(other, name):
        return False
    return (
        name in IDS or re.fullmatch(r".+_(ids?|idx|index)|(image|sample|row)id", name) is not None
    )


def is_bookkeeping(key: str) -> bool:
    """Say whether a column of this name holds something other than predictions."""
    return not may_be_member(key) or is_id(key) or is_index(key) or plain(key) in _BOOKKEEPING


def is_prediction(key: str) -> bool:
    return any(plain(key) in usual for usual in PREDICTIONS.values())


@_cached
def is_usual(key: str) -> bool:
    """Say whether this is a name that headers often have."""
    return is_bookkeeping(key) or is_prediction(key)


def is_posterior(key: str) -> bool:
    """Recognise ArviZ's pointwise log-likelihoods: no other keys start with a slash."""
    return key.startswith("/log_likelihood/")


def distinctive(paths: Sequence[Sequence[str]]) -> list[str]:
    """Drop the steps that all the paths have: ``resnet/logits`` and ``vit/logits`` lose one."""
    shared = set.intersection(*map(set, paths))
    return ["/".join(step for step in path if step not in shared) for path in paths]


def is_label_file(stem: str) -> bool:
    """Recognise ``y_test`` and ``seed0_targets``, but not ``model_y`` or ``seed0_pred_labels``."""
    words = plain(stem).split("_")
    return plain(stem) in LABELS or (
        words[-1] in ("labels", "targets") and not any(word.startswith("pred") for word in words)
    )


def kind_of(key: str) -> Kind | None:
    parts = set(map(plain, key.split("/")))
    return next((kind for kind, usual in PREDICTIONS.items() if parts & set(usual)), None)
