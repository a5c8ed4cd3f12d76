import copy
import sys

import gymnasium as gym
import numpy as np
import pytest
import torch
from scipy.sparse.csgraph import shortest_path

from gym_switchmaze import Layout, Transition, read_layout
from gym_switchmaze.generate import corridor_layout, random_layout
from switchmaze_agents import DynaQ, QLearning, Sarsa, train
from switchmaze_agents.generalize import (
    PLANNERS,
    Iima,
    Planner,
    PlannerAgent,
    QLearningPlanner,
    Route,
    SarsaPlanner,
    TrainingSets,
    Yamane,
    random_problems,
    training_sets,
)
from switchmaze_agents.generalize.nets import ModelNet, fit_second_net
from switchmaze_agents.generalize.ranks import RANKS, rank_codes
from switchmaze_agents.generalize.task import outcomes, walk
from switchmaze_agents.generalize.value_iteration import value_iteration

UP, DOWN, LEFT, RIGHT = range(4)


@pytest.fixture(scope="module")
def sets():
    return training_sets(seed=7)


@pytest.fixture(scope="module")
def planners(sets):
    return {name: kind(seed=7).train(sets) for name, kind in PLANNERS.items()}


@pytest.fixture(scope="module")
def problems():
    return random_problems(16, 40, seed=7)


def true_length(layout):
    """By scipy's graph search, which shares nothing with ours."""
    free = np.argwhere(~layout.walls)
    adjacent = np.abs(free[:, None] - free).sum(axis=-1) == 1
    start, goal = (free.tolist().index(list(cell)) for cell in (layout.start, layout.goal))
    return shortest_path(adjacent, indices=start)[goal]


def test_outcomes_of_a_worked_maze():
    next_cells, rewards = outcomes([read_layout(["S#", ".G"]), read_layout(["SG", "#."])])
    assert next_cells[0, [0, 2]].tolist() == [[0, 2, 0, 0], [0, 2, 2, 3]]
    assert rewards[0, 2].tolist() == pytest.approx([-0.04, -0.04, -0.04, 0.96])
    assert next_cells[1, 0].tolist() == [0, 0, 0, 1]
    assert rewards[1, 3].tolist() == pytest.approx([0.96, -0.04, -0.04, -0.04])


@pytest.mark.parametrize(
    ("policy", "cap", "expected"),
    [
        ([RIGHT, RIGHT, UP], 2, Route([(0, 0), (0, 1), (0, 2)], [RIGHT, RIGHT], True)),
        ([RIGHT, RIGHT, UP], 1, Route([(0, 0), (0, 1)], [RIGHT], False)),
        ([RIGHT, LEFT, UP], None, Route([(0, 0), (0, 1), (0, 0)], [RIGHT, LEFT], False)),
        ([DOWN, RIGHT, UP], None, Route([(0, 0), (0, 0)], [DOWN], False)),
    ],
)
def test_a_walk_ends_at_the_goal_the_cap_or_a_revisit(policy, cap, expected):
    assert walk(read_layout(["S.G"]), np.array(policy), cap) == expected


def test_value_iteration_on_a_worked_corridor():
    next_cells, rewards = outcomes([read_layout(["S.G"])])
    q = value_iteration(next_cells[0], rewards[0], goal=2, width=3, gamma=0.5)
    assert q[0].tolist() == pytest.approx([0.18, 0.18, 0.18, 0.44])
    assert q[1].tolist() == pytest.approx([0.44, 0.44, 0.18, 0.96])


@pytest.mark.parametrize("seed", range(5))
def test_value_iteration_matches_whole_sweeps_on_noisy_rewards(seed):
    layout = random_layout((7, 11), seed=seed)
    (next_cells,), (rewards,) = outcomes([layout])
    rewards += np.random.default_rng(seed).normal(0, 0.05, rewards.shape)  # some loops now pay
    goal = layout.goal[0] * 11 + layout.goal[1]
    values = np.zeros(77)
    for _ in range(600):
        expected = rewards + 0.95 * values[next_cells]
        values = expected.max(axis=1)
        values[goal] = 0
    connected = layout.distances.ravel() > 0
    q = value_iteration(next_cells, rewards, goal, 11, 0.95)
    np.testing.assert_allclose(q[connected], expected[connected], atol=1e-6)


