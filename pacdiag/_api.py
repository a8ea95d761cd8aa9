"""The public names. The package imports them at their first use, so that --help is quick."""

from pacdiag._errors import InputError
from pacdiag._version import __version__
from pacdiag.bounds.certificate import Certificate
from pacdiag.bounds.certify import certify
from pacdiag.inputs.estimators import from_sklearn
from pacdiag.inputs.load import load
from pacdiag.inputs.predictions import Predictions
from pacdiag.measures.calibration import Calibration, calibration
from pacdiag.measures.decomposition import Decomposition, decompose
from pacdiag.measures.regime import Regime, regime_test
from pacdiag.measures.uncertainty import Uncertainty, uncertainty
from pacdiag.measures.weights import Weights, fit_weights
from pacdiag.report.diagnose import diagnose
from pacdiag.report.report import Report
from pacdiag.scoring.score import combine, score
from pacdiag.scoring.scores import Scores

__all__ = [
    "Calibration",
    "Certificate",
    "Decomposition",
    "InputError",
    "Predictions",
    "Regime",
    "Report",
    "Scores",
    "Uncertainty",
    "Weights",
    "__version__",
    "calibration",
    "certify",
    "combine",
    "decompose",
    "diagnose",
    "fit_weights",
    "from_sklearn",
    "load",
    "regime_test",
    "score",
    "uncertainty",
]
