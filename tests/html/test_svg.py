import base64
import io

import matplotlib as mpl
import pytest

import pacdiag
from pacdiag import plots
from pacdiag.html.svg import data_url
from tests.helpers import noisy_logits


@pytest.mark.parametrize("plot", [plots.weights, plots.diversity])
def test_drawing_once_gives_the_image_that_savefig_would(plot):
    scores = pacdiag.score(*noisy_logits())
    with mpl.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pacdiag"}):
        plot(scores).figure.savefig(expected := io.BytesIO(), format="svg", metadata={"Date": None})
    with mpl.rc_context({"figure.autolayout": True}):
        url = data_url(plot(scores).figure)
    assert base64.b64decode(url.partition(",")[2]) == expected.getvalue()
