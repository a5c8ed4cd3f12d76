import copy
import math
import threading
from itertools import product

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common import env_util
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import SubprocVecEnv, VecFrameStack, VecMonitor, VecNormalize

from gym_switchmaze import Settings, Switch, Transition
from switchmaze_agents import Recall, Reset, Shrink
from switchmaze_agents.sb3 import DetectorCallback, check_hyperparameters, make_vec_env, train_sb3
from switchmaze_agents.sb3.policy import PolicyAgent
from switchmaze_detectors import (
    EpisodeLength,
    History,
    Oracle,
    Overdue,
    River,
    StepAngle,
    Surprise,
    score,
)
from switchmaze_detectors.watching.pooling import AlarmPool, SwitchPool, pooled

MAZE = {
    "layouts": [["S..", "..G"], ["S#.", "..G"]],
    "clock": "steps",
    "switch_at": [20],
    "step_reward": -0.25,
    "max_episode_steps": 9,
}
SMALL = {"policy_kwargs": {"net_arch": [4]}, "seed": 0, "device": "cpu"}
MODELS = {
    "ppo": lambda env: PPO("MlpPolicy", env, n_steps=10, batch_size=10, n_epochs=1, **SMALL),
    "a2c": lambda env: A2C("MlpPolicy", env, n_steps=10, **SMALL),
    "dqn": lambda env: DQN("MlpPolicy", env, train_freq=10, learning_starts=0, **SMALL),
}
ENVS = {
    "gym": lambda: gym.make("SwitchMaze-v0", **MAZE),
    "dummy": lambda: env_util.make_vec_env("SwitchMaze-v0", 2, env_kwargs=MAZE),
    "ours": lambda: make_vec_env(2, shared_clock=False, **MAZE),
    "normalized": lambda: VecNormalize(ENVS["ours"](), clip_obs=0.5),
    "stacked": lambda: VecFrameStack(ENVS["ours"](), 3),
    "normalized stack": lambda: VecNormalize(VecFrameStack(ENVS["dummy"](), 3)),
    "stacked normal": lambda: VecFrameStack(VecNormalize(ENVS["dummy"]()), 3),
    "subprocesses": lambda: VecNormalize(
        env_util.make_vec_env(
            "SwitchMaze-v0",
            2,
            env_kwargs=MAZE,
            vec_env_cls=SubprocVecEnv,
            vec_env_kwargs={"start_method": "fork"},
        )
    ),
}


class Recorder:
    """Its deep copies list themselves in `family`."""

    def __init__(self, family=None):
        self.seen, self.weights = [], []
        self.family = family or []
        self.family.append(self)

    def __deepcopy__(self, memo):
        return Recorder(self.family)

    def update(self, transition, weights):
        self.seen.append(transition)
        self.weights.append(weights)
        return False


class AlarmAt:
    uses_weights = False

    def __init__(self, step):
        self.left = step

    def update(self, transition, weights):
        self.left -= 1
        return self.left == 0


class StopAt(BaseCallback):
    def __init__(self, timestep):
        super().__init__()
        self.timestep = timestep

    def _on_step(self):
        return self.num_timesteps < self.timestep


def replay(env, seed, actions):
    obs, _ = env.reset(seed=seed)
    for action in actions:
        next_obs, reward, terminated, truncated, _ = env.step(action)
        yield Transition(obs, action, reward, next_obs, terminated, truncated and not terminated)
        obs = env.reset()[0] if terminated or truncated else next_obs


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    ("algorithm", "kind"),
    # SB3's DQN needs VecNormalize to be the outer of the two wrappers.
    [pair for pair in product(MODELS, ENVS) if pair != ("dqn", "stacked normal")],
)
def test_detectors_see_each_copys_raw_transitions(algorithm, kind):
    recorder, model = Recorder(), MODELS[algorithm](ENVS[kind]())
    callback = DetectorCallback([recorder, Oracle()])
    model.learn(50 * model.n_envs, callback)
    model.get_env().close()
    assert len(recorder.family) == model.n_envs
    assert isinstance(callback.history, list) == (model.n_envs > 1)
    for lane, history in enumerate(callback.copy_histories):
        seen, twin = recorder.family[lane].seen, ENVS["gym"]()
        assert len(seen) == history.steps == 50
        np.testing.assert_equal(seen, list(replay(twin, lane, [each.action for each in seen])))
        ends = [step for step, each in enumerate(seen, 1) if each.terminated or each.truncated]
        assert history.episode_ends.tolist() == ends
        assert history.episode_returns[0] == sum(each.reward for each in seen[: ends[0]])
        assert history.switches == twin.unwrapped.switches
    row = score(callback.history).iloc[1]
    assert (row.agent, row.detector, row.detection_rate, row.delay_mean) == (
        (algorithm, "oracle", 1, 1)
    )
    assert len({weights.tobytes() for weights in recorder.weights}) == 5


