import copy
import pickle
import subprocess
import sys
import warnings

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.utils.env_checker import check_env
from hypothesis import given, settings
from hypothesis import strategies as st

from gym_switchmaze import SCENARIOS, Settings, Switch
from gym_switchmaze.changes import drift_layouts
from gym_switchmaze.generate import random_layout

UP, DOWN, LEFT, RIGHT = range(4)
OPEN, DETOUR = ["S.G", "..."], ["S#G", "..."]


def make(**keywords):
    return gym.make("SwitchMaze-v0", **keywords)


def rollout(env, steps, seed=None):
    """Every result of a fixed sequence of actions, as plain values."""
    obs, info = env.reset(seed=seed)
    seen = [(np.asarray(obs).tolist(), info)]
    for action in np.random.default_rng(0).integers(4, size=steps):
        obs, *rest = env.step(action)
        seen.append((np.asarray(obs).tolist(), *rest))
        if rest[1] or rest[2]:
            obs, info = env.reset()
            seen.append((np.asarray(obs).tolist(), info))
    return seen


@pytest.mark.parametrize("observation", ["local", "position", "grid"])
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_check_env_passes_without_warnings(scenario, observation):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        env = make(scenario=scenario, observation=observation, slip=0.1)
        check_env(env.unwrapped, skip_render_check=scenario != "paper-1")
    assert env.reset(seed=0)[0] in env.observation_space


@pytest.mark.parametrize(
    ("scenario", "paths"),
    [("paper-1", (14, 14)), ("paper-2", (14, 14)), ("blocking", (10, 16)), ("shortcut", (16, 10))],
)
def test_shortest_paths(scenario, paths):
    assert make(scenario=scenario).unwrapped.shortest_paths == paths


