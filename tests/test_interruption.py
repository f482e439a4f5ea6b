"""Ctrl-C ends a fit, and with it the work of every thread."""

import _thread
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest
from cases import KINDS, regression

import tenreg as tr
from tenreg import interruption
from tenreg.selection import parallel
from tenreg.selection.candidates.base import Curve


@pytest.fixture(autouse=True)
def ctrl_c_is_heard():
    """A shell starts background jobs with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def stopped():
    """Make this thread a worker that has been told to stop."""
    stop = threading.Event()
    stop.set()
    interruption.stop_on(stop)
    yield
    interruption.stop_on(threading.Event())


@pytest.mark.parametrize("penalty", [*KINDS.values(), None], ids=[*KINDS, "ridge"])
@pytest.mark.parametrize("estimator", [tr.TensorRegression, tr.TensorClassifier])
def test_every_solver_hears_the_signal(stopped, estimator, penalty):
    X, y = regression()
    with pytest.raises(KeyboardInterrupt):
        estimator(penalty, alpha=0.01, ridge=0.1).fit(X, np.sign(y - y.mean()))


def test_forecasts_long_tables_and_subsamples_hear_the_signal(stopped):
    X, y = regression(shape=(3,))
    for fit in (
        lambda: tr.SparseVAR().fit(X),
        lambda: tr.PairwiseRegression().fit(X.round(), y),
        lambda: tr.stability_selection(X, y),
    ):
        with pytest.raises(KeyboardInterrupt):
            fit()


def test_a_long_call_is_not_waited_for():
    release, cost, before = threading.Event(), interruption.LONG_CALL, set(threading.enumerate())

    def endless():
        _thread.interrupt_main()
        release.wait(60)

    with pytest.raises(KeyboardInterrupt):
        interruption.interruptibly(endless, cost)
    still_running = interruption.is_finishing()
    release.set()
    assert still_running and interruption.interruptibly(lambda: 7, cost) == 7
    with pytest.raises(np.linalg.LinAlgError):
        interruption.interruptibly(lambda: np.linalg.inv([[0.0]]), cost)
    for thread in set(threading.enumerate()) - before:
        thread.join()
    assert not interruption.is_finishing()


def test_a_pass_over_stored_data_hears_the_signal(stopped, tmp_path):
    X, y = regression()
    np.save(tmp_path / "X.npy", X)
    with pytest.raises(KeyboardInterrupt):
        tr.alpha_max(np.load(tmp_path / "X.npy", mmap_mode="r"), y, tr.L1(), max_memory=2000)


@pytest.mark.parametrize("failure", [KeyboardInterrupt, ZeroDivisionError])
def test_workers_end_with_the_search(monkeypatch, failure):
    cross_validate, both_running, interrupted = Curve.of, threading.Barrier(2), []
    before, penalties = set(threading.enumerate()), [tr.L1(), *(tr.Group(per=a) for a in range(3))]

    def endless(folds, candidate, *rest):
        if not (choice := getattr(candidate, "choice", None)):
            return cross_validate(folds, candidate, *rest)
        if choice.penalty in penalties[:2]:
            both_running.wait(60)
        if choice.penalty == tr.L1():
            if failure is not KeyboardInterrupt:
                raise failure
            _thread.interrupt_main()
        try:
            for _ in range(1000):
                cross_validate(folds, candidate, *rest)
        except KeyboardInterrupt:
            interrupted.append(choice.penalty)
            raise

    monkeypatch.setattr(Curve, "of", endless)
    model = tr.TensorRegressionCV(penalties, ridge=0, standardize=False, n_jobs=2)
    with pytest.raises(failure):
        model.fit(*regression())
    assert penalties[1] in interrupted and penalties[3] not in interrupted
    assert set(threading.enumerate()) <= before and not hasattr(model, "coef_")
    monkeypatch.undo()
    assert model.fit(*regression()).converged_


def test_no_worker_begins_if_ctrl_c_comes_while_they_start(monkeypatch):
    start, started, begun = threading.Thread.start, [], []

    def interrupted_start(thread):
        start(thread)
        started.append(thread)
        if len(started) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(threading.Thread, "start", interrupted_start)
    with pytest.raises(KeyboardInterrupt):
        list(parallel._on_threads(begun.append, [(task,) for task in range(4)], 2))
    for thread in started:
        thread.join()
    assert not begun


SIGNAL_AT = """
import runpy, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
place, sys.argv[1:] = sys.argv[1], sys.argv[2:]

def hook(frame, event, _):
    if event == "call" and frame.f_globals.get("__name__") == place:
        if place == "cyclopts" or frame.f_code.co_name == "follow_path":
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

sys.setprofile(hook)
runpy.run_module("tenreg", run_name="__main__")
"""


@pytest.mark.slow
@pytest.mark.parametrize("place", ["cyclopts", "tenreg.solvers.path"], ids=["start", "solver"])
def test_a_signal_ends_the_command_cleanly(tmp_path, place):
    for name, values in zip(("X.npy", "y.npy"), regression(), strict=True):
        np.save(tmp_path / name, values)
    command = [sys.executable, "-c", SIGNAL_AT, place, "fit", "X.npy", "y.npy", "--out", "m.tenreg"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 130 and done.stderr.endswith("tenreg: interrupted\n")
    assert "Traceback" not in done.stderr
    assert sorted(file.name for file in tmp_path.iterdir()) == ["X.npy", "y.npy"]
