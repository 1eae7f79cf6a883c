"""The commit of the repository that a command is run in."""

import subprocess

_STATUS = "git --no-optional-locks status --porcelain=v2 --branch --untracked-files=no"
_COMMIT = "# branch.oid "


def current_commit() -> str:
    """Its first 12 digits, and whether tracked files differ from it; empty outside a repository."""
    try:
        lines = (
            subprocess.run(_STATUS.split(), capture_output=True)
            .stdout.decode(errors="replace")
            .splitlines()
        )
    except OSError:  # git is not installed
        return ""
    commit = next((line[len(_COMMIT) :][:12] for line in lines if line.startswith(_COMMIT)), "")
    edited = any(not line.startswith("#") for line in lines)
    return f"{commit}, with edits" if edited else commit
