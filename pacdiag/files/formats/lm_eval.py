"""The sample logs of EleutherAI's lm-evaluation-harness, as ``--log_samples`` writes them.

Each record is one document under one filter. Early releases of 0.4 keep JSON's types, and list
each request's ``arguments``. Later ones write the scores and the target as text, and key the
arguments by their position.
"""

import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.formats.array_file import ArrayFile, Entry
from pacdiag.files.formats.suffixes import stem_of

FIELDS = ("doc_id", "filtered_resps")
_FILE_NAME = re.compile(r"samples_(.+)_([0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9.:-]+)")
_OF_WHOLE_TEXTS = ("word_perplexity", "byte_perplexity", "bits_per_byte")
_GIVE_LABELS = (
    "Name the field of the documents that holds the answer with labels_key= (--labels-key), or "
    "give the right choices, counted from 0 in the order of doc_id, with labels= (--labels)."
)


class Question(NamedTuple):
    """A record, each choice's log-likelihood, and each choice's text where the log has it."""

    record: Mapping[str, Any]
    scores: list[float]
    choices: list[str] | None

    def field(self, name: str) -> Any:
        """Return a field of the record or else of its document; None if neither has it."""
        doc = self.record.get("doc")
        return self.record.get(name, doc.get(name) if isinstance(doc, Mapping) else None)


@dataclass(frozen=True, eq=False, kw_only=True)
class SampleLog(ArrayFile):
    """One task's records. ``task`` and ``time`` are empty unless the harness named the file."""

    records: Sequence[Mapping[str, Any]]
    task: str
    time: str

    def is_of_task(self, pattern: str) -> bool:
        """Early releases name a log after the model's arguments and then the task."""
        if self.task:
            return fnmatchcase(self.task, pattern)
        return fnmatchcase(stem_of(self.path), f"*_{pattern}")

    def error(self, problem: str, code: str, **facts: Any) -> InputError:
        return InputError(f"{self}: {problem}", code=code, file=str(self.path), **facts)


def is_log(records: Sequence[Mapping[str, Any]]) -> bool:
    return bool(records) and all(name in record for record in records for name in FIELDS)


def is_log_name(path: Path) -> bool:
    return _FILE_NAME.fullmatch(stem_of(path)) is not None


def from_records(records: Sequence[Mapping[str, Any]], path: Path) -> SampleLog:
    def read_field(name: str) -> Array:
        return np.array([str(record.get(name)) for record in records])

    entries = {name: Entry((len(records),), partial(read_field, name)) for name in records[0]}
    named = _FILE_NAME.fullmatch(stem_of(path))
    task, time = named.groups() if named else ("", "")
    return SampleLog(path, entries, records=records, task=task, time=time)


def from_frame(frame: Any, path: Path) -> SampleLog:
    """Return the log that was read into a frame of pandas or Polars."""
    rows = zip(*(frame[name].to_list() for name in frame.columns), strict=True)
    return from_records([dict(zip(frame.columns, row, strict=True)) for row in rows], path)


def by_filter(log: SampleLog) -> dict[str, list[Mapping[str, Any]]]:
    """Return the records of each filter. A document's repeats count as further filters.

    Early releases do not name the filter, and a run that is repeated may append to its log.
    """
    filters: dict[str, list[Mapping[str, Any]]] = {}
    times_seen: Counter[tuple[str, Any]] = Counter()
    for record in log.records:
        name = str(record.get("filter", "filter"))
        times_seen[name, record["doc_id"]] += 1
        repeat = times_seen[name, record["doc_id"]]
        filters.setdefault(name if repeat == 1 else f"{name}#{repeat}", []).append(record)
    return filters


def read_questions(log: SampleLog, wanted: Sequence[str]) -> dict[Any, Question]:
    """Return the questions in the order of their ids. Filters must agree, or one be ``wanted``."""
    filters = by_filter(log)
    names = [name for name in filters if name in wanted] or list(filters)
    records: dict[Any, Mapping[str, Any]] = {}
    for record in (record for name in names for record in filters[name]):
        first = records.setdefault(record["doc_id"], record)
        if first is not record and _as_text(first) != _as_text(record):
            _read_question(first, log)  # no choice of filter helps a generative task
            raise log.error(
                f"the documents have different scores under {some(names)}. Choose one with key= "
                f"(--key {names[0]!r}).",
                "several_filters",
                keys=tuple(names),
            )
    return {doc_id: _read_question(records[doc_id], log) for doc_id in sorted(records)}


def _as_text(record: Mapping[str, Any]) -> str:
    return json.dumps(record["filtered_resps"], default=str)