def test_a_small_env_imports_only_gymnasium_and_numpy():
    code = (
        "import sys, gymnasium; e = gymnasium.make('gym_switchmaze:SwitchMaze-v0'); e.reset(); "
        "e.step(0); print(sorted({'numba', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules)))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"


@pytest.mark.parametrize(
    ("index", "cell"),
    list(enumerate([(0, 0), (0, 1), (0, 2), (1, 0), (1, 2), (2, 0), (2, 1), (2, 2)])),
)
def test_each_neighbour_has_its_documented_index(index, cell):
    codes = np.zeros((4, 4), int)
    codes[1, 1], codes[3, 3], codes[cell] = 2, 3, 1
    assert make(layouts=[codes]).reset()[0].tolist() == [float(i == index) for i in range(8)]


def test_moves_and_rewards():
    env = make(
        layouts=[DETOUR], observation="position", goal_reward=8, step_reward=-1, bump_reward=-2
    )
    env.reset()
    results = [env.step(action)[:3] for action in (RIGHT, UP, DOWN, RIGHT, RIGHT, UP)]
    assert results == [
        (0, -3, False), (0, -3, False), (3, -1, False), (4, -1, False), (5, -1, False), (2, 7, True)
    ]  # fmt: skip


def test_grid_has_wall_agent_and_goal_planes():
    env = make(layouts=[DETOUR], observation="grid")
    env.reset()
    assert env.step(DOWN)[0].tolist() == [
        [[0, 1, 0], [0, 0, 0]], [[0, 0, 0], [1, 0, 0]], [[0, 0, 1], [0, 0, 0]]
    ]  # fmt: skip


def test_seeded_reset_rewinds_and_plain_reset_continues():
    keywords = {"switch_at": [2], "max_episode_steps": 20, "slip": 0.2, "sensor_noise": 0.1}
    env = make(**keywords)
    first = rollout(env, 100, seed=0)
    assert env.reset()[1]["layout"] == 1
    assert env.reset(seed=5, options={"keep_schedule": True})[1]["layout"] == 1
    assert rollout(env, 100, seed=0) == first == rollout(make(**keywords), 100, seed=0)
    assert rollout(env, 100, seed=1) != first


def test_an_episode_counts_when_a_reset_follows_a_step():
    env = make(switch_at=[2])
    seen = [env.reset(seed=0)[1]]
    for _ in range(3):
        env.step(UP)
        seen += [env.reset()[1], env.reset()[1]]
    assert [info["layout"] for info in seen] == [0, 0, 0, 1, 1, 1, 1]
    assert [info["switched"] for info in seen] == [False] * 3 + [True] + [False] * 3


def test_a_step_switch_adds_no_episode_end():
    env = make(clock="steps", switch_at=[1000], max_episode_steps=50)
    env.reset(seed=0)
    ends, switched = [], []
    for step in range(1, 1201):
        *_, truncated, info = env.step(UP)
        if truncated:
            ends.append(step)
            info = env.reset()[1]
        switched += [step] * info["switched"]
    assert (ends, switched) == (list(range(50, 1201, 50)), [1000])


def test_the_floor_is_the_first_step_whose_outcome_differs():
    env = make(layouts=[OPEN, DETOUR], clock="steps", switch_at=[1], observation="position")
    env.reset(seed=0)
    assert [env.step(action)[4]["switched"] for action in (UP, UP, UP)] == [False, True, False]
    assert env.unwrapped.switches == (Switch(1, 0, 1, 4, None),)
    env.step(RIGHT)
    assert env.unwrapped.switches == (Switch(1, 0, 1, 4, 3),)


def test_a_switch_waits_while_it_would_strand_the_agent():
    layouts = [["S...", ".G.."], ["S#.#", ".G#."]]  # (0, 1) becomes wall, (0, 2) is cut off
    env = make(layouts=layouts, clock="steps", switch_at=[1])
    env.reset(seed=0)
    switched = [env.step(action)[4]["switched"] for action in (RIGHT, RIGHT, LEFT, LEFT, UP)]
    assert switched == [False, False, False, False, True]


@pytest.mark.parametrize(("start_at", "layout"), [(0, 0), (9, 0), (10, 1), (25, 2), (10**12, 1)])
def test_start_at_resumes_the_schedule(start_at, layout):
    env = make(layouts=[OPEN, DETOUR, OPEN], switch_every=10, start_at=start_at)
    at_a_switch = start_at in (10, 10**12)
    truth = {"layout": layout, "phase": layout, "switched": at_a_switch, "is_success": False}
    assert env.reset(seed=0)[1] == truth
    assert env.unwrapped.clock == start_at


def test_a_random_schedule_has_its_rate_and_resumes():
    def steps_of_switches(start_at, steps):
        env = make(layouts=[OPEN, OPEN], clock="steps", switch_rate=0.05, start_at=start_at)
        env.reset(seed=3)
        for _ in range(steps):
            env.unwrapped.step(UP)
        return [start_at + switch.step for switch in env.unwrapped.switches]

    whole = steps_of_switches(0, 20_000)
    assert len(whole) == pytest.approx(1000, abs=100)
    assert steps_of_switches(15_000, 5000) == [step for step in whole if step > 15_000]


def test_noise_has_its_rates():
    room = ["G....", ".....", "..S..", ".....", "....."]
    env = make(layouts=[room], slip=0.2, sensor_noise=0.1)
    views, cells = [], []
    for episode in range(8000):
        env.reset(seed=0 if episode == 0 else None)
        views.append(env.step(UP)[0])
        cells.append(env.unwrapped.position)
    assert np.mean(views, axis=0) == pytest.approx([0.1] * 8, abs=0.015)
    assert np.abs(np.corrcoef(np.transpose(views)) - np.eye(8)).max() < 0.05
    shares = [cells.count(cell) / 8000 for cell in ((1, 2), (3, 2), (2, 1), (2, 3))]
    assert shares == pytest.approx([0.85, 0.05, 0.05, 0.05], abs=0.015)


def test_manual_switch():
    env = make(layouts=[OPEN, DETOUR, OPEN], switch_at=[])
    env.reset(seed=0)
    env.unwrapped.switch()
    assert env.step(RIGHT)[4] == {"layout": 1, "phase": 1, "switched": True, "is_success": False}
    env.unwrapped.switch(0)
    assert env.reset()[1]["layout"] == 0
    with pytest.raises(ValueError, match="layout must be a whole number from 0 to 2"):
        env.unwrapped.switch(3)


def test_reseeding_every_episode_warns_once():
    env = make()
    with pytest.warns(UserWarning, match="rewinds the schedule") as caught:
        for seed in range(20):
            env.reset(seed=seed)
            env.step(UP)
    assert len(caught) == 1


@pytest.mark.parametrize("observation", ["local", "grid"])
def test_a_kept_observation_is_unchanged(observation):
    env = make(observation=observation)
    kept, _ = env.reset(seed=0)
    original = kept.copy()
    env.step(UP)[0][:] = 7
    assert (kept == original).all() and (env.reset()[0] == original).all()


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_copies_keep_their_state(clone):
    env = make(clock="steps", switch_rate=0.02, slip=0.2, sensor_noise=0.1)
    rollout(env, 100, seed=0)
    assert rollout(clone(env), 200) == rollout(env, 200)


def test_the_spec_and_settings_rebuild_the_env():
    env = make(layouts=[OPEN, DETOUR], switch_every=3, slip=0.3)
    expected = rollout(env, 200, seed=0)
    assert rollout(gym.make(EnvSpec.from_json(env.spec.to_json())), 200, seed=0) == expected
    assert rollout(make(**env.unwrapped.settings.keywords()), 200, seed=0) == expected


@pytest.mark.parametrize("action", [99, -1, 1.5, float("nan"), "up", None, [1, 2]])
def test_bad_actions_are_named(action):
    env = make()
    env.reset()
    with pytest.raises(ValueError, match="0 \\(up\\)") as error:
        env.step(action)
    assert repr(action) in str(error.value) and env.unwrapped.steps == 0


@pytest.mark.parametrize("action", [1, np.int8(1), np.uint64(1), np.array(1)])
def test_integer_actions_of_any_type(action):
    env = make()
    env.reset()
    env.step(action)
    assert env.unwrapped.position == (1, 0)


def test_stepping_outside_an_episode_says_to_reset():
    env = make(layouts=[["SG"]])
    for _ in range(2):
        with pytest.raises(gym.error.ResetNeeded, match="reset"):
            env.step(RIGHT)
        env.reset()
        env.step(RIGHT)


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"slip": 2}, "slip must be a finite number from 0 to 1"),
        ({"goal_reward": float("nan")}, "goal_reward must be a finite"),
        ({"switch_at": [5, 3]}, "switch_at must be increasing"),
        ({"switch_at": [0]}, "switch_at must be a whole number of at least 1"),
        ({"switch_at": [5], "switch_every": 2}, "only one of"),
        ({"swich_at": [5]}, "unknown keyword 'swich_at'.*switch_at"),
        ({"clock": "days"}, "clock must be one of episodes, steps"),
        ({"scenario": "paper-3"}, "scenario must be one of paper-1"),
        ({"layouts": [OPEN, ["SG"]]}, "layout 1 is 1x2 but layout 0 is 2x3"),
        ({"layouts": [OPEN, ["S#G", ".#."]]}, "layout 1.*row 0, column 2"),
        ({"start": (0, 3)}, "start at row 0, column 3 is a wall"),
    ],
)
def test_bad_keywords_are_named(keywords, message):
    with pytest.raises(ValueError, match=message):
        make(**keywords)


