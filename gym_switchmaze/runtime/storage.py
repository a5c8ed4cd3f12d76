"""Files that are either whole or absent, and the checkpoints that are written as such."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from gym_switchmaze.rules import Array

CHECKPOINT_FORMAT = 2


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Open a hidden file, which takes the place of `path` once it is safely on disk."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        with partial.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_checkpoint(
    path: str | os.PathLike[str], header: dict[str, Any], arrays: dict[str, Any]
) -> None:
    header = json.loads(json.dumps({"format": CHECKPOINT_FORMAT, **header}))
    header["digest"] = _digest(header, arrays)
    with replacing(path) as file:
        np.savez_compressed(file, header=json.dumps(header), **arrays)


def read_checkpoint(path: str | os.PathLike[str]) -> tuple[dict[str, Any], dict[str, Array]]:
    with open(path, "rb") as file:
        try:
            stored = np.lib.npyio.NpzFile(file)
            # NumPy stops at an array's last byte, which may be short of where zip checks its sum.
            whole = stored.zip.testzip() is None  # type: ignore[union-attr]
            arrays = {name: np.asarray(array) for name, array in stored.items()}
            header = json.loads(str(arrays.pop("header")))
            newer = header["format"] > CHECKPOINT_FORMAT
        except Exception as error:  # zip, zlib and NumPy have dozens of ways to say so
            raise ValueError(f"{path} is not a SwitchMaze checkpoint, or is damaged") from error
    if newer:
        raise ValueError(f"{path} has format {header['format']}: upgrade SwitchMaze to open it")
    # Compiled rules trust their state, so an edited one could crash Python. Format 1 has no digest.
    digest = header.pop("digest", None)
    if not whole or ((digest or header["format"] > 1) and digest != _digest(header, arrays)):
        raise ValueError(f"{path} is damaged: it has changed since it was saved")
    return header, arrays


def _digest(header: dict[str, Any], arrays: dict[str, Array]) -> str:
    digest = hashlib.sha256(json.dumps(header, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()
