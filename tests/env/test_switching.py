"""`Switching`, held against the same changes made by hand."""

import copy
import pickle
from typing import ClassVar

import gymnasium as gym
import mujoco
import numpy as np
import pytest
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env

from gym_switchmaze import Switching

if "Taxi-v4" not in gym.registry:
    pytest.skip("these use the toy text of Gymnasium 1.3", allow_module_level=True)

SWITCH = 30


def assign(**values):
    return lambda core: vars(core).update(values)


def tables_of(name, **keywords):
    twin = gym.make(name, **keywords).unwrapped
    return assign(P=twin.P, initial_state_distrib=twin.initial_state_distrib)


def scale(name, factor, rows=slice(None)):
    def change(core):
        getattr(core.model, name)[rows] *= factor
        mujoco.mj_setConst(core.model, mujoco.MjData(core.model))

    return change


def weaken_gravity(core):
    core.model.opt.gravity[2] = -5


RAINY = {"is_rainy": True}
HOLED = ["SFFF", "FFFF", "HHFH", "FFFG"]
#: The env, its keywords, the phase, the same by hand, and whether it waits for a reset.
BY_HAND = [
    ("CartPole-v1", {}, {"masscart": {"times": 2}}, assign(masscart=2.0, total_mass=2.1), False),
    ("CartPole-v1", {}, {"length": 1}, assign(length=1.0, polemass_length=0.1), False),
    (
        "CartPole-v1",
        {},
        {"masspole": 0.5},
        assign(masspole=0.5, total_mass=1.5, polemass_length=0.25),
        False,
    ),
    ("CartPole-v1", {}, {"masscart": 2, "total_mass": 5}, assign(total_mass=5.0), False),
    ("CartPole-v1", {}, assign(masscart=2.0), assign(total_mass=2.1), False),
    ("CartPole-v1", {}, {"sutton_barto_reward": True}, assign(_sutton_barto_reward=True), True),
    ("Acrobot-v1", {}, {"LINK_MASS_2": 2.0}, assign(LINK_MASS_2=2.0), False),
    ("Acrobot-v1", {}, {"AVAIL_TORQUE[0]": -2}, assign(AVAIL_TORQUE=[-2, 0, 1]), False),
    (
        "Pendulum-v1",
        {"g": 8.0},
        {"g": {"times": 0.5}, "max_torque": 1},
        assign(g=4, max_torque=1),
        False,
    ),
    ("MountainCar-v0", {}, {"force": 0.002}, assign(force=0.002), False),
    ("MountainCarContinuous-v0", {}, {"power": 0.003}, assign(power=0.003), False),
    (
        "FrozenLake-v1",
        {},
        {"is_slippery": False},
        tables_of("FrozenLake-v1", is_slippery=False),
        True,
    ),
    (
        "FrozenLake8x8-v1",
        {},
        {"success_rate": 0.9},
        tables_of("FrozenLake8x8-v1", success_rate=0.9),
        True,
    ),
    ("FrozenLake-v1", {}, {"desc": HOLED}, tables_of("FrozenLake-v1", desc=HOLED), False),
    ("CliffWalking-v1", {}, {"is_slippery": True}, tables_of("CliffWalkingSlippery-v1"), False),
    ("Taxi-v4", {}, RAINY, tables_of("Taxi-v4", **RAINY), True),
    (
        "Taxi-v4",
        RAINY,
        {"rainy_probability": 0.3},
        tables_of("Taxi-v4", **RAINY, rainy_probability=0.3),
        False,
    ),
    ("Blackjack-v1", {}, {"sab": False, "natural": True}, assign(sab=False, natural=True), False),
    ("SwitchBandit-v0", {}, {"chances": [0.1, 0.9]}, assign(chances=[0.1, 0.9]), False),
    ("Hopper-v5", {}, {"model.opt.gravity": [0, 0, -5]}, weaken_gravity, False),
    ("Hopper-v5", {}, {"model": {"opt": {"gravity": [0, 0, -5]}}}, weaken_gravity, False),
    ("Hopper-v5", {}, weaken_gravity, weaken_gravity, False),
    ("Hopper-v5", {}, {"healthy_reward": 3.0}, assign(_healthy_reward=3.0), True),
    ("Hopper-v5", {}, {"model.body.torso.mass": {"times": 2}}, scale("body_mass", 2, 1), False),
    ("HalfCheetah-v5", {}, {"model.body_mass": {"times": 1.3}}, scale("body_mass", 1.3), False),
    (
        "Walker2d-v5",
        {},
        {"model.geom_friction": {"times": 0.5}},
        scale("geom_friction", 0.5),
        False,
    ),
    ("Ant-v5", {}, {"model.actuator_gear": {"times": 0.7}}, scale("actuator_gear", 0.7), False),
]


