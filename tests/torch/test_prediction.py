from pytest import approx  # noqa: PT013
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pacdiag
from pacdiag.torch import (
    predict,
)
from tests.torch.toys import (
    normalised,
    perceptron,
    problem,
)

DATA = INPUTS, LABELS = problem()


def test_predict_takes_any_modules_and_leaves_them_as_they_were(tmp_path):
    networks = {"plain": perceptron().double().eval(), "other": normalised(0.5)}
    shuffled = DataLoader(TensorDataset(*DATA), 7, shuffle=True)
    predict(networks, shuffled, out=tmp_path / "new/test.npz", classes=[*"abc"])
    assert [network.training for network in networks.values()] == [False, True]
    report = pacdiag.diagnose(pacdiag.load(tmp_path / "new/test.npz"))
    expected = nn.functional.cross_entropy(networks["other"].eval()(INPUTS), LABELS)
    assert report.names == ("plain", "other")
    assert report.decomposition.log_loss.member_losses[1] == approx(expected.item(), rel=1e-5)
