"""Streams the steps of a CSV log, a .npz file or a Minari dataset."""

import os
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sized
from pathlib import Path
from typing import Any

import numpy as np

from gym_switchmaze import Transition
from gym_switchmaze.runtime import checks
from switchmaze_detectors.logs.table import FLAGS, Step, csv_steps


def steps_of(source: Any) -> Iterator[Step]:
    """Each transition, and whether the world switched just before it; None if that is not known."""
    if isinstance(source, str | os.PathLike):
        return _file_steps(Path(source))
    if hasattr(source, "iterate_episodes"):
        return _minari_steps(source)
    if isinstance(source, Transition):
        source = [source]
    if not isinstance(source, Iterable):
        raise TypeError(
            f"replay takes transitions, a log's path or a Minari dataset; got {source!r}"
        )
    return (step for each in source for step in _array_steps(each, None))


def _file_steps(path: Path) -> Iterator[Step]:
    if path.suffix.lower() == ".npz":
        return _npz_steps(path)
    if path.is_file():
        return csv_steps(path)
    if not path.is_dir() and "-v" not in path.name:
        raise FileNotFoundError(f"there is no log {path}")
    minari = checks.import_extra("minari", "minari")
    if not path.is_dir():
        return _minari_steps(minari.load_dataset(path.as_posix(), download=False))
    return _minari_steps(minari.MinariDataset(path / "data" if (path / "data").is_dir() else path))


def _npz_steps(path: Path) -> Iterator[Step]:
    try:
        with np.load(path) as file:
            arrays = {name: file[name] for name in file if name in (*Transition._fields, *FLAGS)}
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise ValueError(f"{path} is not a .npz file of plain arrays: {error}") from error
    for name in Transition._fields:
        if name not in arrays:
            raise ValueError(
                f"{path} has no array {name}; it needs {', '.join(Transition._fields)}"
            )
    switched = arrays.pop("switched", None)
    return _array_steps(Transition(**arrays), switched)


def _minari_steps(dataset: Any) -> Iterator[Step]:
    for episode in dataset.iterate_episodes():
        seen, count = episode.observations, len(episode.rewards)
        cut = np.array(episode.truncations, bool)
        cut[-1] |= not episode.terminations[-1]
        fields: Any = (
            _at(seen, slice(count)),
            episode.actions,
            episode.rewards,
            _at(seen, slice(1, None)),
            episode.terminations,
            cut,
        )
        switched = (episode.infos or {}).get("switched")
        if switched is not None:  # the first may be the reset's
            switched = np.logical_or(
                switched[-count:], np.arange(count) < np.sum(switched[:-count])
            )
        yield from _array_steps(Transition(*fields), switched)


def _array_steps(given: Any, switched: Any) -> Iterator[Step]:
    if not isinstance(given, tuple | list) or len(given) != len(Transition._fields):
        raise TypeError(f"a transition has {', '.join(Transition._fields)}; got {given!r:.80}")
    if not np.ndim(given[2]):
        yield Transition(*given), None
        return
    count = len(given[2])
    for name, value in zip((*Transition._fields, "switched"), (*given, switched), strict=True):
        if value is not None and (lengths := _lengths(value)) != {count}:
            raise ValueError(f"{name} has {max(lengths - {count})} steps, but reward has {count}")
    obs, action, rewards, next_obs, *flags = given
    if np.size(rewards) != count:
        raise ValueError(f"reward has the shape {np.shape(rewards)}; replay each copy by itself")
    columns = [
        np.ravel(rewards).tolist(),
        *(np.ravel(each).astype(bool).tolist() for each in flags),
    ]
    for step, (reward, terminated, truncated) in enumerate(zip(*columns, strict=True)):
        fields = _at(obs, step), _at(action, step), reward, _at(next_obs, step)
        yield (
            Transition(*fields, terminated, truncated),
            None if switched is None else bool(switched[step]),
        )


def _lengths(value: Any) -> set[int]:
    if isinstance(value, Mapping | tuple):
        return set().union(*map(_lengths, value.values() if isinstance(value, Mapping) else value))
    return {len(value) if isinstance(value, Sized) else 0}


def _at(value: Any, time: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _at(part, time) for key, part in value.items()}
    if isinstance(value, tuple):
        return tuple(_at(part, time) for part in value)
    found = value[time]
    return found.item() if isinstance(found, np.generic) else found
