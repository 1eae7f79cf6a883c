"""Reaching the AirSim that a scenario needs, or else saying how to start it."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path

from firmware_bridge.ports.address import Address
from harness.core.errors import RigError
from harness.core.files import cache_folder, write_whole
from harness.rigs.airsim.client import Client
from harness.rigs.airsim.settings import DEFAULT_PORT
from harness.rigs.config import LinkedConfig


def airsim_address(config: LinkedConfig) -> Address:
    return config.address("tcp") or Address("tcp", "127.0.0.1", DEFAULT_PORT)


def connect(address: Address, settings: Mapping[str, object], folder: Path | None) -> Client:
    """Write `settings` into the run's folder or the cache, never over the user's, and connect."""
    path = ((folder or cache_folder("airsim")) / "settings.json").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    write_whole(path, json.dumps(settings, indent=2) + "\n")
    advice = (
        "start AirSim, Colosseum or Cosys-AirSim with the settings that this scenario needs, "
        f"as in: ./Blocks.sh -settings={shlex.quote(str(path))}"
    )
    return Client(address.host, address.port, advice)


def unsuitable(client: Client, problem: str) -> RigError:
    """The error for a simulator that answers, but was started with other settings."""
    client.close()
    return client.rpc.failure(problem)
