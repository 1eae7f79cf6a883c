"""Reports as a reader sees them. The test of each job opens its own with the `browser` fixture."""

import json
import os
import select
import shutil
import subprocess
from itertools import count
from pathlib import Path
from urllib.parse import unquote

import pytest

from harness.report.blocks import PlotRow, Tabs
from harness.report.charts import Plot
from harness.report.sections import collect

DESKTOP_PX, PHONE_PX = 1280, 375
_PATIENCE_S = 180
_FLAGS = (
    "headless disable-gpu disable-quic no-first-run disable-background-networking disable-sync "
    "disable-component-update disable-extensions disable-dev-shm-usage remote-debugging-pipe"
)

_OPEN_EVERY_TAB = """async () => {
  for (const tab of [...document.querySelectorAll("[role=tab]")].reverse()) {
    tab.click();
    await drawVisible();
  }
  await drawVisible();
}"""
_PROBLEMS = """async () => {
  await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));
  const all = [...document.querySelectorAll("header *, nav *, main *")], found = [];
  const width = document.documentElement.clientWidth;
  const report = (what, where) => found.push(...where.map(e => what + e.outerHTML.slice(0, 150)));
  report("off the screen: ", all.filter(e => e.getBoundingClientRect().right > width + 1));
  report("scrolls: ", all.filter(e => /auto|scroll/.test(getComputedStyle(e).overflow)));
  report("not drawn: ", all.filter(e => e.dataset.plot && e.offsetParent && !e.dataset.drawn));
  return found;
}"""


class Browser:
    """One Chromium for all tests, started when first needed and driven by its DevTools protocol."""

    def __init__(self, profile):
        self._profile, self._process, self._session = profile, None, {}
        self._numbers, self._unread, self._events = count(1), b"", []

    def check(self, folder):
        """Every tab draws, the page fits a desktop and a phone, and each link leads to a file."""
        self.open(folder)
        self.call(_OPEN_EVERY_TAB)
        assert self.call(_PROBLEMS) == []
        self.screen(PHONE_PX, "dark")
        assert self.call(_PROBLEMS) == []
        for link in self.call("() => [...document.links].map(a => a.getAttribute('href'))"):
            assert link.startswith("#") or Path(folder, unquote(link)).is_file()
        assert self.console() == []

    def open(self, folder):
        if self._process is None:
            self._start()
        self.screen(DESKTOP_PX, "light")
        self._events.clear()
        self.send("Page.navigate", url=Path(folder, "report.html").resolve().as_uri())
        while not any(event["method"] == "Page.loadEventFired" for event in self._events):
            self._events.append(self._receive())
        self.call("drawVisible")

    def screen(self, width, theme):
        size = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": False}
        self.send("Emulation.setDeviceMetricsOverride", **size)
        features = [{"name": "prefers-color-scheme", "value": theme}]
        self.send("Emulation.setEmulatedMedia", features=features)

    def call(self, function, *arguments):
        """The result of a JavaScript function in the page."""
        code = f"({function})(...{json.dumps(arguments)})"
        reply = self.send(
            "Runtime.evaluate", expression=code, awaitPromise=True, returnByValue=True
        )
        assert "exceptionDetails" not in reply, reply["result"]
        return reply["result"].get("value")

    def mouse(self, action, x, y, button="left"):
        self.send("Input.dispatchMouseEvent", type=f"mouse{action}", x=x, y=y, button=button)

    def console(self):
        """All that the page has logged or thrown."""
        kinds = ("Runtime.exceptionThrown", "Runtime.consoleAPICalled", "Log.entryAdded")
        return [event["params"] for event in self._events if event["method"] in kinds]

    def send(self, method, **params):
        message = {"id": next(self._numbers), "method": method, "params": params, **self._session}
        self._process.stdin.write(json.dumps(message).encode() + b"\0")
        self._process.stdin.flush()
        while "id" not in (reply := self._receive()):
            self._events.append(reply)
        assert "error" not in reply, reply
        return reply["result"]

    def close(self):
        if self._process is not None:
            self._process.communicate(timeout=_PATIENCE_S)

    def _start(self):
        if not shutil.which("chromium"):
            pytest.skip("looking at the report in a browser needs chromium on the PATH")
        flags = [*_FLAGS.split(), f"user-data-dir={self._profile}"]
        flags += ["no-sandbox"] * (os.geteuid() == 0)
        # Chromium takes commands on descriptor 3, and answers on 4, and it ends when they close.
        # It leaves this process's family, in which other tests look for leftover children.
        shell = ["sh", "-c", 'exec 3<&0 4>&1; chromium "$@" >/dev/null 2>&1 &', "sh"]
        command = [*shell, *(f"--{flag}" for flag in flags)]
        self._process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        self._process.wait()
        tab = self.send("Target.createTarget", url="about:blank")
        self._session = self.send("Target.attachToTarget", flatten=True, **tab)
        for domain in ("Page", "Runtime", "Log"):
            self.send(f"{domain}.enable")

    def _receive(self):
        while b"\0" not in self._unread:
            assert select.select([self._process.stdout], [], [], _PATIENCE_S)[0], "Chromium hangs"
            more = os.read(self._process.stdout.fileno(), 1 << 20)
            assert more, "Chromium has stopped"
            self._unread += more
        message, self._unread = self._unread.split(b"\0", 1)
        return json.loads(message)


def plots_of(record):
    """Those of its page, in order."""

    def within(blocks):
        for block in blocks:
            if isinstance(block, Plot):
                yield block
            elif isinstance(block, PlotRow):
                yield from block.plots
            elif isinstance(block, Tabs):
                for page in block.pages.values():
                    yield from within(page)

    return [plot for section in collect(record, "figures") for plot in within(section.blocks)]
