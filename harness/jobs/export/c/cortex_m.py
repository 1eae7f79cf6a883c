"""The exported C, built for a flight controller's processor and run in the unicorn emulator."""

import shutil
import struct
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from unicorn import UC_ARCH_ARM, UC_HOOK_CODE, UC_MODE_THUMB, Uc, UcError, arm_const

from harness.core.arrays import Floats32
from harness.core.errors import InputError, RigError
from harness.jobs.export.c.chips import Chip, StepCost
from harness.jobs.export.c.host import build
from harness.jobs.export.c.source import CExport

COMPILER = "arm-none-eabi-gcc"
_FLAGS = ("-mthumb", "-mfloat-abi=hard", "-std=c99", "-O2", "-fno-math-errno", "-ffreestanding")
_FLASH, _RAM = 0x0800_0000, 0x2000_0000  # where an STM32 has them
_REGION = 0x0400_0000  # of each: more than any chip has, so that an overrun can be measured
_RETURN = _FLASH + _REGION - 4
_LINKER_SCRIPT = (
    f"SECTIONS {{ .text {_FLASH:#x} : {{ *(.text*) *(.rodata*) }} "
    ".ARM.exidx : { *(.ARM.exidx*) } .data : { *(.data*) } .bss : { *(.bss*) } }"
)
_ARGUMENTS = [getattr(arm_const, f"UC_ARM_REG_R{number}") for number in range(4)]


@dataclass(frozen=True)
class Image:
    """The export as it lies in flash."""

    content: bytes
    entry: int  # the address of policy_step
    built_by: str


def require_compiler() -> None:
    if not shutil.which(COMPILER):
        raise InputError(
            f"--mcu needs {COMPILER} on the PATH: install Arm's GNU toolchain, which Debian and "
            "Ubuntu call gcc-arm-none-eabi"
        )


def cross_compile(export: CExport, chip: Chip) -> Image:
    compiler = [COMPILER, f"-mcpu={chip.core}", f"-mfpu={chip.fpu}", *_FLAGS]
    link = ["-nostdlib", "-T", "flash.ld", "-Wl,--entry=policy_step", "-o", "policy.elf"]
    libraries = ["-lm", "-lc"] * export.needs_c_library + ["-lgcc"]
    files = {**export.files, "flash.ld": _LINKER_SCRIPT}
    with tempfile.TemporaryDirectory() as folder:
        try:
            build([*compiler, "policy.c", *link, *libraries], folder, files)
        except RigError as error:
            needs = "\nThis policy needs a C library for Arm, such as libnewlib-arm-none-eabi."
            raise RigError(f"{error}{needs * export.needs_c_library}") from None
        build(["arm-none-eabi-objcopy", "-O", "binary", "policy.elf", "policy.bin"], folder, {})
        (entry,) = struct.unpack_from("<I", Path(folder, "policy.elf").read_bytes(), 24)  # e_entry
        return Image(Path(folder, "policy.bin").read_bytes(), entry, " ".join(compiler))


