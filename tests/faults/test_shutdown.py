"""However the run ends, nothing of it is left."""

import gc
import multiprocessing
import os
import signal
import threading
import time
from functools import partial
from pathlib import Path

import psutil
import pytest

from marl_envs.vector.process import transport
from marl_envs.vector.process.shared_memory import FOLDER
from tests.faults.fakes import abort, counters, fail, hang_in_c, idle, logged, start_games
from tests.faults.processes import is_running, noted_pids, output_of, script, wait_until

STUCK_RUN = """
    def get_stuck():
        Path("stuck").touch()
        hang_in_c()

    games = {"build": partial(start_games, ".")}
    envs = counters(4, {1: {("step", 1): get_stuck}}, everywhere=games)
    envs.reset()
    envs.send(idle(envs))
    while not Path("stuck").exists():
        time.sleep(0.01)
    Path("maps").write_text(Path("/proc/self/maps").read_text())
    %s
"""


@pytest.mark.parametrize(
    "ending", ["envs.close(); os._exit(0)", "1 / 0", "abort()", "os.kill(os.getpid(), 9)"]
)
def test_no_descendant_survives_while_an_environment_is_stuck(ending, tmp_path):
    with script(tmp_path, STUCK_RUN % ending) as trainer:
        trainer.wait()
        pids = noted_pids(tmp_path)
        assert len(pids) == 4 * 2 + 2
        wait_until(lambda: not any(map(is_running, pids)))
    # Even during the run its memory has no name, so there is nothing to leave behind.
    shared = [line for line in (tmp_path / "maps").read_text().splitlines() if FOLDER in line]
    assert shared
    assert all(line.endswith("(deleted)") for line in shared)


def test_a_crashed_workers_games_are_ended_before_it_is_replaced(tmp_path):
    cues = {"build": partial(start_games, tmp_path), ("step", 1): abort}
    with counters(1, {0: cues}, max_restarts=1) as envs:
        old = noted_pids(tmp_path)
        envs.reset()
        assert envs.step(idle(envs)).aborted.all()
        assert not any(map(is_running, old))
    assert not any(map(is_running, noted_pids(tmp_path)))


@pytest.mark.parametrize("backend", ["serial", "process"])
def test_ctrl_c_is_one_interrupt_and_every_environment_is_closed_once(backend, tmp_path):
    code = f"""
        cues = {{1: {{("step", 1): lambda: (Path("stuck").touch(), hang())}}}}
        envs = counters(4, cues, log="log", backend={backend!r})
        envs.reset()
        envs.step(idle(envs))
    """
    with script(tmp_path, code) as trainer:
        wait_until((tmp_path / "stuck").exists)
        os.killpg(trainer.pid, signal.SIGINT)
        _, errors = trainer.communicate()
    assert errors.count("Traceback") == errors.count("KeyboardInterrupt") == 1
    assert logged(tmp_path / "log", "close") == [0, 1, 2, 3]


@pytest.mark.parametrize("backend", ["serial", "process"])
def test_after_ctrl_c_a_reset_goes_on_and_the_late_reply_is_dropped(backend, tmp_path):
    code = f"""
        interrupt = partial(os.kill, os.getpid(), 2)
        cues = {{1: {{("step", 1): lambda: (interrupt(), time.sleep(0.5))}}}}
        envs = counters(4, cues, backend={backend!r})
        envs.reset()
        for _ in range(2):
            try:
                envs.step(idle(envs))
            except (KeyboardInterrupt, RuntimeError) as error:
                print(repr(error))
        print(envs.reset().info, envs.step(idle(envs)).info)
    """
    interrupt, refusal, infos = output_of(tmp_path, code).splitlines()
    assert interrupt == "KeyboardInterrupt()"
    assert "reset all environments" in refusal
    assert infos == f"{[{}] * 4} {[{'t': 1}] * 4}"


def test_close_returns_although_simulators_raise_or_hang_in_theirs(tmp_path):
    envs = counters(4, {0: {"close": fail}, 3: {"close": hang_in_c}}, log=tmp_path / "log")
    pids = envs.call("run", os.getpid)
    envs.close()
    assert logged(tmp_path / "log", "close") == [0, 1, 2, 3]
    assert not any(map(is_running, pids))


def test_a_dropped_batch_releases_its_processes_and_descriptors():
    gc.collect()
    this = psutil.Process()
    n_fds, older = this.num_fds(), set(this.children())  # Those of other tests may yet end.
    envs = counters(2)
    envs.reset()
    assert len(set(this.children()) - older) == 2
    del envs
    assert (this.num_fds(), set(this.children()) - older) == (n_fds, set())


def test_a_simulator_may_start_a_multiprocessing_child():
    def start_child():
        child = multiprocessing.Process(target=time.sleep, args=(600,))
        child.start()
        return child.pid

    with counters(2) as envs:
        pids = envs.call("run", start_child)
        assert all(map(is_running, pids))
    assert not any(map(is_running, pids))


def test_workers_outlive_the_thread_that_started_them():
    made = []
    thread = threading.Thread(target=lambda: made.append(counters(2)))
    thread.start()
    thread.join()
    with made[0] as envs:
        assert envs.reset().obs[:, 0, 0].tolist() == [0, 1]


def test_a_forked_child_that_exits_leaves_the_workers_alone(tmp_path):
    code = """
        envs = counters(2)
        if os.fork() == 0:
            sys.exit()
        os.wait()
        print(envs.get_attr("tag"))
    """
    assert output_of(tmp_path, code) == "[0, 1]\n"


def test_close_waits_for_many_slow_simulators_and_frees_the_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(transport, "CLOSE_SECONDS", 2)
    gc.collect()
    n_mapped = Path("/proc/self/maps").read_text().count(FOLDER)
    slow = {"close": partial(time.sleep, 0.5)}
    with counters(8, everywhere=slow, n_workers=1, log=tmp_path / "log") as envs:
        envs.reset()
    assert logged(tmp_path / "log", "close") == list(range(8))
    assert Path("/proc/self/maps").read_text().count(FOLDER) == n_mapped
