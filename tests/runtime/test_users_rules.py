"""A rule that a user wrote gives the right result, or an exception that names it and the cause.

PYTEST_DONT_REWRITE, since rules here have asserts of their own.
"""

import os
import re
import runpy
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import cloudpickle
import gymnasium as gym
import numba
import numpy as np
import pytest

from gym_switchmaze import Settings
from gym_switchmaze.rules import Array, LanesLast, PerLane, Scratch, rule
from gym_switchmaze.runtime import compiler
from switchmaze_agents import AGENTS, REACTIONS, Agent, RandomAgent, Reaction, train, train_many
from switchmaze_agents.training import block
from switchmaze_detectors import DETECTORS, Detector, Oracle

MAZE = {"layouts": [["S..", "..G"], ["S#.", "..G"]], "clock": "steps", "switch_at": [100]}
SPACES = gym.spaces.Box(0, 1, (8,)), gym.spaces.Discrete(4)


def plain(agent, detectors=(), reaction=None, **keywords):
    env = gym.make("SwitchMaze-v0", **MAZE | keywords)
    return train(env, agent, detectors, steps=200, seed=0, reaction=reaction)


def compiled(agent, detectors=(), reaction=None, **keywords):
    """Seed 0, in a lane that another run has used."""
    maze, seeds = Settings.of(**MAZE | keywords), range(41, -1, -1)
    return train_many(maze, agent, detectors, seeds=seeds, steps=200, reaction=reaction, jobs=1)[-1]


