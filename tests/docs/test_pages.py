"""The docs' commands run, and their links lead somewhere.

`sh` and `python` blocks are run, a page's blocks in order in one empty folder. `console` blocks
are slow, or need hardware or the reader's own files, so the other files here run them
with small budgets, test doubles and files of their own.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from harness.cli.main import COMMANDS
from tests.docs.pages import PAGES, PLAIN_COMMAND, blocks, stated_status, steps_of


def bash(script):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    return subprocess.run(
        ["bash", "-eo", "pipefail", "-c", script],
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )


@pytest.mark.parametrize(
    "page", [p for p in PAGES if blocks(p, "sh", "python")], ids=lambda p: p.name
)
def test_the_commands_run(page, cli):
    """Python and `harness` run in this process where they can, which saves seconds of imports."""
    for language, code in blocks(page, "sh", "python"):
        if language == "python":
            exec(compile(code, page.name, "exec"), {"__name__": "__main__"})
            continue
        for step in steps_of(code):
            if re.fullmatch(PLAIN_COMMAND, step):
                expanded = bash(step.replace("harness", r"printf '%s\0'", 1))
                words = expanded.stdout.split("\0")[:-1]
                done = cli(*words, *["--workers=1"] * (words[0] in ("sweep", "fuzz")))
            else:
                done = bash(step)
            assert done.returncode == stated_status(step), f"{step}\n{done.stdout}\n{done.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_options_shown_exist(page, cli):
    code = "\n".join(code for _, code in blocks(page, "console", "yaml")).replace("\\\n", " ")
    for command, rest in re.findall(r"\bharness ((?:log )?[a-z]+)\b([^\n#|&]*)", code):
        assert command.split()[0] in COMMANDS
        described = cli(*command.split(), "--help").stdout
        assert [o for o in re.findall(r" (--[a-z-]+)", rest) if o not in described] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        file = page.parent / target if target else page
        assert file.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", file.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text("utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []
