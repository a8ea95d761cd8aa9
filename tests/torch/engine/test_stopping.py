"""Time limits and SIGTERM. Time is a clock that moves by one second at each step."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
from torch.optim.optimizer import register_optimizer_step_post_hook

from pacdiag.torch import Ensemble, TimeLimit, UnfinishedRun, load_run, predict
from pacdiag.torch.engine import loop
from pacdiag.torch.engine.folders import RunFolder
from tests.helpers import refused
from tests.torch.toys import assert_same_weights, normalised, perceptron, problem, stateful, train

STEPS = 5  # in an epoch of `problem`


class Clock:
    """Call it as an optimiser's hook. ``events`` maps a time to what happens then."""

    def __init__(self):
        self.now, self.events = 0, {}

    def __call__(self, *_):
        self.now += 1
        self.events.get(self.now, lambda: None)()


@pytest.fixture
def clock(monkeypatch):
    clock = Clock()
    monkeypatch.setattr(time, "monotonic", lambda: clock.now)
    with register_optimizer_step_post_hook(clock):
        yield clock


@pytest.fixture
def handled():
    """The signals that reached a handler of the user's, which must be in place again at the end."""
    received = []

    def handler(number, _):
        received.append(number)

    previous = signal.signal(signal.SIGTERM, handler)
    yield received
    assert signal.signal(signal.SIGTERM, previous) is handler


terminate = partial(signal.raise_signal, signal.SIGTERM)


def test_a_run_stops_before_an_epoch_that_would_not_fit_and_ends_as_an_unbroken_one(
    tmp_path, clock
):
    run = partial(stateful, epochs=5, out=tmp_path, time_limit=3.9 * STEPS)
    with pytest.warns(UnfinishedRun, match="the time limit stopped it after 3 of 5 epochs"):
        first = run()
    assert clock.now == 3 * STEPS
    assert (first.finished, load_run(tmp_path, partial(normalised, 0.3)).finished) == (False, False)
    assert repr(first) == "<Unfinished run of 'ensemble': 3 members after 3 epochs>"
    with pytest.warns(UnfinishedRun, match="after 3 epochs"):
        predict(first, problem())
    last = run()
    assert (last.finished, load_run(tmp_path, partial(normalised, 0.3)).finished) == (True, True)
    assert_same_weights(last, stateful(epochs=5))


def test_an_epoch_is_given_up_at_the_limit(tmp_path, clock):
    with pytest.warns(UnfinishedRun):
        run = stateful(out=tmp_path, time_limit="6.5s")
    assert (clock.now, len(run.history)) == (7, 1)
    assert_same_weights(run, load_run(tmp_path, partial(normalised, 0.3)))


def test_each_call_trains_one_epoch_however_short_its_limit_and_says_so(tmp_path, clock):
    for epochs in 1, 2, 3:
        with pytest.warns(RuntimeWarning) as caught:
            run = stateful(out=tmp_path, time_limit=2)
        assert len(run.history) == epochs
        assert [w.category for w in caught] == [RuntimeWarning, UnfinishedRun][: 2 - run.finished]
    assert_same_weights(run, stateful())


def test_a_shared_limit_is_not_overrun_for_the_second_run(tmp_path, clock):
    limit = TimeLimit(3 * STEPS + 1.5)
    assert stateful(out=tmp_path / "a", time_limit=limit).finished
    with pytest.warns(UnfinishedRun, match="after 0 of 3"):
        stateful(out=tmp_path / "b", time_limit=limit)
    assert clock.now == 3 * STEPS + 2


def test_quick_epochs_on_an_accelerator_are_not_all_saved(tmp_path, clock, handled, monkeypatch):
    save, saved = RunFolder.save, []

    def slow_save(folder, state):
        clock.now += 0.625  # a twentieth of 2.5 epochs
        saved.append(len(state["history"]))
        save(folder, state)

    monkeypatch.setattr(loop, "_SAVE_EVERY_EPOCH_ON", ())
    monkeypatch.setattr(RunFolder, "save", slow_save)
    run = partial(stateful, epochs=12, out=tmp_path)
    with pytest.warns(UnfinishedRun):  # between epochs, so the last is saved
        assert len(run(time_limit=5.9 * STEPS).history) == 5
    clock.now, clock.events = 0, {STEPS + 0.625 + STEPS + 2: terminate}
    with pytest.warns(UnfinishedRun):  # in the eighth, so the seventh is lost too
        assert len(run().history) == 6
    clock.events = {}
    assert_same_weights(run(), stateful(epochs=12))
    assert saved == [1, 4, 5, 6, 7, 10, 12]


def test_a_limit_needs_a_folder():
    with refused("time_limit_without_folder", saying="out="):
        stateful(time_limit=60)


@pytest.mark.parametrize(("step", "epochs"), [(2, 0), (STEPS, 1), (STEPS + 2, 1)])
def test_sigterm_stops_at_once_and_the_same_ensemble_continues(
    step, epochs, tmp_path, clock, handled
):
    ensemble, clock.events = Ensemble(partial(normalised, 0.3), 3), {step: terminate}
    with pytest.warns(UnfinishedRun, match="SIGTERM"):
        run = train(ensemble, problem(), out=tmp_path)
    assert (clock.now, len(run.history), run.finished, handled) == (step, epochs, False, [])
    unbroken = train(partial(normalised, 0.3), problem())
    assert_same_weights(train(ensemble, problem(), out=tmp_path), unbroken)


def test_sigterm_that_stops_nothing_reaches_the_previous_handler(tmp_path, clock, handled):
    clock.events = {2: terminate, 6 * STEPS: terminate}
    assert stateful().finished  # without a folder
    assert stateful(out=tmp_path).finished  # at the very last step
    assert handled == [signal.SIGTERM] * 2


def test_an_error_counts_as_a_stop_only_after_sigterm(tmp_path, clock, handled):
    def fail():
        raise RuntimeError("DataLoader worker is killed by signal")

    clock.events = {1: fail, 2: lambda: (terminate(), fail())}
    with pytest.raises(RuntimeError, match="worker"):
        stateful(out=tmp_path)
    with pytest.warns(UnfinishedRun, match="SIGTERM"):
        stateful(out=tmp_path)


def test_a_limit_works_in_a_thread(tmp_path, clock):
    with pytest.warns(UnfinishedRun), ThreadPoolExecutor() as pool:
        assert len(pool.submit(stateful, out=tmp_path, time_limit=11).result().history) == 2


@pytest.mark.parametrize("method", ["swa", "vi", "laplace", "trajectory"])
def test_members_that_are_drawn_at_the_end_do_not_exist_before_it(method, tmp_path, clock):
    run = partial(train, perceptron, problem(), method=method)
    with pytest.warns(UnfinishedRun):
        stopped = run(out=tmp_path, time_limit=7)
    assert repr(stopped) == f"<Unfinished run of {method!r}: no members yet after 1 epoch>"
    with refused("unfinished_run", method=method):
        predict(stopped, problem())
    assert_same_weights(run(out=tmp_path), run())
