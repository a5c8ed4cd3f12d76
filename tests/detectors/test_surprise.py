"""`surprise` and `auto`, on streams made by hand, on FrozenLake and on the development mazes."""

import math

import gymnasium as gym
import numpy as np
import pytest

from gym_switchmaze import Transition
from gym_switchmaze.rules import lane_arrays
from switchmaze_agents import QLearning
from switchmaze_detectors import Auto, Surprise
from switchmaze_detectors.discrete import bags
from switchmaze_detectors.discrete.novelty import Novelty
from switchmaze_detectors.stats.cusum import Cusum
from switchmaze_detectors.stats.peaks import Peaks
from switchmaze_detectors.stats.tally import Tally, tag_of

both = pytest.mark.parametrize("kind", [Surprise, Auto])


def corridor(episodes, symbols=range(11), rewards=(0.0,) * 9 + (1.0,)):
    """Ten steps an episode, through the same observations."""
    episode = [
        Transition(symbols[at], 0, rewards[at], symbols[at + 1], at == 9, False) for at in range(10)
    ]
    return episode * episodes


def alarms(detector, stream):
    return [step for step, each in enumerate(stream, 1) if detector.update(each)]


DETOUR = [0, 1, 2, 3, 99, 5, 6, 7, 8, 9, 10]


@both
def test_alarms_on_the_first_changed_step_and_on_each_return(kind):
    stream = (corridor(800) + corridor(800, DETOUR)) * 2
    detector = kind()
    assert alarms(detector, stream) == [8004, 16004, 24004]
    assert detector.change_age == 1


@both
def test_a_changed_first_observation_counts(kind):
    assert alarms(kind(), corridor(800) + corridor(50, [77, *range(1, 11)])) == [8001]


@pytest.mark.parametrize("bit", [0, 31, 32, 50, 61])
def test_every_bit_of_a_symbol_counts(bit):
    symbols = [2**61 + 3 * at for at in range(11)]
    changed = [*symbols[:4], symbols[4] ^ 1 << bit, *symbols[5:]]
    assert alarms(Surprise(), corridor(800, symbols) + corridor(5, changed)) == [8004]


@pytest.mark.parametrize("scale", [1, 0.001, 1e300])
@pytest.mark.parametrize(("reward", "expected"), [(0, [8010]), (-1, [8010]), (4, [8010]), (1, [])])
def test_a_reward_counts_by_sign_and_magnitude(scale, reward, expected):
    before = corridor(800, rewards=[0.0] * 9 + [scale])
    after = corridor(5, rewards=[-0.0] * 9 + [reward * scale])
    assert alarms(Surprise(), before + after) == expected


def test_rewards_within_a_power_of_two_are_one_outcome():
    rng = np.random.default_rng(0)
    stream = corridor(2000) + corridor(30, DETOUR)
    stream = [each._replace(reward=rng.uniform(4, 8)) for each in stream]
    assert alarms(Surprise(), stream) == [20_004]


def test_one_contradiction_is_enough_in_a_world_that_was_deterministic():
    def exploring(next_obs):
        return [*corridor(60), Transition(0, 1, 0.0, next_obs, False, True)]

    assert alarms(Auto(), exploring(51) * 5 + exploring(52)) == [6 * 601]
    slippery = corridor(1, DETOUR) + exploring(51) * 5 + exploring(52)
    assert alarms(Auto(), slippery) == []


def test_rare_slips_stop_alarming_once_known_for_flukes():
    stream = (corridor(499) + corridor(1, [0, 1, 2, 3, 3, 5, 6, 7, 8, 9, 10])) * 2
    for symbol in range(100, 110):
        stream += corridor(499) + corridor(1, [0, 1, 2, 3, symbol, 5, 6, 7, 8, 9, 10])
    assert len(alarms(Surprise(), stream)) <= 3  # of 12 slips


def test_a_change_too_early_to_see_does_not_hide_the_later_ones():
    stream = corridor(1) + corridor(400, DETOUR) + corridor(800) + corridor(400, DETOUR)
    assert alarms(Surprise(), stream)[-1] == 12_014


def test_an_early_change_alarms_once_it_repeats_and_an_early_slip_never():
    def ring(steps):
        return [Transition(at % 100, 0, 0.0, (at + 1) % 100, False, False) for at in range(steps)]

    bump = Transition(0, 0, 0.0, 0, False, False)
    detector = Surprise()
    (alarm,) = alarms(detector, ring(500) + [bump] * 20)
    assert alarm - detector.change_age == 500
    assert alarms(Surprise(), [*ring(500), bump, *ring(2000)]) == []