def play(env, steps=SWITCH + 120, change=None, waits=False, seed=0):
    """All that the env gives under seeded actions; and the steps that preceded each switch."""
    env.action_space.seed(seed)
    seen, switches = [env.reset(seed=seed)[0]], []
    for step in range(steps):
        if change and step >= SWITCH and not waits:
            change = change(env.unwrapped)
        *outcome, info = env.step(env.action_space.sample())
        seen.append(outcome)
        switches += [step] * info.get("switched", 0)
        if outcome[2] or outcome[3]:
            if change and step + 1 >= SWITCH:
                change = change(env.unwrapped)
            obs, info = env.reset()
            seen.append(obs)
            switches += [step + 1] * info.get("switched", 0)
    return seen, switches


def switching(name, phase, env_keywords=(), **keywords):
    env = gym.make(name, max_episode_steps=41, **dict(env_keywords))
    return Switching(env, [{}, phase], **{"clock": "steps", "switch_at": [SWITCH]} | keywords)


@pytest.mark.parametrize(("name", "keywords", "phase", "by_hand", "waits"), BY_HAND)
def test_it_equals_the_change_made_by_hand(name, keywords, phase, by_hand, waits):
    env, plain = switching(name, phase, keywords), gym.make(name, max_episode_steps=41, **keywords)
    steps = 1500 if name.startswith("Blackjack") else 150
    unchanged = play(plain, steps)[0]
    seen, switches = play(env, steps)
    np.testing.assert_equal(seen, play(plain, steps, by_hand, waits)[0])
    assert repr(seen) != repr(unchanged)
    assert switches == [env.switches[0].step] and (waits or switches == [SWITCH])
    # A seeded reset brings the first phase back, and no other instance has been touched.
    np.testing.assert_equal(play(env, steps)[0], seen)
    np.testing.assert_equal(
        play(gym.make(name, max_episode_steps=41, **keywords), steps)[0], unchanged
    )


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("name", "phase"),
    [
        ("CartPole-v1", {"length": 1.0, "slip": 0.2, "sensor_noise": 0.1}),
        ("Pendulum-v1", {"g": 5.0, "sensor_noise": [0.5, 0.5, 0], "reward_scale": 2}),
        ("FrozenLake-v1", {"is_slippery": False, "action_map": [1, 0, 2, 3]}),
        ("Hopper-v5", {"model.body_mass": {"times": 2}}),
    ],
)
def test_it_is_a_good_citizen(name, phase):
    check_env(Switching(gym.make(name), [phase, {}], switch_every=2), skip_render_check=True)
    env = switching(name, phase)
    seen = play(env)[0]
    for twin in pickle.loads(pickle.dumps(env)), copy.deepcopy(env), gym.make(env.spec):
        np.testing.assert_equal(play(twin)[0], seen)
    twin = pickle.loads(pickle.dumps(env))
    assert (twin.phase, twin.clock) == (1, env.clock)
    if name == "Hopper-v5":
        np.testing.assert_equal(twin.unwrapped.model.body_mass, env.unwrapped.model.body_mass)


@pytest.mark.parametrize("kind", [gym.vector.SyncVectorEnv, gym.vector.AsyncVectorEnv])
def test_in_vector_envs(kind):
    envs = kind([lambda: switching("Pendulum-v1", {"g": 5.0}, switch_at=[2])] * 2)
    envs.reset(seed=0)
    infos = [envs.step(np.zeros((2, 1), np.float32))[4] for _ in range(3)]
    assert [info["switched"].tolist() for info in infos] == [[False] * 2] * 2 + [[True] * 2]
    assert envs.get_attr("g") == (5, 5)
    envs.close()


