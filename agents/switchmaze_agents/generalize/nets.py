"""The two nets. Only this file knows torch."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from gym_switchmaze import Layout
from gym_switchmaze.maze.geometry import MOVES
from gym_switchmaze.rules import Array
from gym_switchmaze.runtime import checks
from switchmaze_agents.generalize.ranks import RANKS
from switchmaze_agents.generalize.task import GOAL_REWARD, STEP_REWARD, outcomes

torch: Any = checks.import_extra("torch", "deep")
nn = torch.nn

#: The classes of a transition, as (row, column) offsets, and of a reward.
OFFSETS = np.array([(0, 0), *MOVES])
REWARDS = np.array([STEP_REWARD, STEP_REWARD + GOAL_REWARD])

HIDDEN = 32
LEARNING_RATE = 0.03
BATCH_MAPS, BATCH_CELLS = 16, 256
#: Errors in a reward must fall well below the cost of a step, so they weigh more in the loss.
REGRESSION_WEIGHT = 100


class ModelNet:
    """A CNN from the obstacle and goal planes to each cell's and action's next cell and reward."""

    def __init__(self, regress: bool, seed: int) -> None:
        self.regress = regress
        outputs = len(OFFSETS) + (1 if regress else len(REWARDS))
        with _seeded(seed):
            self.net = nn.Sequential(
                nn.Conv2d(2, HIDDEN, 3), nn.ReLU(), nn.Conv2d(HIDDEN, 4 * outputs, 1)
            )

    def arrays(self) -> Iterator[tuple[str, Array]]:
        """The weights by name, sharing the net's memory."""
        for name, weights in self.net.state_dict().items():
            yield f"cnn.{name}", weights.numpy()

    def fit(self, layouts: Sequence[Layout], updates: int, seed: int, device: str) -> None:
        next_cells, rewards = outcomes(layouts)
        reached = next_cells[..., None] == _candidates(layouts[0].shape)[:, None]
        labels = rewards.astype(np.float32) if self.regress else np.searchsorted(REWARDS, rewards)
        reward_loss = _squared_error if self.regress else _cross_entropy

        def loss(planes: Any, true_moves: Any, true_rewards: Any) -> Any:
            moves, rewards = self._heads(planes)
            return _cross_entropy(moves, true_moves) + reward_loss(rewards, true_rewards)

        data = _planes(layouts), reached.argmax(axis=-1), labels
        _fit(self.net, loss, data, BATCH_MAPS, updates, seed, device)

    def predict(self, layouts: Sequence[Layout]) -> tuple[Array, Array]:
        """The predicted next cell and reward, each `[layout, cell, action]`."""
        with _one_thread(), torch.no_grad():
            moves, rewards = self._heads(torch.from_numpy(_planes(layouts)))
        candidates = _candidates(layouts[0].shape)
        cells = np.arange(len(candidates))[:, None]
        next_cells = candidates[cells, moves.numpy().argmax(axis=-1)]
        if self.regress:
            return next_cells, rewards.numpy().astype(np.float64, order="C")
        return next_cells, REWARDS[rewards.numpy().argmax(axis=-1)]

    def _heads(self, planes: Any) -> tuple[Any, Any]:
        outputs = self.net(planes.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)
        outputs = outputs.flatten(1, 2).unflatten(-1, (4, -1))
        rewards = outputs[..., -1] if self.regress else outputs[..., len(OFFSETS) :]
        return outputs[..., : len(OFFSETS)], rewards


def fit_second_net(codes: Array, optimal: Array, updates: int, seed: int, device: str) -> Array:
    """Learn to pick any of `optimal[cell, action]` from a cell's rank code.

    There are only 256 codes, so the trained net is returned as its choice for each.
    """
    with _seeded(seed):
        net = nn.Sequential(nn.Linear(4, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, 4))
    inputs = ((RANKS == 0) - RANKS / 3).astype(np.float32)  # 1 for the best, down to -1

    def loss(ranks: Any, allowed: Any) -> Any:
        log_chances = net(ranks).log_softmax(dim=-1)
        return -log_chances.masked_fill(~allowed, -torch.inf).logsumexp(dim=-1).mean()

    _fit(net, loss, (inputs[codes], optimal), BATCH_CELLS, updates, seed, device)
    with torch.no_grad():
        return np.array(net(torch.from_numpy(inputs)).argmax(dim=-1).tolist())


def _fit(
    net: Any,
    loss: Callable[..., Any],
    data: Sequence[Array],
    batch: int,
    updates: int,
    seed: int,
    device: str,
) -> None:
    """Adam on random minibatches, with a learning rate that falls to zero."""
    try:
        tensors = [torch.from_numpy(array).to(device) for array in data]
    except (RuntimeError, AssertionError) as error:  # torch asserts that it was built with CUDA
        raise ValueError(f"torch cannot use the device {device!r}: {error}") from None
    optimizer = torch.optim.Adam(net.to(device).parameters(), LEARNING_RATE)
    schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1, 0, updates)
    with _one_thread(), torch.enable_grad():
        for chosen in np.random.default_rng(seed).integers(len(data[0]), size=(updates, batch)):
            optimizer.zero_grad()
            loss(*(tensor[chosen] for tensor in tensors)).backward()
            optimizer.step()
            schedule.step()
    net.cpu()


def _cross_entropy(scores: Any, labels: Any) -> Any:
    # torch's softmax is far quicker when the few classes are not the last axis.
    return nn.functional.cross_entropy(scores.movedim(-1, 1).flatten(2), labels.flatten(1))


def _squared_error(predicted: Any, true: Any) -> Any:
    return REGRESSION_WEIGHT * nn.functional.mse_loss(predicted, true)


def _planes(layouts: Sequence[Layout]) -> Array:
    """`[layout, row, column]` holds (obstacle, goal), inside a border of obstacles."""
    height, width = layouts[0].shape
    planes = np.full((len(layouts), height + 2, width + 2, 2), (1, 0), np.float32)
    for inside, layout in zip(planes[:, 1:-1, 1:-1], layouts, strict=True):
        inside[..., 0] = layout.walls
        inside[*layout.goal, 1] = 1
    return planes


def _candidates(shape: tuple[int, int]) -> Array:
    """`[cell, class]`: where each class of transition leads, without leaving the grid."""
    rows, columns = np.indices(shape).reshape(2, -1, 1) + OFFSETS.T[:, None]
    return np.ravel_multi_index((rows, columns), shape, mode="clip").astype(np.int32)


@contextmanager
def _seeded(seed: int) -> Iterator[None]:
    """Seed new layers, and leave the caller's own random numbers undisturbed."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed % 2**64)
        yield


@contextmanager
def _one_thread() -> Iterator[None]:
    """Nets this small gain nothing from threads, and results must not depend on their number."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
