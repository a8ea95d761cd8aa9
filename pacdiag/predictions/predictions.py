"""``Predictions``: named members on aligned examples, with shapes and labels validated."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from pacdiag._errors import InputError, warn
from pacdiag._notes import with_code
from pacdiag._types import CLASS_SCORES, Array, Kind, read_only
from pacdiag._words import count, some
from pacdiag.predictions import values
from pacdiag.predictions.arrays import (
    as_array,
    as_numbers,
    check_pandas_order,
    in_member_order,
    member_index,
    split_members,
)
from pacdiag.predictions.labels import (
    Classes,
    class_indices,
    read_classes,
    read_labels,
    simplest_labels,
)
from pacdiag.predictions.lazy import is_lazy
from pacdiag.predictions.limits import check_limit
from pacdiag.predictions.rows import (
    Rows,
    dependent_rows_warning,
    is_ignored,
    kept_rows,
    read_groups,
    token_shape,
    tokens_note,
)
from pacdiag.predictions.shapes import (
    are_signs,
    check_same_shape,
    check_shapes,
    known_classes,
    split_scales,
    squeezed,
)


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """The predictions of several members on the same examples, as `load` returns them.

    Pass them to `diagnose`, `score` or `combine`. The arrays are read-only views, possibly
    memory-mapped. Class scores are checked value by value when they are first scored.

    Attributes
    ----------
    names : tuple of str
        One name a member.
    n_examples, n_classes, class_names
        The last two are None where they are unknown. Class names are in column order.
    kinds : tuple of str
        What each member's numbers are. Only "logits" and "probs" can be mixed.
    members : tuple of ndarray
        [examples, classes] for class scores; [examples] for binary scores and the other kinds.
    labels : ndarray or None
        Class indices, or regression targets. Multi-label data has [examples, labels], like its
        members, with -1 where a label is ignored.
    scales : tuple of ndarray or None
        Each regression member's predictive standard deviations.
    out_of_bag : ndarray or None
        [members, examples], True where a member never trained on the example.
    groups : ndarray or None
        The id of each example's group.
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
    def n_classes(self) -> int | None:
        return self.classes.size

    @property
    def class_names(self) -> tuple[str, ...] | None:
        return self.classes.values and tuple(map(str, self.classes.values))

    @property
    def has_class_scores(self) -> bool:
        return self.kinds[0] in CLASS_SCORES

    @property
    def is_multi_label(self) -> bool:
        return self.labels is not None and self.labels.ndim == 2

    def select(self, members: Iterable[int | str]) -> "Predictions":
        """Return some of the members, by index or name, with the same labels and without a copy.

        Members that were chosen by their results on these examples have no test or guarantee on
        them. Give the others a weight of 0 instead, which the guarantees pay for.

        Examples
        --------
        >>> import pacdiag
        >>> from importlib.resources import files
        >>> pacdiag.load(files("pacdiag.demo") / "independent.npz").select([3, "seed 0"])
        <Predictions: logits of 'seed 3', 'seed 0' on 5,000 examples>
        """
        is_list = isinstance(members, Iterable) and not isinstance(members, str)
        chosen = [member_index(member, self.names) for member in members] if is_list else []
        if not chosen or len(set(chosen)) < len(chosen):
            raise InputError(f"select takes a list of different members; got {members!r:.80}.")
        names, kinds, arrays = zip(
            *((self.names[m], self.kinds[m], self.members[m]) for m in chosen), strict=True
        )
        stale = _logit_doubts(self.names, self.kinds, self.members)
        return replace(
            self,
            names=names,
            kinds=kinds,
            members=arrays,
            warnings=(
                *(w for w in self.warnings if w not in stale),
                *_logit_doubts(names, kinds, arrays),
            ),
            scales=self.scales and tuple(self.scales[m] for m in chosen),
            out_of_bag=None if self.out_of_bag is None else read_only(self.out_of_bag[chosen]),
        )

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
    multi_label: bool = False,
) -> Predictions:
    """Build predictions from the keywords that `score`, `diagnose` and `combine` share.

    Multi-label data is refused, unless the caller says that it can take them.
    """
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
        predictions = _completed(value, labels, classes, out_of_bag, groups, ignore_label)
    else:
        check_pandas_order(value, labels)
        check_pandas_order(value, groups, "the groups")
        names, members = split_members(value, kind, member_axis, text=kind == "votes")
        names = names or [str(m) for m in range(len(members))]
        if scales is not None:
            if kind != "means":
                raise InputError(f"scales go with means=, not with {kind}=.")
            scales = split_scales(scales, names, members, member_axis)
        predictions = assemble(
            names,
            [kind] * len(members),
            members,
            labels,
            scales,
            classes,
            out_of_bag=None if out_of_bag is None else _split_masks(out_of_bag, names, member_axis),
            groups=groups,
            ignore_label=ignore_label,
        )
    if predictions.is_multi_label and not multi_label:
        raise InputError(
            "These predictions are multi-label, so each label is a binary task with scores of its "
            "own. Pass them to pacdiag.diagnose, or score one column at a time."
        )
    return predictions


