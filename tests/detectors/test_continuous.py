"""`auto` where observations do not repeat."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from gym_switchmaze import Switching, Transition
from switchmaze_agents import PolicySearch, RandomAgent, train
from switchmaze_detectors import Auto, Detector, Surprise, check_detector, score
from switchmaze_detectors.continuous import network, training
from switchmaze_detectors.continuous.residuals import affine
from switchmaze_detectors.rivals import CountRatio, GaussianEnsemble

SWITCH = 3000


def alarms(detector, stream):
    return [step for step, each in enumerate(stream, 1) if detector.update(each)]


def wheel(steps=SWITCH + 300, switch=SWITCH, seed=0, push=lambda step: 1.0):
    """An angle that wraps, a clipped speed, a constant, and scales of 1e-6 and 1e6."""
    rng, angle, speed, stream = np.random.default_rng(seed), 0.0, 0.0, []

    def seen():
        return np.array([angle, 1e-6 * speed, 7.0, 1e6 * np.sin(angle)])

    for step in range(steps):
        obs, action = seen(), rng.uniform(-1, 1, 1) * push(step)
        speed = np.clip(0.95 * speed + (0.3 if step < switch else 0.45) * action[0], -1, 1)
        angle = (angle + 0.3 * speed + np.pi) % (2 * np.pi) - np.pi
        stream.append(Transition(obs, action, rng.normal() - speed**2, seen(), False, False))
    return stream


def test_awkward_components():
    detector = Auto()
    (alarm,) = alarms(detector, wheel())
    assert 0 < alarm - SWITCH < 100
    assert abs(alarm - detector.change_age - SWITCH) < 50


def test_a_policy_that_collapses_and_returns_is_no_change():
    assert (
        alarms(Auto(), wheel(7000, 7000, push=lambda step: (1, 0.05, 0.5)[step // 2000 % 3])) == []
    )


def test_first_observations_that_are_whole_numbers():
    rest = np.array([0.0, 0.0, 7.0, 0.0])
    stream = [Transition(rest, np.zeros(1), 0.0, rest, False, False)] * 500 + wheel()
    (alarm,) = alarms(Auto(), stream)
    assert 0 < alarm - 500 - SWITCH < 100


def test_mixed_and_dict_observations():
    def mixed(obs):
        return {"real": obs, "side": (int(obs[0] > 0), "ab"[(obs[1] > 0 and 1) or 0])}

    stream = [each._replace(obs=mixed(each.obs), next_obs=mixed(each.next_obs)) for each in wheel()]
    (alarm,) = alarms(Auto(), stream)
    assert 0 < alarm - SWITCH < 100


def test_fractions_that_repeat_are_counted():
    def ring(steps, stride):
        cells = [np.array([stride * step % 10 / 10]) for step in range(steps + 1)]
        return [Transition(cells[at], 0, 0.0, cells[at + 1], False, False) for at in range(steps)]

    assert alarms(Auto(), ring(9000, 1) + ring(50, 3)) == [9001]
    with pytest.raises(ValueError, match="needs discrete"):
        alarms(Surprise(), ring(5, 1))


def test_images():
    image = np.random.default_rng(0).random((64, 64))
    with pytest.raises(ValueError, match="pass features"):
        Auto().update(Transition(image, 0, 0.0, image, False, False))
    pixels = np.random.default_rng(0).integers(256, size=(3001, 8, 8), dtype=np.uint8)
    with pytest.warns(UserWarning, match="hardly repeat"):
        alarms(Auto(), (Transition(each, 0, 0.0, each, False, False) for each in pixels))


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"reward": np.nan}, "finite"),
        ({"next_obs": np.full(4, np.inf)}, "finite"),
        ({"obs": np.ones(1)}, "sizes"),
    ],
)
def test_bad_steps(edit, message):
    detector, stream = Auto(), wheel(300)
    alarms(detector, stream)
    with pytest.raises(ValueError, match=message):
        detector.update(stream[0]._replace(**edit))


@pytest.mark.parametrize("saved_at", [100, 2000])
def test_it_continues_exactly(saved_at, tmp_path):
    detector, stream = Auto(), wheel()
    alarms(detector, stream[:saved_at])
    detector.save(tmp_path / "auto.npz")
    twins = [detector, Detector.load(tmp_path / "auto.npz"), copy.deepcopy(detector)]
    ours, *others = (alarms(each, stream[saved_at:]) for each in twins)
    assert len(ours) == 1 and others == [ours, ours]
    np.testing.assert_equal(dict(twins[1]._arrays()), dict(detector._arrays()))
    assert detector.fresh()._dynamics is None


@pytest.mark.parametrize("noise", [0, [0.01, 0.01, 0.001, 0.01]])
def test_cartpole_while_the_policy_improves(noise):
    phases = [{"sensor_noise": noise}, {"sensor_noise": noise, "length": 0.65}]
    env = Switching(gym.make("CartPole-v1"), phases, clock="steps", switch_at=[7000])
    agent = PolicySearch(env.observation_space, env.action_space, seed=7)
    history = train(env, agent, [Auto()], steps=7300, seed=7)
    assert history.episode_returns[-5:].mean() > 3 * history.episode_returns[:5].mean()
    assert len(history.alarms["auto"].steps) == 1 and score(history)["delay_median"][0] < 100


def test_the_network_learns_a_mean_and_a_spread():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (4000, 1)).astype(np.float32)
    y = np.float32(x * x + np.where(x > 0, 0.3, 0.03) * rng.normal(size=x.shape))
    flat = network.first_weights(1, 1)
    for seed in range(3):
        training.train(flat, x, y, seed)
    net, (hidden, top, output) = network.Network.around(flat, 1, 1), map(np.zeros, (48, 49, 2))
    for point, spread in (-1, 0.03), (1, 0.3):
        top[-1] = point
        affine(top[-1:], net.first, hidden)
        affine(network.activation(hidden)[0], net.second, top[:-1])
        top[:-1] = network.activation(top[:-1])[0]
        affine(top, net.last, output)
        assert output[0] == pytest.approx(1, abs=0.06)
        assert network.spread_of(output[1]) == pytest.approx(spread, rel=0.3)


def test_an_output_of_wild_jumps_does_not_spoil_the_others():
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2000, 2)).astype(np.float32)
    y = np.float32(np.c_[x[:, 0] ** 2, 1e4 * rng.choice([-1, 1], 2000)])
    flat = network.first_weights(2, 2)
    for seed in range(12):
        training.train(flat, x, y, seed)
    net = network.Network.around(flat, 2, 2)
    values = network.Pass(net, len(x))
    values.x[:-1] = x.T
    values.forward()
    assert np.abs(values.output[0] - y[:, 0]).mean() < 0.1 and values.output[3].mean() < 6


def test_the_slopes_are_those_of_the_pulls_by_finite_differences():
    rng = np.random.default_rng(0)
    x, y = np.float32(rng.normal(size=(8, 3))), np.float32(rng.normal(size=(8, 2)))
    flat = network.first_weights(3, 2)
    flat += np.float32(rng.normal(0, 0.05, len(flat)))
    gradient = training.Gradient(network.Network.around(flat, 3, 2), 8)
    gradient.find(x, y, np.arange(8))
    slopes = np.concatenate([(inputs @ pulls.T).ravel() for inputs, pulls in gradient.factors])
    pulls, start, totals = gradient.output.copy(), flat.copy(), []
    direction = np.float32(rng.normal(size=len(flat)))
    for step in (-1e-3, 1e-3):
        flat[:] = start + step * direction
        gradient.forward()
        totals.append((gradient.output * pulls).sum())
    assert slopes @ direction == pytest.approx((totals[1] - totals[0]) / 2e-3, rel=0.01)


def test_training_does_not_depend_on_the_number_of_threads():
    x, y = np.float32(np.random.default_rng(0).normal(size=(2, 500, 20)))
    weights = [network.first_weights(20, 20) for _ in range(2)]
    for threads, flat in enumerate(weights, 1):
        with threadpool_limits(threads):
            training.train(flat, x, y, 0)
    np.testing.assert_equal(*weights)


def test_the_rivals_find_plain_changes():
    (alarm,) = alarms(GaussianEnsemble(threshold=300, epochs=40), wheel(1800, 1500))
    assert 0 < alarm - 1500 < 300
    rng = np.random.default_rng(0)
    sides = rng.random(4000) < np.repeat([0.9, 0.4], [3500, 500])
    (alarm,) = alarms(CountRatio(), (Transition(0, 0, 0.0, int(x), False, False) for x in sides))
    assert 0 < alarm - 3500 < 200


def test_it_keeps_the_contract():
    phases = [{}, {"length": 1.0}]
    check_detector(
        Auto(), Switching(gym.make("CartPole-v1"), phases, clock="steps", switch_at=[3000])
    )


@pytest.mark.parametrize(
    ("phase", "within"),
    [({"action_map": [1, 0]}, 15), ({"slip": 0.2}, 200), ({"reward_scale": 1.5}, 15)],
)
def test_gross_changes_and_rare_ones(phase, within):
    env = Switching(gym.make("CartPole-v1"), [{}, phase], clock="steps", switch_at=[2500])
    history = train(
        env,
        RandomAgent(env.observation_space, env.action_space, seed=0),
        [Auto()],
        steps=2700,
        seed=0,
    )
    (alarm,) = history.alarms["auto"].steps
    assert 0 < alarm - 2500 <= within


def test_a_larger_budget_is_never_slower():
    stream = wheel()
    firsts = [
        next(step for step in alarms(Auto(false_alarms_per_10k=budget), stream) if step > SWITCH)
        for budget in (1, 20, 50)
    ]
    assert max(firsts[1:]) <= firsts[0]


@pytest.mark.parametrize("first", [0, 0.5])
def test_a_real_action_that_is_sometimes_whole(first):
    stream = [each._replace(action=each.action.item()) for each in wheel()]
    stream[0], stream[1000] = stream[0]._replace(action=first), stream[1000]._replace(action=0)
    assert 0 < alarms(Auto(), stream)[0] - SWITCH < 100
