"""An agent of your own needs `act` and `learn`. This one is Q-learning on the position."""

import gymnasium as gym
import numpy as np

from switchmaze_agents import train
from switchmaze_detectors import Auto, score


class MyAgent:
    def __init__(self, states, actions, seed):
        self.weights = np.zeros((states, actions))  # optional: for weight detectors and reactions
        self.rng = np.random.default_rng(seed)

    def act(self, obs):
        values = self.weights[obs]
        if self.rng.random() < 0.1:
            return self.rng.integers(len(values))
        return self.rng.choice(np.flatnonzero(values == values.max()))

    def learn(self, transition):
        obs, action, reward, next_obs, terminated, _ = transition
        target = reward if terminated else reward + 0.95 * self.weights[next_obs].max()
        self.weights[obs, action] += 0.5 * (target - self.weights[obs, action])


env = gym.make("SwitchMaze-v0", observation="position", switch_at=[500])
agent = MyAgent(env.observation_space.n, env.action_space.n, seed=0)
history = train(env, agent, [Auto()], episodes=520, seed=0)

table = score(history)
print(table[["detector", "detection_rate", "delay_mean", "false_per_10k"]].to_string(index=False))
