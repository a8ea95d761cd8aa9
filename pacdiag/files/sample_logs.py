"""Making members of lm-evaluation-harness logs: which tasks, which runs, and their documents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from pacdiag._errors import InputError
from pacdiag._notes import Note
from pacdiag._types import Array
from pacdiag._words import count, some
from pacdiag.files.formats import lm_eval, usual_names
from pacdiag.files.formats.array_file import ArrayFile, Entry, reading
from pacdiag.files.formats.lm_eval import Question, SampleLog
from pacdiag.files.roles.given import Input, Options

#: A logit this far below the rest has probability exactly 0 at every temperature that is tried.
#: -inf would not do: it counts as a member's own hard zero, which temperature scaling smooths.
_OUT_OF_REACH = 1e5


class _Log(NamedTuple):
    """A log, its name and whether the user gave that, and its questions by doc_id."""

    file: SampleLog
    name: str
    is_named: bool
    questions: dict[Any, Question]


@dataclass(frozen=True, eq=False, kw_only=True)
class _Run(ArrayFile):
    """One member's arrays. The tasks and filters that ``key=`` chose stand for its scores."""

    chosen_by: Sequence[str]
    logs: tuple[Path, ...]

    @property
    def paths(self) -> tuple[Path, ...]:
        return self.logs

    def as_saved(self, key: str) -> str:
        """The scores, and the number of choices, are read from one field."""
        return "filtered_resps" if key in ("logits", "log_likelihoods", "classes") else key

    def matching(self, wanted: str) -> list[str]:
        return [next(iter(self))] if wanted in self.chosen_by else super().matching(wanted)


def settle_sample_logs(inputs: Sequence[Input], options: Options, notes: list[Note]) -> list[Input]:
    """Return the inputs with one file of arrays for each run, in place of the logs."""
    opened = [(one.file, one) for one in inputs if isinstance(one.file, SampleLog)]
    if not opened:
        return list(inputs)
    patterns = _task_patterns([file for file, _ in opened], options.keys)
    if not patterns:
        _check_one_task([file for file, _ in opened])
    logs = []
    for file, source in opened:
        if not patterns or any(map(file.is_of_task, patterns)):
            with reading(file.path):
                questions = lm_eval.read_questions(file, options.keys)
            logs.append(_Log(file, source.name, source.is_named, questions))

    tasks, by_task = list(dict.fromkeys(log.file.task for log in logs)), [logs]
    if len(tasks) > 1 and not _ask_the_same(logs):
        by_task = [[log for log in logs if log.file.task == task] for task in tasks]
        sentence = f"Took the documents of {count(len(tasks), 'task')} as one set of examples."
        notes.append(Note("joined_tasks", sentence, tasks=tuple(tasks)))
    runs = _runs(by_task)
    if options.id_key != "":
        for task_logs in by_task:
            for log in task_logs[1:]:
                _check_same_questions(task_logs[0], log, trusts_ids=options.id_key is not None)
    members = [Input(_arrays(run, options), "predictions", name) for name, run in runs.items()]
    return [*members, *(one for one in inputs if not isinstance(one.file, SampleLog))]


def _task_patterns(files: Sequence[SampleLog], keys: Sequence[str]) -> list[str]:
    """Return the keys that name tasks, and not filters, after checking that each names some."""
    tasks = list(dict.fromkeys(file.task for file in files))
    filters = list(dict.fromkeys(name for file in files for name in lm_eval.by_filter(file)))
    patterns = [key for key in keys if key not in filters]
    for pattern in patterns:
        if not any(file.is_of_task(pattern) for file in files):
            raise files[0].error(
                f"key= (--key) names a task or a filter of these logs. There is no {pattern!r} "
                f"among {some([*filter(None, tasks), *filters], 20)}.",
                "no_such_key",
                key=pattern,
            )
    return patterns


def _check_one_task(files: Sequence[SampleLog]) -> None:
    """Refuse logs that name several tasks, unless those have the same documents."""
    named = list(dict.fromkeys(file.task for file in files if file.task))
    documents = ({one["doc_id"]: one for one in file.records} for file in files)
    if len(named) > 1 and not all(_are_same_documents(*pair) for pair in pairwise(documents)):
        raise InputError(
            f"These logs are of {count(len(named), 'task')}: {some(named, 10)}. Choose one with "
            f"key= (--key {named[0]}). A pattern such as --key '*' takes the documents of several "
            "tasks together.",
            code="mixed_tasks",
            keys=tuple(named),
        )


def _ask_the_same(logs: Sequence[_Log]) -> bool:
    """Say whether the tasks are only other prompts for the same documents, and so are members."""
    if any(not log.file.task for log in logs):
        return True  # such logs do not name their task, so they are checked document by document
    documents = ({i: question.record for i, question in log.questions.items()} for log in logs)
    return all(_are_same_documents(*pair) for pair in pairwise(documents))


def _are_same_documents(first: Mapping[Any, Any], other: Mapping[Any, Any]) -> bool:
    return first.keys() == other.keys() and all(_is_same(first[i], other[i]) for i in first)


def _is_same(record: Mapping[str, Any], other: Mapping[str, Any]) -> bool | None:
    """Say whether two records are of one document; None if they hold nothing that would tell."""
    for field in "doc_hash", "doc":
        if field in record and field in other:
            return str(record[field]) == str(other[field])
    return None


