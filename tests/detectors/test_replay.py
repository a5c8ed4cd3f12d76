"""Detectors over recorded experience."""

import tracemalloc
from collections import deque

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
from switchmaze_detectors import (
    Auto,
    DetectorWrapper,
    EpisodeLength,
    Oracle,
    Overdue,
    Surprise,
    replay,
    score,
)
from switchmaze_detectors.logs import stretch
from switchmaze_detectors.logs.reading import pieces_of
from switchmaze_detectors.watching import replaying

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
    assert [*pieces_of(tmp_path / "log.csv")] == [(("=1+1", 0, 1.0, "=1+1", True, False), False)]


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
    assert [*pieces_of(tmp_path / "log.csv")] == [((3, 1, 0.5, 4, True, False), None)]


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


def walk(count, values):
    """A log whose dynamics and rewards change twice, with `values` as the look of 12 states."""
    rng, time = np.random.default_rng(0), np.arange(count)
    state, action = rng.integers(12, size=count), rng.integers(2, size=count)
    after = (state + action + 3 * time // count) % 11  # state 11 is only ever left
    ends = rng.random((2, count)) < 0.03
    return Transition(values(state), action, after / 10, values(after), *ends)


def state_of(detector):
    return dict(detector._arrays()), detector.statistic, detector.threshold, detector.change_age


@pytest.mark.parametrize(
    "values",
    [
        lambda state: state,
        lambda state: (state[:, None] >> np.arange(5) & 1).astype(np.float32),
        lambda state: {"cell": state.astype(np.uint8), "name": state.astype(str)},
        lambda state: state.astype(np.uint64) << 60,
        lambda state: np.where(np.arange(len(state)) == 2000, 0.5, state),
    ],
    ids=["integers", "bits", "dict", "huge", "one fraction"],
)
def test_arrays_leave_all_as_single_steps_do(values, monkeypatch):
    monkeypatch.setattr(stretch, "MOST_STEPS", 1700)
    log, switched = walk(6000, values), np.isin(np.arange(6000), [0, 1700, 2000, 2001, 5999])
    pieces = [*stretch.stretches_of(log, switched)]
    results = []
    for given in pieces, [step for piece in pieces for step in piece.steps()]:
        monkeypatch.setattr(replaying, "pieces_of", iter)
        watchers, reports = [Auto(), Overdue(), Oracle(), Auto(capacity=32)], []
        history = replay(watchers, given, on_progress=reports.append)
        assert len(history.alarms["auto"].steps)
        explained = watchers[0].explain().to_dict("list")
        results.append([vars(history), reports, repr(explained), *map(state_of, watchers)])
    np.testing.assert_equal(*results)


def test_columns_of_other_kinds_and_joined_stretches(monkeypatch):
    monkeypatch.setattr(stretch, "MOST_STEPS", 1700)
    log = walk(6000, lambda state: state)
    expected = replay([Auto()], log).alarms
    for kind in pd.Series, deque, list:
        np.testing.assert_equal(replay([Auto()], Transition(*map(kind, log))).alarms, expected)
    episodes = [stretch.at(log, slice(start, start + 500)) for start in range(0, 6000, 500)]
    episodes[4] = (list(episodes[4][0]), *episodes[4][1:])
    pieces = [*stretch.joined(next(stretch.stretches_of(each, None)) for each in episodes)]
    assert [len(each.reward) for each in pieces] == [1500, 500, 500, 1500, 1500, 500]
    np.testing.assert_equal(np.hstack([each[:6] for each in pieces]), np.array(log))


def test_arrays_keep_the_errors_and_warnings_of_single_steps():
    log = walk(4000, lambda state: state.astype(float))
    with pytest.warns(UserWarning, match="hardly repeat"):
        replay([Auto()], log._replace(obs=np.arange(4000)))
    for field, value, message in [
        ("reward", np.inf, "rewards must be finite"),
        ("obs", np.nan, "finite numbers"),
        ("obs", 0.5, "discrete or binary"),
    ]:
        spoiled = np.where(np.arange(4000) == 500, value, getattr(log, field))
        with pytest.raises(ValueError, match=message):
            replay([Surprise()], log._replace(**{field: spoiled}))


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_npz_file_is_streamed(save, tmp_path, monkeypatch):
    monkeypatch.setattr(stretch, "MOST_BYTES", 2**16)
    log = walk(6000, lambda state: np.eye(60)[state])
    save(tmp_path / "rows.npz", **log._asdict())
    save(tmp_path / "columns.npz", **log._replace(obs=np.asfortranarray(log.obs))._asdict())
    expected = replay([Auto()], log).alarms
    np.testing.assert_equal(replay([Auto()], tmp_path / "columns.npz").alarms, expected)
    np.testing.assert_equal(replay([Auto()], tmp_path / "rows.npz").alarms, expected)
    tracemalloc.start()
    count = sum(len(piece.reward) for piece in pieces_of(tmp_path / "rows.npz"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 6000
    assert peak < log.obs.nbytes / 2


def test_a_bad_npz_file_is_named(tmp_path):
    path, arrays = tmp_path / "log.npz", walk(100, lambda state: state)._asdict()
    for changed, message in [
        ({"obs": np.full(100, None)}, "not a .npz file of plain arrays"),
        ({"obs": np.zeros(99)}, "obs has 99 steps"),
        ({"reward": np.zeros((100, 2))}, "each copy by itself"),
        ({"truncated": np.zeros((100, 2))}, "one flag a step"),
    ]:
        np.savez(path, **arrays | changed)
        with pytest.raises(ValueError, match=message):
            replay([Auto()], path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(ValueError, match="plain arrays"):
        replay([Auto()], path)


def test_an_explanation_keeps_integers_beside_a_start():
    detector = Auto()
    for _ in range(3000):
        detector.update(Transition(0, 1, 0.0, 5, False, False))
        detector.update(Transition(5, 1, 0.0, 6, True, False))
    assert detector.update(Transition(5, 1, 0.0, 7, True, False))  # a new start, and a new outcome
    assert {*map(repr, detector.explain()[["obs", "action"]].values.tolist())} == {
        "[None, None]",
        "[5, 1]",
    }


VECTOR_LOG = "obs_0,obs_1,action,reward,next_obs_0,next_obs_1,terminated,truncated\n"
VECTOR_LOG += "0.5,1,0,0,1,2,0,0\n" * 2


@pytest.mark.parametrize(
    ("cell", "cause"),
    [("nan", "finite"), ("-inf", "finite"), ("", "finite"), ("a", "mixes"), ('"1,5"', "plain")],
)
def test_a_bad_cell_is_named_in_a_later_vector_too(tmp_path, cell, cause):
    (path := tmp_path / "log.csv").write_text(f"{VECTOR_LOG}0.5,{cell},0,0,1,2,0,0")
    with pytest.raises(ValueError, match=f"line 4: obs_1 .*{cause}"):
        replay([Auto()], path)


def test_rows_that_repeat_get_arrays_of_their_own(tmp_path):
    class Spoiler(list):
        uses_weights = False

        def update(self, transition, weights):
            self.append(transition.obs.tolist())
            transition.obs[:] = 9

    (path := tmp_path / "log.csv").write_text(f"{VECTOR_LOG}1e2, -.25,0,0,1,2,0,0")
    replay([seen := Spoiler()], path)
    assert seen == [[0.5, 1], [0.5, 1], [100, -0.25]]
