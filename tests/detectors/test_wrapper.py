import gymnasium as gym
import pytest

from switchmaze_agents import SGA, train
from switchmaze_detectors import DetectorWrapper, EpisodeLength, Oracle, StepAngle, score


def maze(**keywords):
    return gym.make("SwitchMaze-v0", **keywords)


@pytest.mark.parametrize("schedule", [{"switch_at": [25]}, {"clock": "steps", "switch_at": [900]}])
@pytest.mark.usefixtures("plain_loop")
def test_the_same_history_as_train(schedule):
    def detectors():
        return [Oracle(), EpisodeLength(window=3, level=0.5)]

    env = DetectorWrapper(maze(max_episode_steps=200, **schedule), detectors())
    agent = SGA(env.observation_space, env.action_space, seed=0)
    expected = train(env, agent, detectors(), episodes=40, seed=0)
    assert env.history.switches == expected.switches
    assert len(expected.switches) == 1
    assert score(env.history).drop(columns="agent").equals(score(expected).drop(columns="agent"))


def test_alarms_are_in_info_also_in_a_vector_env():
    def make(step):
        return lambda: DetectorWrapper(maze(clock="steps", switch_at=[step]), [Oracle()])

    envs = gym.vector.SyncVectorEnv([make(1), make(2)])
    assert envs.reset(seed=0)[1]["alarm"].tolist() == [False, False]
    infos = [envs.step([0, 0])[4] for _ in range(3)]
    assert [info["alarm"].tolist() for info in infos] == [[0, 0], [1, 0], [0, 1]]
    assert infos[1]["alarms"].tolist() == [("oracle",), ()]


def test_weights_come_from_a_function():
    class Heavy:
        def update(self, transition, weights):
            return weights > 1

    weights = iter([1, 2])
    env = DetectorWrapper(gym.make("FrozenLake-v1"), [Heavy()], weights.__next__)
    env.reset(seed=0)
    assert [env.step(3)[4]["alarms"] for _ in range(2)] == [(), ("Heavy",)]


def test_a_reset_ends_the_running_episode_and_a_rewind_is_a_switch():
    env = DetectorWrapper(maze(clock="steps", switch_at=[2]), [])
    for steps in (3, 1):
        env.reset(seed=0)
        for _ in range(steps):
            env.step(0)
    assert env.history.episode_ends.tolist() == [3]
    assert [(switch.step, switch.layout) for switch in env.history.switches] == [(2, 1), (3, 0)]


def test_bad_input_names_its_cause():
    with pytest.raises(TypeError, match="wrap each copy"):
        DetectorWrapper(gym.make_vec("SwitchMaze-v0", 2), [])
    with pytest.raises(TypeError, match="must be a function"):
        DetectorWrapper(maze(), [], [0.0])
    env = DetectorWrapper(maze(), [StepAngle()])
    with pytest.raises(gym.error.ResetNeeded):
        env.step(0)
    env.reset()
    with pytest.raises(ValueError, match="watches the agent's weights"):
        env.step(0)