def test_a_rare_outcome_that_becomes_usual_among_noise():
    rng = np.random.default_rng(0)

    def noisy(episodes, symbols):
        flips = rng.random((episodes, 11)) < 0.1
        seen = np.where(flips, rng.integers(95, 100, flips.shape), symbols)
        return [each for row in seen.tolist() for each in corridor(1, row)]

    (alarm,) = alarms(Surprise(), noisy(2000, range(11)) + noisy(100, DETOUR))
    assert 20_000 < alarm < 20_100


def test_more_states_than_the_table_holds():
    """Most steps are never seen twice, and the ten that matter still keep their places."""
    rng = np.random.default_rng(0)
    stream = []
    for symbols in [range(11)] * 1500 + [DETOUR] * 100:
        clutter = rng.integers(1000, 2**62, (10, 2)).tolist()
        stream += corridor(1, symbols)[:-1]
        stream += [Transition(a, 0, 0.0, b, False, False) for a, b in clutter]
        stream += corridor(1)[-1:]
    detector = Surprise(capacity=64)
    with pytest.warns(UserWarning, match="overflow its capacity"):
        assert alarms(detector, stream) == [30_004]
    sizes = {name: array.nbytes for name, array in lane_arrays(detector._state)}
    assert sizes.pop("recent") == 48 * 1024  # for explanations, whatever the capacity
    assert sum(sizes.values()) < 16_000


@pytest.mark.parametrize("slippery", [False, True])
@pytest.mark.parametrize(
    "after", [["SFFF", "FFFH", "HFFH", "HFFG"], ["SFFF", "FHFH", "FGFH", "HFFF"]]
)
def test_frozen_lake_with_moved_holes_or_goal(slippery, after):
    lakes = [
        gym.make("FrozenLake-v1", desc=rows, is_slippery=slippery)
        for rows in (["SFFF", "FHFH", "FFFH", "HFFG"], after)
    ]
    agent = QLearning(lakes[0].observation_space, lakes[0].action_space, seed=1)
    detector, raised = Auto(), []
    for lake, steps in zip(lakes, (15_000, 500), strict=True):
        obs, _ = lake.reset(seed=0)
        stream = []
        for _ in range(steps):
            action = agent.act(obs)
            next_obs, reward, terminated, truncated, _ = lake.step(action)
            stream.append(Transition(obs, action, reward, next_obs, terminated, truncated))
            agent.learn(stream[-1])
            obs = lake.reset()[0] if terminated or truncated else next_obs
        raised.append(len(alarms(detector, stream)))
    assert raised == [0, 1]


@pytest.mark.parametrize(
    "setting",
    [{"false_alarms_per_10k": value} for value in (0, 101, math.nan, "1")]
    + [{"capacity": value} for value in (0, 1.5, 2**25)],
)
def test_bad_settings_are_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        Surprise(**setting)


def test_cusum_worked_example():
    cusum = Cusum.allocate(1, slack=0.5, toll=0.0)
    assert [cusum.add(0, *each) for each in [(1, 2.0), (3, 2.0), (4, 0.25)]] == [2, 3, 2.75]
    assert cusum.ticks_rising(0, 4) == 4
    assert (cusum.add(0, 20, 1.0), cusum.ticks_rising(0, 20)) == (1, 1)


def test_peaks_find_the_quantile_of_gumbel_blocks():
    peaks = Peaks.allocate(1, 1e4, memory=1e9, margin=0.0, tail=1.0, caution=0.0, certainty=1.0)
    for block, peak in enumerate(np.random.default_rng(0).gumbel(10, 2, 20_000), 1):
        peaks.note(0, peak)
        peaks.close_block(0, 100 * block)
    assert peaks.limit[0] == pytest.approx(10 - 2 * math.log(-math.log(0.99)), rel=0.02)


def test_novelty_learns_a_steady_chance():
    novelty = Novelty.allocate(1)
    for step in range(1600):
        odds = novelty.see(0, 20, step % 16 == 15, step)
    assert odds == pytest.approx(16, rel=0.02)


def records(count, **fields):
    return Tally.allocate(1, 16, **fields).records[:count]


def test_bets_worked_by_hand():
    (row,), (usual, rare) = records(1, **bags.ROW), records(2, **bags.ENTRY)
    assert {bags.bet_on_outcome(row, usual) for _ in range(16)} == {(1, 1, 1, 1)}
    flat, sharp, quick, _ = bags.bet_on_outcome(row, rare)
    assert (flat, sharp) == pytest.approx((17 / (8 + 1), 17 / (64 + 1)))
    assert quick == pytest.approx(4 / (4 * (1 - 0.75**16) + 4))


@pytest.mark.parametrize("seed", range(3))
def test_a_bet_has_a_mean_of_one_over_its_bag(seed):
    """Whichever of a bag's outcomes came last."""
    rng = np.random.default_rng(seed)
    outcomes, rewards = rng.choice(4, 12, p=[0.6, 0.2, 0.1, 0.1]), rng.normal(size=12)
    finals = []
    for last in range(12):
        (row,), entries = records(1, **bags.ROW, **bags.REWARDS), records(4, **bags.ENTRY)
        for at in np.roll(range(12), -last - 1):
            bets = bags.bet_on_outcome(row, entries[outcomes[at]])[:2]
            bets += bags.bet_on_reward(row, rewards[at])
        finals.append(bets)
    assert np.mean(finals, axis=0) == pytest.approx([1] * 4)


