"""The ways to train, one a file. Give `fit` a method's name, or an instance to set its options."""

from pacdiag.torch.methods.deep_ensemble import DeepEnsemble
from pacdiag.torch.methods.second_order import SecondOrder

__all__ = ["DeepEnsemble", "SecondOrder"]
