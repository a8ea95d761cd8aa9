"""``ClassColumns``: what the scoring pass keeps of the class scores."""

from dataclasses import dataclass

import numpy as np

from pacdiag._types import Array, Floats


@dataclass(frozen=True)
class ClassColumns:
    """The columns under the names that `Scores` gives them. Two of them need labels."""

    log_likelihoods: Floats | None
    predicted: Array
    confidence: Floats
    entropy: Floats
    mixture_predicted: Array
    mixture_confidence: Floats
    mixture_entropy: Floats
    mixture_brier: Floats | None

    @staticmethod
    def empty(n_members: int, n_examples: int, *, labelled: bool) -> "ClassColumns":
        shape = n_members, n_examples
        return ClassColumns(
            log_likelihoods=np.empty(shape) if labelled else None,
            predicted=np.empty(shape, np.int32),
            confidence=np.empty(shape),
            entropy=np.empty(shape),
            mixture_predicted=np.empty(n_examples, np.int32),
            mixture_confidence=np.empty(n_examples),
            mixture_entropy=np.empty(n_examples),
            mixture_brier=np.empty(n_examples) if labelled else None,
        )

    def put(self, rows: slice, part: "ClassColumns") -> None:
        """Copy in the columns of some of the examples."""
        for name, column in vars(self).items():
            if column is not None:
                column[..., rows] = getattr(part, name)