def test_one_layout_inherits_no_schedule():
    assert Settings.of(layouts=[OPEN]).schedule.first_switch is None
    assert Settings.of(layouts=[OPEN, DETOUR]).schedule.first_switch == 1500


def test_rendering_marks_the_agent_and_the_change():
    env = make(layouts=[OPEN, DETOUR], switch_at=[1], render_mode="ansi")
    env.reset(seed=0)
    env.step(DOWN)
    assert env.render().splitlines()[:2] == ["S.G", "A.."]
    env.reset()
    assert env.render().splitlines()[:2] == ["A+G", "..."]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.integers(0, 10**6), st.sampled_from(["steps", "episodes"]), st.integers(1, 30))
def test_the_agent_is_never_stranded_and_switches_follow_the_schedule(seed, clock, period):
    layouts = drift_layouts(random_layout(5, obstacles=0.3, seed=seed), 9, seed)[::4]
    env = make(layouts=layouts, clock=clock, switch_every=period, slip=0.5, max_episode_steps=7)
    maze = env.unwrapped
    env.reset(seed=seed)
    for action in np.random.default_rng(seed).integers(4, size=300):
        if any(env.step(action)[2:4]):
            env.reset()
        assert maze.layout.distances[maze.position] > 0
    assert maze.switches or maze.clock < period
    for number, switch in enumerate(maze.switches, 1):
        assert switch.layout == number % 3
        if clock == "episodes":
            assert switch.episode == number * period
        else:
            assert switch.step >= number * period


