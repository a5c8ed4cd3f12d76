"""`train` must give the same, and leave the same behind, whether or not it sprints."""

import copy
import dataclasses
import random
import signal
import warnings
from collections.abc import Mapping

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import SwitchMazeEnv, Transition
from gym_switchmaze.engine.world import World
from gym_switchmaze.runtime.compiler import bind
from switchmaze_agents import AGENTS, REACTIONS, SGA, QLearning, train
from switchmaze_agents.training import sprinter, sprints
from switchmaze_detectors import DETECTORS, Auto, Oracle, StepAngle, Surprise

LAYOUTS = [["S...", ".#..", "...G"], ["S#..", "..#.", "...G"], ["S...", "##..", "G..."]]
PHASES = [{}, {"slip": 0.3, "goal_reward": 2}, {"action_map": [1, 0, 3, 2], "sensor_noise": 0.1}]
STEPS = 1000


@pytest.fixture
def sprinted(monkeypatch):
    """The length of each sprint."""
    lengths, run = [], sprinter.Sprinter.run

    def counted(self, recorder, *arguments):
        before = recorder.steps
        outcome = run(self, recorder, *arguments)
        lengths.append(recorder.steps - before)
        return outcome

    monkeypatch.setattr(sprinter.Sprinter, "run", counted)
    return lengths


def maze(**keywords):
    return gym.make("SwitchMaze-v0", **{"layouts": LAYOUTS, "switch_every": 30} | keywords)


def learner(env, kind=QLearning, **settings):
    return kind(env.observation_space, env.action_space, seed=0, **settings)


def frozen(value):
    """As values that compare exactly, types included."""
    if isinstance(value, np.ndarray):
        items = frozen(value.tolist()) if value.dtype.hasobject else value.tobytes()
        return value.dtype, value.shape, items
    if dataclasses.is_dataclass(value) and not value.__dataclass_params__.frozen:
        return frozen(vars(value))
    if isinstance(value, Mapping):
        return [(key, frozen(each)) for key, each in value.items()]
    return [*map(frozen, value)] if isinstance(value, list | tuple) else (type(value), value)


def fields_of(state, names):
    values = [getattr(state, name) for name in names if name != "log"]
    return [
        fields_of(each, each.__slots__) if hasattr(each, "__slots__") else each for each in values
    ]


def snapshot(env, agent, detectors, reaction):
    inner = env.unwrapped
    found = {
        "world": fields_of(inner._world, World._fields),
        "env": [vars(inner.record), vars(inner._rewinds), inner._running],
        "time limit": getattr(env, "_elapsed_steps", None),
        "boost": [agent._steps.extra_learning, agent._steps.extra_exploration],
    }
    for index, part in enumerate(filter(None, (agent, *detectors, reaction))):
        # A digest keeps a snapshot at each alarm small.
        found[part.label, index] = {name: hash(array.tobytes()) for name, array in part._arrays()}
    for index, each in enumerate(detectors):
        found[index] = each.change_age, each.statistic, each.threshold, vars(each).get("_values")
    return frozen(found)


def assert_same_either_way(monkeypatch, story):
    """`story` yields whatever should be the same."""

    def told():
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            said = [*map(frozen, story())]
        return [*said, [(str(each.message), each.filename, each.lineno) for each in caught]]

    quick = told()
    with monkeypatch.context() as patch:
        patch.setattr(sprints, "can_sprint", lambda *_: False)
        for one, other in zip(quick, told(), strict=True):
            assert one == other
    return quick


def random_maze(rng, kind):
    clock, scale = rng.choice([("episodes", 1), ("steps", 20)])
    gap = scale * rng.choice([1, 8, 40])
    timing = {"switch_every": gap}, {"switch_rate": 1 / gap}, {"switch_at": [gap, 3 * gap]}
    keywords = rng.choice(timing) | rng.choice(
        [{"layouts": LAYOUTS}, {"layouts": LAYOUTS[:1], "phases": PHASES}]
    )
    if "phases" in keywords:
        keywords |= {"ramp": rng.choice([0, gap])} if "switch_every" in keywords else {}
    elif rng.random() < 0.5:
        keywords |= {"slip": 0.1, "step_reward": -0.01, "bump_reward": -0.3}
    observation = rng.choice(kind.compiled_observations)
    if observation == "local":
        keywords["sensor_noise"] = rng.choice([0, 0.05])
    elif "phases" in keywords:
        keywords["phases"] = [*PHASES[:2], {"action_map": [1, 0, 3, 2]}]
    keywords |= {"start_at": rng.choice([0, gap, 2 * gap + 1]), "observation": observation}
    limit = rng.choice([-1, 3, 40, None])
    return gym.make("SwitchMaze-v0", clock=clock, max_episode_steps=limit, **keywords)


def meddle(rng, env, agent):
    """Something that `on_alarm` might do."""
    chosen = rng.randrange(40)
    if chosen == 0:
        env.unwrapped.switch()
    elif chosen == 1 and hasattr(agent, "alpha"):
        agent.alpha /= 2
    elif chosen == 2 and agent.boostable:
        agent.boost(2, 0.1)
    elif chosen == 3:
        agent.weights = agent.weights / 2
    elif chosen == 4:
        rng.choice([env, env.unwrapped]).reset(seed=rng.choice([None, 5]))


@pytest.mark.parametrize("seed", range(56))
def test_any_run_is_the_same(seed, monkeypatch, sprinted, tmp_path):
    def story():
        rng = random.Random(seed)
        kind = [*AGENTS.values()][seed % len(AGENTS)]
        env = random_maze(rng, kind)
        agent = learner(env, kind)
        detectors = [each() for each in rng.sample([*DETECTORS.values()], rng.randrange(4))]
        detectors += [rng.choice([Oracle, Auto])()]
        reactions = [each for each in REACTIONS.values() if agent.boostable or each.name != "boost"]
        reaction = rng.choice([lambda: None, *reactions])()
        heard = []

        def on_alarm(*alarm):
            if len(heard) < 5:
                heard.append((alarm, snapshot(env, agent, detectors, reaction)))
            meddle(rng, env, agent)

        for call in range(3):
            length = rng.choice([{"steps": STEPS}, {"episodes": 80, "steps": 2 * STEPS}])
            yield train(
                env, agent, detectors, seed=rng.choice([call, None]) if call else seed,
                reaction=reaction, on_alarm=rng.choice([None, on_alarm]), **length,
            )  # fmt: skip
            yield heard, snapshot(env, agent, detectors, reaction)
            for each in detectors:
                if isinstance(each, Surprise) and each._evidence:
                    yield each.explain().to_csv()
            # The parts' clocks part ways: one is new, and another comes from a checkpoint.
            detectors[0] = rng.choice([detectors[0], detectors[0].fresh()])
            if rng.random() < 0.3:
                agent.save(tmp_path / "agent.npz")
                agent = kind.load(tmp_path / "agent.npz")
                env, reaction = copy.deepcopy((env, reaction))

    assert_same_either_way(monkeypatch, story)
    assert sprinted


@pytest.mark.parametrize("reaction", REACTIONS.values())
@pytest.mark.parametrize(("kind", "observation"), [(SGA, "local"), (QLearning, "position")])
def test_a_long_run_is_nearly_all_sprints(kind, observation, reaction, monkeypatch, sprinted):
    def story():
        env = maze(observation=observation, switch_every=300)
        parts = learner(env, kind), [Auto(), StepAngle()]
        reacting = reaction()
        yield train(env, *parts, steps=12_000, seed=1, reaction=reacting)
        yield snapshot(env, *parts, reacting)

    assert_same_either_way(monkeypatch, story)
    assert sum(sprinted) > 11_500


def test_more_episodes_than_the_log_holds(monkeypatch, sprinted):
    def story():
        env = maze(max_episode_steps=1, switch_every=4500)
        yield train(env, learner(env), episodes=5000, seed=0)

    assert_same_either_way(monkeypatch, story)
    assert sum(sprinted) > 4900


def test_it_warns_of_observations_that_do_not_repeat(monkeypatch, sprinted):
    def story():
        env = maze(sensor_noise=0.4)
        yield train(env, learner(env), [Auto(capacity=16)], steps=3100, seed=0)

    assert "hardly repeat" in assert_same_either_way(monkeypatch, story)[-1][0][0] and sprinted


def test_a_reset_behind_the_time_limit_s_back(monkeypatch):
    def story():
        env = maze(max_episode_steps=7, clock="steps", switch_every=100)
        reset = lambda *_: env.unwrapped.reset()  # noqa: E731
        yield train(env, learner(env), [Oracle()], steps=STEPS, seed=0, on_alarm=reset)

    assert_same_either_way(monkeypatch, story)