def _runs(by_task: Sequence[Sequence[_Log]]) -> dict[str, list[_Log]]:
    """Return each member's logs, one for each task."""
    named = [dict(zip(_names(logs), logs, strict=True)) for logs in by_task]
    for logs, task_logs in zip(named, by_task, strict=True):
        if len(logs) < len(task_logs):
            raise InputError(
                "Two logs have one name. Give each member a name of its own.",
                code="repeated_member",
            )
        if logs.keys() != named[0].keys():
            raise InputError(
                f"The task {task_logs[0].file.task!r} was run by {some([*logs])}, and "
                f"{by_task[0][0].file.task!r} by {some([*named[0]])}. Choose tasks that all have "
                "run, with key= (--key).",
                code="runs_differ",
            )
    return {name: [logs[name] for logs in named] for name in named[0]}


def _names(logs: Sequence[_Log]) -> list[str]:
    """Name each log by its folder, which is the model's, and by what else tells them apart."""
    if not all(log.file.task and not log.is_named for log in logs):
        return [log.name for log in logs]
    folders = [log.file.path.resolve().parent for log in logs]
    places = usual_names.distinctive([folder.parts for folder in folders])
    # The harness writes the slash in a model's name as two underscores.
    names = [
        (place or folder.name).replace("__", "/")
        for place, folder in zip(places, folders, strict=True)
    ]
    for details in [log.file.task for log in logs], [log.file.time for log in logs]:
        if len(set(names)) < len(names) and len(set(details)) > 1:
            names = [f"{name} {detail}" for name, detail in zip(names, details, strict=True)]
    return names


def _check_same_questions(first: _Log, other: _Log, trusts_ids: bool) -> None:
    if absent := sorted(first.questions.keys() ^ other.questions.keys(), key=str):
        raise other.file.error(
            f"its documents differ from those in {first.file}: only one has the doc_id "
            f"{some(absent, 3)}. Choose one task with key= (--key), and run every model "
            "with the same --limit.",
            "ids_differ",
            ids=tuple(map(str, absent[:3])),
        )
    for doc_id, question in first.questions.items():
        twin = other.questions[doc_id]
        if not trusts_ids and _is_same(question.record, twin.record) is False:
            raise other.file.error(
                f"document {doc_id} is not the one in {first.file}. Choose one task with key= "
                "(--key). If these are the same questions, pass id_key='doc_id' "
                "(--id-key doc_id).",
                "documents_differ",
                doc_id=doc_id,
            )
        texts, twin_texts = question.choices or [], twin.choices or []
        are_shuffled = texts != twin_texts and sorted(texts) == sorted(twin_texts)
        if are_shuffled or len(question.scores) != len(twin.scores):
            raise other.file.error(
                f"document {doc_id} has other choices than in {first.file}, or in another order. "
                "Run all models on one version of the task, with the same seed.",
                "choices_differ",
                doc_id=doc_id,
            )


def _arrays(run: Sequence[_Log], options: Options) -> _Run:
    """Return one member's scores, and the ids, labels and groups that go with them."""
    first = run[0].file
    questions = [question for log in run for question in log.questions.values()]
    widths = {len(question.scores) for question in questions}
    warnings: list[Note] = []
    if widths == {1}:
        arrays = {"log_likelihoods": np.array([question.scores[0] for question in questions])}
        notes = [Note("harness_texts", "Took the log-likelihood of each document's target text.")]
    else:
        arrays = {"logits": _padded(questions, max(widths)), "classes": np.arange(max(widths))}
        notes = _choice_notes(widths)
        if options.labels is None:
            field = options.labels_keys[0] if options.labels_keys else "target"
            answers = [
                lm_eval.read_answers(log.file, list(log.questions.values()), field, warnings)
                for log in run
            ]
            arrays[field] = np.concatenate(answers)

    ids = [f"{log.file.task}/{i}" if len(run) > 1 else i for log in run for i in log.questions]
    if options.id_key != "":
        arrays["doc_id"] = np.array(ids)
    if options.groups_key is not None and options.groups_key not in arrays:
        groups = [question.field(options.groups_key) for question in questions]
        if None not in groups:
            arrays[options.groups_key] = np.array(list(map(str, groups)))
    entries = {key: Entry(array.shape, partial(np.asarray, array)) for key, array in arrays.items()}
    return _Run(
        first.path,
        entries,
        tuple(notes),
        warnings=tuple(warnings),
        chosen_by=options.keys,
        logs=tuple(log.file.path for log in run),
    )


def _padded(questions: Sequence[Question], width: int) -> Array:
    """A choice that a question does not have gets probability 0 from every member."""
    logits = np.full((len(questions), width), -np.inf)
    for row, question in zip(logits, questions, strict=True):
        row[: len(question.scores)] = question.scores
    is_absent = np.arange(width) >= np.array([[len(question.scores)] for question in questions])
    logits[is_absent] = logits.min(where=np.isfinite(logits), initial=0) - _OUT_OF_REACH
    return logits


def _choice_notes(widths: set[int]) -> list[Note]:
    sentence = (
        "Took a softmax of each question's log-likelihoods over its choices. The top choice is "
        "the harness's acc, and not its acc_norm."
    )
    notes = [Note("harness_choices", sentence)]
    if len(widths) > 1:
        least, most = min(widths), max(widths)
        sentence = f"The questions have {least} to {most} choices; absent ones have probability 0."
        notes.append(Note("padded_choices", sentence, least=least, most=most))
    return notes
