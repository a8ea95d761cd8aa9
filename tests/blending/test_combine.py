"""``combine`` takes all the votes that ``diagnose`` takes."""

import numpy as np
import pytest

import pacdiag

VOTES = np.array([[1, 0, 1, 0, 1, 1], [1, 0, 0, 0, 0, 1], [0, 1, 1, 0, 0, 1]])
WINNERS = np.array([1, 0, 1, 0, 0, 1])


@pytest.mark.parametrize("shape", [(6,), (2, 3)])
@pytest.mark.parametrize("classes", [[0, 1], [-1, 1], [-1.0, 1.0], ["no", "yes"], [False, True]])
def test_the_vote_is_spelled_and_shaped_like_a_member(classes, shape):
    votes, winners = np.array(classes)[VOTES].reshape(3, *shape), np.array(classes)[WINNERS]
    assert pacdiag.combine(votes=votes).tolist() == winners.reshape(shape).tolist()
    last = pacdiag.combine(votes=np.moveaxis(votes, 0, -1), member_axis=-1, weights=[0, 0, 1])
    assert last.tolist() == votes[2].tolist()


def test_signed_votes_of_one_class_alone():
    assert pacdiag.combine(votes=[[-1, -1], [-1, -1]]).tolist() == [-1, -1]


def test_loaded_multi_label_votes(tmp_path):
    np.savez(tmp_path / "a.npz", votes=VOTES.reshape(3, 2, 3), labels=WINNERS.reshape(2, 3))
    assert pacdiag.combine(pacdiag.load(tmp_path)).tolist() == WINNERS.reshape(2, 3).tolist()