def pulls(rng, chances, count):
    return [
        Transition(0, 0, 0.0, int(side), False, False)
        for side in rng.choice(len(chances), count, p=chances)
    ]


@pytest.mark.parametrize(
    ("before", "after", "within"),
    [
        ([0.9, 0.05, 0.05], [0.7, 0.15, 0.15], 300),
        ([0.7, 0.15, 0.15], [0.9, 0.05, 0.05], 400),
        ([0.65, 0.35], [0.35, 0.65], 300),
    ],
)
def test_changes_of_odds(before, after, within):
    rng = np.random.default_rng(0)
    (alarm,) = alarms(Auto(), pulls(rng, before, 10_000) + pulls(rng, after, 1000))
    assert 0 < alarm - 10_000 < within


@pytest.mark.parametrize(("noise", "within"), [(0, 40), (0.1, 100), (0.5, 1000)])
def test_a_reward_of_1_becomes_1_5(noise, within):
    rng = np.random.default_rng(0)
    stream = corridor(2000) + corridor(200, rewards=[0.0] * 9 + [1.5])
    stream = [
        each._replace(reward=each.reward + noise * rng.normal() * each.terminated)
        for each in stream
    ]
    (alarm,) = alarms(Auto(), stream)
    assert 0 < alarm - 20_000 <= within


@pytest.mark.parametrize("chance", [0.9, 0.1])
def test_a_greedy_choice_among_equal_arms_is_no_change(chance):
    rng, raised = np.random.default_rng(1), 0
    for _ in range(3):
        detector, (tries, means) = Auto(), np.zeros((2, 256))
        for explore, paid in rng.random((30_000, 2)) < (0.1, chance):
            arm = int(rng.integers(256) if explore else means.argmax())
            tries[arm] += 1
            means[arm] += (paid - means[arm]) / tries[arm]
            raised += detector.update(Transition(0, arm, float(paid), 0, True, False))
    assert raised <= 0.2 * 9


@pytest.mark.parametrize("seed", range(4))
def test_a_larger_budget_is_never_slower(seed):
    rng = np.random.default_rng(seed)
    stream = pulls(rng, [0.9, 0.05, 0.05], 8000) + pulls(rng, [0.7, 0.15, 0.15], 1000)
    firsts = [
        next(step for step in alarms(Auto(false_alarms_per_10k=budget), stream) if step > 8000)
        for budget in (1, 20, 50)
    ]
    assert max(firsts[1:]) <= firsts[0]


def test_tally_evicts_the_least_counted_and_keeps_lanes_apart():
    tally = Tally.allocate(2, 16)
    keys = [number << 31 for number in range(1, 10)]  # all with one home
    for key, times in zip(keys, [5, 4, 1, 3, 6, 7, 8, 9, 2], strict=True):
        tally.record_of(1, key).times = times
    assert tally.words[1, :8, 0].tolist() == [tag_of(keys[at]) for at in (0, 1, 8, 3, 4, 5, 6, 7)]
    assert not tally.words[0].any()


@pytest.mark.parametrize(
    "form", [int, str, np.int32, lambda x: (x, "a"), lambda x: np.array([x, 7]), lambda x: {"a": x}]
)
def test_values_met_before_are_still_checked_and_named(form):
    detector, one, two, three = Surprise(), *map(form, (1, 2, 3))
    assert not alarms(detector, [Transition(one, 0, 0.0, two, True, False)] * 9000)
    with pytest.raises(ValueError, match="rewards must be finite"):
        detector.update(Transition(one, 0, np.nan, two, True, False))
    assert detector.update(Transition(one, 0, 0.0, three, True, False))
    row = detector.explain().iloc[0]
    np.testing.assert_equal([*row[["obs", "next_obs_before", "next_obs_now"]]], [one, two, three])


def test_the_same_bytes_of_another_type_are_another_observation():
    bits, detector = np.ones(2, np.float32), Surprise()
    assert not alarms(detector, [Transition(bits, 0, 0.0, bits, False, False)] * 9000)
    assert detector.update(Transition(bits, 0, 0.0, bits.view(np.int32), False, False))


def test_a_refilled_observation_that_is_hashable_is_read_anew():
    class Tensor(list):
        __hash__ = object.__hash__

    detector, before, after = Surprise(), Tensor([1, 2]), Tensor([3, 4])
    step = Transition(before, 0, 0.0, after, True, False)
    assert not alarms(detector, [step] * 9000)
    after[0] = 5
    assert detector.update(step)