@pytest.mark.parametrize("clock", ["episodes", "steps"])
@pytest.mark.parametrize("cut", range(1, 14))
def test_resuming_from_the_clock_loses_no_episode_or_switch(clock, cut):
    """One env goes on after a reset; the other is made anew at its clock."""

    def go(env, steps):
        switched = []
        for _ in range(steps):
            *_, truncated, info = env.step(UP)
            switched.append(info["switched"] or (truncated and env.reset()[1]["switched"]))
        return switched

    keywords = {"layouts": [OPEN, DETOUR], "clock": clock, "switch_every": 4}
    old = gym.make("SwitchMaze-v0", max_episode_steps=3, **keywords)
    old.reset(seed=0)
    go(old, cut - 1)
    old.step(UP)
    new = gym.make("SwitchMaze-v0", max_episode_steps=3, start_at=old.unwrapped.clock, **keywords)
    assert new.reset(seed=0)[1] == old.reset()[1]
    assert go(new, 30) == go(old, 30)


@pytest.mark.parametrize("name", ["slip", "switch_at", "layouts", "clock", "goal_reward"])
def test_a_keyword_cannot_be_assigned(name):
    env = gym.make("SwitchMaze-v0", slip=0.25)
    copies = gym.make_vec("SwitchMaze-v0", 2, vectorization_mode="sync")
    native = gym.make_vec("SwitchMaze-v0", 2)
    for assign in (
        lambda: setattr(env.unwrapped, name, 1),
        lambda: env.set_wrapper_attr(name, 1),
        lambda: copies.set_attr(name, 1),
        lambda: setattr(native, name, 1),
    ):
        with pytest.raises(AttributeError, match=f"cannot set '{name}'.* `phases`"):
            assign()
    assert (env.unwrapped.slip, env.unwrapped.switch_at) == (0.25, (1500,))


@pytest.mark.parametrize("kind", [TypeError, ValueError])
def test_an_unknown_keyword_is_what_libraries_expect(kind):
    with pytest.raises(kind, match="unexpected keyword argument 'from_pixels'"):
        gym.make("SwitchMaze-v0", from_pixels=False)


@pytest.mark.parametrize("observation", ["local", "grid"])
def test_noise_drawn_ahead_is_the_compiled_stream_across_seeds_and_copies(observation):
    keywords = {"slip": 0.2, "sensor_noise": 0.1, "observation": observation}
    keywords |= {"clock": "steps", "switch_every": 300}
    env = make(**keywords)
    vector = gym.make_vec("SwitchMaze-v0", 1, autoreset_mode="Disabled", **keywords)
    for seed in (3, 4, 4):
        assert (env.reset(seed=seed)[0] == vector.reset(seed=seed)[0]).all()
        for step, action in enumerate(np.random.default_rng(seed).integers(4, size=1200)):
            env = copy.deepcopy(env) if step == 600 else env
            obs, _, at_goal, *_ = env.step(action)
            assert (obs == vector.step([action])[0]).all()
            obs[...] = 7  # it is the caller's own
            if at_goal:
                assert (env.reset()[0] == vector.reset()[0]).all()
