"""The code that the docs show."""

import re
import shlex

from harness.core.shipped import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PLAIN_COMMAND = r"harness (?:[^\n|<>;&\\]|\\\n)*\n"  # with no pipe or redirection


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text("utf-8"), re.MULTILINE | re.DOTALL)
    return [(language, code) for language, code in found if language in languages]


def console_lines(name):
    code = "".join(code for _, code in blocks(ROOT / "docs" / name, "console"))
    lines = [line for line in code.replace("\\\n", " ").splitlines() if line]
    assert lines, name
    return lines


def console_commands(name):
    """The arguments of each `harness` command in a page's `console` blocks."""
    found = [shlex.split(line, comments=True) for line in console_lines(name)]
    return [words[1:] for words in found if words[:1] == ["harness"]]


def steps_of(script):
    """A shell script in pieces, in which each plain `harness` command stands alone.

    A script with a background job or a variable stays whole, since its lines need one shell.
    """
    if re.search(r"&$|^\w+=|^(cd|export) ", script, re.MULTILINE):
        return [script]
    return [step for step in re.split(f"(?m)^({PLAIN_COMMAND})", script) if step.strip()]


def stated_status(command):
    """0, unless the command has a comment such as `# exit 1`."""
    return int(found[1]) if (found := re.search(r"# exit (\d)\b", command)) else 0
