import heapq
from contextlib import suppress

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import Layout, Settings, Transition
from gym_switchmaze.changes import CHANGES, change_layout
from gym_switchmaze.generate import corridor_layout, pick, random_layout
from switchmaze_agents import AGENTS, SGA, Mapper, QLearning, train, train_many
from switchmaze_agents.mapper.heap import pop, push
from switchmaze_bench.suites import suite

SPACES = gym.spaces.Box(0, 1, (8,), np.float32), gym.spaces.Discrete(4)
NOISE = {"slip": 0.1, "sensor_noise": 0.02}


def runs(mazes, episodes, agent=None, **keywords):
    agent = agent or Mapper(*SPACES)
    return train_many(mazes, agent, seeds=range(len(mazes)), episodes=episodes, jobs=1, **keywords)


def lengths(episodes, **keywords):
    return runs([Settings.of(**keywords)], episodes)[0].episode_lengths


def excess(histories):
    """Steps beyond the shortest path, from the first switch on."""
    total = 0
    for history in histories:
        parts = np.split(history.episode_lengths, [each.episode for each in history.switches])
        for switch, part in zip(history.switches, parts[1:], strict=True):
            total += (part - switch.shortest_path).sum()
    return total


def changed(layout, kind, rng):
    if kind == "move-start":
        return Layout(layout.walls, pick(layout.distances > 0, rng), layout.goal)
    if kind == "everything":
        return random_layout(layout.shape, obstacles=(0, 0.2), seed=rng)
    return change_layout(layout, kind, rng)


def test_it_is_a_named_agent():
    assert AGENTS["mapper"] is Mapper
    assert Mapper(*SPACES, max_size=16).label == "mapper(max_size=16)"


def test_it_tries_the_dead_end_once():
    assert lengths(3, layouts=[["..S..G"]]).tolist() == [7, 3, 3]


def test_it_turns_back_at_a_new_wall_rechecks_the_old_ones_and_then_goes_round():
    before, after = ["S...G", ".###.", "....."], ["S..#G", ".###.", "....."]
    assert lengths(6, layouts=[before, after], switch_at=[3])[2:].tolist() == [4, 12, 10, 8]


@pytest.mark.parametrize("shape", [(1, 30), (2, 17), (3, 3), (8, 8), (20, 4), (16, 16)])
@pytest.mark.parametrize("timing", [{"switch_at": [3]}, {"switch_at": [17], "clock": "steps"}])
def test_it_ends_on_the_shortest_path_after_any_change(shape, timing):
    rng = np.random.default_rng(0)
    mazes = []
    for kind in [*CHANGES, "move-start", "everything"] * 3:
        for first in (random_layout(shape, obstacles=0.2, seed=rng), corridor_layout(shape, rng)):
            with suppress(ValueError):  # this layout allows no such change
                mazes.append(Settings.of(layouts=[first, changed(first, kind, rng)], **timing))
    assert len(mazes) >= 12
    for maze, history in zip(mazes, runs(mazes, 400), strict=True):
        assert (history.episode_returns == 1).all()
        final = maze.layouts[len(history.switches)]
        assert np.median(history.episode_lengths[-20:]) == final.shortest_path


@pytest.mark.parametrize("make", [random_layout, corridor_layout])
def test_exploration_carries_over_truncated_episodes_in_large_mazes(make):
    maze = Settings.of(layouts=[make(100, seed=seed) for seed in (0, 1)], switch_at=[60])
    (history,) = runs([maze], 120)
    assert (history.episode_returns == 0).any()
    for layout, part in zip(maze.layouts, np.split(history.episode_lengths, 2), strict=True):
        assert np.median(part[-10:]) == layout.shortest_path


def test_it_gives_up_on_cells_beyond_the_step_limit():
    # The goal moves to a cell already ruled out, while the unseen ones lie too far away.
    maze = Settings.of(layouts=[["S" + "." * 28 + "G"], ["S.G" + "." * 27]], switch_at=[1])
    (history,) = runs([maze], 10, max_episode_steps=10)
    assert history.episode_lengths[-1] == 2


def test_it_finds_a_shortcut_out_of_sight():
    before = ["S.....", "......", "......", "#####.", "G....."]
    after = ["S.....", "......", "......", ".####.", "G....."]
    steps = lengths(300, layouts=[before, after], switch_at=[200])
    assert np.median(steps[150:200]) == 14
    assert (steps[-30:] == 4).all()


def test_rechecking_a_changed_wall_does_not_crowd_out_the_other_walls():
    def rows(doors):
        return ["S.........", *[".........."] * 3, doors, "G........."]

    layouts = [rows(".########."), rows("#########."), rows("####.####.")]
    steps = lengths(1000, layouts=layouts, switch_at=[5, 500])
    assert np.median(steps[450:500]) == 23
    assert np.median(steps[-50:]) == 13


def test_it_looks_first_where_the_goal_has_been():
    layouts = [random_layout(12, obstacles=0, start=(0, 0), goal=end) for end in [(0, 9), (9, 0)]]
    steps = lengths(40, layouts=layouts, switch_every=10)
    assert steps[[20, 30]].tolist() == [9 + 18, 9 + 18]


def test_rewards_make_no_difference():
    plain = lengths(30, switch_at=[15], **NOISE)
    odd = lengths(30, switch_at=[15], goal_reward=-5, step_reward=1e9, bump_reward=3, **NOISE)
    assert plain.tolist() == odd.tolist()


