"""What a tune says about the task: the pilot's rates, and which way the propellers turn.

All controllers get the same task, so where a scenario leaves these open, its tunes decide.
"""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import astuple

from harness.controllers.betaflight.kind import BetaflightSpec
from harness.controllers.firmware import FirmwareSpec
from harness.core.betaflight import Tune
from harness.core.errors import InputError
from harness.scenario.reading import Model
from harness.tasks.rate.scenario import PROPELLERS, RATES, Rates, RateScenario


def following_tunes(scenario: RateScenario, keys: Collection[str]) -> RateScenario:
    """A copy in which `keys` are left open, and so are as the first tune that sets them says.

    A value that is left from a tune that has gone stays, and then counts as written.
    A tune that cannot be read, or disagrees, is refused by `tune_notes` before it flies.
    """
    tunes = []
    for spec in scenario.controllers.values() if keys else ():
        with suppress(InputError):
            if isinstance(spec, BetaflightSpec):
                tunes.append(spec.tune())
            elif isinstance(spec, FirmwareSpec) and (tune := spec.stated_tune()):
                tunes.append(tune)
    airframe = scenario.airframe
    if PROPELLERS in keys:
        said = next((tune.props_out for tune in tunes if tune.props_out is not None), None)
        airframe = _following(airframe, "yaw_reversed", said, False)
    scenario = scenario.model_copy(update={"airframe": airframe})
    if RATES in keys:
        rates = next(filter(None, map(_own_rates, tunes)), None)
        scenario = _following(scenario, "rates", rates, Rates())
    return scenario


def _following(section: Model, key: str, said: object, default: object) -> Model:
    value = getattr(section, key) if said is None else said
    section = section.model_copy(update={key: value})
    if said is not None or value == default:
        section.model_fields_set.discard(key)
    return section


def tune_notes(scenario: RateScenario, tune: Tune) -> list[str]:
    """What the report says of this tune's rates and propellers. Refuses what cannot both hold."""
    notes, open_keys = [], scenario.left_open()
    rates = _own_rates(tune)
    if rates is not None and rates == scenario.rates and RATES in open_keys:
        notes.append(f"All controllers flew with this tune's rates, `rates: {_written(rates)}`.")
    elif rates is not None and rates != scenario.rates:
        if RATES in open_keys:
            raise InputError(
                "its rates differ from another tune's, and all controllers get the same task; "
                f"choose in the scenario. This tune's are `rates: {_written(rates)}`"
            )
        notes.append(
            f"It flew with the `rates` that the scenario states, not its own, {_written(rates)}."
        )
    if tune.props_out not in (None, scenario.airframe.yaw_reversed):
        says, needs = ("ON", "OFF") if tune.props_out else ("OFF", "ON")
        source = "another tune" if PROPELLERS in open_keys else "the airframe"
        raise InputError(
            f"it has yaw_motors_reversed = {says}, but {source} has the other propeller direction, "
            f"with which it would spin about its yaw axis; correct `{PROPELLERS}` or, to fly this "
            f'tune rewired, give it `set: {{yaw_motors_reversed: "{needs}"}}`'
        )
    if tune.props_out and PROPELLERS in open_keys:
        notes.append("All controllers flew with props out, as this tune says.")
    return notes


def _own_rates(tune: Tune) -> Rates | None:
    """None for today's defaults, which a tune has by saying nothing."""
    curve = tune.settings.rate_curve()
    if curve == Rates().curve:
        return None
    return Rates.model_validate(dict(zip(Rates.model_fields, astuple(curve), strict=True)))


def _written(rates: Rates) -> str:
    """As a scenario file has it."""
    parts = [
        f"{key}: {value if isinstance(value, str) else [round(each) for each in value]}"
        for key, value in rates.model_dump(exclude_defaults=True).items()
    ]
    return "{" + ", ".join(parts) + "}"
