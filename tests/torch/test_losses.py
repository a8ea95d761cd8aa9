import math

import pytest
import torch
from pytest import approx  # noqa: PT013

import pacdiag
from pacdiag.torch import second_order_loss
from pacdiag.torch.engine.tasks import task_named
from pacdiag.torch.methods import SecondOrder
from tests.helpers import noisy_logits, refused

LOGITS, LABELS = map(torch.tensor, noisy_logits())


@pytest.mark.parametrize("spread", [0, 1e-9, 1e-4, 1, 30])
@pytest.mark.parametrize("weight", [0, 0.5, 1])
def test_the_loss_is_the_cores_gibbs_loss_minus_diversity(spread, weight):
    logits = LOGITS[:1] + spread * LOGITS
    parts = pacdiag.decompose(pacdiag.score(logits, LABELS))
    for tight, diversity in (False, parts.diversity), (True, parts.tight_diversity):
        loss = second_order_loss(logits, LABELS, tight=tight, diversity_weight=weight).item()
        assert loss == approx(parts.gibbs_loss - weight * diversity, abs=1e-12)
        assert loss >= parts.ensemble_loss - 1e-12


@pytest.mark.parametrize("tight", [False, True])
@pytest.mark.parametrize("weight", [0, 0.7, 2])
def test_the_gradient_is_reweighted_cross_entropy(tight, weight):
    table = torch.tensor(pacdiag.score(LOGITS).confidence).log().requires_grad_()
    r = (table.exp() / table.exp().max(0).values).detach()
    mean = r.mean(0)
    h = mean.log() / (1 - mean) ** 2 + 1 / (mean * (1 - mean)) if tight else 0.5
    expected = -(1 + 2 * weight * h * r * (r - mean)) / (3 * 60)

    loss = second_order_loss(log_likelihoods=table, tight=tight, diversity_weight=weight)
    torch.testing.assert_close(torch.autograd.grad(loss, table)[0], expected, rtol=1e-10, atol=0)
    task = task_named("classification")
    objective = SecondOrder(tight=tight, diversity_weight=weight)._objective(
        table, task.member_losses(table, LABELS[None]), LABELS[None], task
    )
    torch.testing.assert_close(torch.autograd.grad(objective, table)[0], 3 * expected)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32])
@pytest.mark.parametrize("spread", [0, 1e-3, 1, 1000])
def test_low_precision(dtype, spread):
    low = (LOGITS[:1] + spread * LOGITS).to(dtype).requires_grad_()
    exact = low.detach().double().requires_grad_()
    with torch.autocast("cpu"):
        found = second_order_loss(low, LABELS)
    expected = second_order_loss(exact, LABELS)
    (found + expected).backward()
    assert found.item() == approx(expected.item(), rel=1e-5)
    torch.testing.assert_close(low.grad.double(), exact.grad, rtol=0.01, atol=1e-6)


def test_impossible_labels_give_infinity_and_not_nan():
    table = torch.tensor([[-math.inf, -math.inf], [-math.inf, -1]], requires_grad=True)
    loss = second_order_loss(log_likelihoods=table)
    assert loss == math.inf
    assert torch.autograd.grad(loss, table)[0].isfinite().all()


def test_regression():
    means, scales, y = LOGITS[..., 0], LOGITS[..., 1].exp(), LOGITS[0, :, 2]
    scores = pacdiag.score(means=means, scales=scales, labels=y)
    log, squared = pacdiag.decompose(scores), pacdiag.decompose(scores, "squared")
    found = second_order_loss(means=means, scales=scales, labels=y)
    assert found.item() == approx(log.gibbs_loss - log.tight_diversity)
    found = second_order_loss(means=means[..., None], labels=y[:, None], diversity_weight=0.3)
    assert found.item() == approx(squared.gibbs_loss - 0.3 * squared.diversity)


def test_the_tandem_form_is_the_chance_that_two_members_both_err():
    wrong = 1 - LOGITS.softmax(-1)[:, range(60), LABELS]
    both = (wrong[:, None] * wrong[None]).mean()
    assert second_order_loss(LOGITS, LABELS, loss="zero_one").item() == approx(both.item())
    hard = pacdiag.decompose(pacdiag.score(LOGITS, LABELS), "zero_one")
    found = second_order_loss(1e6 * LOGITS, LABELS, loss="zero_one")
    assert found.item() == approx(hard.gibbs_loss - hard.diversity)


def test_binary_logits_and_batches_with_several_axes():
    expected = second_order_loss(LOGITS[..., :2], LABELS % 2)
    odds = LOGITS[..., 1] - LOGITS[..., 0]
    for logits in odds, odds[..., None]:
        torch.testing.assert_close(second_order_loss(logits, LABELS % 2 == 1), expected)
    tokens = second_order_loss(LOGITS.view(3, 6, 10, 4), LABELS.view(6, 10))
    torch.testing.assert_close(tokens, second_order_loss(LOGITS, LABELS))


@pytest.mark.parametrize(
    ("arguments", "code", "facts"),
    [
        ({"logits": LOGITS[0]}, "bad_output_shape", {"saying": "[members, batch, classes]"}),
        ({"logits": LOGITS.transpose(0, 1)}, "bad_output_shape", {"shape": (60, 3, 4)}),
        ({"logits": list(LOGITS)}, "not_a_tensor", {"option": "logits", "saying": "torch.stack"}),
        ({"labels": LABELS - 100}, "bad_label", {"n_classes": 4}),
        ({"labels": LABELS.float()}, "bad_label", {"saying": ".long()"}),
        ({"labels": torch.eye(4)[LABELS].long()}, "bad_output_shape", {"saying": "one-hot"}),
        ({"diversity_weight": -1}, "bad_option", {"option": "diversity_weight"}),
        ({"loss": "squared"}, "bad_option", {"option": "loss"}),
        ({"logits": None}, "not_one_kind", {}),
        ({"logits": None, "means": LOGITS}, "bad_output_shape", {"saying": "[members, batch]"}),
        (
            {"logits": None, "means": LOGITS[..., 0], "loss": "log"},
            "bad_option",
            {"option": "loss"},
        ),
    ],
)
def test_refusals(arguments, code, facts):
    with refused(code, **facts):
        second_order_loss(**{"logits": LOGITS, "labels": LABELS, **arguments})