class Emulator:
    """A processor that calls `policy_step` for one aircraft after another."""

    def __init__(self, export: CExport, chip: Chip, image: Image) -> None:
        self._interface, self._image = export.interface, image
        self._cpu = cpu = Uc(UC_ARCH_ARM, UC_MODE_THUMB)
        cpu.ctl_set_cpu_model(
            getattr(arm_const, f"UC_CPU_ARM_{chip.core.upper().replace('-', '_')}")
        )
        cpu.mem_map(_FLASH, _REGION)
        cpu.mem_map(_RAM, _REGION)
        cpu.mem_write(_FLASH, image.content)
        # RAM holds the policy, its inputs and its output, and the stack at the far end.
        widths = [*self._interface.inputs.values(), self._interface.width]
        self._signals = (_RAM + export.policy_bytes + 4 * np.cumsum([0, *widths[:-1]])).tolist()
        self._arguments = [_RAM, *self._signals]
        stacked = np.array(self._arguments[len(_ARGUMENTS) :], "<u4").tobytes()
        self._stack_top = (_RAM + _REGION - len(stacked)) // 8 * 8 - 8
        cpu.mem_write(self._stack_top, stacked)

    def run(self, feeds: Mapping[str, Floats32]) -> dict[str, Floats32]:
        """A step that the policy refuses gives NaN."""
        interface, cpu = self._interface, self._cpu
        inputs = np.hstack([feeds[name] for name in interface.inputs]).astype("<f4")
        state = feeds["state"].astype("<f4")
        output = np.full((len(state), interface.width), np.nan, np.float32)
        for row in range(len(state)):
            cpu.mem_write(_RAM, state[row].tobytes())
            cpu.mem_write(self._signals[0], inputs[row].tobytes())
            if self._step():
                output[row] = self._read(self._signals[-1], interface.width)
            state[row] = self._read(_RAM, interface.state_size)
        return {interface.output: output, "next_state": state}

    def measure(self, feeds: Mapping[str, Floats32]) -> StepCost:
        """Follow one row's step an instruction at a time, which is far slower than running it."""
        instructions, divisions, lowest = 0, 0, self._stack_top
        conditional = range(0)  # the addresses under the latest IT instruction

        def follow(cpu: Uc, address: int, size: int, _: object) -> None:
            nonlocal instructions, divisions, lowest, conditional
            lowest = min(lowest, cpu.reg_read(arm_const.UC_ARM_REG_SP))
            if address not in conditional:
                # One whose condition fails calls no hook, but takes the processor's time.
                words, length = _with_conditionals(self._image.content, address - _FLASH)
                conditional = range(address + size, address + length)
                instructions += len(words)
                divisions += sum(map(_is_division, words))

        hook = self._cpu.hook_add(UC_HOOK_CODE, follow)
        self._cpu.ctl_flush_tb()  # code that was translated earlier would not call the hook
        self.run(feeds)
        self._cpu.hook_del(hook)
        self._cpu.ctl_flush_tb()
        return StepCost(instructions, divisions, self._stack_top - lowest)

    def _step(self) -> bool:
        cpu = self._cpu
        for register, value in zip(_ARGUMENTS, self._arguments, strict=False):
            cpu.reg_write(register, value)
        cpu.reg_write(arm_const.UC_ARM_REG_SP, self._stack_top)
        cpu.reg_write(arm_const.UC_ARM_REG_LR, _RETURN | 1)  # the low bit keeps it in Thumb state
        try:
            cpu.emu_start(self._image.entry, _RETURN)
        except UcError as error:
            raise RigError(f"the emulated processor stopped: {error}") from None
        return bool(cpu.reg_read(_ARGUMENTS[0]))

    def _read(self, address: int, count: int) -> Floats32:
        return np.frombuffer(self._cpu.mem_read(address, 4 * count), "<f4")


def _with_conditionals(code: bytes, start: int) -> tuple[list[int], int]:
    """The instruction here, with those that it governs if it is an IT, and their length in bytes.

    The encodings are in the Armv7-M Architecture Reference Manual, A5.1 and A7.7.
    """
    words: list[int] = []
    end, count = start, 1
    while len(words) < count:
        first, second = struct.unpack("<HH", code[end : end + 4].ljust(4, b"\0"))
        is_wide = first >= 0xE800
        words.append(first << 16 | second if is_wide else first)
        end += 4 if is_wide else 2
        if first >> 8 == 0xBF and first & 0xF:  # the mask's lowest set bit gives the count
            count += 5 - (first & -first).bit_length()
    return words, end - start


def _is_division(word: int) -> bool:
    """VDIV or VSQRT."""
    return word & 0xFFB00E50 == 0xEE800A00 or word & 0xFFBF0ED0 == 0xEEB10AC0