def test_ranks_count_better_actions_at_any_scale():
    q = np.array([[0.3, -1.0, 0.3, 0.1], [0.0, 0.0, 0.0, 0.0]])
    assert RANKS[rank_codes(q)].tolist() == [[0, 3, 0, 2], [0, 0, 0, 0]]
    assert rank_codes(q / 1000 - 4).tolist() == rank_codes(q).tolist()


def test_the_second_net_learns_its_labels_even_against_the_values():
    q = np.random.default_rng(0).random((500, 4))
    worst = q == q.min(axis=1, keepdims=True)
    choices = fit_second_net(rank_codes(q), worst, 200, 0, "cpu")
    assert choices[rank_codes(q)].tolist() == q.argmin(axis=1).tolist()


def test_the_three_sets_are_disjoint_even_where_maps_would_repeat():
    problems = random_problems(4, 1500, seed=3)
    unguarded = training_sets(4, seed=3)
    guarded = training_sets(4, seed=3, avoid=problems)

    def maps(layouts):
        return {str(layout).replace("S", ".") for layout in layouts}

    assert maps(unguarded.a) & maps(problems)
    assert (len(maps(guarded.a)), len(maps(guarded.b))) == (900, 100)
    assert len(maps(guarded.a + guarded.b + problems)) == 1000 + len(maps(problems))


@pytest.mark.parametrize("name", PLANNERS)
def test_routes_on_larger_maps_replay_in_the_env(planners, problems, name):
    routes = planners[name].solve_many(problems)
    for layout, route in zip(problems, routes, strict=True):
        env = gym.make("SwitchMaze-v0", layouts=[layout], observation="position")
        cells = [env.reset()[0], *(env.step(action)[0] for action in route.actions)]
        assert [divmod(cell, 16) for cell in cells] == route.cells
        assert route.solved and route.cells[-1] == layout.goal
    optimal = sum(r.steps == true_length(each) for r, each in zip(routes, problems, strict=True))
    assert optimal >= (40 if name == "iima" else 38)


@pytest.mark.parametrize("name", PLANNERS)
def test_no_method_reads_the_true_shortest_path(planners, problems, name):
    rng = np.random.default_rng(0)
    blinded = [Layout(layout.walls, layout.start, layout.goal) for layout in problems[:10]]
    for layout in blinded:
        del layout.shortest_path
        # The env's tables mark the cells where a switch is safe, so some array has to be there.
        layout.distances = rng.integers(-1, 9, layout.shape)
    assert planners[name].solve_many(blinded) == planners[name].solve_many(problems[:10])


@pytest.mark.parametrize("seed", range(3))
def test_an_untrained_cnn_fails_with_a_trained_second_net(planners, problems, seed):
    planner = copy.deepcopy(planners["iima"])
    assert all(route.solved for route in planner.solve_many(problems))
    planner._model = ModelNet(regress=False, seed=seed)
    assert sum(route.solved for route in planner.solve_many(problems)) <= 4


def test_an_untrained_second_net_fails(sets, problems):
    routes = Yamane(seed=7).train(sets, updates=0).solve_many(problems[:10])
    assert sum(route.solved for route in routes) <= 2


def test_the_regression_head_solves_maps_and_survives_saving(sets, problems, tmp_path):
    Iima(seed=7, reward_head="regression").train(sets).save(tmp_path / "planner.npz")
    loaded = Planner.load(tmp_path / "planner.npz")
    assert loaded.label == "iima(reward_head=regression)"
    assert sum(route.solved for route in loaded.solve_many(problems)) >= 38


def test_iima_solves_a_long_corridor_once_the_cap_is_lifted(planners):
    maze = corridor_layout(100, seed=1)
    capped, lifted = planners["iima"].solve(maze), planners["iima"].solve(maze, max_steps=None)
    assert (capped.solved, capped.steps) == (False, 500)
    assert lifted.solved and lifted.steps == maze.shortest_path > 500


def test_iima_keeps_its_precision_on_a_path_of_20000_steps(planners):
    route = planners["iima"].solve(["S" + "." * 19_999 + "G"], max_steps=None)
    assert (route.solved, route.steps) == (True, 20_000)