@pytest.mark.parametrize("clock", ["steps", "episodes"])
@pytest.mark.parametrize(
    "timing", [{"switch_at": [3, 4, 9]}, {"switch_every": 4}, {"switch_rate": 0.2}]
)
@pytest.mark.parametrize("start_at", [0, 4])
def test_the_schedule_is_the_maze_s(clock, timing, start_at):
    keywords = {"clock": clock, "start_at": start_at, **timing}
    phases, still = [{}, {}, {}], {"layouts": [["S..G"]], "max_episode_steps": 5}
    maze = gym.make("SwitchMaze-v0", phases=phases, **still, **keywords)
    wrapped = Switching(gym.make("SwitchMaze-v0", **still), phases, **keywords)
    assert play(wrapped)[1] == play(maze)[1] != []
    assert [each[:3] for each in wrapped.switches] == [each[:3] for each in maze.unwrapped.switches]
    assert wrapped.clock == maze.unwrapped.clock


def test_ramps():
    phase = {"masscart": 5, "reward_scale": 5, "kinematics_integrator": "semi"}
    env = switching("CartPole-v1", phase, switch_at=[1], ramp=4)
    env.reset(seed=0)
    core = env.unwrapped
    seen = [(env.step(0)[1], core.total_mass, core.kinematics_integrator) for _ in range(6)]
    assert seen == [(1, 1.1, "euler")] + [(x, x + 0.1, "semi") for x in (2, 3, 4, 5, 5)]
    resumed = switching("CartPole-v1", phase, switch_at=[1], ramp=4, start_at=3)
    resumed.reset(seed=0)
    assert [resumed.step(0)[1] for _ in range(3)] == [4, 5, 5]


def test_a_ramp_of_a_keyword_moves_at_resets():
    env = switching(
        "FrozenLake-v1",
        {"success_rate": 1.0},
        {"success_rate": 0.2},
        clock="episodes",
        switch_at=[1],
        ramp=4,
    )
    chances = []
    for seed in (0, *[None] * 5):
        env.reset(seed=seed)
        env.step(0)
        chances.append(env.unwrapped.P[0][0][1][0])
    assert chances == pytest.approx([0.2, 0.4, 0.6, 0.8, 1, 1])


class Echo(gym.Env):
    """Observes its action."""

    gains: ClassVar = {"left": [1.0]}

    def __init__(self, size=2):
        self.action_space = gym.spaces.Box(-1, 1, (size,))
        self.observation_space = gym.spaces.Box(-9, 9, (size,))

    def reset(self, *, seed=None, options=None):
        assert options is None
        return np.zeros(self.observation_space.shape, np.float32), {}

    def step(self, action):
        return np.float32(action) * self.gains["left"][0], 1.0, False, False, {}


def echoes(phase, steps=4000):
    env = Switching(Echo(3), [phase])
    env.reset(seed=0)
    return np.array([env.step([0.1, 0.2, 0.3])[0] for _ in range(steps)])


def test_the_changes_that_fit_any_env():
    assert echoes({"action_map": [1, 2, 0]}, 1)[0] == pytest.approx([0.3, 0.1, 0.2])
    assert echoes({"sensor_noise": [0, 0.5, 1]}).std(axis=0) == pytest.approx([0, 0.5, 1], abs=0.03)
    assert (echoes({"slip": 0.25})[:, 0] != np.float32(0.1)).mean() == pytest.approx(0.25, abs=0.02)
    assert echoes({"gains.left.0": 2}, 1)[0, 0] == pytest.approx(0.2)
    assert Echo.gains == {"left": [1.0]}
    lake = Switching(gym.make("FrozenLake-v1", is_slippery=False), [{"action_map": [2, 1, 0, 3]}])
    lake.reset(seed=0)
    assert lake.step(0)[0] == 1


def test_switching_by_hand_and_keeping_the_schedule():
    env = Switching(Echo(), [{}, {}, {"reward_scale": 3}])
    env.reset(seed=0)
    env.switch(2)
    assert env.step([0, 0])[1] == 3
    assert env.reset(seed=1, options={"keep_schedule": True})[1]["phase"] == 2
    assert env.reset(seed=1)[1]["phase"] == 0


def test_a_random_lake_keeps_its_map():
    env = switching("FrozenLake-v1", {"is_slippery": False}, {"map_name": None})
    before = env.unwrapped.desc.copy()
    play(env)
    assert (env.unwrapped.desc == before).all() and len(env.unwrapped.P[0][0]) == 1