@pytest.fixture(params=["plain", "compiled", "interpreted"])
def loop(request, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", request.param == "interpreted")
    return plain if request.param == "plain" else compiled


def wanderer():
    return RandomAgent(*SPACES, seed=0)


def mine(allocate, **labels):
    members = {"allocate": lambda self, lanes, weight_count: allocate(lanes), **labels}
    return type("Mine", (Detector,), members)()


def my_agent(allocate, spaces=SPACES, **labels):
    members = {"allocate": lambda self, lanes: allocate(lanes), **labels}
    return type("MyAgent", (Agent,), members)(*spaces, seed=0)


def integers(*shape):
    return np.zeros(shape, np.int64)


def test_postponed_annotations_change_nothing(tmp_path):
    page = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text("utf-8")
    example = re.findall("^```python\n(.*?)^```", page, re.S | re.M)[0]
    alarms = []
    for first_line in ("", "from __future__ import annotations\n"):
        (tmp_path / "page.py").write_text(first_line + example)
        detector = runpy.run_path(str(tmp_path / "page.py"))["Drought"](patience=9)
        alarms.append(compiled(wanderer(), [detector]).alarms[detector.label].steps.tolist())
    alone = plain(wanderer(), [detector]).alarms[detector.label].steps.tolist()
    assert alarms == [alone, alone] and alone


@pytest.mark.parametrize("hint", [str, list[int], dict, "str", float | None])
def test_a_field_of_another_type_is_refused_when_defined(hint):
    with pytest.raises(TypeError, match=r"State\.title is annotated"):
        rule(NamedTuple("State", [("title", hint)]))


def test_what_else_is_refused_when_defined():
    with pytest.raises(TypeError, match=r"State has an annotation .*'Lanes' is not defined"):
        rule(NamedTuple("State", [("count", "Lanes")]))  # noqa: F821
    with pytest.raises(TypeError, match="marks a NamedTuple class or a function"):
        rule(dataclass(type("State", (), {})))


@rule
class Counter(NamedTuple):
    period: int
    table: np.ndarray
    count: PerLane

    def update(self, steps):
        for lane in range(steps.active[0]):
            self.count[lane] += self.table[0]
            if self.count[lane] % self.period == 0:
                steps.raise_alarm(lane, 1)


def test_a_shared_table_may_be_read(loop):
    detector = mine(lambda lanes: Counter(70, np.ones(3, np.int64), integers(lanes)))
    assert loop(wanderer(), [detector]).alarms["Mine"].steps.tolist() == [70, 140]


@pytest.mark.parametrize(
    ("allocate", "message"),
    [
        (lambda n: Counter("9", integers(1), integers(n)), r"Counter\.period must be a number"),
        (lambda n: Counter(2**70, integers(1), integers(n)), r"Counter\.period must be a number"),
        (lambda n: Counter(9, [1], integers(n)), r"Counter\.table must be a NumPy array"),
        (lambda n: Counter(9, np.array(["a"]), integers(n)), r"Counter\.table .* of numbers"),
        (lambda n: Counter(9, integers(n), integers(n)), r"Counter\.table .* annotate it PerLane"),
        (lambda n: Counter(9, integers(1), integers(1)), r"Counter\.count is PerLane"),
        (lambda n: Counter(9, integers(1), integers(3, n)), r"Counter\.count .* first axis"),
        (lambda n: Counter(9, integers(1), 0), r"Counter\.count must be a NumPy array"),
        (lambda n: {"count": integers(n)}, "must return a NamedTuple marked @rule"),
    ],
)
def test_a_state_that_belies_its_annotations(loop, allocate, message):
    with pytest.raises((TypeError, ValueError), match=message):
        loop(wanderer(), [mine(allocate)])


def detector_with(update, hint=PerLane, **labels):
    """Its one field, `seen`, has 4 entries: for each lane if it is PerLane."""
    kind = NamedTuple("MyState", [("seen", hint)])  # noqa: UP014
    kind.update = update
    rule(kind)
    return mine(lambda lanes: kind(integers(*[lanes][: hint is PerLane], 4)), **labels)


def counts(self, steps):
    self.seen[0] += 1


def test_writing_to_a_shared_array_names_it(loop):
    for hint in (Array, Any):
        with pytest.raises((TypeError, ValueError), match=r"MyState\.update.*All runs share seen"):
            loop(wanderer(), [detector_with(counts, hint)])
    assert loop(wanderer(), [detector_with(counts, Scratch)]).steps == 200


def past_the_end(self, steps):
    self.seen[0, steps.time[0] ** 4] = 1


def alarms_in_no_lane(self, steps):
    steps.raise_alarm(10**9, 1)


def counts_symbols(self, steps):
    self.seen[0, steps.obs[0]] += 1


@pytest.mark.parametrize("update", [past_the_end, alarms_in_no_lane])
def test_an_index_out_of_bounds(loop, update):
    with pytest.raises(IndexError, match=r"rule MyState\.update of Mine: .*out of bounds"):
        loop(wanderer(), [Oracle(), detector_with(update), Oracle()])


def test_a_hashed_symbol_as_an_index():
    with pytest.raises(IndexError, match=r"MyState\.update"):
        plain(wanderer(), [detector_with(counts_symbols, uses_symbols=True)], observation="grid")


def reads_weights(self, steps):
    self.seen[0, 0] = steps.weights[0, 0]


def peeks(self, steps):
    self.seen[0, 0] = steps.switched[0]


def meddles(self, steps):
    steps.reward[0] = 1


def returns(self, steps):
    return steps.reward[0] > 0


def helper():
    return 1


def calls_unmarked(self, steps):
    self.seen[0, 0] = helper()


def misspells(self, steps):
    self.seem[0, 0] = 1


@pytest.mark.parametrize(
    ("update", "message"),
    [
        (counts_symbols, "uses steps.obs, but it needs `uses_symbols = True`"),
        (reads_weights, "uses steps.weights, but it needs `uses_weights = True`"),
        (peeks, "ground truth"),
        (meddles, "may write only to alarm"),
        (returns, "returned a value"),
        (misspells, "seem"),
    ],
)
def test_a_mistake_names_the_rule_and_the_cause(loop, update, message):
    with pytest.raises(Exception, match=rf"rule MyState\.update of Mine.*{re.escape(message)}"):
        loop(wanderer(), [detector_with(update)])


def test_code_that_cannot_compile_is_quoted():
    with pytest.raises(TypeError, match=r'"self.seen\[0, 0\] = helper\(\)": mark .* with @rule'):
        plain(wanderer(), [detector_with(calls_unmarked)])


def asserts(self, steps):
    assert steps.time[0] < 50, "too late"


def asserts_silently(self, steps):
    assert steps.time[0] < 50


def raises_with_a_value(self, steps):
    if steps.time[0] == 50:
        raise KeyError(f"step {steps.time[0]}")


@pytest.mark.parametrize(
    ("update", "kind", "message"),
    [
        (asserts, AssertionError, "too late"),
        (asserts_silently, AssertionError, ""),
        (raises_with_a_value, KeyError, "step 50"),
    ],
)
def test_exceptions_reach_the_caller(loop, update, kind, message):
    with pytest.raises(kind, match=rf"MyState\.update of Mine: {message}"):
        loop(wanderer(), [detector_with(update)])


def allocates(self, steps):
    for lane in range(steps.active[0]):
        self.seen[lane, steps.time[lane] % 4] = steps.time[lane]
        if np.sort(self.seen[lane] * 2).sum() == 2 * (7 + 8 + 9 + 10):
            steps.alarm[lane] = 3


def test_a_users_rule_may_allocate_and_set_its_alarm_directly(loop):
    alarms = loop(wanderer(), [detector_with(allocates)]).alarms["Mine"]
    assert (alarms.steps.tolist(), alarms.onsets.tolist()) == ([10], [8])


@rule
class Scripted(NamedTuple):
    offset: int
    stream: PerLane
    total: LanesLast

    def act(self, steps):
        for lane in range(steps.active[0]):
            steps.action[lane] = (steps.obs[lane] + steps.time[lane] // 3) % 4 + self.offset

    def learn(self, steps):
        for index in range(steps.ended_count[0]):
            lane = steps.ended[index]
            self.total[0, lane] += steps.episode_length(lane) + steps.next_obs[lane]

    def forget(self, steps):
        pass


def scripted(offset=0):
    def allocate(lanes):
        total = np.zeros((2, lanes))
        return Scripted(offset, integers(lanes), total), total

    return my_agent(allocate, weight_shape=(2,))


@pytest.mark.parametrize("offset", [4, -9, 2**40])
def test_an_action_out_of_range(loop, offset):
    with pytest.raises(ValueError, match=rf"MyAgent chose the action {offset + 3}"):
        loop(scripted(offset))


def test_an_agent_sees_the_same_symbols_and_clock_in_both_loops():
    agent, maze = scripted(), Settings.of(**MAZE)
    (history,) = train_many(maze, agent, seeds=[0], steps=200, keep_weights=True)
    alone = plain(agent)
    assert alone.episode_ends.tolist() == history.episode_ends.tolist()
    assert agent.weights[0] == history.weights[0] > alone.episode_ends[-1]


def test_weights_that_are_a_copy(loop):
    def allocate(lanes):
        return Scripted(0, integers(lanes), np.zeros((2, lanes))), np.zeros((2, lanes))

    with pytest.raises(TypeError, match="must be a view"):
        loop(my_agent(allocate, weight_shape=(2,)))


@rule
class Capping(NamedTuple):
    origin: Array

    def watch(self, steps):
        for lane in range(steps.active[0]):
            if steps.weights[0, lane] > 1000:
                steps.ask_to_rewrite(lane)

    def replace(self, steps):
        for lane in range(steps.active[0]):
            if steps.rewrite[lane]:
                steps.weights[0, lane] = -1e9


class Cap(Reaction):
    def allocate(self, lanes, weight_count):
        return Capping(np.zeros(weight_count))


def test_a_reaction_that_watches_the_weights():
    with pytest.raises(TypeError, match=r"Capping\.watch of Cap.*uses_weights"):
        plain(scripted(), reaction=Cap())
    agent = scripted()
    plain(agent, reaction=type("Cap", (Cap,), {"uses_weights": True})())
    assert agent.weights[0] < 0


def test_a_rule_sent_by_value_runs_in_another_process():
    @rule
    def is_due(time):
        return time == 3

    def update(self, steps):
        if is_due(steps.time[0]):
            steps.raise_alarm(0, 1)

    program = (
        "import pickle, sys; detector = pickle.load(sys.stdin.buffer); "
        "print([detector.update((0, 0, 0.0, 0, False, False)) for _ in range(3)])"
    )
    cloudpickle.register_pickle_by_value(sys.modules[__name__])
    sent = cloudpickle.dumps(detector_with(update))
    cloudpickle.unregister_pickle_by_value(sys.modules[__name__])
    printed = subprocess.check_output([sys.executable, "-c", program], input=sent)
    assert printed.split() == [b"[False,", b"False,", b"True]"]


def test_the_switch_lets_a_debugger_into_a_rule():
    program = """
import pdb, gymnasium as gym
from switchmaze_agents import RandomAgent
agent = RandomAgent(gym.spaces.Discrete(2), gym.spaces.Discrete(4))
pdb.runcall(agent.act, 0)
"""
    commands = "import switchmaze_agents.random_agent as a\nb a.RandomState.act\nc\n"
    commands += "p self.actions\nc\n"
    done = subprocess.run(
        [sys.executable, "-c", program],
        input=commands,
        capture_output=True,
        text=True,
        env=os.environ | {"NUMBA_DISABLE_JIT": "1"},
    )
    assert "(Pdb) 4" in done.stdout, done.stdout + done.stderr


def everything(kind, reaction=None, detectors=()):
    maze = Settings.of(layouts=MAZE["layouts"], switch_every=40, slip=0.05, sensor_noise=0.01)
    histories = train_many(
        maze, kind(*SPACES), [each() for each in detectors], seeds=[0, 1], steps=1200,
        reaction=reaction and reaction(), jobs=1, keep_weights=True,
    )  # fmt: skip
    return [(each.episode_ends, each.weights, each.alarms, each.switches) for each in histories]


@pytest.mark.parametrize(
    "parts",
    [
        *((kind,) for kind in AGENTS.values()),
        *((AGENTS["sga"], reaction, DETECTORS.values()) for reaction in REACTIONS.values()),
    ],
)
def test_built_in_rules_pass_as_users_rules_and_agree_interpreted(parts, monkeypatch):
    """Python checks every index, so this also shows that the unchecked rules stay in bounds."""
    expected = everything(*parts)
    monkeypatch.setattr(block, "LANES", 2)
    monkeypatch.setattr(numba.config, "DISABLE_JIT", True)
    monkeypatch.setattr(compiler, "is_ours", lambda code: False)
    np.testing.assert_equal(everything(*parts), expected)
