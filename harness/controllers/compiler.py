"""This computer's C compiler, and a cache of the libraries that it builds."""

import hashlib
import os
import platform
import shlex
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from harness.core.errors import InputError
from harness.core.files import cache_folder, write_whole
from harness.scenario.files import Packed

_MOST_LINES = 40  # of the compiler's complaints
_TIMEOUT_S = 600
# Elsewhere, an undefined function already fails the link.
_NO_UNDEFINED = ("-Wl,-z,defs",) if sys.platform == "linux" else ()


def c_compiler() -> list[str]:
    command = shlex.split(os.environ.get("CC") or "cc")
    if not shutil.which(command[0]):
        raise InputError(
            f"this needs a C compiler, and there is no '{command[0]}'; install gcc or clang, or "
            "name a compiler in CC"
        )
    return command


def shared_library(
    files: Mapping[str, bytes], sources: Sequence[str], flags: Sequence[str] = ()
) -> Path:
    """The library that the `sources` among these files make. It is built only if it is not cached.

    They are compiled in a folder of their own, so nothing that the hash misses can be included.
    """
    paths = sorted(f"./{name}" for name in sources)
    command = [*c_compiler(), *flags, "-shared", "-fPIC", *_NO_UNDEFINED, *paths, "-lm"]
    compiler = Path(shutil.which(command[0]) or "").stat()
    inputs = command, compiler.st_size, compiler.st_mtime, platform.platform()
    key = hashlib.sha256(repr((inputs, Packed("", files).sha256())).encode()).hexdigest()
    library = cache_folder("c") / f"{key[:32]}.so"
    if library.is_file():
        return library
    with tempfile.TemporaryDirectory() as folder:
        for name, content in files.items():
            Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
            Path(folder, name).write_bytes(content)
        try:
            built = subprocess.run(
                [*command, "-o", library.name], cwd=folder, capture_output=True, timeout=_TIMEOUT_S
            )
        except subprocess.TimeoutExpired:
            raise InputError(f"the C took over {_TIMEOUT_S} s to compile") from None
        if built.returncode:
            said = built.stderr.decode(errors="replace").splitlines()[:_MOST_LINES]
            raise InputError("\n".join(["the C does not compile:", *said]))
        library.parent.mkdir(parents=True, exist_ok=True)
        write_whole(library, Path(folder, library.name).read_bytes())
    return library
