"""Independent training."""

from dataclasses import dataclass

from pacdiag.torch.engine.method import Method


@dataclass(frozen=True, kw_only=True)
class DeepEnsemble(Method):
    """``"ensemble"``: each member has its own start, shuffling and augmentation."""

    name = "ensemble"
