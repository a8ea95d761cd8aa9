"""Dask arrays and shards, on a cluster of worker processes."""

import json
import os
import signal

import numpy as np
import pytest
from scipy import special

import pacdiag
from pacdiag.scoring.shards import Shards
from tests.helpers import assert_same, peak_bytes, refused
from tests.same_scores import assert_same_report, assert_same_scores, padded_tokens, refusal_of
from tests.scoring.test_shards import LABELS, LOGITS, write_shards

da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    cluster = distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        local_directory=str(tmp_path_factory.mktemp("workers")),
    )
    with cluster, distributed.Client(cluster, set_as_default=False) as client:
        yield client


@pytest.mark.parametrize("chunks", [(3, 170, 4), (1, 1200, 3), -1])
def test_any_chunks_and_layout(chunks, monkeypatch):
    monkeypatch.setattr("pacdiag.passes.backends.dask_arrays.BLOCK_BYTES", 20_000)
    lazy, expected = da.from_array(LOGITS, chunks), pacdiag.score(LOGITS, LABELS)
    assert_same_scores(pacdiag.score(lazy, da.from_array(LABELS, 50)), expected)
    assert_same_scores(pacdiag.score(lazy.swapaxes(0, 1), LABELS, member_axis=1), expected)
    assert_same_scores(pacdiag.score({0: lazy[0], 1: LOGITS[1], 2: lazy[2]}, LABELS), expected)
    for binary in np.s_[..., 0], np.s_[..., :1]:
        assert_same_scores(pacdiag.score(lazy[binary]), pacdiag.score(LOGITS[binary]))


def test_the_array_is_never_whole(monkeypatch):
    monkeypatch.setattr("pacdiag.passes.backends.blocks.CACHE_BYTES", 0)
    monkeypatch.setenv("PACDIAG_THREADS", "1")
    lazy = da.random.default_rng(0).random((2, 16_000, 500), chunks=(2, 200, 500))
    labels = np.arange(16_000) % 500
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        pacdiag.score(lazy[:, :200], labels[:200]).with_weights([1, 0])  # imports count too
        peak = peak_bytes(lambda: pacdiag.score(lazy, labels).with_weights([0.2, 0.8]))
    assert peak < lazy.nbytes / 4


def test_the_whole_report(client):
    here = os.getpid()

    def elsewhere(block):
        assert os.getpid() != here
        return block

    lazy = da.from_array(LOGITS, (3, 170, 4)).map_blocks(elsewhere, meta=LOGITS[:0])
    options = {"weights": [0.2, 0.5, 0.3], "classes": list("abcd")}
    found = pacdiag.diagnose(lazy, LABELS, client=client, **options)
    assert_same_report(found, pacdiag.diagnose(LOGITS, LABELS, **options))
    found = pacdiag.score(means=lazy[..., 0], labels=LABELS, client=client)
    assert_same_scores(found, pacdiag.score(means=LOGITS[..., 0], labels=LABELS))


def test_refusals(client):
    probs = special.softmax(LOGITS, -1)
    probs[1, 217] /= 2
    lazy = da.from_array(probs, (3, 170, 4))
    assert refusal_of(probs=lazy, client=client) == refusal_of(probs=probs)
    with refused("label_count", n_labels=1199):
        pacdiag.score(probs=lazy, labels=LABELS[1:])
    with refused("unknown_chunks", saying="compute_chunk_sizes"):
        pacdiag.score(lazy[:, lazy[0, :, 0] > 0])
    with refused("not_numbers"):
        pacdiag.score(lazy.astype(complex))
    with refused("inapplicable_option", option="client"):
        pacdiag.score(LOGITS, client=client)
    with refused("bad_option", option="client"):
        pacdiag.score(lazy, client="a cluster")

    with distributed.Client(client.scheduler.address, set_as_default=False) as brief:
        scores = pacdiag.score(da.from_array(LOGITS), LABELS, client=brief)
    with refused("client_closed"):
        scores.with_weights([1, 0, 0])


def test_shards_through_the_command(client, command, tmp_path, monkeypatch):
    write_shards(tmp_path, logits=LOGITS, labels=LABELS)
    monkeypatch.chdir(tmp_path)  # the workers stay where they are
    closers = []
    monkeypatch.setattr("atexit.register", closers.append)
    finished = command(
        "diagnose", "part-*.npz", "--shards", "--json", "--scheduler", client.scheduler.address
    )
    closers[-1]()
    expected = pacdiag.diagnose(LOGITS, LABELS).to_dict()
    assert_same({**json.loads(finished.out), "notes": []}, expected, 1e-7)
    (tmp_path / "part-4.npz").write_bytes(b"PK")
    refusal = refusal_of(Shards(tmp_path), client=client)
    assert refusal == refusal_of(Shards(tmp_path))
    assert refusal[3]["file"] == str(tmp_path / "part-4.npz")
    assert refusal[4].count("part-4.npz") == 1


def test_a_worker_is_killed_during_the_pass(client, tmp_path):
    victim = tmp_path / "victim"

    def fatal_once(block, block_id=None):
        if block_id[1] == 6 and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    workers = client.run(os.getpid).values()
    lazy = da.from_array(LOGITS, (3, 100, 4)).map_blocks(fatal_once, meta=LOGITS[:0])
    assert_same_scores(pacdiag.score(lazy, LABELS, client=client), pacdiag.score(LOGITS, LABELS))
    assert int(victim.read_text()) in workers
    client.wait_for_workers(2)
    assert int(victim.read_text()) not in client.run(os.getpid).values()


def test_padded_tokens():
    logits, given = padded_tokens()
    found = pacdiag.score(da.from_array(logits, (2, 2, 3, 4)), **given).with_weights([0.5, 0.5, 0])
    assert_same_scores(found, pacdiag.score(logits, **given, weights=[0.5, 0.5, 0]))