def _completed(
    loaded: Predictions, labels: Any, classes: Any, out_of_bag: Any, groups: Any, ignore_label: Any
) -> Predictions:
    """Add to predictions what they were loaded without."""
    if groups is not None:
        ids = read_groups(groups, Rows((loaded.n_examples,)))
        answered = with_code(loaded.warnings, "dependent_rows")
        doubts = tuple(doubt for doubt in loaded.warnings if doubt not in answered)
        loaded = replace(loaded, groups=ids, warnings=doubts)
    if out_of_bag is not None:
        loaded = with_out_of_bag(loaded, out_of_bag)
    if labels is None and classes is None and ignore_label is None:
        return loaded
    if loaded.labels is not None or classes is not None:
        raise InputError(
            "These predictions were loaded with their labels, or need their classes while "
            "loading. Give labels=, classes= and ignore_label= to pacdiag.load, which checks them."
        )
    members = loaded.members
    if loaded.kinds[0] == "votes" and loaded.classes.values:
        members = tuple(np.array(loaded.classes.values)[member] for member in members)
    return assemble(
        loaded.names,
        loaded.kinds,
        members,
        labels,
        loaded.scales,
        loaded.classes.values or loaded.classes.size,
        loaded.notes,
        loaded.warnings,
        out_of_bag=None if loaded.out_of_bag is None else list(loaded.out_of_bag),
        groups=loaded.groups,
        ignore_label=ignore_label,
    )


def _split_masks(masks: Any, names: Sequence[str], member_axis: int) -> list[Array]:
    if isinstance(masks, Mapping):
        masks, member_axis = in_member_order(masks, names, "out_of_bag"), 0
    return split_members(masks, "out_of_bag", member_axis if member_axis in (0, 1) else 1)[1]


def with_out_of_bag(predictions: Predictions, masks: Any, member_axis: int = 0) -> Predictions:
    names = predictions.names
    parts = _split_masks(masks, names, member_axis)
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