@pytest.mark.parametrize("name", PLANNERS)
def test_mixed_shapes_and_densities_come_back_in_order(planners, name):
    shapes = [((1, 2), 0), ((9, 1), 0), ((3, 17), 0.5), ((1, 2), 0), ((12, 5), 0.8), ((6, 6), 0)]
    layouts = [random_layout(size, obstacles=share, seed=1) for size, share in shapes]
    routes = planners[name].solve_many(layouts)
    assert [route.steps for route in routes] == [true_length(layout) for layout in layouts]
    assert routes == [planners[name].solve(layout) for layout in layouts]


@pytest.mark.parametrize("name", PLANNERS)
def test_a_saved_planner_gives_the_same_routes(planners, problems, name, tmp_path):
    planners[name].save(tmp_path / "planner.npz")
    loaded = Planner.load(tmp_path / "planner.npz")
    assert type(loaded) is PLANNERS[name]
    assert loaded.solve_many(problems[:5]) == planners[name].solve_many(problems[:5])


def test_training_repeats_and_leaves_torch_as_it_was(sets, problems):
    state, threads = torch.get_rng_state(), torch.get_num_threads()
    first, again, other = (
        Iima(seed=seed, reward_head="regression").train(sets, updates=5).action_values(problems[:1])
        for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again) and not np.array_equal(first, other)
    assert torch.equal(state, torch.get_rng_state()) and threads == torch.get_num_threads()


def test_only_the_nets_need_torch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    monkeypatch.delitem(sys.modules, "switchmaze_agents.generalize.nets")
    assert QLearningPlanner().train().solve(["S.G"]).solved
    with pytest.raises(ModuleNotFoundError, match="extra `deep`"):
        Iima().train()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Iima().solve(["SG"]), r"call train\(\) first"),
        (lambda: Iima(reward_head="both"), "reward_head must be one of"),
        (lambda: Yamane(epsilon=2), "epsilon must be"),
        (lambda: SarsaPlanner().solve(["SG"], max_steps=0), "max_steps must be"),
        (lambda: SarsaPlanner().solve(["S#G"]), "cut off"),
        (lambda: SarsaPlanner().solve(Layout(np.zeros((1025, 1024)), (0, 0), (0, 1))), "1024x1024"),
        (lambda: Yamane().train(TrainingSets([], [])), "set B is empty"),
        (lambda: Iima().train(TrainingSets([["SG"], ["S.G"]], [["SG"]])), "share a shape"),
        (lambda: Yamane().train(TrainingSets([], [["SG"]]), device="abacus"), "device 'abacus'"),
        (lambda: training_sets(3), "training size"),
        (lambda: PlannerAgent(SarsaPlanner()).act(np.zeros(8)), 'observation="grid"'),
    ],
)
def test_bad_input_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("name", PLANNERS)
def test_a_planner_drives_the_env_and_replans_in_mid_episode(planners, name):
    layouts = [["S...G", ".###.", "....."], ["S..#G", ".###.", "....."]]
    env = gym.make(
        "SwitchMaze-v0", layouts=layouts, observation="grid", clock="steps", switch_at=[5]
    )
    agent = PlannerAgent(planners[name])
    history = train(env, agent, episodes=3, seed=0)
    # The second episode has gone two cells to the right when it sees the new wall.
    assert np.diff(history.episode_ends, prepend=0).tolist() == [4, 2 + 2 + 8, 8]
    assert agent.plans == 2
    assert history.agent == f"{name} (sees the whole map)"


def test_a_planner_reaches_the_goal_through_noise(planners):
    env = gym.make("SwitchMaze-v0", observation="grid", slip=0.2, sensor_noise=0.1)
    history = train(env, PlannerAgent(planners["iima"]), episodes=3, seed=0)
    assert history.episode_returns.tolist() == [1, 1, 1]


@pytest.mark.parametrize("kind", [QLearning, Sarsa, DynaQ])
def test_alpha_decays_after_each_episode(kind):
    spaces = gym.spaces.Discrete(4), gym.spaces.Discrete(1)
    extra = {"planning_steps": 0} if kind is DynaQ else {}
    agent = kind(*spaces, alpha=0.5, alpha_decay=0.5, gamma=0, **extra)
    for state, ending in enumerate([(False, False), (True, False), (False, True), (False, False)]):
        agent.learn(Transition(state, 0, 1.0, state, *ending))
    assert agent.weights[:, 0].tolist() == [0.5, 0.5, 0.25, 0.125]
