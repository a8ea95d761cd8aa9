"""One ensemble in randomly drawn layouts, each with the loss that a right reading gives."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import special

MODELS = [
    ["rf", "xgb", "knn"],
    ["random_forest", "lr_high", "se_resnet"],
    ["seed0", "seed1", "seed2"],
    ["model_1", "model_2", "model_10"],
    ["AutoETS", "VAR", "low_rank"],
    ["m0", "m1", "m2"],
    ["resnet", "resnet_se", "resnet50"],
    ["v1_stage1", "v2_stage1", "v3_stage1"],
]
WORDS = [
    ["cat", "dog", "bird", "fish", "ant", "bee", "cow", "elk", "fox", "gnu", "hen", "owl"],
    ["high", "low", "medium", "none at all", *(f"grade {letter}" for letter in "abcdefgh")],
    [f"class{k}" for k in range(12)],
    [f"Class_{k + 1}" for k in range(12)],
    ["spam", "not_spam", *(f"Iris-{letter}x" for letter in "abcdefghij")],
]
CLASS_COLUMNS = [
    "{c}", "{w}_{c}", "{c}_{w}", "{w}({c})", "{w}.{c}", "{w}-{c}", ".pred_{c}", "LABEL_{c}",
    "prediction_score_{c}", "target_{c}_{w}", "class{c}_{w}", "X{c}", "y_{w}_class_{c}",
    "{w}[{c}]", "c{c}_{m}", "{m}_{w}_{c}", "{m} {c}", "{c}_{m}", "{w}_{m}_{c}", "{w}_{c}_{m}",
]  # fmt: skip
MEMBER_COLUMNS = ["{m}", "pred_{m}", "{m}_pred", "oof_{m}", "{m}_oof_pred", "y_pred_{m}"]
BOUNDS = [
    ("{}-lo-90", "{}-hi-90"), ("{}_lower", "{}_upper"), ("{}_q05", "{}_q95"),
    ("{} 2.5%", "{} 97.5%"), ("lwr_{}", "upr_{}"),
    ("{}_L", "{}_U"), ("{}_0.1", "{}_0.9"), ("{}_unten", "{}_oben"),
]  # fmt: skip


@dataclass
class Layout:
    """Tables by their names, the options of `load`, and what a right reading gives."""

    tables: dict[str, pd.DataFrame]
    loss: float
    n_members: int
    options: dict = field(default_factory=dict)


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_layout(seed):
    rng = np.random.default_rng(seed)
    models = pick(rng, MODELS)[: rng.integers(2, 4)]
    shape = pick(rng, ["files", "files", "wide", "long"])
    task = pick(rng, [by_class, by_class, binary, regression])
    labels, columns, loss, options = task(rng, models, shape)
    return Layout(
        arranged(rng, models, shape, labels, columns, options), loss, len(models), options
    )


def template(rng, templates, shape):
    """A wide table needs the model in its names, and a long one cannot have it there."""
    fitting = {"wide": lambda t: "{m}" in t, "long": lambda t: "{m}" not in t}
    return pick(rng, list(filter(fitting.get(shape, bool), templates)))


def classifier(rng, n_members, n_classes):
    """Return imbalanced classes, of which one may have no example, logits and the log loss."""
    shares = rng.dirichlet(np.full(n_classes, pick(rng, [2, 30]))) + 0.3 / n_classes
    if n_classes > 3 and rng.random() < 0.15:
        shares[rng.integers(n_classes)] = 0
    y = rng.choice(n_classes, 240, p=shares / shares.sum())
    logits = pick(rng, [2, 4]) * np.eye(n_classes)[y] + rng.normal(size=(n_members, 240, n_classes))
    return y, logits, -np.log(special.softmax(logits, -1).mean(0)[np.arange(240), y]).mean()


def class_names(rng, n_classes):
    """Return what the labels call the classes, and what the columns do."""
    words, indices = pick(rng, WORDS)[:n_classes], list(range(n_classes))
    from_1, codes = [k + 1 for k in indices], [10 * k + 15 for k in indices]
    pairs = [(words, words)] * 3 + [(indices, indices)] * 3 + [(from_1, from_1), (codes, codes)]
    return pick(rng, [*pairs, (indices, from_1), (indices, words), (words, indices)])


def by_class(rng, models, shape):
    n_classes = pick(rng, [2, 3, 4, 12])
    y, logits, loss = classifier(rng, len(models), n_classes)
    label_names, names = class_names(rng, n_classes)
    word = pick(rng, ["prob", "proba", "p", "score", "logit"])
    scores = logits if word == "logit" else special.softmax(logits, -1)
    form = template(rng, CLASS_COLUMNS, shape)
    extra = pick(rng, ["", "", "", "max", "entropy", "vote"])
    order = pick(rng, [range(n_classes), np.argsort(list(map(str, names))), None])
    columns = []
    for model, own in zip(models, scores, strict=True):
        name = lambda c, model=model: form.format(c=c, w=word, m=model)  # noqa: E731
        own_order = rng.permutation(n_classes) if order is None else order
        columns.append({name(names[k]): own[:, k] for k in own_order})
        if extra == "vote":
            key = f"{model}_predicted" if shape == "wide" else "predicted"
            columns[-1][key] = np.array(label_names)[own.argmax(1)]
        elif extra:
            entropy = special.entr(special.softmax(own, -1)).sum(1)
            columns[-1][name(extra)] = own.max(1) if extra == "max" else entropy
    options = {"kind": "logits"} if word == "logit" and rng.random() < 0.4 else {}
    if label_names == names and rng.random() < 0.3:
        options["classes"] = pick(rng, [n_classes, names])
    return np.array(label_names)[y], columns, loss, options


def binary(rng, models, shape):
    y, logits, loss = classifier(rng, len(models), 2)
    probs = special.softmax(logits, -1)
    words = pick(rng, WORDS)[:2]
    pairs = [([0, 1], [0, 1]), ([False, True], [False, True]), ([0, 1], ["no", "yes"])]
    label_names, names = pick(rng, [*pairs, (words, words), ([-1, 1], [-1, 1]), ([1, 2], [1, 2])])
    style = pick(rng, ["plain", "plain", "named", "named", "mixed", "confidence"])
    named = [t for t in CLASS_COLUMNS if not re.search(r"^\{c\}$|[a-zX]\{c\}", t)]
    form = template(
        rng, [*MEMBER_COLUMNS, "prob", "{m}_prob"] if style == "plain" else named, shape
    )
    k, columns = rng.integers(2), []
    if style == "mixed" and shape == "long":
        style = "named"
    for model, own in zip(models, probs, strict=True):
        k = 1 if style == "plain" else rng.integers(2) if style == "mixed" else k
        columns.append({form.format(c=names[k], w="prob", m=model): own[:, k]})
        if style == "confidence":
            start = f"{model}_" if shape == "wide" else ""
            vote, score = [("Label", "Score"), ("guess", "certainty"), ("pred", "prob")][y[0] + k]
            votes = np.array(label_names)[own.argmax(1)]
            columns[-1] = {start + vote: votes, start + score: own.max(1)}
    options = {"classes": label_names} if rng.random() < 0.3 else {}
    return np.array(label_names)[y], columns, loss, options


def regression(rng, models, shape):
    y = rng.normal(pick(rng, [0, 50]), 2, 240)
    y = y.round() if rng.random() < 0.2 else y
    means = y + rng.normal(size=(len(models), 240)) * pick(rng, [0.5, 2])
    form = template(rng, [*MEMBER_COLUMNS, "{m}_mean", "yhat", "y_pred", "forecast"], shape)
    extra, bounds = (
        pick(rng, ["", "", "bounds", "bounds", "se", "resid", "rank"]),
        pick(rng, BOUNDS),
    )
    columns = []
    for model, own in zip(models, means, strict=True):
        key, width = form.format(m=model), rng.uniform(1, 2, 240)
        companions = {
            "bounds": {bounds[0].format(key): own - width, bounds[1].format(key): own + width},
            "se": {f"{key}_stderr": width},
            "resid": {f"{key}_resid": y - own},
            "rank": {f"{key}_rank": own.argsort().argsort() / 240},
        }
        columns.append({key: own, **companions.get(extra, {})})
    options = {"kind": "means"} if rng.random() < 0.4 else {}
    return y, columns, np.mean((means.mean(0) - y) ** 2), options


def arranged(rng, models, shape, labels, columns, options):
    """Return the tables, with further columns, and the labels inside them or apart."""
    n = len(labels)
    shared = {"id": [f"row{i}" for i in range(n)]} if rng.random() < 0.6 else {}
    has_ids = bool(shared)
    label_key = pick(rng, ["label", "y_true", "target", "Outcome", "Outcome", None])
    if label_key is None:
        options["labels"] = pd.DataFrame({**shared, "label": labels})
    else:
        shared[label_key] = labels
    if label_key == "Outcome" and rng.random() < 0.7:
        options["labels_key"] = label_key
    extras = {"age": rng.uniform(18, 90, n), "sex": rng.integers(2, size=n), "note": ["ok"] * n}
    extras |= {"weight": rng.random(n), "comment": [np.nan] * n, "latency_ms": rng.gamma(2, 99, n)}
    shared |= {key: values for key, values in extras.items() if rng.random() < 0.12}
    if shape == "wide":
        merged = [pair for own in columns for pair in own.items()]
        order = rng.permutation(len(merged)) if rng.random() < 0.3 else range(len(merged))
        columns = [dict(merged[j] for j in order)]
    is_first = rng.random() < 0.5
    frames = [pd.DataFrame({**shared, **own} if is_first else {**own, **shared}) for own in columns]
    if has_ids:
        frames = [frame.iloc[rng.permutation(n)].reset_index(drop=True) for frame in frames]
    if shape == "long":
        pairs = zip(frames, models, strict=True)
        frames = [pd.concat([frame.assign(model=m) for frame, m in pairs], ignore_index=True)]
    return dict(zip(models, frames, strict=False))
