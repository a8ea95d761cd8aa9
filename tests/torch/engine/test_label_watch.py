import math

import pytest
import torch

from pacdiag.torch.engine.label_watch import LabelWatch
from pacdiag.torch.engine.tasks import CLASSIFICATION, REGRESSION, checked_labels
from tests.helpers import refused

THREE = torch.Size([3])


@pytest.mark.parametrize(
    ("task", "labels"),
    [
        (CLASSIFICATION, torch.tensor([2, 0, 1], dtype=torch.uint8)),
        (CLASSIFICATION, torch.tensor([[2.0], [0.0]])),
        (CLASSIFICATION, torch.tensor([True, False])),
        (CLASSIFICATION, torch.eye(3)[[2, 0, 1, 1]]),
        (REGRESSION, torch.tensor([-0.5, 7.0])),
    ],
)
def test_good_labels_come_out_as_on_the_host(task, labels):
    watch = LabelWatch(task, THREE)
    torch.testing.assert_close(watch.admitted(labels), checked_labels(labels, task, THREE))
    watch.check()


@pytest.mark.parametrize(
    ("task", "bad", "saying"),
    [
        (CLASSIFICATION, 3, "3 is out of range"),
        (CLASSIFICATION, -1, "-1 is out of range"),
        (CLASSIFICATION, 1.5, "1.5 is not a class"),
        (CLASSIFICATION, math.nan, "nan is not finite"),
        (REGRESSION, math.inf, "inf is not finite"),
    ],
)
def test_a_bad_label_is_harmless_until_it_is_reported(task, bad, saying):
    watch = LabelWatch(task, THREE)
    admitted = watch.admitted(torch.tensor([1, bad, 2]))
    assert not task.classifies or admitted.tolist() == [1, 0, 2]
    watch.admitted(torch.tensor([0, 1]))
    with refused("bad_label", saying=saying):
        watch.check()


def test_a_row_that_is_not_one_hot_is_reported():
    watch = LabelWatch(CLASSIFICATION, THREE)
    watch.admitted(torch.tensor([[0, 1, 0], [0.5, 0.5, 0]]))
    with refused("not_one_hot"):
        watch.check()
