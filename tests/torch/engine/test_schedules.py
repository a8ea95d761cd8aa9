from functools import partial

import pytest
from pytest import approx  # noqa: PT013

from tests.helpers import refused
from tests.torch.toys import (
    SGD,
    perceptron,
    problem,
    train,
)

DATA = INPUTS, LABELS = problem()


@pytest.mark.parametrize(
    ("name", "shares"),
    [
        ("constant", [1] * 10),
        ("ramp", [1, 1, 1, 1, 1, 1, 0.7525, 0.505, 0.2575, 0.01]),
        ("steps", [1, 1, 1, 0.2, 0.2, 0.2, 0.04, 0.04, 0.008, 0.008]),
    ],
)
def test_schedules_by_name(name, shares):
    run = train(perceptron, DATA, optimizer=SGD, schedule=name, epochs=10)
    assert [epoch.learning_rate / 0.1 for epoch in run.history] == approx(shares)


def test_a_method_keeps_its_schedule_under_another_optimizer():
    run = train(perceptron, DATA, method="dca", optimizer=partial(SGD, weight_decay=0), epochs=10)
    assert run.history[-1].learning_rate == approx(0.001)


def test_an_unknown_schedule_is_refused():
    with refused("bad_option", option="schedule", saying="'constant'"):
        train(perceptron, DATA, schedule="linear")
