"""What is kept for later, or flown elsewhere, is keyed by all that decides it."""

import pytest

from harness.core import compiled
from harness.jobs.cluster import bundle
from tests.firmware_bridge import graphs
from tests.scenarios import small


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


@pytest.mark.parametrize(
    "name",
    ["firmware_bridge/delivery.py", "harness/learn/ppo.py", "harness/jobs/sweep/cells.py"],
)
def test_the_code_digest_covers(tmp_path, monkeypatch, name):
    monkeypatch.setattr(bundle, "_ROOT", tmp_path)
    write(tmp_path, {name: "A = 1"})
    before = bundle.code_digest.__wrapped__()
    write(tmp_path, {name: "A = 2"})
    assert bundle.code_digest.__wrapped__() != before


@pytest.mark.parametrize(
    ("line", "changed"),
    [
        ("from harness.b import A", "harness/b/__init__.py"),
        ("from harness.b import A", "harness/b/c.py"),
        ("import harness.b.c as c", "harness/b/c.py"),
        ("import math, firmware_bridge.d", "firmware_bridge/d.py"),
        ("if True:\n    from ..b import (\n        c,\n    )", "harness/b/c.py"),
        ("", "harness/a/__init__.py"),
    ],
)
def test_the_kernel_digest_follows_every_form_of_import(tmp_path, monkeypatch, line, changed):
    monkeypatch.setattr(compiled, "_ROOT", tmp_path)
    monkeypatch.setattr(compiled, "_source", compiled._source.__wrapped__)
    files = {"harness/a/k.py": line, "harness/b/__init__.py": "from harness.b.c import A"}
    write(tmp_path, files | {changed: "A = 1"})
    before = compiled.source_digest.__wrapped__("harness.a.k")
    write(tmp_path, {"harness/unused.py": "A = 2"})
    assert compiled.source_digest.__wrapped__("harness.a.k") == before
    write(tmp_path, {changed: "A = 2"})
    assert compiled.source_digest.__wrapped__("harness.a.k") != before


@pytest.mark.parametrize("name", ["tune.txt", "weights.safetensors"])
def test_files_that_a_scenario_names_indirectly_are_hashed_and_sent(tmp_path, name):
    write(tmp_path, {f"mine/{name}": "# Betaflight / STM32F405 4.5.1\n"})
    start = {"algorithm": "backprop", "start_from": graphs.rate_policy(tmp_path / "mine/p.onnx")}
    spec = {"betaflight": tmp_path / "mine"} if name == "tune.txt" else {"train": start}
    scenario, packer = small(controllers={"mine": spec}), bundle.Packer()
    before = bundle.fingerprint(scenario)
    packer.pack(scenario).unpack(packer.contents, tmp_path / "worker")
    assert list((tmp_path / "worker").rglob(name))
    write(tmp_path, {f"mine/{name}": "# Betaflight / STM32F405 4.5.2\n"})
    assert bundle.fingerprint(scenario) != before
