import gymnasium as gym
import numpy as np
import pytest
from stable_baselines3 import DQN, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback

from gym_switchmaze import Switching
from switchmaze_agents import Boost, Recall
from switchmaze_agents.sb3 import DetectorCallback, make_vec_env
from switchmaze_agents.sb3.policy import PolicyAgent
from switchmaze_detectors import Oracle

SOON = {"clock": "steps", "switch_at": [4]}
STEADY = {"learning": 4, "exploration": 0.5, "half_life": 1e12}


def small():
    return {"policy_kwargs": {"net_arch": [4]}, "seed": 0, "device": "cpu"}


class Saver(BaseCallback):
    def __init__(self, path):
        super().__init__()
        self.path = path

    def _on_step(self):
        if self.num_timesteps == 30:
            self.model.save(self.path)
        return True


@pytest.mark.parametrize(("rate", "boosted"), [(1e-4, 4e-4), (1e-3, 3e-3), (1e-2, 1e-2)])
def test_ppo_is_boosted_in_its_updates_and_saved_as_it_was(rate, boosted, tmp_path):
    env = make_vec_env(2, **SOON)
    model = PPO("MlpPolicy", env, rate, n_steps=10, batch_size=20, n_epochs=2, **small())
    seen, train = [], PPO.train

    def spy(self):
        seen.append((self.lr_schedule(1), self.n_epochs, self.ent_coef))
        train(self)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(PPO, "train", spy)
        callback = DetectorCallback([Oracle()], reaction=Boost(**STEADY))
        model.learn(40, [callback, Saver(tmp_path / "model")])
    assert seen == [pytest.approx((boosted, 4, 0.5))] * 2
    for each in model, PPO.load(tmp_path / "model"):
        assert (each.lr_schedule(1), each.n_epochs, each.ent_coef) == (rate, 2, 0)


def test_dqn_explores_more_until_the_training_ends(tmp_path):
    epsilon = {"exploration_initial_eps": 0.2, "exploration_final_eps": 0.2}
    model = DQN("MlpPolicy", make_vec_env(1, **SOON), learning_starts=0, **epsilon, **small())
    callback = DetectorCallback([Oracle()], reaction=Boost(**STEADY))
    model.learn(40, [callback, Saver(tmp_path / "model")])
    assert model.exploration_rate == pytest.approx(0.6)
    for each in model, DQN.load(tmp_path / "model"):
        assert each.exploration_schedule(0.5) == pytest.approx(0.2)


def test_td3_gets_noise_on_its_actions():
    def spread(reaction):
        env = make_vec_env("Pendulum-v1", 2, phases=[{}, {"g": 5.0}], **SOON)
        model = TD3("MlpPolicy", env, 0.0, learning_starts=0, gradient_steps=0, **small())
        model.learn(200, DetectorCallback([Oracle()], reaction=reaction))
        assert model.action_noise is None
        return np.diff(model.replay_buffer.actions[:100], axis=0).std()

    assert spread(None) < 0.2 and spread(Boost(**STEADY)) > 0.4


def test_recall_pools_the_copies_and_cuts_back_ppo_when_it_is_hurt():
    layouts = [["SG...", "....."], ["S#.#G", "....."]]
    env = make_vec_env(8, layouts=layouts, clock="steps", switch_at=[2048])
    model = PPO("MlpPolicy", env, n_steps=128, batch_size=1024, n_epochs=1, **small())
    model.learn(3072, DetectorCallback([Oracle()], reaction=Recall()))
    assert not model.policy.optimizer.state  # the third update was undone
    callback = DetectorCallback([], reaction=(recall := Recall()))
    model.learn(1024, callback)
    assert recall._state.contexts.situations.sum() == 1024 - 128  # the latest wait


def test_recall_gives_sac_a_continuous_world_s_policy_back_and_drops_its_replay():
    endless = gym.make("Pendulum-v1", max_episode_steps=10**6)
    env = Switching(endless, phases=[{}, {"m": 0.1}], clock="steps", switch_at=[2000, 2400])
    model = SAC("MlpPolicy", env, learning_starts=10**6, buffer_size=3000, **small())
    agent, callback = (
        PolicyAgent(model),
        DetectorCallback([Oracle()], reaction=Recall(trial_steps=10)),
    )
    first = agent.weights
    model.learn(2200, callback)
    agent.weights = first + 1
    model.learn(350, callback, reset_num_timesteps=False)
    assert (agent.weights == first).all() and model.replay_buffer.size() == 51


class Zero:
    def update(self, transition, change_age, agent):
        if change_age:
            agent.weights = 0 * agent.weights
            agent.model.exploration_rate = 0.7


def test_a_plain_reaction_changes_the_weights_and_the_model():
    model = DQN("MlpPolicy", gym.make("SwitchMaze-v0", **SOON), **small())
    model.learn(20, callback := DetectorCallback([Oracle()], reaction=Zero()))
    assert not PolicyAgent(model).weights.any() and model.exploration_rate == 0.7
    assert callback.history.reaction == "Zero"
