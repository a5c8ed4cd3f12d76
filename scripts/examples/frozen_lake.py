"""Our detectors on another env: a FrozenLake whose map changes, in a plain Gymnasium loop."""

import gymnasium as gym

from switchmaze_detectors import Auto, DetectorWrapper, EpisodeLength, score

SWITCH_AT = 20_000


class Thaw(gym.Wrapper):
    """Two holes open near the start, and `info["switched"]` tells the scorer when."""

    steps = 0

    def step(self, action):
        switched = self.steps == SWITCH_AT
        if switched:
            thawed = gym.make("FrozenLake-v1", desc=["SFHF", "FHFH", "HFFH", "HFFG"])
            self.unwrapped.P = thawed.unwrapped.P
        self.steps += 1
        obs, reward, terminated, truncated, info = self.env.step(action)
        return obs, reward, terminated, truncated, info | {"switched": switched}


env = DetectorWrapper(Thaw(gym.make("FrozenLake-v1")), [Auto(), EpisodeLength()])
env.reset(seed=0)
env.action_space.seed(0)
for _ in range(SWITCH_AT + 2_000):
    obs, reward, terminated, truncated, info = env.step(env.action_space.sample())
    if terminated or truncated:
        env.reset()

table = score(env.history)
print(table[["detector", "detection_rate", "delay_mean", "false_per_10k"]].to_string(index=False))