@pytest.mark.parametrize("observation", ["local", "position", "grid"])
@pytest.mark.parametrize("make", [make_vec_env, env_util.make_vec_env])
def test_a_block_of_lanes_alarms_as_separate_detectors_do(make, observation):
    keywords = MAZE | {"switch_at": [350], "observation": observation}
    detectors = [Overdue(), EpisodeLength(window=2, level=0.5)]
    recorder = Recorder()
    callback = DetectorCallback([*copy.deepcopy(detectors), recorder])
    env = make("SwitchMaze-v0", 3, env_kwargs=keywords)
    A2C("MlpPolicy", env, n_steps=200, **SMALL).learn(1200, callback)
    for history, stream in zip(callback.copy_histories, recorder.family, strict=True):
        for detector in copy.deepcopy(detectors):
            expected = [step for step, each in enumerate(stream.seen, 1) if detector.update(each)]
            assert history.alarms[detector.label].steps.tolist() == expected
        assert len(history.alarms[detector.label].steps)


def test_a_shared_clock_gives_one_run_with_one_switch_and_one_alarm():
    heard = []
    callback = DetectorCallback([Oracle()], on_alarm=lambda *alarm: heard.append(alarm))
    env = make_vec_env(4, clock="steps", switch_at=[1000], layouts=[["S..G"], ["S.G."]])
    model = A2C("MlpPolicy", env, n_steps=100, **SMALL).learn(1600, callback)
    history = callback.history
    assert (history.steps, [switch.step for switch in history.switches]) == (1600, [1000])
    assert heard == [("oracle", 1004)]
    row = score(history).iloc[0]
    assert (row.runs, row.switches, row.delay_mean, row.duplicates_per_hit) == (1, 1, 4, 0)
    lengths = np.concatenate([each.episode_lengths for each in callback.copy_histories])
    assert sorted(history.episode_lengths) == sorted(lengths)
    logged = model.logger.name_to_value
    assert (logged["switchmaze/switches"], logged["alarms/oracle"]) == (1, 1)


def test_copies_that_switch_at_their_own_resets_share_each_switch():
    callback = DetectorCallback([Oracle()])
    env = make_vec_env(4, layouts=MAZE["layouts"], switch_at=[30, 60], max_episode_steps=9)
    A2C("MlpPolicy", env, n_steps=100, **SMALL).learn(800, callback)
    history = callback.history
    assert [switch.layout for switch in history.switches] == [1, 0]
    assert 30 <= history.switches[0].episode < 34
    assert history.alarms["oracle"].steps.tolist() == [each.step + 4 for each in history.switches]


def test_which_alarms_are_one():
    pool, ends = AlarmPool(), [90, 110, 130, 150]
    assert pool.is_news(0, 100, 1, ends, 0)
    assert not pool.is_news(1, 125, 1, ends, 0)  # in its first whole episode since
    assert not pool.is_news(2, 140, 20, ends, 0)  # later, but about that episode
    assert pool.is_news(3, 140, 1, ends, 0)  # it has played a whole episode in peace
    assert pool.is_news(3, 141, 1, ends, 0)  # one copy does not repeat itself


class Third:
    """A river detector that alarms on its third value."""

    values = 0

    def update(self, value):
        self.values += 1

    @property
    def drift_detected(self):
        return self.values == 3


def test_weight_detectors_tick_once_an_update():
    angle, movement = StepAngle(interval=1, band=2), River(Third(), "weight-movement", interval=1)
    callback = DetectorCallback([angle, movement])
    MODELS["ppo"](make_vec_env(2, **MAZE)).learn(120, callback)
    alarms = callback.history.alarms
    assert alarms[angle.label].tests.tolist() == [100, 120]
    assert [each.tolist() for each in alarms[movement.label]] == [
        [80],
        [61],
        [40, 60, 80, 100, 120],
    ]


@pytest.mark.parametrize("reset", [True, False])
def test_a_second_learn_continues_the_history(reset):
    recorder, model = (
        Recorder(),
        MODELS["a2c"](VecNormalize(make_vec_env(2, clock="steps", switch_at=[50]))),
    )
    callback = DetectorCallback([recorder])
    model.learn(40, callback).learn(40, callback, reset_num_timesteps=reset)
    history = callback.history
    assert (history.steps, history.switches[0].step) == (80, 50)
    assert history.episode_lengths.tolist() == ([20, 20] if reset else [])
    start = gym.make("SwitchMaze-v0").reset()[0]
    np.testing.assert_equal(recorder.seen[20].obs, start if reset else recorder.seen[19].next_obs)


