"""Reading map files within limits, and saying which one an error is about."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

MAX_BYTES = 128 * 2**20  # np.savetxt writes 100 MiB for the largest layout
MAX_LINES = 100_000
MAX_LINE_LENGTH = 1_000_000


def read_lines(path: Path) -> Iterator[str]:
    """Yield a text file's lines as they are needed, so that a reader can give up early."""
    if (size := path.stat().st_size) > MAX_BYTES:
        raise ValueError(f"the file has {size:,} bytes, past the limit of {MAX_BYTES:,}")
    with path.open(encoding="utf-8-sig") as file:
        for number in range(1, MAX_LINES + 2):
            try:
                line = file.readline(MAX_LINE_LENGTH + 1)
            except UnicodeDecodeError:
                raise ValueError(
                    "the file is not UTF-8 text; save it as UTF-8 text or CSV"
                ) from None
            if not line:
                return
            if len(line := line.rstrip("\n")) > MAX_LINE_LENGTH:
                raise ValueError(
                    f"line {number} passes the limit of {MAX_LINE_LENGTH:,} characters"
                )
            yield line
    raise ValueError(f"the file passes the limit of {MAX_LINES:,} lines")


@contextmanager
def blaming(name: str) -> Iterator[None]:
    """Start the message of any error in reading with `name`."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    except OSError as error:
        raise OSError(error.errno, f"{name}: {error.strerror}") from None
