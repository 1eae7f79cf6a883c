"""Flight controllers' processors, and whether a policy's step fits one."""

from dataclasses import dataclass

STACK_LIMIT_BYTES = 1024  # half of Betaflight's; its own calls and interrupts need the rest
_DIVISION_CYCLES = 14  # of VDIV and VSQRT, from the Cortex-M4 Technical Reference Manual


@dataclass(frozen=True)
class StepCost:
    instructions: int
    divisions: int  # with square roots
    stack_bytes: int


@dataclass(frozen=True)
class Chip:
    core: str  # as gcc names them
    fpu: str
    clock_mhz: int
    # Assumed, and not measured on a board: from no waiting for flash to much of it.
    cycles_per_instruction: tuple[float, float]
    flash_kb: int
    ram_kb: int  # its largest block

    def step_us(self, cost: StepCost) -> list[float]:
        """The low and the high estimate."""
        dividing = _DIVISION_CYCLES * cost.divisions
        cycles = (each * cost.instructions + dividing for each in self.cycles_per_instruction)
        return [round(each / self.clock_mhz, 1) for each in cycles]

    def problems(
        self, cost: StepCost, flash_bytes: int, ram_bytes: int, loop_hz: float
    ) -> list[str]:
        """Why this chip cannot run that step. The time is judged by its high estimate."""
        found = []
        if (slowest_us := self.step_us(cost)[1]) > 1e6 / loop_hz:
            found.append(
                f"It cannot be relied on to hold {loop_hz:g} Hz: a step may take an estimated "
                f"{slowest_us:,.0f} µs of the {1e6 / loop_hz:,.0f} that there are."
            )
        for what, needed, limit in (
            ("stack", cost.stack_bytes, STACK_LIMIT_BYTES),
            ("flash", flash_bytes, 1024 * self.flash_kb),
            ("RAM", ram_bytes, 1024 * self.ram_kb),
        ):
            if needed > limit:
                found.append(f"It needs {needed:,} bytes of {what}, and may have {limit:,}.")
        return found


# Clocks and memories are from ST's data sheets.
CHIPS = {
    "stm32f405": Chip("cortex-m4", "fpv4-sp-d16", 168, (1.5, 3.0), 1024, 128),
    "stm32f722": Chip("cortex-m7", "fpv5-sp-d16", 216, (1.0, 3.5), 512, 256),
    "stm32h743": Chip("cortex-m7", "fpv5-d16", 480, (1.0, 3.5), 2048, 512),
}
