"""A detector of your own needs `update`. This one alarms when the goal has long been missed."""

import gymnasium as gym

from switchmaze_agents import SGA, train
from switchmaze_detectors import StepAngle, score


class Drought:
    uses_weights = False  # optional: saves reading them on every step

    def __init__(self, patience):
        self.patience = patience
        self.steps_since_reward = 0

    def update(self, transition, weights):
        self.steps_since_reward = 0 if transition.reward > 0 else self.steps_since_reward + 1
        return self.steps_since_reward == self.patience


env = gym.make("SwitchMaze-v0")
agent = SGA(env.observation_space, env.action_space, seed=0)
history = train(env, agent, [Drought(patience=150), StepAngle()], episodes=1520, seed=0)

table = score(history)
print(table[["detector", "detection_rate", "delay_mean", "false_per_10k"]].to_string(index=False))
