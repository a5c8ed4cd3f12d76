"""The compile cache, on a copy of the package so that the real one is left alone."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest

import gym_switchmaze
from gym_switchmaze.rules import read_in_place, rule
from gym_switchmaze.runtime.compiler import Pinned, bind

CALLER = """
from gym_switchmaze.callee import amount
from gym_switchmaze.rules import rule

@rule
def total():
    return amount() + 1
"""
CALLEE = "from gym_switchmaze.rules import rule\n@rule\ndef amount():\n    return {}\n"
PROGRAM = """
from gym_switchmaze.caller import total
from gym_switchmaze.runtime.compiler import jit
print(jit(total)(), sum(jit(total).stats.cache_hits.values()))
"""


@pytest.fixture
def package(tmp_path):
    source, ignored = Path(gym_switchmaze.__file__).parent, shutil.ignore_patterns("__pycache__")
    package = shutil.copytree(source, tmp_path / "gym_switchmaze", ignore=ignored)
    (package / "caller.py").write_text(CALLER)
    (package / "callee.py").write_text(CALLEE.format(1))
    return package


def start(package, **variables):
    environment = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"} | variables
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.Popen(command, cwd=package.parent, env=environment, stdout=subprocess.PIPE)


def result(process):
    """The rule's value, and whether it came from the cache."""
    return tuple(map(int, process.communicate()[0].split()))


def test_a_shared_cold_cache_then_an_upgrade(package):
    assert [result(each)[0] for each in [start(package), start(package)]] == [2, 2]
    assert result(start(package)) == (2, 1)
    (package / "callee.py").write_text(CALLEE.format(41))
    assert result(start(package)) == (42, 0)


def test_it_runs_with_nowhere_to_cache(package):
    blocker = package / "__pycache__"
    blocker.touch()  # a file where each folder would go stops even root
    assert result(start(package, XDG_CACHE_HOME=str(blocker), HOME=str(blocker))) == (2, 0)


@rule
class Scale(NamedTuple):
    factor: float
    values: np.ndarray


@rule
class Adder(NamedTuple):
    sums: np.ndarray

    def factor(self, scale):  # also the name of a field of Scale
        for index in range(len(self.sums)):
            self.sums[index] += scale.factor * scale.values[index, 1]

    def twice(self, scale):
        self.factor(scale)
        self.factor(scale)


def test_a_rule_runs_the_same_interpreted_and_compiled():
    adder, scale = Adder(np.zeros(2)), Scale(0.5, np.array([[0.0, 1], [0, 3]]))
    adder.twice(scale)
    bind(Adder.twice, Pinned(adder), Pinned(scale))()
    assert adder.sums.tolist() == [2, 6]


@read_in_place
@rule
class Nested(NamedTuple):
    flag: bool
    adder: Adder
    scale: Scale

    def run(self, scale):
        self.adder.factor(self.scale)
        self.adder.sums[0] += scale.factor * self.flag


def test_a_state_read_in_place_finds_its_fields():
    scale = Scale(0.5, np.array([[0.0, 1], [0, 3]]))
    nested = Nested(True, Adder(np.zeros(2)), scale._replace(factor=2.0))
    bind(Nested.run, Pinned(nested), Pinned(scale))()
    assert nested.adder.sums.tolist() == [2.5, 6]
