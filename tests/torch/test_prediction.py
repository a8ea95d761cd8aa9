import numpy as np
from pytest import approx  # noqa: PT013
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import pacdiag
from pacdiag.torch import (
    Ensemble,
    predict,
)
from tests.helpers import codes, refused
from tests.torch.sequences import Tagger, padded, sequences
from tests.torch.toys import (
    normalised,
    perceptron,
    problem,
    train,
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


def test_tokens_are_rows_that_are_grouped_by_their_sequence(tmp_path):
    networks, examples = Ensemble(Tagger, 3), sequences()
    batch, loader = padded(examples), DataLoader(examples, 5, collate_fn=padded)
    found = predict(networks, loader, ignore_label=-100, out=tmp_path / "test.npz")
    logits = networks((batch["tokens"], batch["mask"])).detach()
    expected = pacdiag.score(logits, batch["labels"], ignore_label=-100, groups=range(24))
    loaded = pacdiag.load(tmp_path / "test.npz")
    assert "unused_arrays" not in codes(loaded.notes)
    for predictions in found, loaded:
        assert predictions.groups.tolist() == expected.groups.tolist()
        p_value = pacdiag.regime_test(pacdiag.score(predictions)).p_value
        assert p_value == approx(pacdiag.regime_test(expected).p_value, rel=1e-4)
    other_groups = np.arange(found.n_examples) // 9
    assert pacdiag.load(tmp_path / "test.npz", groups=other_groups).groups[8] == 0


def test_without_labels_the_padding_stays_and_is_noted():
    batch = padded(sequences())
    run = train(Tagger, batch, ignore_label=-100, epochs=1)
    predictions = predict(run, {"tokens": batch["tokens"], "mask": batch["mask"]})
    assert predictions.groups.tolist() == np.repeat(range(24), 6).tolist()
    assert codes(predictions.notes) == ["nothing_ignored"]


def test_labels_must_match_the_positions():
    images = INPUTS.view(-1, 1, 2, 3)
    with refused("bad_output_shape", saying="class_axis="):
        predict([nn.Conv2d(1, 4, 1)], (images, images[:, 0] > 0))
