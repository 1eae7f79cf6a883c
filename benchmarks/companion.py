"""The companion rig on loopback: lockstep against the built-in rig, and a minute of real time."""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness.core.flights import Flights
from harness.rigs.base import make_rig
from harness.rigs.choose import choose_rig
from harness.rigs.companion.local import loopback_address
from harness.scenario.draw import draw
from harness.scenario.load import load_scenario


@contextmanager
def serving(policy: str, link: str) -> Iterator[None]:
    command = [sys.executable, "-m", "harness", "serve", policy, "--link", link]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout is not None and process.stdout.readline()
            yield
        finally:
            process.terminate()


def fly(policy: str, duration_s: float, rig: str = "builtin", **options: object) -> Flights:
    sets = [f"controllers.raearl.policy={policy}", f"maneuver.duration_s={duration_s}"]
    scenario = load_scenario("payload_163g", ["episodes=1", *sets])
    with make_rig(scenario, choose_rig(rig, **options)) as opened:
        return opened.fly(draw(scenario), "raearl", traces=False)


def main() -> None:
    builtin = fly("raearl_nf1", 14).metrics["mae_dps"][0]
    for listens, calls in (("udpin", "udpout"), ("tcpin", "tcp")):
        address = loopback_address()
        with serving("raearl_nf1", f"{listens}:{address}"):
            flights = fly("raearl_nf1", 14, rig="companion", link=f"{calls}:{address}")
        change = flights.metrics["mae_dps"][0] / builtin - 1
        print(
            f"lockstep, {calls}: mae_dps {100 * change:+.4f} % from built-in (target: within 1 %)"
        )

    address = loopback_address()
    with serving("dual_nf1", f"udpin:{address}"):
        flights = fly("dual_nf1", 60, rig="companion", link=f"udpout:{address}", realtime=True)
    print("real time, dual_nf1 at 500 Hz for 60 s over UDP (target: under 1 % missed):")
    for name in ("missed_deadlines_pct", "latency_p50_ms", "latency_p99_ms", "latency_max_ms"):
        print(f"  {name} {flights.metrics[name][0]:.3f}")


if __name__ == "__main__":
    main()
