"""Torch keeps a model's weights in a second file, with the same name in every folder."""

import hashlib
import json

import numpy as np
import onnx
import pytest

from firmware_bridge.errors import InputError
from firmware_bridge.policy.file import open_policy
from harness.jobs.cluster.bundle import Packer, fingerprint
from harness.jobs.run import provenance
from tests.firmware_bridge import graphs
from tests.scenarios import small

DATA = "policy.onnx.data"


def split(folder, gain=1.0, in_nodes=False):
    folder.mkdir()
    model = onnx.load(graphs.rate_policy(folder / "policy.onnx", gain=gain))
    while in_nodes and model.graph.initializer:
        tensor = model.graph.initializer.pop()
        model.graph.node.insert(
            0, onnx.helper.make_node("Constant", [], [tensor.name], value=tensor)
        )
    options = {"location": DATA, "size_threshold": 0, "convert_attribute": True}
    onnx.save(model, folder / "policy.onnx", save_as_external_data=True, **options)
    return folder / "policy.onnx"


def push(policy):
    feeds = {name: np.zeros((1, width), np.float32) for name, width in policy.inputs.items()}
    feeds["setpoint_dps"][0, 0] = 100
    return policy.run(feeds)["motors"]


@pytest.mark.parametrize("in_nodes", [False, True])
def test_weights_come_from_beside_the_model_and_are_hashed(tmp_path, monkeypatch, in_nodes):
    good, weak = split(tmp_path / "good", 1, in_nodes), split(tmp_path / "weak", 0.1, in_nodes)
    assert good.read_bytes() == weak.read_bytes()
    monkeypatch.chdir(good.parent)
    whole = open_policy(graphs.rate_policy(tmp_path / "whole.onnx", gain=0.1))
    np.testing.assert_array_equal(push(open_policy(weak)), push(whole))
    assert open_policy(weak).sha256 != open_policy(good).sha256
    assert open_policy(weak).loop_hz == 500


def test_a_single_file_keeps_its_hash(tmp_path):
    model = onnx.load(graphs.rate_policy(path := tmp_path / "p.onnx"))
    model.doc_string = "no location"
    onnx.save(model, path)
    assert open_policy(path).sha256 == hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.mark.parametrize("as_folder", [False, True])
def test_records_caches_and_workers_get_the_weights(tmp_path, as_folder):
    path, other = split(tmp_path / "a"), split(tmp_path / "b", 0.1)
    scenario = small(controllers={"p": {"policy": path.parent if as_folder else path}})
    sha256, before, packer = open_policy(path).sha256, fingerprint(scenario), Packer()
    assert provenance(scenario)["policies"] == {"p": sha256}
    arrived = packer.pack(scenario).unpack(packer.contents, tmp_path / "worker")
    assert provenance(arrived)["policies"] == {"p": sha256}
    other.with_name(DATA).replace(path.with_name(DATA))
    assert fingerprint(scenario) != before


def test_an_export_holds_the_weights(cli, tmp_path):
    path = split(tmp_path / "a")
    short = ["--set", "episodes=32", "--set", "maneuver.duration_s=2", "--set", "gates=[]"]
    result = cli("export", path, "--to", "onnx", "--out", "out", "--json", *short)
    (name,) = json.loads(result.stdout)["details"]["files"]
    np.testing.assert_array_equal(
        push(open_policy(tmp_path / "out" / name)), push(open_policy(path))
    )


@pytest.mark.parametrize("fault", ["missing", "cut short", "outside", "outside by a link"])
def test_a_bad_side_file_is_named(tmp_path, fault):
    path = split(tmp_path / "a")
    data = path.with_name(DATA)
    content = data.replace(tmp_path / DATA).read_bytes()
    if fault == "cut short":
        data.write_bytes(content[:-1])
    elif fault == "outside by a link":
        data.symlink_to(tmp_path / DATA)
    elif fault == "outside":
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = f"../{DATA}"
        path.write_bytes(model.SerializeToString())
    with pytest.raises(InputError, match=f"{DATA}', which is {fault.split()[0]}"):
        open_policy(path)


@pytest.mark.parametrize("what", ["opset", "IR version"])
def test_a_version_that_is_too_new_is_said_briefly(tmp_path, what):
    model = onnx.load(graphs.rate_policy(path := tmp_path / "p.onnx"))
    if what == "opset":
        model.opset_import[0].version = 99
    else:
        model.ir_version = 99
    onnx.save(model, path)
    with pytest.raises(InputError, match=f"its {what}, 99, is too new") as refusal:
        open_policy(path)
    assert len(str(refusal.value)) < len(str(path)) + 150
