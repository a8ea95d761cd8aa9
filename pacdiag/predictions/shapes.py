"""The shapes that members, scales and classes must have to fit each other."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pacdiag._errors import InputError
from pacdiag._types import CLASS_SCORES, Array, Kind
from pacdiag._words import count, some
from pacdiag.predictions.arrays import as_numbers, in_member_order, split_members
from pacdiag.predictions.labels import Classes
from pacdiag.predictions.limits import check_limit


def squeezed(member: Array) -> Array:
    """A single output column, as from a sigmoid or regression head, is a vector."""
    if member.ndim == 2 and member.shape[1] == 1:
        return np.asarray(member)[:, 0]
    return np.asarray(member) if member.ndim == 1 else member


def _width(member: Array) -> int:
    return 2 if member.ndim == 1 else int(member.shape[1])


def check_same_shape(names: Sequence[str], members: Sequence[Array]) -> None:
    for name, member in zip(names, members, strict=True):
        if member.shape != members[0].shape:
            raise InputError(
                f"Member {name!r} has shape {member.shape}, but member {names[0]!r} has "
                f"{members[0].shape}. All members must predict the same examples and classes.",
                code="shapes_differ",
                member=name,
            )


def check_shapes(
    names: Sequence[str], kind: Kind, members: Sequence[Array], labels: Array | None
) -> None:
    """Refuse members whose shapes do not fit their kind, each other or the labels."""
    first = members[0]
    layout = (
        "[examples, classes], or [examples] if binary" if kind in CLASS_SCORES else "[examples]"
    )
    for name, member in zip(names, members, strict=True):
        if member.size == 0:
            raise InputError(
                f"Member {name!r} is empty: its shape is {member.shape}.",
                code="empty_input",
                member=name,
            )
        if not 1 <= member.ndim <= (2 if kind in CLASS_SCORES else 1):
            raise InputError(
                f"Member {name!r} has shape {member.shape}, but each member's {kind} must be "
                f"{layout}, with the members along the first axis. Tokens need labels of "
                "shape [batch, time].",
                code="bad_shape",
                member=name,
            )
        if len(member) != len(first) or _width(member) != _width(first):
            check_same_shape([names[0], name], [first, member])
    if labels is None or len(labels) == len(first):
        return

    hint = "Give one label per example, in the same order."
    if len(labels) == len(first) * len(members):
        hint += (
            " If the members are batches of one model, join them first, as torch.cat does, or "
            "load their .pt file with lists='batches' (--lists batches)."
        )
    if len(labels) == len(members):
        hint = "The axes look swapped: if the examples come first, "
        hint += "pass member_axis=1 (--member-axis 1)"
        if first.ndim == 1 and kind in CLASS_SCORES:
            hint += f". If this is one model's [examples, classes], pass [{kind}]"
        elif first.ndim == 2:
            hint += ", or 2 if the members come last"
        hint += ". If a .pt file lists one tensor per example, pass lists='examples' (--lists)."
    raise InputError(
        f"Member {names[0]!r} (of {len(members):,}) has {count(len(first), 'example')}, but "
        f"labels has {len(labels):,}. {hint}",
        code="label_count",
        member=names[0],
        n_examples=len(first),
        n_labels=len(labels),
    )


def known_classes(
    given: Classes, kind: Kind, members: Sequence[Array], labels: Array | None
) -> Classes:
    """Return the classes as given, completed by what the members show for certain."""
    if kind in CLASS_SCORES:
        width = _width(members[0])
        check_limit("classes", width, "The scores")
        if given.size not in (None, width):
            raise InputError(
                f"classes gives {given.size} classes, but the scores have {width}. List every "
                "class in classes= (--classes), or leave it out.",
                code="class_count",
                given=given.size,
                found=width,
            )
        return Classes(width, given.values)
    if kind == "means" and given.size is not None:
        raise InputError(
            "classes does not apply to regression means. Leave out classes= (--classes), or pass "
            "class scores as logits= or probs= (--kind logits, --kind probs).",
            code="inapplicable_option",
            option="classes",
        )
    if kind == "votes" and given.values is None and members[0].dtype.kind == "U":
        # The names seen give an order for ties. They do not give the number of classes.
        seen = [np.unique(part) for part in (*members, labels) if part is not None]
        names = np.unique(np.concatenate([part for part in seen if part.dtype.kind == "U"]))
        if any(part.dtype.kind != "U" for part in seen) or len(names) > (given.size or np.inf):
            raise InputError(
                f"The votes are names ({some(names.tolist())}) that cannot be matched with the "
                "other votes, the labels or the number of classes. Pass classes=[...] (--classes).",
                code="needs_class_names",
            )
        return Classes(given.size, tuple(names.tolist()))
    return given


def are_signs(kind: Kind, known: Classes, members: Sequence[Array], labels: Array | None) -> bool:
    """Say whether two classes are written -1 and +1."""
    if kind not in (*CLASS_SCORES, "votes") or known.size not in (None, 2):
        return False
    signed = [] if labels is None else [labels]
    if kind == "votes":
        signed += members
    if not signed or any(part.dtype.kind not in "if" for part in signed):
        return False
    if min(part.min() for part in signed) != -1 or (kind != "votes" and signed[0].max() != 1):
        return False
    return all(np.isin(part, (-1, 1)).all() for part in signed)


def split_scales(
    scales: Any, names: Sequence[str], means: Sequence[Array], member_axis: int
) -> list[Array]:
    """Return each member's scales, from one number, one per member, or a layout like the means."""
    if hasattr(scales, "iloc") and scales.ndim == 1 and set(scales.index) == set(names):
        scales = dict(scales.items())  # a pandas Series, whose order need not be ours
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
            "Give one scale, one per member, or an array shaped like the means.",
            code="bad_shape",
            option="scales",
        )
    return parts