def test_a_switch_can_be_met_in_a_later_learn():
    env = make_vec_env(1, layouts=[["S.....G"], ["S..G..."]], clock="steps", switch_at=[9])
    model, callback = MODELS["a2c"](env), DetectorCallback([])
    model.learn(10, callback)
    assert callback.history.switches[0].floor is None
    model.learn(100, callback)
    assert callback.history.switches[0].floor == env.get_attr("switches")[0][0].floor > 1


def test_a_rewind_between_two_learns_is_a_switch():
    model, callback = MODELS["a2c"](make_vec_env(2, **MAZE)), DetectorCallback([])
    model.learn(60, callback).set_random_seed(1)
    model.learn(20, callback)
    assert [switch.layout for switch in callback.history.switches] == [1, 0]
    assert callback.history.switches[1].step == 60


class InADict(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        self.observation_space = gym.spaces.Dict(view=env.observation_space)

    def observation(self, obs):
        return {"view": obs}


def test_stacked_dict_observations():
    env = env_util.make_vec_env("SwitchMaze-v0", 2, env_kwargs=MAZE, wrapper_class=InADict)
    recorder = Recorder()
    callback = DetectorCallback([recorder, Surprise()])
    A2C("MultiInputPolicy", VecFrameStack(env, 2), **SMALL).learn(40, callback)
    actions = [each.action for each in recorder.seen]
    np.testing.assert_equal(recorder.seen, list(replay(InADict(ENVS["gym"]()), 0, actions)))


@pytest.mark.filterwarnings("ignore:.*Monitor")
@pytest.mark.parametrize("name", ["FrozenLake-v1", "Pendulum-v1"])
def test_foreign_envs(name):
    callback = DetectorCallback([EpisodeLength(), AlarmAt(3)])
    MODELS["a2c"](VecMonitor(env_util.make_vec_env(name, 2))).learn(40, callback)
    assert score(callback.history).false_per_10k.tolist() == [0, 500]


@pytest.mark.parametrize(("reaction", "keep"), [(Reset(), 0), (Shrink(keep=0.5), 0.5)])
@pytest.mark.parametrize("algorithm", MODELS)
def test_reactions_move_the_weights_toward_untrained(algorithm, reaction, keep):
    model = MODELS[algorithm](make_vec_env(2, **MAZE))
    agent, learned = PolicyAgent(model), []
    origin = agent.weights
    callback = DetectorCallback(
        [AlarmAt(25)], lambda *_: learned.append(agent.weights), copy.deepcopy(reaction)
    )
    model.learn(1000, [callback, StopAt(50 if algorithm == "dqn" else 62)])
    assert len(learned) == 1 and not np.array_equal(learned[0], origin)
    # For PPO and A2C, an update on the rollout that the alarm fell in has come and been undone.
    np.testing.assert_allclose(agent.weights, origin + keep * (learned[0] - origin), atol=1e-7)
    assert not model.policy.optimizer.state
    if algorithm == "dqn":
        assert model.replay_buffer.size() == 0
        pairs = zip(model.q_net.parameters(), model.q_net_target.parameters(), strict=True)
        assert all(torch.equal(*pair) for pair in pairs)


def test_reset_does_not_take_a_trained_model_for_untrained():
    model = MODELS["a2c"](make_vec_env(1, **MAZE)).learn(20)
    assert model.policy.action_net.bias.any()
    model.learn(10, DetectorCallback([AlarmAt(5)], reaction=Reset()))
    assert not model.policy.action_net.bias.any()


def test_shelving_a_policy_costs_dqn_nothing():
    model = MODELS["dqn"](make_vec_env(1, **MAZE))
    model.learn(20, DetectorCallback([AlarmAt(15)], reaction=Recall()))
    assert model.replay_buffer.size() == 20


@pytest.mark.parametrize("where", ["model", "optimizer"])
@pytest.mark.parametrize("algorithm", MODELS)
def test_a_new_learning_rate_still_holds_after_updates(algorithm, where):
    model = MODELS[algorithm](make_vec_env(1, **MAZE))

    def speed_up(label, timestep):
        if where == "model":
            model.learning_rate = 0.02
        else:
            model.policy.optimizer.param_groups[0]["lr"] = 0.02

    model.learn(30, DetectorCallback([AlarmAt(5)], speed_up))
    assert model.policy.optimizer.param_groups[0]["lr"] == 0.02


def test_a_learning_rate_schedule_is_left_alone():
    model = A2C("MlpPolicy", make_vec_env(1), learning_rate=lambda left: 1 + left, **SMALL)
    model.learn(20, DetectorCallback([AlarmAt(3)], print))
    assert model.policy.optimizer.param_groups[0]["lr"] == 1


def test_bad_input_names_its_cause():
    with pytest.raises(TypeError, match="must be a list"):
        DetectorCallback(Surprise())
    with pytest.raises(TypeError, match="such as Reset"):
        DetectorCallback([], reaction="reset")
    callback = DetectorCallback([AlarmAt(threading.Lock())])
    with pytest.raises(RuntimeError, match="no history"):
        score(callback.history)
    with pytest.raises(TypeError, match="needs its own AlarmAt"):
        MODELS["a2c"](make_vec_env(2)).learn(1, callback)
    callback = DetectorCallback([])
    MODELS["a2c"](make_vec_env(2)).learn(1, callback)
    with pytest.raises(ValueError, match="watched 2 copies"):
        MODELS["a2c"](make_vec_env(3)).learn(1, callback)
    broken = gym.wrappers.TransformReward(ENVS["gym"](), lambda reward: math.nan)
    with pytest.raises(ValueError, match="rewards must be finite"):
        MODELS["a2c"](broken).learn(1, DetectorCallback([]))


@pytest.mark.parametrize("algorithm", MODELS)
def test_train_sb3_repeats_and_stops(algorithm):
    settings = Settings.of(layouts=MAZE["layouts"], switch_at=[20], slip=0.1)

    def run(seed, **limit):
        options = {"n_steps": 16, "batch_size": 32} if algorithm == "ppo" else {}
        return train_sb3(algorithm, settings, [Oracle()], seed=seed, n_envs=2, **limit, **options)

    first, again, other = run(2**40, episodes=30), run(2**40, episodes=30), run(1, steps=50)
    assert first.episode_ends.tolist() == again.episode_ends.tolist()
    assert len(first.episode_ends) in (30, 31)
    assert (first.seed, first.agent, len(first.switches)) == (2**40, algorithm, 1)
    assert other.steps == 50


@pytest.mark.parametrize(
    ("algorithm", "hyperparameters", "message"),
    [
        ("ppo", {"n_step": 5}, "n_steps.*got 'n_step'"),
        ("ppo", {"batch_size": 1}, "batch_size"),
        ("a2c", {"n_envs": 0}, "n_envs"),
        ("dqn", {"seed": 3}, "got 'seed'"),
        ("ddpg", {}, "ppo, a2c, dqn"),
    ],
)
def test_bad_hyperparameters_fail_by_name(algorithm, hyperparameters, message):
    with pytest.raises(ValueError, match=message):
        check_hyperparameters(algorithm, hyperparameters)


def test_pooled_episodes_stay_on_their_own_side_of_a_switch():
    # Both copies take 14 steps an episode until the switch, and 40 after it.
    ends, switches = np.cumsum([14] * 10 + [40] * 10), (Switch(140, 10, 1, 14, 1),)
    first = History(560, {}, switches, ends, np.ones(20), Settings.of())
    late = History(560, {}, (Switch(154, 11, 1, 14, 1),), np.r_[14, ends + 14], np.ones(21))
    late.maze = first.maze
    pool = SwitchPool()
    for lane, each in enumerate([first, late]):
        pool.add(lane, each.switches, 2 * each.switches[0].step, 20)
    history = pooled([first, late], pool, {})
    assert history.episode_lengths.tolist() == [14] * 21 + [40] * 20
    assert history.first_episodes() == [21]
    assert score(history).loc[0, "episodes_to_recover_median"] == np.inf


def test_copies_that_finish_their_episode_and_then_stick_have_not_recovered():
    ends, switches = np.arange(1, 12) * 14, (Switch(149, 10, 1, 14, 1),)
    copies = [History(1154, {}, switches, ends, np.ones(11), Settings.of())] * 16
    pool = SwitchPool()
    for lane in range(16):
        pool.add(lane, switches, 16 * switches[0].step, 16 * 9)
    row = score(pooled(copies, pool, {})).iloc[0]
    assert row["episodes_to_recover_median"] == np.inf
    assert (row["excess_steps"], row["final_episode_steps"]) == (16 * 986, (9 * 14 + 1000) / 10)


class OneBuffer(gym.ObservationWrapper):
    def observation(self, obs):
        self.buffer = vars(self).get("buffer", obs)
        self.buffer[:] = obs
        return self.buffer


def test_an_env_that_refills_one_buffer():
    env = env_util.make_vec_env("SwitchMaze-v0", 1, env_kwargs=MAZE, wrapper_class=OneBuffer)
    recorder = Recorder()
    MODELS["a2c"](env).learn(40, DetectorCallback([recorder]))
    actions = [each.action for each in recorder.seen]
    np.testing.assert_equal(recorder.seen, list(replay(ENVS["gym"](), 0, actions)))


@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize(
    "options", [{}, {"vec_env_cls": SubprocVecEnv, "vec_env_kwargs": {"start_method": "fork"}}]
)
def test_a_wrapper_that_repeats_actions_loses_no_switch(options):
    keywords = MAZE | {"switch_at": None, "switch_every": 25}
    skip = gym.wrappers.MaxAndSkipObservation
    env = env_util.make_vec_env(
        "SwitchMaze-v0", 2, env_kwargs=keywords, wrapper_class=skip, **options
    )
    callback = DetectorCallback([Oracle()])
    MODELS["a2c"](env).learn(200, callback)
    for history, true in zip(callback.history, env.get_attr("switches"), strict=True):
        assert [each.layout for each in history.switches] == [each.layout for each in true]
        assert len(true) > 8 and score(history).delay_mean[0] == 1
    env.close()


@pytest.mark.parametrize("make", [make_vec_env, env_util.make_vec_env])
@pytest.mark.parametrize(
    ("change", "switches"), [({}, []), ({"slip": 0.5}, [20]), ({"layouts": [["S#.", "..G"]]}, [20])]
)
def test_setting_another_maze_is_a_switch(make, change, switches):
    keywords = {"layouts": [["S..", "..G"]]}
    model, callback = (
        MODELS["a2c"](make("SwitchMaze-v0", 1, env_kwargs=keywords)),
        DetectorCallback([Oracle()]),
    )
    model.learn(20, callback).set_env(make("SwitchMaze-v0", 1, env_kwargs=keywords | change))
    model.learn(20, callback, reset_num_timesteps=False)
    assert [each.step for each in callback.history.switches] == switches
    assert score(callback.history)[["unmet", "false_per_10k"]].values.tolist() == [[0, 0]]


def test_loading_in_a_loop_says_why_it_never_switches(tmp_path):
    env = make_vec_env(2, clock="steps", switch_at=[50])
    MODELS["a2c"](env).learn(20).save(path := tmp_path / "model")
    with pytest.warns(UserWarning, match="never sees a switch.*start_at=env.clock"):
        for _ in range(2):
            A2C.load(path, env).learn(20).save(path)
    for _ in range(2):
        model = A2C.load(path, env)
        env.set_options({"keep_schedule": True})
        model.learn(20)
    assert env.layout == env.settings.layouts[1]


def test_a_new_exploration_rate_holds():
    model = MODELS["dqn"](make_vec_env(1, **MAZE))
    model.learn(
        40, DetectorCallback([AlarmAt(15)], lambda *_: setattr(model, "exploration_rate", 0.7))
    )
    assert model.exploration_rate == 0.7


def test_a_setting_assigned_later_is_checked_or_refused():
    detector, model = Surprise(), MODELS["a2c"](make_vec_env(2, **MAZE))
    detector.capacity = 3
    with pytest.raises(ValueError, match="capacity must be"):
        model.learn(20, DetectorCallback([detector]))
    detector.capacity = 64
    callback = DetectorCallback(
        [detector, AlarmAt(3)], lambda *_: setattr(detector, "capacity", 32)
    )
    with pytest.raises(AttributeError, match="capacity is fixed"):
        model.learn(40, callback)


def test_sb3s_own_set_attr_is_not_ignored():
    env = ENVS["dummy"]()
    env.set_attr("slip", 0.5)
    with pytest.raises(AttributeError, match="cannot set 'slip'"):
        MODELS["a2c"](env).learn(20, DetectorCallback([]))


@pytest.mark.parametrize("recurrent", [False, True])
def test_reset_draws_any_kind_of_policy_anew(recurrent):
    kind, policy = (RecurrentPPO, "MlpLstmPolicy") if recurrent else (PPO, "MlpPolicy")
    own = {"lstm_hidden_size": 4} if recurrent else {"share_features_extractor": False}
    model = kind(
        policy, make_vec_env(1, **MAZE), n_steps=10, batch_size=10, policy_kwargs=own
    ).learn(10)
    assert model.policy.action_net.bias.any()
    model.learn(10, DetectorCallback([AlarmAt(5)], reaction=Reset()))
    assert not model.policy.action_net.bias.any()
