"""Checks on the members that a method draws."""

import math

import numpy as np
from scipy import linalg

from pacdiag.torch.engine.modules import flat


def draws_of(run):
    return np.array([flat(member).numpy() for member in run.members], np.float64)


def assert_gaussian(draws, mean, covariance):
    """Whitened, independent draws have moments within four standard errors of 0 and I."""
    white = linalg.solve_triangular(np.linalg.cholesky(covariance), (draws - mean).T, lower=True)
    limit, identity = 4 / math.sqrt(len(draws)), np.eye(len(mean))
    assert abs(white.mean(axis=1)).max() < limit
    assert (abs(white @ white.T / len(draws) - identity) < limit * np.sqrt(1 + identity)).all()
