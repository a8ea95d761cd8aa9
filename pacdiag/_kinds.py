"""The kinds of predictions. The command lists them in its help, so this imports no NumPy."""

from typing import Literal, TypeAlias

Kind: TypeAlias = Literal["logits", "probs", "log_likelihoods", "means", "votes"]
KINDS: tuple[Kind, ...] = ("logits", "probs", "log_likelihoods", "means", "votes")