@pytest.mark.parametrize(
    ("name", "phase", "message"),
    [
        ("CartPole-v1", {"mascart": 2}, r"phases\[1\].*mascart.*Did you mean masscart"),
        ("CartPole-v1", {"slipp": 0.1}, "Did you mean slip"),
        ("CartPole-v1", {"length": [1, 2]}, "length takes a number"),
        ("CartPole-v1", {"length": "long"}, "length takes a number"),
        ("CartPole-v1", {"length": float("nan")}, "length takes a number"),
        ("CartPole-v1", {"length": {"time": 2}}, "'times'"),
        ("CartPole-v1", {"kinematics_integrator": {"times": 2}}, "cannot be multiplied"),
        ("CartPole-v1", {"step": 1}, "cannot be assigned"),
        ("CartPole-v1", {"x_threshold": 9}, "spaces"),
        ("CartPole-v1", {"action_space": gym.spaces.Discrete(3)}, "spaces"),
        ("CartPole-v1", {"action_map": [0, 2]}, "each of action_map"),
        ("CartPole-v1", {"sensor_noise": [0.1, 0.1]}, r"shape \(4,\)"),
        ("CartPole-v1", {"sensor_noise": -1}, "at least 0"),
        ("CartPole-v1", {"slip": 1.5}, "slip must be"),
        ("CartPole-v1", "heavy", "a phase is a dict"),
        ("CartPole-v1", lambda: None, "too many"),
        ("FrozenLake-v1", {"map_name": "8x8"}, "spaces"),
        ("FrozenLake-v1", {"is_slippery": "no"}, "true or false"),
        ("FrozenLake-v1", {"sensor_noise": 0.1}, "needs Box"),
        ("FrozenLake-v1", {"success_rate": 2}, "is a chance"),
        ("CliffWalking-v1", {"start_state_index": 0}, "would not reach"),
        ("Taxi-v4", {"rainy_probability": 0.5}, "without is_rainy"),
        ("Hopper-v5", {"model.opt.gravity": [0, -5]}, r"shape \(3,\)"),
        ("Hopper-v5", {"model.opt.gravty": [0, 0, -5]}, "Did you mean gravity"),
        ("Hopper-v5", {"mass": 2}, "unknown key 'mass'"),
        ("Hopper-v5", {"dt": 0.1}, "cannot be assigned"),
        ("Hopper-v5", {"exclude_current_positions_from_observation": False}, "spaces"),
        ("SwitchMaze-v0", {"step_reward": -1}, "give the maze itself"),
    ],
)
def test_bad_phases_are_refused_at_once(name, phase, message):
    with pytest.raises(ValueError, match=message):
        switching(name, phase)


def test_other_bad_input():
    with pytest.raises(ValueError, match="has not kept"):
        Switching(FrozenLakeEnv(success_rate=0.9), [{}, {"is_slippery": False}])
    with pytest.raises(ValueError, match="Autoreset outside"):
        Switching(gym.wrappers.Autoreset(Echo()), [{}])
    with pytest.raises(TypeError, match="wrap each copy"):
        Switching(gym.make_vec("CartPole-v1", 2), [{}])
    with pytest.raises(gym.error.ResetNeeded):
        Switching(Echo(), [{}]).step([0, 0])
    with pytest.raises(ValueError, match="spaces"):
        Switching(Echo(), [assign(action_space=gym.spaces.Discrete(2))]).reset()


def test_best_returns_come_from_the_tables():
    def best(name, *phases, **keywords):
        return Switching(gym.make(name, **keywords), phases).settings.best_returns

    assert best("CliffWalking-v1", {}, {"reward_scale": 2}) == (-13, -26)
    assert best("SwitchBandit-v0", {}, {"slip": 0.5}, {"action_map": [1, 1]}, {"payout": 2}) == (
        pytest.approx((0.8, 0.65, 0.2, 1.6))
    )
    # Gymnasium's registry gives the optimum of these two as 0.74 and 0.91.
    assert best("FrozenLake-v1", {}, {"is_slippery": False}) == pytest.approx((0.74, 1), abs=0.005)
    assert best("FrozenLake8x8-v1", {}) == pytest.approx((0.91,), abs=0.005)
    assert best("CartPole-v1", {}) == best("Taxi-v4", {}, fickle_passenger=True) == (None,)
