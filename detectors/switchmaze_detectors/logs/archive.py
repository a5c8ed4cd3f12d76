"""Streams the arrays of a .npz log."""

import math
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from gym_switchmaze import Transition
from gym_switchmaze.rules import Array
from switchmaze_detectors.logs.stretch import Stretch, stretches_of


def npz_stretches(path: Path) -> Iterator[Stretch]:
    with _blaming(path):
        archive = zipfile.ZipFile(path)
    with archive:
        names = [name for name in Stretch._fields if f"{name}.npy" in archive.namelist()]
        for name in Transition._fields:
            if name not in names:
                raise ValueError(
                    f"{path} has no array {name}; it needs {', '.join(Transition._fields)}"
                )
        with _blaming(path):
            columns = {name: _column(archive, name, path) for name in names}
        switched = columns.pop("switched", None)
        yield from stretches_of([*columns.values()], switched)


class _Column:
    """An array in a file, whose slices are read in order."""

    def __init__(
        self, file: IO[bytes], shape: tuple[int, ...], dtype: np.dtype, path: Path
    ) -> None:
        self._file, self.shape, self._dtype, self._path = file, shape, dtype, path
        self.size = math.prod(shape)
        self.nbytes = self.size * dtype.itemsize

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, span: slice) -> Array:
        count = min(span.stop, len(self)) - span.start
        with _blaming(self._path):
            data = bytearray(self._file.read(self.nbytes // len(self) * count))
            return np.frombuffer(data, self._dtype).reshape(count, *self.shape[1:])


def _column(archive: zipfile.ZipFile, name: str, path: Path) -> Any:
    file = archive.open(f"{name}.npy")
    if npy.read_magic(file) == (1, 0):
        shape, by_columns, dtype = npy.read_array_header_1_0(file)
        if shape and not (by_columns or dtype.hasobject):
            return _Column(file, shape, dtype, path)
    file.seek(0)
    return np.atleast_1d(npy.read_array(file))  # its steps do not lie one after another


@contextmanager
def _blaming(path: Path) -> Iterator[None]:
    try:
        yield
    except (ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise ValueError(f"{path} is not a .npz file of plain arrays: {error}") from error
