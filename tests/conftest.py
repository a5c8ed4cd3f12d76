import os
import subprocess
import sys

import pytest

os.environ["MPLBACKEND"] = "Agg"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests already run two at a time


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
