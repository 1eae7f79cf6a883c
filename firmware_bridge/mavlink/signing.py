"""The key that signs MAVLink frames."""

import hashlib
from pathlib import Path

from firmware_bridge.errors import InputError


def signing_key(passphrase: str) -> bytes:
    """The key that MAVProxy and Mission Planner derive from a passphrase."""
    return hashlib.sha256(passphrase.encode()).digest()


def read_key(path: Path | None) -> bytes | None:
    """The signing key from a file that holds a passphrase."""
    if path is None:
        return None
    try:
        with path.open(encoding="utf-8-sig") as file:
            passphrase = file.read(4096).strip()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not UTF-8 text; the file should hold a passphrase") from None
    if len(passphrase) < 8:
        raise InputError(f"{path}: a signing passphrase needs at least 8 characters")
    return signing_key(passphrase)