def assemble(
    names: Sequence[str],
    kinds: Sequence[Kind],
    members: Sequence[Array],
    labels: Any,
    scales: Sequence[Array] | None,
    classes: Any,
    notes: Sequence[str] = (),
    doubts: Sequence[str] = (),
    *,
    out_of_bag: Sequence[Array] | None = None,
    groups: Any = None,
    ignore_label: Any = None,
) -> Predictions:
    """Validate one array a member. Every `Predictions` is made here."""
    _check_pool(names, kinds)
    kind = kinds[0]
    notes, doubts = list(notes), list(doubts)
    labels = None if labels is None else as_array(labels, "labels")
    if labels is not None and _is_multi_label(members[0], kind, labels, ignore_label):
        check_same_shape(names, members)
        known = known_classes(read_classes(classes), "logits", members, None)
        flags = np.where(is_ignored(labels, ignore_label), -1, labels.astype(float)).astype(np.int8)
        for message in doubts:
            warn(message)
        predictions = Predictions(
            tuple(names),
            tuple(kinds),
            tuple(read_only(np.asarray(member)) for member in members),
            read_only(flags),
            None,
            known,
            tuple(notes),
            tuple(doubts),
            groups=None if groups is None else read_groups(groups, Rows(labels.shape[:1])),
        )
        return predictions if out_of_bag is None else with_out_of_bag(predictions, out_of_bag)

    if (shape := token_shape(members[0], kind, labels)) is not None:
        check_same_shape(names, members)
        notes.append(tokens_note(shape[0]))
        if groups is None:
            doubts.append(dependent_rows_warning("These are tokens of sequences."))
    else:
        labels = None if labels is None else read_labels(labels)
        members = [squeezed(member) for member in members]
        check_shapes(names, kind, members, labels)
        shape = members[0].shape[:1]
    rows = Rows(shape, kept_rows(labels, ignore_label, notes))
    labels = None if labels is None else rows.of(labels)
    members = [squeezed(rows.of(member)) for member in members]
    if kind != "votes":
        for name, member in zip(names, members, strict=True):
            as_numbers(member[:1], f"Member {name!r}")
    known = known_classes(read_classes(classes), kind, members, labels)
    if known.values is None and are_signs(kind, known, members, labels):
        known = Classes(2, (-1, 1))
        notes.append("Took the labels -1 and +1 as classes 0 and 1.")

    for m, name in enumerate(names):
        if kind == "votes":
            members[m] = class_indices(members[m], known, f"Member {name!r}")
        elif kind == "means":
            values.check_targets(members[m], f"Member {name!r}")
        elif kind == "log_likelihoods":
            values.check_log_likelihoods(members[m], name, known.size is not None)
    if scales is not None:
        scales = [
            _read_scales(rows.of(s), name, len(members[0]))
            for s, name in zip(scales, names, strict=True)
        ]

    if kind == "log_likelihoods":
        labels = None  # they served to check the shapes; the likelihoods hold the rest
    elif labels is not None and kind == "means":
        labels = as_numbers(labels, "labels").astype(np.float64)
        values.check_targets(labels, "Labels")
    elif labels is not None:
        labels = class_indices(labels, known, "Labels")

    warnings = dict.fromkeys([*doubts, *_logit_doubts(names, kinds, members)])
    for message in warnings:
        warn(message)
    predictions = Predictions(
        names=tuple(names),
        kinds=tuple(kinds),
        members=tuple(member if is_lazy(member) else read_only(member) for member in members),
        labels=None if labels is None else read_only(labels),
        scales=None if scales is None else tuple(scales),
        classes=known,
        notes=tuple(notes),
        warnings=tuple(warnings),
        groups=None if groups is None else read_groups(groups, rows),
    )
    if out_of_bag is None:
        return predictions
    return with_out_of_bag(predictions, [rows.of(mask) for mask in out_of_bag])


def _check_pool(names: Sequence[str], kinds: Sequence[Kind]) -> None:
    if not names:
        raise InputError("There are no members: the input is empty.")
    check_limit("members", len(names), "The input")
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


def _is_multi_label(member: Array, kind: Kind, labels: Array, ignore_label: Any) -> bool:
    if kind not in (*CLASS_SCORES, "votes") or labels.shape != member.shape:
        return False
    if simplest_labels(labels).ndim != 2 or labels.dtype.kind == "U":
        return False
    return bool((np.isin(labels, (0, 1)) | is_ignored(labels, ignore_label)).all())


def _read_scales(scales: Array, name: str, n: int) -> Array:
    scales = squeezed(as_numbers(scales, f"Scales of member {name!r}"))
    if scales.shape not in ((), (1,), (n,)):
        raise InputError(
            f"Scales of member {name!r} have shape {scales.shape}, for {count(n, 'example')}."
        )
    scales = np.broadcast_to(scales, (n,))
    values.check_scales(scales, name)
    return scales


def _logit_doubts(
    names: Sequence[str], kinds: Sequence[Kind], members: Sequence[Array]
) -> list[str]:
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
