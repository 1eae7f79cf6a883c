"""Reading users' files, and writing ours so that a crash leaves nothing half-written."""

import logging
import os
import re
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.core.errors import InputError

logger = logging.getLogger(__name__)

MEGABYTE = 1 << 20


def existing_path(text: str | Path, base: Path = Path()) -> Path | None:
    """The file or folder that a user wrote, relative to `base` or `~`; None if there is none."""
    try:
        path = base / Path(text).expanduser()
        return path if path.exists() else None
    except (OSError, RuntimeError):  # a name that is too long, or the home of an unknown user
        return None


def read_bytes(path: Path, limit_mb: int) -> bytes:
    """A user's file, refused if it is unreadable or over the limit."""
    logger.info("Reading %s", path)
    limit = limit_mb * MEGABYTE
    try:
        # `read(n)` reserves n bytes at once, so only a pipe is asked for as much as the limit.
        size = path.stat().st_size if path.is_file() else limit
        with path.open("rb") as file:
            data = file.read(size + 1) if size <= limit else b""
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    if max(size, len(data)) > limit:
        raise InputError(f"{path}: larger than the limit of {limit_mb} MB")
    return data


def read_text(path: Path, limit_mb: int) -> str:
    return decode(read_bytes(path, limit_mb), path)


def decode(data: bytes, path: Path) -> str:
    """A user's UTF-8 text, with or without a byte-order mark."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise InputError(f"{path}:{line}: not UTF-8 text; save the file as UTF-8") from None


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path, which becomes `path` only once it is whole and on the disk."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
        logger.info("Wrote %s", path)
    except OSError as error:
        if error.errno and not error.filename:  # as when the disk is full
            error.filename = str(path)
        raise
    finally:
        temporary.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    """Write a file that is either complete or absent."""
    with replacing(path) as temporary:
        temporary.write_bytes(content.encode() if isinstance(content, str) else content)


def file_name(name: str, length: int = 45) -> str:
    """A user's name for something, made safe as one component of a path."""
    safe = re.sub(r"[^\w.-]+", "_", name).lstrip("._-")[:length]
    # File systems count bytes, and allow 255.
    return safe.encode()[:200].decode(errors="ignore").rstrip("._-") or "unnamed"


def new_output_folder(out: Path | None, name: str) -> Path:
    """Claim an empty folder: `out`, or a new one under `results/`. Nothing is overwritten."""
    if out is None:
        return unused_folder(Path("results"), f"{file_name(name)}-{time.strftime('%Y%m%d-%H%M%S')}")
    try:
        out.mkdir(parents=True, exist_ok=True)
        _claim(out)
    except OSError as error:
        raise InputError(f"cannot write to {out}: {error.strerror}") from None
    return out


def unused_folder(parent: Path, name: str) -> Path:
    """Make `parent/name`, or `name-2` and so on if that is taken."""
    stem, attempt = file_name(name, 80), 1
    try:
        parent.mkdir(parents=True, exist_ok=True)
        while True:
            folder = parent / (stem if attempt == 1 else f"{stem}-{attempt}")
            with suppress(FileExistsError):
                folder.mkdir()
                return folder
            attempt += 1
    except OSError as error:
        raise InputError(f"cannot write to {parent}: {error.strerror}") from None


def _claim(folder: Path) -> None:
    taken = f"{folder} is not empty, and earlier results are never overwritten"
    if held := max((path.name for path in folder.iterdir()), default=""):
        raise InputError(f"{taken}; it holds {held}")
    try:
        # Two runs may both have seen an empty folder; only one can create the marker.
        (folder / ".claimed").touch(exist_ok=False)
    except FileExistsError:
        raise InputError(f"{taken}; another run has just claimed it") from None


def cache_folder(kind: str) -> Path:
    """Where things that can be made again are kept: `$HARNESS_CACHE`, or the user's cache."""
    user_cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("HARNESS_CACHE") or user_cache / "quad-harness") / kind
