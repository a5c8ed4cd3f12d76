"""Streams the steps of a CSV log, a .npz file or a Minari dataset."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.runtime import checks
from switchmaze_detectors.logs.archive import npz_stretches
from switchmaze_detectors.logs.stretch import Stretch, at, joined, stretches_of
from switchmaze_detectors.logs.table import Step, csv_steps


def pieces_of(source: Any) -> Iterator[Step | Stretch]:
    """Arrays come in stretches. A lone step comes with whether the world switched before it."""
    if isinstance(source, str | os.PathLike):
        return _file_pieces(Path(source))
    if hasattr(source, "iterate_episodes"):
        return _minari_pieces(source)
    if isinstance(source, Transition):
        source = [source]
    if not isinstance(source, Iterable):
        raise TypeError(
            f"replay takes transitions, a log's path or a Minari dataset; got {source!r}"
        )
    return (piece for each in source for piece in _given_pieces(each))


def _file_pieces(path: Path) -> Iterator[Step | Stretch]:
    if path.suffix.lower() == ".npz":
        return npz_stretches(path)
    if path.is_file():
        return csv_steps(path)
    if not path.is_dir() and "-v" not in path.name:
        raise FileNotFoundError(f"there is no log {path}")
    minari = checks.import_extra("minari", "minari")
    if not path.is_dir():
        return _minari_pieces(minari.load_dataset(path.as_posix(), download=False))
    return _minari_pieces(minari.MinariDataset(path / "data" if (path / "data").is_dir() else path))


def _minari_pieces(dataset: Any) -> Iterator[Stretch]:
    return joined(_minari_episodes(dataset))


def _minari_episodes(dataset: Any) -> Iterator[Stretch]:
    for episode in dataset.iterate_episodes():
        seen, count = episode.observations, len(episode.rewards)
        cut = np.array(episode.truncations, bool)
        cut[-1] |= not episode.terminations[-1]
        fields: Any = (
            at(seen, slice(count)),
            episode.actions,
            episode.rewards,
            at(seen, slice(1, None)),
            episode.terminations,
            cut,
        )
        switched = (episode.infos or {}).get("switched")
        if switched is not None:  # the first may be the reset's
            switched = np.logical_or(
                switched[-count:], np.arange(count) < np.sum(switched[:-count])
            )
        yield from stretches_of(Transition(*fields), switched)


def _given_pieces(given: Any) -> Iterator[Step | Stretch]:
    if not isinstance(given, tuple | list) or len(given) != len(Transition._fields):
        raise TypeError(f"a transition has {', '.join(Transition._fields)}; got {given!r:.80}")
    if np.ndim(given[2]):
        return stretches_of(given, None)
    return iter([(Transition(*given), None)])
