import errno
import os
import random
import subprocess
import sys
from contextlib import contextmanager

import gymnasium as gym
import numpy as np
import pytest

from switchmaze_agents import train

os.environ["MPLBACKEND"] = "Agg"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run two at a time


@pytest.fixture(autouse=True)
def fixed_entropy(monkeypatch):
    """Unseeded generators differ from each other, but not from one run of a test to the next."""
    monkeypatch.setattr(np.random.bit_generator, "randbits", random.Random(0).getrandbits)
    np.random.seed(0)
    random.seed(0)


@pytest.fixture
def plain_loop(monkeypatch):
    """Keeps `train` from sprinting, for tests that compare it with the compiled loop."""
    monkeypatch.setattr("switchmaze_agents.training.sprints.can_sprint", lambda *_: False)


@pytest.fixture
def switchmaze(tmp_path):
    """Runs the command in the test's folder, and checks its exit code."""

    def command(*arguments, code=0):
        done = subprocess.run(
            [sys.executable, "-m", "switchmaze_bench", *map(str, arguments)],
            cwd=tmp_path,
            capture_output=True,
            text=True,
        )
        assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
        return done.stdout + done.stderr

    return command


@pytest.fixture
def go_on():
    """Trains stored parts, each of which was saved after 8,000 steps in the first layout."""

    def outcome(agent, detectors=(), reaction=None):
        env = gym.make("SwitchMaze-v0", scenario="blocking", start_at=900)
        history = train(env, agent, detectors, steps=2000, seed=1, reaction=reaction)
        ends = history.episode_ends
        alarms = {name: each.steps.tolist() for name, each in history.alarms.items()}
        return {"episodes": len(ends), "last": int(ends[-1])} | alarms

    return outcome


@pytest.fixture
def full_disk(monkeypatch):
    """A context in which the disk has room for so many writes, and whose code must run out."""

    @contextmanager
    def filling(room):
        writes = iter(range(room))

        def fsync(descriptor):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
            patch.setattr(os, "fsync", fsync)
            yield

    return filling
