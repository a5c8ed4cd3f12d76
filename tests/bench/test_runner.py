import errno
import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pandas as pd
import psutil
import pytest

import switchmaze_bench
from gym_switchmaze import Settings
from switchmaze_agents import SGA, DynaQ, train, train_many
from switchmaze_bench import Results, run
from switchmaze_bench.results.folder import claim, write_table
from switchmaze_detectors import StepAngle, score

PARTS = """
import os, pathlib, time
from numpy import random

class Always:
    def update(self, transition, weights):
        return True

class Coin:
    def __init__(self, chance=0.5):
        self.chance = chance

    def update(self, transition, weights):
        return random.random() < self.chance

class Fragile(Coin):
    \"""Notes each run that it starts. Files beside it make the run with seed 2 fail or hang.\"""

    def __init__(self, seed):
        self.seed, self.chance, self.started = seed, 0.01, False

    def update(self, transition, weights):
        if not self.started:
            self.started, here = True, pathlib.Path(__file__).parent
            with open(here / "started", "a") as log:
                log.write(f"{self.seed} ")
            if self.seed == 2 and (here / "fail").exists():
                raise RuntimeError("no luck")
            if self.seed == 2 and (here / "die").exists():
                os._exit(3)
            if self.seed == 2 and (here / "hang").exists():
                (here / "hang").write_text(str(os.getpid()))
                time.sleep(60)
        return super().update(transition, weights)
"""
EXPERIMENT = """
runs = 4
steps = 4000
horizon = 800
detectors = ["step-angle", "parts:Fragile"]

[[scenarios]]
name = "blocking"
switch_at = [3000]
"""
SMALLER = EXPERIMENT.replace("runs = 4", "runs = 1").replace('"step-angle", ', "")


def write_experiment(folder):
    (folder / "parts.py").write_text(PARTS)
    (folder / "e.toml").write_text(EXPERIMENT)
    return folder / "e.toml"


def tables_in(folder):
    return {path.name: path.read_text() for path in folder.glob("*.csv")}


def started(folder):
    log = folder / "started"
    return {*map(int, log.read_text().split())} if log.exists() else set()


@pytest.fixture
def file(tmp_path):
    return write_experiment(tmp_path)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reference")
    run(write_experiment(folder), folder / "out", jobs=1)
    return folder / "out"


def test_the_folder_has_the_documented_columns(reference):
    keys = "scenario agent detector reaction"
    for name, columns in {
        "runs": f"{keys} seed steps false_alarms quiet_steps excess_steps",
        "switches": f"{keys} seed switch delay floor",
        "summary": f"{keys} runs detection_rate delay_mean delay_median "
        "false_per_test false_per_10k",
    }.items():
        table = pd.read_csv(reference / f"{name}.csv")
        assert {*columns.split()} <= {*table} and len(table) == (2 if name == "summary" else 8)
    manifest = json.loads((reference / "manifest.json").read_text())
    assert manifest["format"] == 2 and "numba" in manifest["versions"]
    assert not (reference / "unfinished").exists()


@pytest.mark.usefixtures("plain_loop")
def test_the_summary_equals_train_and_score(reference):
    env = gym.make("SwitchMaze-v0", scenario="blocking", switch_at=[3000])
    agents = [SGA(env.observation_space, env.action_space, seed=seed) for seed in range(4)]
    runs = [train(env, each, [StepAngle()], steps=4000, seed=each.seed) for each in agents]
    pd.testing.assert_frame_equal(Results.load(reference).summary[:1], score(runs, horizon=800))


def test_two_workers_give_the_same_files(reference, file, switchmaze):
    assert "step-angle" in switchmaze("run", file, "--out", "out", "--jobs", 2)
    assert tables_in(file.parent / "out") == tables_in(reference)


