"""``Predictions``: named members on aligned examples, with shapes and labels validated."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pacdiag._errors import InputError, warn
from pacdiag._types import CLASS_SCORES, Array, Kind, read_only
from pacdiag._words import count, some
from pacdiag.inputs import values
from pacdiag.inputs.arrays import as_numbers, check_pandas_order, in_member_order, split_members
from pacdiag.inputs.labels import Classes, class_indices, read_classes, read_labels


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """The predictions of several members on the same examples, as `load` returns them.

    Pass them to `diagnose`, `score` or `combine`. The arrays are read-only views, possibly
    memory-mapped. Class scores are checked value by value when they are first scored.

    Attributes
    ----------
    names : tuple of str
        One name a member.
    kinds : tuple of str
        What each member's numbers are. Only "logits" and "probs" can be mixed.
    members : tuple of ndarray
        [examples, classes] for class scores; [examples] for binary scores and the other kinds.
    labels : ndarray or None
        Class indices, or regression targets.
    scales : tuple of ndarray or None
        Each regression member's predictive standard deviations.
    out_of_bag : ndarray or None
        [members, examples], True where a member never trained on the example.
    notes, warnings : tuple of str
        What was inferred while reading, and what looks wrong.
    """

    names: tuple[str, ...]
    kinds: tuple[Kind, ...]
    members: tuple[Array, ...]
    labels: Array | None
    scales: tuple[Array, ...] | None
    classes: Classes
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    out_of_bag: Array | None = None
    groups: Array | None = None

    @property
    def n_examples(self) -> int:
        return len(self.members[0])

    @property
    def has_class_scores(self) -> bool:
        return self.kinds[0] in CLASS_SCORES

    @cached_property
    def _least_positive(self) -> tuple[float, ...]:
        """How finely each member resolves small probabilities, judged from a sample of rows."""
        samples = map(values.sample_rows, self.members)
        return tuple(float(rows.min(where=rows > 0, initial=1)) for rows in samples)

    def __repr__(self) -> str:
        kinds = " and ".join(sorted(set(self.kinds)))
        return (
            f"<Predictions: {kinds} of {some(self.names)} on {count(self.n_examples, 'example')}>"
        )


def from_arguments(
    given: Mapping[Kind, Any],
    labels: Any,
    scales: Any,
    classes: Any,
    member_axis: int,
    *,
    out_of_bag: Any = None,
    groups: Any = None,
    ignore_label: Any = None,
) -> Predictions:
    """Build predictions from the keywords that `score`, `diagnose` and `combine` share."""
    predictions = _from_arguments(given, labels, scales, classes, member_axis)
    if out_of_bag is not None:
        predictions = with_out_of_bag(predictions, out_of_bag, member_axis)
    return predictions if groups is None else replace(predictions, groups=np.asarray(groups))


def _from_arguments(
    given: Mapping[Kind, Any], labels: Any, scales: Any, classes: Any, member_axis: int
) -> Predictions:
    kinds = [kind for kind, value in given.items() if value is not None]
    if len(kinds) != 1:
        found = " and ".join(kinds) or "none"
        raise InputError(f"Pass exactly one of {', '.join(given)}; got {found}.")
    kind, value = kinds[0], given[kinds[0]]
    if isinstance(value, Predictions):
        if kind != "logits" or member_axis != 0 or scales is not None:
            raise InputError(
                "Loaded predictions know their kind, axes and scales. Pass them as the first "
                "argument, and give kind= or member_axis= to pacdiag.load."
            )
        return _completed(value, labels, classes)

    check_pandas_order(value, labels)
    names, members = split_members(value, kind, member_axis, text=kind == "votes")
    names = names or [str(m) for m in range(len(members))]
    if scales is not None:
        if kind != "means":
            raise InputError(f"scales go with means=, not with {kind}=.")
        scales = split_scales(scales, names, members, member_axis)
    return assemble(names, [kind] * len(members), members, labels, scales, classes)


def _completed(loaded: Predictions, labels: Any, classes: Any) -> Predictions:
    """Add labels to predictions that were loaded without them."""
    if labels is None and classes is None:
        return loaded
    if loaded.labels is not None or classes is not None:
        raise InputError(
            "These predictions were loaded with their labels, or need their classes while "
            "loading. Give labels= and classes= to pacdiag.load, which checks them."
        )
    known = loaded.classes.values or loaded.classes.size
    members = loaded.members
    if loaded.kinds[0] == "votes" and loaded.classes.values:
        members = tuple(np.array(loaded.classes.values)[member] for member in members)
    completed = assemble(
        loaded.names,
        loaded.kinds,
        members,
        labels,
        loaded.scales,
        known,
        loaded.notes,
        loaded.warnings,
    )
    return replace(completed, out_of_bag=loaded.out_of_bag)


def with_out_of_bag(predictions: Predictions, masks: Any, member_axis: int = 0) -> Predictions:
    names = predictions.names
    if isinstance(masks, Mapping):
        masks, member_axis = in_member_order(masks, names, "out_of_bag"), 0
    parts = split_members(masks, "out_of_bag", member_axis if member_axis in (0, 1) else 1)[1]
    if len(parts) != len(names) or {part.shape for part in parts} != {(predictions.n_examples,)}:
        raise InputError(
            f"out_of_bag needs a mask of {count(predictions.n_examples, 'example')} for each of "
            f"{count(len(names), 'member')}."
        )
    for name, part in zip(names, parts, strict=True):
        if part.dtype != bool and not np.isin(part, (0, 1)).all():
            raise InputError(
                f"out_of_bag, member {name!r}: it must be True where the member never trained on "
                "the example, and False elsewhere; not counts or indices."
            )
    return replace(predictions, out_of_bag=read_only(np.array(parts, dtype=bool)))


def split_scales(
    scales: Any, names: Sequence[str], means: Sequence[Array], member_axis: int
) -> list[Array]:
    """Accept one scale, one a member, or an array, list or dict laid out like the means."""
    if isinstance(scales, Mapping):
        scales, member_axis = in_member_order(scales, names, "scales"), 0
    if isinstance(scales, list | tuple) and member_axis == 0:
        parts = split_members(scales, "scales")[1]
    elif (block := as_numbers(scales, "scales")).ndim == 0:
        parts = [block] * len(means)
    elif block.ndim == 1:
        parts = [np.asarray(scale) for scale in block]
    else:
        parts = split_members(block, "scales", member_axis)[1]
    if len(parts) != len(means):
        raise InputError(
            f"scales are given for {count(len(parts), 'member')}, and means for {len(means)}. "
            "Give one scale, one a member, or an array shaped like the means."
        )
    return parts


def assemble(
    names: Sequence[str],
    kinds: Sequence[Kind],
    members: Sequence[Array],
    labels: Any,
    scales: Sequence[Array] | None,
    classes: Any,
    notes: Sequence[str] = (),
    doubts: Sequence[str] = (),
) -> Predictions:
    """Validate one array a member. Every `Predictions` is made here."""
    if not members:
        raise InputError("There are no members: the input is empty.")
    if len(set(names)) < len(names):
        twice = next(name for name in names if names.count(name) > 1)
        raise InputError(f"Two members are named {twice!r}. Give each a name of its own.")
    kind = kinds[0]
    for name, other in zip(names, kinds, strict=True):
        if other != kind and not {kind, other} <= set(CLASS_SCORES):
            raise InputError(
                f"Member {names[0]!r} holds {kind} and member {name!r} holds {other}. Only logits "
                "and probabilities can be mixed."
            )

    labels = None if labels is None else read_labels(labels)
    members = [_squeezed(member) for member in members]
    _check_shapes(names, kind, members, labels)
    if kind != "votes":
        for name, member in zip(names, members, strict=True):
            as_numbers(member, f"Member {name!r}")
    known = _known_classes(read_classes(classes), kind, members, labels)

    for m, name in enumerate(names):
        if kind == "votes":
            members[m] = class_indices(members[m], known, f"Member {name!r}")
        elif kind == "means":
            values.check_targets(members[m], f"Member {name!r}")
        elif kind == "log_likelihoods":
            values.check_log_likelihoods(members[m], name, known.size is not None)
    if scales is not None:
        scales = [_scales(s, name, len(members[0])) for s, name in zip(scales, names, strict=True)]

    if kind == "log_likelihoods":
        labels = None  # they served to check the shapes; the likelihoods hold the rest
    elif labels is not None and kind == "means":
        labels = as_numbers(labels, "labels").astype(np.float64)
        values.check_targets(labels, "Labels")
    elif labels is not None:
        labels = class_indices(labels, known, "Labels")

    warnings = dict.fromkeys([*doubts, *_doubts(names, kinds, members)])
    for message in warnings:
        warn(message)
    return Predictions(
        names=tuple(names),
        kinds=tuple(kinds),
        members=tuple(map(read_only, members)),
        labels=None if labels is None else read_only(labels),
        scales=None if scales is None else tuple(scales),
        classes=known,
        notes=tuple(notes),
        warnings=tuple(warnings),
    )


def _squeezed(member: Array) -> Array:
    """A single output column, as from a sigmoid or regression head, is a vector."""
    return member[:, 0] if member.ndim == 2 and member.shape[1] == 1 else member


def _width(member: Array) -> int:
    return 2 if member.ndim == 1 else int(member.shape[1])


def _check_shapes(
    names: Sequence[str], kind: Kind, members: Sequence[Array], labels: Array | None
) -> None:
    first = members[0]
    layout = (
        "[examples, classes], or [examples] if binary" if kind in CLASS_SCORES else "[examples]"
    )
    for name, member in zip(names, members, strict=True):
        if member.size == 0:
            raise InputError(f"Member {name!r} is empty: its shape is {member.shape}.")
        if not 1 <= member.ndim <= (2 if kind in CLASS_SCORES else 1):
            raise InputError(
                f"Member {name!r} has shape {member.shape}, but each member's {kind} must be "
                f"{layout}, with the members along the first axis."
            )
        if len(member) != len(first) or _width(member) != _width(first):
            raise InputError(
                f"Member {name!r} has shape {member.shape}, but member {names[0]!r} has "
                f"{first.shape}. All members must predict the same examples and classes."
            )
    if labels is None or len(labels) == len(first):
        return

    hint = "Give one label an example, in the same order."
    if len(labels) == len(members):
        hint = "The axes look swapped: if the examples come first, pass member_axis=1"
        if first.ndim == 1 and kind in CLASS_SCORES:
            hint += f". If this is one model's [examples, classes], pass [{kind}]"
        elif first.ndim == 2:
            hint += " (or 2, if the members come last)"
        hint += "."
    raise InputError(
        f"Member {names[0]!r} (of {len(members):,}) has {count(len(first), 'example')}, but "
        f"labels has {len(labels):,}. {hint}"
    )


def _known_classes(
    given: Classes, kind: Kind, members: Sequence[Array], labels: Array | None
) -> Classes:
    if kind in CLASS_SCORES:
        width = _width(members[0])
        if given.size not in (None, width):
            raise InputError(f"classes gives {given.size} classes, but the scores have {width}.")
        return Classes(width, given.values)
    if kind == "means" and given.size is not None:
        raise InputError("classes does not apply to regression means.")
    if kind == "votes" and given.values is None and members[0].dtype.kind == "U":
        # The names seen give an order for ties. They do not give the number of classes.
        seen = [np.unique(part) for part in (*members, labels) if part is not None]
        names = np.unique(np.concatenate([part for part in seen if part.dtype.kind == "U"]))
        if any(part.dtype.kind != "U" for part in seen) or len(names) > (given.size or np.inf):
            raise InputError(
                f"The votes are names ({some(names.tolist())}) that cannot be matched with the "
                "other votes, the labels or the number of classes. Pass classes=[...] (--classes)."
            )
        return Classes(given.size, tuple(names.tolist()))
    return given


def _scales(scales: Array, name: str, n: int) -> Array:
    scales = _squeezed(as_numbers(scales, f"Scales of member {name!r}"))
    if scales.shape not in ((), (1,), (n,)):
        raise InputError(
            f"Scales of member {name!r} have shape {scales.shape}, for {count(n, 'example')}."
        )
    scales = np.broadcast_to(scales, (n,))
    values.check_scales(scales, name)
    return scales


def _doubts(names: Sequence[str], kinds: Sequence[Kind], members: Sequence[Array]) -> list[str]:
    """Name the logits that look like probabilities."""
    suspects = [
        name
        for name, kind, member in zip(names, kinds, members, strict=True)
        if kind == "logits" and values.looks_like_probabilities(member)
    ]
    if not suspects:
        return []
    return [
        f"The logits of {some(suspects)} look like probabilities. If they are, every number "
        "that follows is wrong: pass them as probs= (--kind probs)."
    ]