def _read_question(record: Mapping[str, Any], log: SampleLog) -> Question:
    responses = list(record["filtered_resps"])
    if len(responses) == 1 and any(metric in record for metric in _OF_WHOLE_TEXTS):
        return Question(record, [float(np.ravel(responses)[0])], None)
    if not responses or not all(map(_is_scored, responses)):
        raise log.error(
            "this task generates text, and logs no likelihoods. To diagnose the answers as votes, "
            "save a table per model with the columns id, label and prediction, and pass "
            "kind='votes' (--kind votes).",
            "generative_task",
        )
    scores = [float(response[0]) for response in responses]
    requests = _requests(record)
    if len(requests) != len(scores):
        requests = []

    kept = list(range(len(scores)))
    if "acc_mutual_info" in record or (requests and not all(context for context, _ in requests)):
        # Each choice is scored again without a context. Releases differ in where they put those.
        with_context = [j for j, (context, _) in enumerate(requests) if context]
        if 2 * len(with_context) == len(scores):
            kept = with_context
        elif "acc_mutual_info" in record:
            raise log.error(
                "this task scores each choice with and without its context, and the log's "
                "arguments do not show which is which. Give the log as the harness wrote it.",
                "mutual_information",
            )
    choices = [requests[j][1].strip() for j in kept] if requests else None
    return Question(record, [scores[j] for j in kept], choices)


def _is_scored(response: Any) -> bool:
    """A likelihood comes in a pair with whether the continuation is the greedy one."""
    is_pair = isinstance(response, list | tuple | np.ndarray) and len(response) == 2
    return is_pair and str(response[1]).lower() in ("true", "false")


def _requests(record: Mapping[str, Any]) -> list[tuple[Any, str]]:
    """Return the context and the continuation of each request."""
    arguments = record.get("arguments", ())
    if isinstance(arguments, Mapping):
        keyed = (arguments[f"gen_args_{j}"] for j in range(len(arguments)))
        return [(pair["arg_0"], str(pair["arg_1"])) for pair in keyed if pair]
    return [(pair[0], str(pair[1])) for pair in arguments]


def read_answers(
    log: SampleLog, questions: Sequence[Question], field: str, warnings: list[Note]
) -> list[int]:
    """Return each question's right choice, by the one reading of ``field`` that fits them all.

    The harness logs whether its own top choice was right, which tells two readings apart.
    """
    marks = [question.record.get("acc") for question in questions]
    if field == "target" and any(isinstance(mark, float) and 0 < mark < 1 for mark in marks):
        raise log.error(
            "this task gives partial credit, so its target is not the one right choice. "
            f"{_GIVE_LABELS}",
            "unreadable_target",
        )
    readings: list[list[Any]] = []
    for way in _by_text, _by_index, _by_letter, _by_mark:
        answers = [way(question.field(field), question) for question in questions]
        if None not in answers and answers not in readings:
            readings.append(answers)
    n_conflicts = [sum(map(_conflicts, answers, questions)) for answers in readings]
    if not readings or n_conflicts.count(min(n_conflicts)) > 1:
        examples = [question.field(field) for question in questions[:3]]
        problem = "may be indices or the choices' text" if readings else "name no single choice"
        raise log.error(
            f"the values of {field!r}, such as {some(examples):.200}, {problem}. {_GIVE_LABELS}",
            "unreadable_target",
        )
    if fewest := min(n_conflicts):
        sentence = (
            f"In {log}, the harness's own acc does not follow from {field!r} for "
            f"{count(fewest, 'document')}, so the labels may be wrong. {_GIVE_LABELS}"
        )
        warnings.append(Note("accuracy_differs", sentence, rows=fewest, file=str(log.path)))
    return readings[n_conflicts.index(fewest)]


def _by_text(target: Any, question: Question) -> int | None:
    choices = question.choices
    if not isinstance(target, str) or choices is None or _differ_in_context(question):
        return None
    return choices.index(target.strip()) if target.strip() in choices else None


def _by_index(target: Any, question: Question) -> int | None:
    spelled = {"False": "0", "True": "1"}.get(str(target), str(target))
    digits = re.fullmatch(r"\[?([0-9]+)]?", spelled.strip())  # or a list of one right choice
    return int(digits[1]) if digits and int(digits[1]) < len(question.scores) else None


def _by_letter(target: Any, question: Question) -> int | None:
    letter = re.fullmatch(r"\(?([A-Z])[.)]?", str(target).strip().upper())
    index = ord(letter[1]) - ord("A") if letter else None
    if index is None or index >= len(question.scores):
        return None
    # Where the choices are letters themselves, a target is one of them, wherever it stands.
    return index if _by_text(target, question) in (None, index) else None


def _by_mark(target: Any, question: Question) -> int | None:
    """As in WinoGrande, the target ends both choices, and only the mark tells the answer."""
    mark = question.record.get("acc")
    is_ending = _differ_in_context(question) and [str(target).strip()] * 2 == question.choices
    if not is_ending or mark not in (0, 1):
        return None
    top = int(np.argmax(question.scores))
    return top if mark else 1 - top


def _differ_in_context(question: Question) -> bool:
    return question.choices is not None and len(set(question.choices)) == 1


def _conflicts(answer: int, question: Question) -> bool:
    mark = question.record.get("acc")
    return mark in (0, 1) and bool(np.argmax(question.scores) == answer) != bool(mark)