def test_a_dask_cluster_grows_the_same_files(reference, file):
    from distributed import LocalCluster

    with LocalCluster(
        n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        for text in (SMALLER, EXPERIMENT):
            file.write_text(text)
            run(file, file.parent / "out", scheduler=cluster.scheduler_address)
        assert cluster.scheduler.n_tasks >= 5
    assert tables_in(file.parent / "out") == tables_in(reference)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(
    ("name", "growing"), [("SIGKILL", False), ("SIGINT", False), ("SIGKILL", True)]
)
def test_a_killed_run_resumes(reference, file, name, growing):
    folder = file.parent
    if growing:
        (folder / "smaller.toml").write_text(SMALLER)
        run(folder / "smaller.toml", folder / "out", jobs=1)
        before = tables_in(folder / "out")
    (folder / "hang").touch()
    command = [sys.executable, "-m", "switchmaze_bench", "run", file, "--out", "out", "--jobs", "1"]
    # A shell that runs the tests in the background has them ignore Ctrl-C.
    heed = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    with subprocess.Popen(command, cwd=folder, preexec_fn=heed) as process:
        while not (folder / "hang").read_text() and process.poll() is None:
            time.sleep(0.05)
        with pytest.raises(ValueError, match="another command is writing"):
            run(file, folder / "out")
        process.send_signal(getattr(signal, name))
    assert process.returncode != 0
    with suppress(psutil.NoSuchProcess):
        worker = psutil.Process(int((folder / "hang").read_text()))
        while worker.status() != psutil.STATUS_ZOMBIE:  # it would sleep for a minute
            assert time.time() - worker.create_time() < 50
            time.sleep(0.05)
    if growing:
        assert len(run(folder / "smaller.toml", folder / "out").runs) == 1
        assert tables_in(folder / "out") == before
    else:
        with pytest.raises(ValueError, match="unfinished"):
            Results.load(folder / "out")
    for marker in ("hang", "started"):
        (folder / marker).unlink()
    run(file, folder / "out", jobs=1)
    assert started(folder) == {2, 3} and tables_in(folder / "out") == tables_in(reference)


@pytest.mark.parametrize("room", [5, 8, 12])
def test_a_full_disk_loses_no_finished_run(reference, file, full_disk, room):
    with full_disk(room):
        run(file, file.parent / "out", jobs=1)
    (file.parent / "started").unlink()
    run(file, file.parent / "out", jobs=1)
    assert 0 not in started(file.parent)
    assert tables_in(file.parent / "out") == tables_in(reference)


def test_a_failing_run_is_reported_and_retried(reference, file, switchmaze):
    (file.parent / "fail").touch()
    assert "seed 2: RuntimeError: no luck" in switchmaze(
        "run", file, "--out", "out", "--jobs", 1, code=1
    )
    assert Results.load(file.parent / "out").summary["runs"].tolist() == [4, 3]
    for marker in ("fail", "started"):
        (file.parent / marker).unlink()
    assert run(file, file.parent / "out", jobs=1).failures.empty
    assert started(file.parent) == {2} and tables_in(file.parent / "out") == tables_in(reference)


def test_every_run_failing_is_still_reported():
    scenario = {"name": "paper-1", "step_reward": 1e300}
    agent = {"name": "sga", "alpha": 1e300}
    results = run({"runs": 2, "steps": 50, "scenarios": [scenario], "agents": [agent]})
    assert results.failures["seed"].tolist() == [0, 1] and results.summary.empty


def test_other_settings_and_other_files_are_refused(reference, file):
    before = tables_in(reference)
    file.write_text(EXPERIMENT.replace("3000", "2000"))
    with pytest.raises(ValueError, match=r"other settings \(scenarios.0.switch_at.0 is 3000"):
        run(file, reference)
    with pytest.raises(ValueError, match="holds other files"):
        run(file, file.parent)
    with pytest.raises(ValueError, match="of the kind experiment"), claim(reference, "other", {}):
        pass
    assert tables_in(reference) == before


@pytest.mark.parametrize("control", [True, False])
def test_detectors_at_chance_are_exposed_and_rank_last(file, monkeypatch, control):
    monkeypatch.chdir(file.parent)
    detectors = ["parts:Always", "parts:Coin", "episode-angle", "auto"]
    scenario = {"name": "blocking", "switch_at": [8000], "steps": 9000}
    experiment = {"runs": 5, "scenarios": [scenario], "detectors": detectors, "control": control}
    results = run(experiment, jobs=1)
    board = results.leaderboard
    assert board["detector"].tolist() == detectors[::-1]
    assert board["beats_chance"].tolist() == [True, False, False, False]
    assert board["detection_rate"].tolist()[2:] == [1, 1]
    assert results.control_runs.empty != control
    if control:
        assert board["control_detection_rate"].tolist()[2:] == [1, 1]
        assert board["control_false_per_10k"].iloc[-1] == 10_000


def test_calibration_picks_the_quickest_setting_within_the_budget():
    detector = {"name": "step-angle", "level": [0.5, 0.99, 0.9999999]}
    results = run(
        {"runs": 8, "episodes": 1510, "detectors": [detector], "false_alarm_budget": [1, 10, 1000]}
    )
    levels = ["0.9999999", "0.99", "0.5"]
    assert results.calibrated["detector"].tolist() == [f"step-angle(level={x})" for x in levels]
    assert (results.calibrated["false_per_10k"] < results.calibrated["budget"]).all()


def test_reactions_are_compared_on_shared_seeds():
    experiment = {"runs": 6, "steps": 3000, "scenarios": "blocking", "detectors": "oracle"}
    results = run(experiment | {"agents": "dyna-q", "reactions": ["none", "reset"]})
    excess = results.runs.pivot(index="seed", columns="reaction", values="excess_steps")
    (row,) = results.comparisons.itertuples()
    assert (row.reaction, row.versus, row.pairs) == ("reset", "none", 6)
    assert row.difference == pytest.approx((excess["reset"] - excess["none"]).mean())


def test_no_detectors_only_trains(tmp_path):
    results = run({"runs": 3, "episodes": 4, "detectors": []}, tmp_path)
    assert results.runs["episodes"].tolist() == [4, 4, 4] and results.control_runs.empty
    assert switchmaze_bench.report(tmp_path).exists()


def test_sb3_and_river_need_no_setting():
    agent = {"name": "a2c", "n_envs": 2}
    detectors = [{"name": "river:PageHinkley", "signal": "reward", "threshold": 5}, "oracle"]
    scenario = {"name": "blocking", "switch_at": [200]}
    experiment = {"runs": 1, "steps": 400, "agents": [agent], "scenarios": [scenario]}
    results = run(experiment | {"detectors": detectors}, jobs=1)
    assert results.failures.empty and results.switches["step"].tolist() == [200, 200]


def test_text_stays_text_in_spreadsheets(tmp_path):
    write_table(tmp_path / "t.csv", pd.DataFrame({"name": ["=1+1", "a"], "value": [-1, 2]}))
    assert (tmp_path / "t.csv").read_text() == "name,value\n'=1+1,-1\na,2\n"


def test_a_run_that_kills_its_worker_is_a_failure(file, switchmaze):
    (file.parent / "die").touch()
    assert "seed 2: the run killed" in switchmaze("run", file, "--out", "out", "--jobs", 1, code=1)
    assert Results.load(file.parent / "out").summary["runs"].tolist() == [4, 3]


def test_a_cluster_of_one_thread_does_the_work_and_survives_a_death(file):
    from dask import config
    from distributed import LocalCluster

    (file.parent / "die").touch()  # which would end these tests, were it run here
    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with (
        config.set({"distributed.scheduler.allowed-failures": 0}),
        LocalCluster(n_workers=0, **options) as cluster,
    ):
        threading.Timer(0.5, cluster.scale, [1]).start()
        results = run(file, scheduler=cluster.scheduler_address)
    assert results.failures["seed"].tolist() == [2] and results.summary["runs"].tolist() == [4, 3]


def test_a_slow_compiled_agent_can_be_stopped():
    agent = DynaQ(gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4), planning_steps=10**6)
    stop = threading.Event()
    threading.Timer(0.3, stop.set).start()
    with pytest.raises(InterruptedError):  # 20,000 of these steps would take an hour
        train_many(Settings.of(), agent, seeds=range(10), steps=10**9, stop=stop)


