"""Starting `gzserver` on a GymFC clone, out of the network's reach, to end when we do.

Gazebo's master listens on every interface, has no password, and loads the plugins that it is told
to. No setting changes that, so the server gets a network namespace of its own.
"""

import contextlib
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
import xml.etree.ElementTree as ET
from dataclasses import dataclass
from pathlib import Path

from harness.core.errors import RigError

LOOPBACK = "127.0.0.1"
LONGEST_START_S = 60
HOW_TO_START = (
    "put Gazebo 11's gzserver on PATH and set GYMFC_HOME to a clone of wil3/gymfc with its "
    "plugins built, or start the server yourself and pass --link udpout:127.0.0.1:PORT"
)

# gzserver spins on a core while idle, so it must not outlive a harness that was killed outright.
# The pipe on its standard input closes however we end, and the watcher then kills the group.
_WITH_WATCHER = 'exec 3<&0; (read -r _ <&3; kill -9 0) & exec "$@" </dev/null'
_ISOLATED = (
    *("unshare", "--user", "--map-root-user", "--net"),
    *(sys.executable, "-I", "-S", str(Path(__file__).with_name("isolated.py"))),
)


@dataclass(frozen=True)
class Installation:
    gzserver: str
    assets: Path
    twin: Path

    @property
    def plugin_folders(self) -> list[Path]:
        return [self.assets / "plugins/build", self.twin / "plugins/build"]


def find_installation() -> Installation:
    if sys.platform != "linux":
        raise RigError(
            "GymFC can be started only on Linux; start the server there, and pass "
            "--link udpout:HOST:PORT"
        )
    gzserver, home = shutil.which("gzserver"), os.environ.get("GYMFC_HOME")
    if not gzserver or not home:
        missing = "GYMFC_HOME is not set" if gzserver else "gzserver was not found"
        raise RigError(f"cannot start GymFC: {missing}; {HOW_TO_START}")
    clone = Path(home).expanduser().resolve()
    found = Installation(
        gzserver, clone / "gymfc/envs/assets/gazebo", clone / "examples/gymfc_nf/twins/nf1"
    )
    world_plugins, aircraft_plugins = found.plugin_folders
    for file in (
        found.twin / "model.sdf",
        found.assets / "worlds/attitude.world",
        world_plugins / "libFlightControllerPlugin.so",
        aircraft_plugins / "libgazebo_motor_model.so",
        aircraft_plugins / "libgazebo_imu_plugin.so",
    ):
        if not file.is_file():
            raise RigError(f"cannot start GymFC: {file} is missing; {HOW_TO_START}")
    return found


def read_sdf(path: Path) -> ET.Element:
    try:
        return ET.parse(path).getroot()
    except (ET.ParseError, OSError) as error:
        raise RigError(f"cannot start GymFC: {path}: {error}") from None


class GazeboServer:
    """One `gzserver` holding one aircraft, with its files and logs in a temporary folder."""

    def __init__(self, installation: Installation, model: ET.Element, isolated: bool) -> None:
        world = _without_sun(read_sdf(installation.assets / "worlds/attitude.world"))
        self._folder = tempfile.TemporaryDirectory(prefix="harness-gymfc-")
        folder = Path(self._folder.name)
        ET.ElementTree(model).write(folder / "model.sdf")
        ET.ElementTree(world).write(folder / "attitude.world")
        self.port = _free_port(socket.SOCK_DGRAM)
        self._log = folder / "gzserver.log"
        server = [installation.gzserver, str(folder / "attitude.world")]
        ours, theirs = socket.socketpair()
        launcher = ["/usr/bin/env", *_ISOLATED, str(theirs.fileno())] if isolated else []
        with theirs, self._log.open("wb") as log:
            self._process = subprocess.Popen(
                [*launcher, "/bin/sh", "-c", _WITH_WATCHER, "sh", *server],
                pass_fds=[theirs.fileno()],
                env=_environment(installation, folder, self.port),
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        with ours:
            self.udp = self._socket_inside(ours) if isolated else None
        self._started = time.monotonic()
        self._cpu_ticks = 0

    def _socket_inside(self, channel: socket.socket) -> socket.socket:
        """The only way to the server. The channel ends unused if the namespace was not made."""
        if descriptors := socket.recv_fds(channel, 1, 1)[1]:
            return socket.socket(fileno=descriptors[0])
        self._process.wait()
        words = self._last_words()
        self.stop()
        raise RigError(
            f"gzserver listens on every interface, and cannot be given a network of its own here "
            f"({words}). Allow user namespaces; or, behind a firewall or in a container, use "
            "--rig gymfc_shared_network"
        )

    def _last_words(self) -> str:
        lines = self._log.read_text(errors="replace").strip().splitlines()
        return " ".join(lines[-3:]) or "no message"

    def still_starting(self) -> bool:
        """Whether it has worked since the last call, which tells a slow start from a frozen one."""
        if self._process.poll() is not None:
            raise RigError(
                f"gzserver ended with status {self._process.returncode}: "
                f"{self._last_words()}; {HOW_TO_START}"
            )
        before = self._cpu_ticks
        with contextlib.suppress(OSError):
            fields = Path(f"/proc/{self._process.pid}/stat").read_text().rpartition(")")[2].split()
            self._cpu_ticks = int(fields[11]) + int(fields[12])  # utime and stime, in proc(5)
        return self._cpu_ticks > before and time.monotonic() - self._started < LONGEST_START_S

    def stop(self) -> None:
        # The plugin's thread never returns, so a polite signal leaves gzserver hanging.
        with contextlib.suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.communicate()
        self._folder.cleanup()


def _without_sun(sdf: ET.Element) -> ET.Element:
    """Nothing is rendered, and Gazebo would look for a missing model online."""
    for world in sdf.iter("world"):
        for include in world.findall("include[uri='model://sun']"):
            world.remove(include)
    return sdf


def _environment(installation: Installation, folder: Path, port: int) -> dict[str, str]:
    def before_own(variable: str, folders: list[Path]) -> str:
        return os.pathsep.join(filter(None, [*map(str, folders), os.environ.get(variable)]))

    return {
        **os.environ,
        "HOME": str(folder),  # Gazebo logs four lines a step under ~/.gazebo
        # The plugin never initialises its count of sensors, and may wait for ever on the first
        # step. This has glibc hand out zeroed memory.
        "GLIBC_TUNABLES": "glibc.malloc.perturb=255:glibc.malloc.tcache_count=0",
        "GYMFC_SITL_PORT": str(port),
        "GYMFC_DIGITAL_TWIN_SDF": str(folder / "model.sdf"),
        "GAZEBO_MASTER_URI": f"http://{LOOPBACK}:{_free_port(socket.SOCK_STREAM)}",
        "GAZEBO_MODEL_DATABASE_URI": "",  # the default is a server on the internet
        "GAZEBO_IP": LOOPBACK,
        "GAZEBO_IP_WHITE_LIST": LOOPBACK,  # all that guards it on a shared network
        "IGN_IP": LOOPBACK,
        "GAZEBO_MODEL_PATH": before_own("GAZEBO_MODEL_PATH", [installation.assets / "models"]),
        "GAZEBO_PLUGIN_PATH": before_own("GAZEBO_PLUGIN_PATH", installation.plugin_folders),
        "LD_LIBRARY_PATH": before_own("LD_LIBRARY_PATH", installation.plugin_folders),
    }


def _free_port(kind: socket.SocketKind) -> int:
    with socket.socket(socket.AF_INET, kind) as probe:
        probe.bind((LOOPBACK, 0))
        return int(probe.getsockname()[1])