def test_it_loses_a_hundredth_of_q_learnings_steps_on_recurring_mazes():
    mazes = suite("recurring").mazes("dev")[:12]
    positions = suite("recurring").mazes("dev", observation="position")[:12]
    q_learning = QLearning(gym.spaces.Discrete(64), SPACES[1])
    assert 100 * excess(runs(mazes, 2500)) < excess(runs(positions, 2500, q_learning))


@pytest.mark.parametrize("noise", [NOISE, {"slip": 0.2, "sensor_noise": 0.05}])
def test_with_noise_it_stays_near_the_shortest_path(noise):
    mazes = suite("noisy").mazes("dev", switch_at=[100], **noise)[:20]
    histories = runs(mazes, 150)
    shortest = 50 * sum(maze.layouts[1].shortest_path for maze in mazes)
    # Slips alone cost about `slip` of a path.
    assert excess(histories) < 2 * noise["slip"] * shortest
    assert 5 * excess(histories) < excess(runs(mazes, 150, SGA(*SPACES)))


def test_it_estimates_the_noise():
    agent = Mapper(*SPACES, seed=0)
    train(gym.make("SwitchMaze-v0", **NOISE), agent, steps=5000, seed=0)
    noise = agent._state.locator.noise
    assert noise.slip_rate(0) == pytest.approx(0.1, rel=0.25)
    assert noise.flip_rate(0) == pytest.approx(0.02, rel=0.25)


@pytest.mark.parametrize("rows", [["S" + "." * 14 + "G"], ["G" + "." * 14 + "S"]])
@pytest.mark.parametrize("upright", [False, True])
def test_the_map_holds_max_size_on_any_side_of_the_start(rows, upright):
    maze = Settings.of(layouts=[list(rows[0]) if upright else rows])
    (history,) = runs([maze], 5, Mapper(*SPACES, max_size=16))
    assert history.episode_lengths.tolist() == [15] * 5


@pytest.mark.parametrize("shape", [(1, 40), (40, 1), (20, 20)])
def test_it_keeps_working_past_max_size(shape):
    corner = (shape[0] - 1, shape[1] - 1)
    layout = random_layout(shape, obstacles=0, start=(0, 0), goal=corner)
    (history,) = runs([Settings.of(layouts=[layout])], 20, Mapper(*SPACES, max_size=8))
    assert history.episode_returns.mean() > 0.5


@pytest.mark.parametrize("noise", [{}, NOISE, {"slip": 1.0, "sensor_noise": 0.5}])
@pytest.mark.usefixtures("plain_loop")
def test_both_loops_agree(noise):
    keywords = {"switch_every": 150, "clock": "steps", **noise}
    # More runs than lanes, of unequal lengths, so that lanes are refilled and moved.
    steps = [300 + 10 * seed for seed in range(45)]
    many = train_many(
        Settings.of(**keywords), Mapper(*SPACES), seeds=range(45), steps=steps, jobs=1
    )
    for seed in (0, 39, 44):
        env = gym.make("SwitchMaze-v0", **keywords)
        one = train(env, Mapper(*SPACES, seed=seed), steps=steps[seed], seed=seed)
        assert one.episode_ends.tolist() == many[seed].episode_ends.tolist()


def test_a_checkpoint_from_mid_episode_continues_exactly(tmp_path):
    env = gym.make("SwitchMaze-v0", switch_at=[10], **NOISE)
    agents = [Mapper(*SPACES, seed=0, max_size=20)]
    obs, _ = env.reset(seed=0)
    for step in range(1000):
        if step == 37:
            agents[0].save(tmp_path / "mapper.npz")
            agents.append(Mapper.load(tmp_path / "mapper.npz"))
        (action,) = {agent.act(obs) for agent in agents}
        next_obs, reward, terminated, truncated, _ = env.step(action)
        for agent in agents:
            agent.learn(Transition(obs, action, reward, next_obs, terminated, truncated))
        obs = env.reset()[0] if terminated else next_obs
    assert agents[1].max_size == 20


def test_a_reset_in_mid_episode_puts_it_back_at_the_start():
    env, agent = gym.make("SwitchMaze-v0"), Mapper(*SPACES, seed=0)
    train(env, agent, episodes=10, seed=0)
    train(env, agent, steps=5, seed=0)
    assert train(env, agent, episodes=2, seed=0).episode_lengths.tolist() == [14, 14]


@pytest.mark.parametrize(
    ("spaces", "settings", "message"),
    [
        ((gym.spaces.Discrete(64), SPACES[1]), {}, "8-cell view"),
        ((gym.spaces.Box(0, 1, (3, 8, 8)), SPACES[1]), {}, "8-cell view"),
        ((gym.spaces.Box(-1, 1, (8,)), SPACES[1]), {}, "8-cell view"),
        ((SPACES[0], gym.spaces.Discrete(5)), {}, "four moves"),
        (SPACES, {"max_size": 1}, "max_size"),
        (SPACES, {"max_size": 1025}, "max_size"),
    ],
)
def test_bad_settings_are_refused(spaces, settings, message):
    with pytest.raises(ValueError, match=message):
        Mapper(*spaces, **settings)


@pytest.mark.parametrize("obs", [3, np.zeros(7), np.full(8, 2), np.full(8, 0.5), [np.nan] * 8])
def test_bad_observations_are_refused(obs):
    with pytest.raises(ValueError, match=r"zeros and ones|binary|finite"):
        Mapper(*SPACES).act(obs)


def test_the_heap_agrees_with_heapq():
    rng = np.random.default_rng(0)
    heap, oracle = np.zeros(500, np.int64), []
    for item in rng.integers(50, size=500):
        push(heap, len(oracle), item)
        heapq.heappush(oracle, item)
        while oracle and rng.random() < 0.45:
            assert pop(heap, len(oracle)) == heapq.heappop(oracle)