def test_each_run_gets_its_own_writable_settings():
    class Counts:
        def __init__(self, table):
            self.table = table

        def update(self, transition, weights):
            self.table[0] += 1
            return self.table[0] == 1005

    detector = {"name": Counts, "table": np.zeros(200_000), "label": "counts"}
    experiment = {"runs": 3, "steps": 1010, "scenarios": "blocking", "detectors": [detector]}
    for jobs in (1, 2):
        assert run(experiment, jobs=jobs).switches["delay"].tolist() == [5, 5, 5]


def test_a_table_that_is_open_elsewhere_loses_nothing(reference, file, monkeypatch, capsys):
    real = type(file).replace

    def replace(path, target):
        if target.name == "runs.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        return real(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError, match=r"runs\.csv.* close it"):
        patch.setattr(type(file), "replace", replace)
        run(file, file.parent / "out", jobs=1)
    assert "The runs go on" in capsys.readouterr().err
    (file.parent / "started").unlink()
    run(file, file.parent / "out", jobs=1)
    assert not started(file.parent) and tables_in(file.parent / "out") == tables_in(reference)


def sb3(agent, **keys):
    scenario = {"name": "m", "layouts": [["S.G"], ["SG."]], "switch_at": [20]}
    return run(
        {"runs": 1, "agents": [agent], "scenarios": [scenario], "detectors": "step-angle"} | keys,
        jobs=1,
    )


def test_a_grid_of_sb3_settings_shares_nothing():
    agent = {"name": "a2c", "n_envs": 2, "policy_kwargs": {"net_arch": [4]}, "learning_rate": 0.02}
    together = sb3(agent | {"rms_prop_eps": [1e-5, 10.0]}, steps=600).runs["episodes"]
    alone = sb3(agent | {"rms_prop_eps": 10.0}, steps=600).runs["episodes"]
    assert together[1] == alone[0] != together[0]


def test_a_train_frequency_with_its_unit():
    assert sb3({"name": "dqn", "n_envs": 1, "train_freq": [[4, "step"]]}, steps=120).failures.empty


def test_an_sb3_schedule_is_the_same_in_the_control_or_refused():
    seen = []
    agent = {"name": "a2c", "n_envs": 1, "learning_rate": lambda left: seen.append(left) or 0.01}
    with pytest.raises(ValueError, match=r"learning_rate is a schedule.* `steps`"):
        sb3(agent, episodes=30)
    steps = sb3(agent, episodes=30, steps=10_000).runs["steps"][0]
    progress = [left for left in seen if left < 1]
    assert progress[: len(progress) // 2] == progress[len(progress) // 2 :]
    assert min(progress) == pytest.approx(1 - steps / 10_000, abs=1e-3)
