"""Detectors over recorded experience."""

import gymnasium as gym
import minari
import numpy as np
import pandas as pd
import pytest
from minari.data_collector import EpisodeBuffer
from typer.testing import CliRunner

from gym_switchmaze import Switching, Transition
from switchmaze_agents import RandomAgent, train
from switchmaze_bench.cli import app
from switchmaze_detectors import Auto, DetectorWrapper, EpisodeLength, replay, score
from switchmaze_detectors.logs.reading import steps_of

ENVS = {
    "maze": lambda: gym.make(
        "SwitchMaze-v0", layouts=[["S.", ".G"], ["S#", ".G"]], clock="steps", switch_at=[2500]
    ),
    "cards": lambda: Switching(
        gym.make("Blackjack-v1"), [{}, {"reward_scale": 4}], clock="steps", switch_at=[2500]
    ),
    "cart": lambda: Switching(
        gym.make("CartPole-v1"), [{}, {"length": 1}], clock="steps", switch_at=[2500]
    ),
}
HEADER = "obs,action,reward,next_obs,terminated,truncated\n"


class Tape(list):
    def update(self, transition, weights):
        self.append(transition)


def detectors():
    return [Auto(), EpisodeLength(level=0.9)]


def live(name, log=None):
    env, tape = ENVS[name](), Tape()
    agent = RandomAgent(env.observation_space, env.action_space, seed=0)
    history = train(env, agent, [*detectors(), tape], steps=3000, seed=0, log=log)
    del history.alarms["Tape"]
    assert all(len(each.steps) for each in history.alarms.values())
    return history, tape


def assert_same(history, source, switches=False):
    again = replay(detectors(), source)
    np.testing.assert_equal(again.alarms, history.alarms)
    assert (
        again.episode_returns.tolist()[: len(history.episode_returns)]
        == history.episode_returns.tolist()
    )
    assert [each.step for each in again.switches] == [history.switches[0].step] * switches


@pytest.mark.parametrize("name", ENVS)
def test_every_source_gives_the_live_alarms(name, tmp_path):
    history, tape = live(name, tmp_path / "log.csv")
    arrays = Transition(*map(np.array, zip(*tape, strict=True)))
    np.savez(
        tmp_path / "log.npz",
        **arrays._asdict(),
        switched=np.arange(3000) == history.switches[0].step,
    )
    assert_same(history, tmp_path / "log.csv", switches=True)
    assert_same(history, str(tmp_path / "log.npz"), switches=True)
    assert_same(history, iter(tape))
    assert_same(history, arrays)
    assert_same(
        history, [Transition(*(x[part] for x in arrays)) for part in (slice(7), slice(7, None))]
    )


@pytest.mark.filterwarnings("ignore")
def test_a_minari_dataset(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    history, tape = live("cart")
    episodes = []
    for start, end in zip([0, *history.episode_ends], history.episode_ends, strict=False):
        obs, actions, rewards, after, *ends = map(np.array, zip(*tape[start:end], strict=True))
        infos = {"switched": np.append(start == 2500, np.arange(start, end) == 2500)}
        episodes.append(
            EpisodeBuffer(
                None, None, None, np.vstack([obs, after[-1:]]), actions, rewards, *ends, infos
            )
        )
    dataset = minari.create_dataset_from_buffers("cart-v0", episodes, gym.make("CartPole-v1"))
    for source in dataset, "cart-v0", tmp_path / "cart-v0":
        assert_same(history, source, switches=True)


def test_the_command(tmp_path):
    history, _ = live("maze", log := tmp_path / "log.csv")
    out = tmp_path / "alarms.csv"
    for _ in range(2):
        result = CliRunner().invoke(app, ["detect", str(log), "--out", str(out)])
    steps, onsets, _ = history.alarms["auto"]
    assert pd.read_csv(out).values.tolist() == [
        ["auto", *row] for row in zip(steps, onsets, strict=True)
    ]
    assert "100%" in result.output
    assert "no table of alarms" in str(
        CliRunner().invoke(app, ["detect", str(log), "--out", str(log)]).exception
    )
    with pytest.raises(FileExistsError, match="name a new file"):
        live("maze", log)


def test_the_wrapper_writes_a_log_in_which_text_stays_text(tmp_path):
    env = gym.wrappers.TransformObservation(
        gym.make("SwitchBandit-v0", chances=[1]), lambda obs: "=1+1", None
    )
    with DetectorWrapper(env, [], log=tmp_path / "log.csv") as wrapped:
        wrapped.reset()
        wrapped.step(0)
    assert (tmp_path / "log.csv").read_text().splitlines()[1] == "'=1+1,0,1.0,'=1+1,1,0,0"
    assert [*steps_of(tmp_path / "log.csv")] == [(("=1+1", 0, 1.0, "=1+1", True, False), False)]


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "3,1,0.5,4,1,0",
        "\ufeffRun 7\r\n\r\n,Obs, Action ,Reward,Next obs,Terminated,Truncated\r\n"
        "0,3.0,1,0.5,4,TRUE,False\r\n,,,\r\n",
        'truncated;terminated;note;reward;action;next_obs;obs\n0;1;"a;b";0.5;1;4;3\n',
    ],
)
def test_logs_as_people_export_them(text, tmp_path):
    (tmp_path / "log.csv").write_bytes(text.encode())
    assert [*steps_of(tmp_path / "log.csv")] == [((3, 1, 0.5, 4, True, False), None)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        (HEADER, "no transitions"),
        ("obs,action,reward\n", "line 1: there is no column next_obs"),
        ("obs_0,obs_2," + HEADER[4:], "obs_0, obs_1"),
        ("reward," + HEADER, "twice"),
        (HEADER + "1,1,1,1,0,0\n1,1,,1,0,0", "line 3: reward is ''"),
        (HEADER + "1,1,1,1,0,0\nx,1,1,1,0,0", "line 3: .*mixes"),
        (HEADER + "1,1,0,5,1,0,0", "line 2: it has 7 cells"),
        (HEADER + "1,1,1,1,0", "line 2: it has 5 cells"),
        (HEADER + "1,1,1,1,maybe,0", "terminated is 'maybe'"),
        (HEADER + "[0.1 0.2],1,1,1,0,0", "obs_0, obs_1"),
        (HEADER.replace(",", ";") + "0,5;1;1;1;0;0", "decimal points"),
    ],
)
def test_a_bad_log_names_its_line_and_cause(text, message, tmp_path):
    (tmp_path / "log.csv").write_text(text)
    with pytest.raises(ValueError, match=message):
        replay([Auto()], tmp_path / "log.csv")


def test_arrays_of_other_lengths_are_refused():
    with pytest.raises(ValueError, match="obs has 3 steps, but reward has 2"):
        replay([Auto()], Transition([0] * 3, *[[0] * 2] * 5))


def test_plain_lists_for_many_runs():
    for alarms in [[1004], [400, 1010], []], {"a": [[1004], [400, 1010], []]}:
        row = score(alarms=alarms, switches=[1000], steps=[2000] * 3, warm_up=0).iloc[0]
        assert (row.runs, row.delay_mean, row.detection_rate) == (3, 7, 2 / 3)
    with pytest.raises(ValueError, match="2 runs"):
        score(alarms=[[1], [2]], switches=[[1]] * 3, steps=9)