def test_an_episode_that_on_alarm_has_finished_is_not_stepped():
    env = maze(
        layouts=[["S" + "." * 60 + "G"]],
        phases=PHASES[:2],
        clock="steps",
        switch_every=None,
        switch_at=[50],
    )

    def finish(*_):
        while not env.step(3)[2]:
            pass

    with pytest.raises(gym.error.ResetNeeded):
        train(env, learner(env), [Oracle()], steps=STEPS, seed=0, on_alarm=finish)


def test_overflowing_weights_are_still_refused():
    env = maze(step_reward=1e300)
    with pytest.raises(ValueError, match="NaN or infinity"), np.errstate(all="ignore"):
        train(env, learner(env, SGA, alpha=1e8), [StepAngle()], steps=STEPS, seed=0)


@pytest.mark.parametrize("keywords", [{"observation": "grid"}, {"observation": "position"}])
def test_observations_that_are_not_compiled_stay_plain(keywords, sprinted):
    env = maze(**keywords)
    assert train(env, learner(env, SGA), steps=STEPS, seed=0).steps == STEPS and not sprinted


def test_wrappers_traces_and_logs_see_every_step(sprinted, tmp_path):
    env = gym.wrappers.RecordEpisodeStatistics(maze())
    assert len(train(env, learner(env), steps=STEPS, seed=0).episode_ends) == env.episode_count
    history = train(maze(), learner(env), [Auto()], steps=STEPS, seed=0, trace=True)
    assert len(history.traces["auto"].steps) == STEPS
    train(maze(), learner(env), steps=STEPS, seed=0, log=tmp_path / "log.csv")
    assert len((tmp_path / "log.csv").read_text().splitlines()) > STEPS and not sprinted


def test_a_window_shows_every_step(monkeypatch):
    shown = []
    monkeypatch.setattr(SwitchMazeEnv, "render", lambda self: shown.append(self.steps))
    env = maze(render_mode="human")
    train(env, learner(env), steps=STEPS, seed=0)
    assert len(set(shown)) == STEPS + 1


@pytest.mark.parametrize("how", ["instance", "class", "subclass", "on_alarm"])
@pytest.mark.parametrize("index", range(6))
def test_an_overridden_method_is_called(index, how, monkeypatch):
    env = maze(clock="steps", switch_every=100)
    agent, detector, reaction = learner(env), Oracle(), REACTIONS["shrink"]()
    owner = (env, env.unwrapped, agent, agent, detector, reaction)[index]
    name = ("step", "step", "act", "learn", "update", "update")[index]
    calls, method = [], getattr(type(owner), name)

    def counted(*arguments):
        calls.append(1)
        return method(*arguments)

    def override(*_):
        vars(owner)[name] = lambda *arguments: counted(owner, *arguments)

    if how == "instance":
        override()
    elif how == "class":
        monkeypatch.setattr(type(owner), name, counted)
    elif how == "subclass":
        owner.__class__ = type("Own", (type(owner),), {name: counted})
    on_alarm = override if how == "on_alarm" else None
    train(env, agent, [detector], steps=400, seed=0, reaction=reaction, on_alarm=on_alarm)
    assert len(calls) >= (299 if on_alarm else 400)


def test_a_detector_that_has_seen_fractions_stays_plain(sprinted):
    detector, view = Auto(), np.full(8, 0.5, np.float32)
    detector.update(Transition(view, 0, 0.0, view, False, False))
    train(env := maze(), learner(env), [detector], steps=STEPS)
    assert not sprinted


def test_ctrl_c_ends_an_endless_run_and_leaves_the_env_with_the_agent(monkeypatch):
    def interrupting(*arguments, **options):
        run, calls = bind(*arguments, **options), iter(range(5))

        def call():
            run()
            if next(calls, None) is None:
                signal.raise_signal(signal.SIGINT)

        return call

    monkeypatch.setattr(sprinter, "bind", interrupting)
    env, twin = (
        maze(layouts=LAYOUTS[:1], switch_every=None, max_episode_steps=-1) for _ in range(2)
    )
    agent, other = learner(env), learner(env)
    with pytest.raises(KeyboardInterrupt):
        train(env, agent, steps=10**15, seed=0)
    monkeypatch.undo()
    train(twin, other, steps=env.unwrapped.steps, seed=0)
    assert env.unwrapped.steps > 6 and (agent.weights == other.weights).all()
