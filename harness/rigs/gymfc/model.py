"""The SDF model that GymFC loads: its own NF1, corrected, with a scenario's masses written in."""

import xml.etree.ElementTree as ET
from itertools import combinations_with_replacement

import numpy as np

from harness.core.arrays import Floats
from harness.core.constants import RAD_S_PER_RPM
from harness.core.errors import InputError, RigError
from harness.scenario.draw import Episodes
from harness.sim import aircraft

ROTOR_PLANE_M = np.array([0, 0, 0.058])  # the middle of the rotors, in the model's frame
SMALLEST_RPM_TERM = 10_000  # the throttle curve's linear term is 39,126 in rpm and 4,097 in rad/s
NEGLIGIBLE = 1e-6  # the share of its mass and inertia that a replaced link keeps


def write_in(sdf: ET.Element, episode: Episodes, own_masses: bool) -> ET.Element:
    """Change NF1's `sdf` for one episode. With `own_masses`, GymFC's links are the airframe."""
    model = sdf.find("model")
    if model is None or model.find("link[@name='frame']") is None:
        raise RigError("GymFC's model.sdf is not the NF1 that it ships")
    for link in model.findall("link"):
        for visual in link.findall("visual"):  # nothing is rendered, and meshes are slow to load
            link.remove(visual)
    _correct_rotor_speeds(model)

    centre_m = episode.vector("airframe.centre_of_mass_mm")[0] / 1000
    if not own_masses:
        _replace_masses(model, episode, centre_m)
    payload_kg = episode.value("payload.mass_g") / 1000
    if payload_kg[0]:
        moments = aircraft.box_inertia(payload_kg, episode.vector("payload.size_mm") / 1000)[0]
        at_m = centre_m + episode.vector("payload.offset_mm")[0] / 1000
        _add_link(model, "payload", payload_kg[0], at_m, np.diag(np.maximum(moments, 1e-12)))
    for offset in model.iterfind("plugin/centerOfThrust/offset"):  # where the ball joint goes
        offset.text = _numbers(ROTOR_PLANE_M + aircraft.loaded_mass(episode).centre_m[0])
    return sdf


def _correct_rotor_speeds(model: ET.Element) -> None:
    """The throttle curve is in rpm, but the motor plugin reads it as rad/s."""
    for curve in model.iter("escTransferFunction"):
        if float(curve.findtext("term2Coefficient", "0")) > SMALLEST_RPM_TERM:
            for term in curve:
                term.text = repr(float(term.text or 0) * RAD_S_PER_RPM)


def _replace_masses(model: ET.Element, episode: Episodes, centre_m: Floats) -> None:
    """Keep the propellers, and let one new link make up the rest of the airframe."""
    bare = aircraft.bare_mass(episode)
    mass_kg = float(bare.mass_kg[0])
    moment = mass_kg * centre_m
    # Inertias are summed about the middle of the rotors.
    inertia = bare.inertia_kg_m2[0] + _parallel_axis(mass_kg, bare.centre_m[0])
    for link in model.findall("link"):
        if link.get("name", "").startswith("prop_"):
            prop_kg = float(link.findtext("inertial/mass", ""))
            at_m = _position(link, "pose") + _position(link, "inertial/pose") - ROTOR_PLANE_M
            own = [float(link.findtext(f"inertial/inertia/i{axis}{axis}", "")) for axis in "xyz"]
            mass_kg, moment = mass_kg - prop_kg, moment - prop_kg * at_m
            inertia = inertia - np.diag(own) - _parallel_axis(prop_kg, at_m)
        else:
            for value in [*link.findall("inertial/mass"), *link.findall("inertial/inertia/*")]:
                value.text = repr(float(value.text or 0) * NEGLIGIBLE)
    if mass_kg > 0:
        inertia = inertia - _parallel_axis(mass_kg, moment / mass_kg)
    if mass_kg <= 0 or np.linalg.eigvalsh(inertia)[0] <= 0:
        raise InputError("airframe: its mass or inertia is too small to carry GymFC's propellers")
    _add_link(model, "airframe", mass_kg, moment / mass_kg, inertia)


def _add_link(model: ET.Element, name: str, mass_kg: float, at_m: Floats, inertia: Floats) -> None:
    link = ET.SubElement(model, "link", name=name)
    ET.SubElement(link, "pose").text = _numbers(np.r_[ROTOR_PLANE_M + at_m, 0, 0, 0])
    inertial = ET.SubElement(link, "inertial")
    ET.SubElement(inertial, "mass").text = repr(float(mass_kg))
    tensor = ET.SubElement(inertial, "inertia")
    for row, column in combinations_with_replacement(range(3), 2):
        element = ET.SubElement(tensor, f"i{'xyz'[row]}{'xyz'[column]}")
        element.text = repr(float(inertia[row, column]))
    joint = ET.SubElement(model, "joint", name=f"{name}_joint", type="fixed")
    ET.SubElement(joint, "child").text = name
    ET.SubElement(joint, "parent").text = "frame"


def _parallel_axis(mass_kg: float, at_m: Floats) -> Floats:
    return np.asarray(aircraft.point_inertia(np.array([mass_kg]), at_m[None])[0])


def _position(link: ET.Element, path: str) -> Floats:
    return np.array(link.findtext(path, "0 0 0").split()[:3], float)


def _numbers(values: Floats) -> str:
    return " ".join(map(repr, values.tolist()))
