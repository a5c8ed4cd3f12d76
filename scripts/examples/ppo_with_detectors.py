"""Stable-Baselines3's PPO learns a maze, the maze switches, and two detectors are scored."""

from stable_baselines3 import PPO

from switchmaze_agents.sb3 import DetectorCallback, make_vec_env
from switchmaze_detectors import Auto, EpisodeLength, score

env = make_vec_env(16, clock="steps", switch_at=[80_000])
model = PPO("MlpPolicy", env, n_steps=128, batch_size=512, n_epochs=4, seed=0, device="cpu")
callback = DetectorCallback([Auto(), EpisodeLength()])
model.learn(88_000, callback=callback)

table = score(callback.history)
print(table[["detector", "detection_rate", "delay_mean", "false_per_10k"]].to_string(index=False))
