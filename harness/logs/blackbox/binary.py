"""Betaflight blackbox files: their logs, each log's header, and its frames as columns."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from harness.core.arrays import Array, Bools, Floats
from harness.core.betaflight.header import BLACKBOX_START
from harness.logs.blackbox import frames
from harness.logs.blackbox.header import header_numbers
from harness.logs.blackbox.modes import FAILSAFE_PHASE, MODES
from harness.logs.blackbox.signals import FIELDS, blackbox_log
from harness.logs.log import Log

END = b"E\xffEnd of log"
MOST_FIELDS = 256
_SLOW_FIELDS = (MODES, FAILSAFE_PHASE)

# The second alternative steps over a damaged line, so that the settings after it are not lost.
_HEADER = re.compile(rb"(?:H [^\n]*\n|[^\n]{0,1000}\n(?=H [\w .]+:)){0,2000}")
_HEADER_LINE = re.compile(r"^H ([^:\n]+):(.*)$", re.MULTILINE)
# A name may hold any character. Elsewhere, control characters are frames or damage.
_WHOLE_LINE = re.compile(r"H (?:\w+ name:.*|[\w .\[\]-]+:[^\x00-\x08\x0e-\x1f\ufffd]*)")
_DAMAGED_LINE = "damaged line"  # a key of the header, if it has one
_ENCODINGS = {0, 1, *range(3, 11)}
# Predictors that stand for a constant: its header, or its value.
_CONSTANTS: dict[int, str | int] = {
    0: 0,
    4: "minthrottle",
    8: 1500,
    9: "vbatref",
    11: "motorOutput",
}
_FROM_VALUES = {
    *(frames.LAST, frames.LINE, frames.AVERAGE),
    *(frames.MOTOR_0, frames.INCREMENT, frames.LAST_TIME),
}


class HeaderError(Exception):
    """A log's header does not say how to decode its frames."""


@dataclass(frozen=True)
class Decoded:
    t_s: Floats
    columns: dict[str, Array]  # the logged integers, by field name
    damaged: int  # places where frames had to be dropped
    lost_share: float  # of the bytes
    adjusted_s: dict[int, float] = field(default_factory=dict)  # each kind's first, by number


def read_blackbox(data: bytes) -> list[Log]:
    """Every log of a file. One that cannot be decoded is listed without a trace."""
    logs = []
    for index, (header, payload, ended) in enumerate(split_logs(data), 1):
        notes = {} if ended else {"cut": "cut off before its end marker"}
        decoded = Decoded(np.zeros(0), {}, 0, 0.0)
        try:
            # Less than a header line may be what is left of one.
            if payload and not (payload.startswith(b"H") and b"\n" not in payload):
                decoded = decode_frames(header, payload)
        except HeaderError as error:
            notes["unreadable"] = str(error)
        if decoded.damaged:
            places = "1 place" if decoded.damaged == 1 else f"{decoded.damaged} places"
            notes["damaged"] = f"damaged in {places}, where frames were dropped"
        if len(decoded.t_s) and _DAMAGED_LINE in header:
            notes["header_damaged"] = "its header is cut or damaged"
        log = blackbox_log(
            index, "blackbox", header, decoded.t_s, decoded.columns, notes, decoded.adjusted_s
        )
        logs.append(replace(log, lost_share=decoded.lost_share))
    return logs


def split_logs(data: bytes) -> Iterator[tuple[dict[str, str], bytes, bool]]:
    """Each log's header, its frames' bytes, and whether it has an end marker."""
    start = data.find(BLACKBOX_START)
    while start >= 0:
        following = data.find(BLACKBOX_START, start + len(BLACKBOX_START))
        stop = following if following >= 0 else len(data)
        lines = _HEADER.match(data, start, stop)
        assert lines is not None  # the pattern also matches nothing
        text = lines.group().decode(errors="replace")
        header = {name.strip(): value.strip() for name, value in _HEADER_LINE.findall(text)}
        whole = all(map(_WHOLE_LINE.fullmatch, text.split("\n")[:-1]))
        if not whole or data.startswith(b"H ", lines.end()):
            header[_DAMAGED_LINE] = ""
        end = data.find(END, lines.end(), stop)
        payload = data[lines.end() : end if end >= 0 else stop]
        if end < 0 and payload.endswith(b"\xff" * 8):
            payload = payload.rstrip(b"\xff")  # erased flash memory
        elif end < 0 and (last := payload.rfind(END[:2])) >= 0 and END.startswith(payload[last:]):
            payload = payload[:last]  # what is left of the marker
        yield header, payload, end >= 0
        start = following


def decode_frames(
    header: dict[str, str], payload: bytes, fields: frozenset[str] = FIELDS
) -> Decoded:
    """Those of `fields` that the log has, from every main frame that is whole."""
    names = _names(header, "I")
    if header.get("Data version") != "2":
        raise HeaderError("its header does not give data version 2, the only one that can be read")
    if names[:2] != ["loopIteration", "time"]:
        raise HeaderError("its header's fields do not start with loopIteration and time")
    kinds, counts, encodings = _layouts(header)
    predictors, constants = _predictions(header, len(names), encodings.shape[1])
    if frames.MOTOR_0 in predictors and "motor[0]" not in names:
        raise HeaderError("its header predicts from motor[0], which is not logged")
    motor_0 = names.index("motor[0]") if "motor[0]" in names else 0
    kept = ["loopIteration", "time", *sorted(fields.intersection(names[2:]))]

    data = np.frombuffer(payload + bytes(frames.padding(encodings.shape[1])), np.uint8)
    wanted = np.array([names.index(name) for name in kept], np.int64)
    slow = {name: at for at, name in enumerate(_names(header, "S")) if name in _SLOW_FIELDS}
    wanted_slow = np.array(list(slow.values()), np.int64)
    kept += slow
    out = np.empty((payload.count(b"I") + payload.count(b"P"), len(kept) + 1), np.int32)
    adjusted = np.full(frames.ADJUSTMENTS, -1, np.int64)
    layout = kinds, counts, encodings, predictors, constants, motor_0
    count, damaged, skipped = frames.decode(
        data, len(payload), *layout, wanted, wanted_slow, out, adjusted
    )
    rows = out[:count]
    keep, time_us = _in_sequence(rows[:, 0], rows[:, 1], rows[:, -1] == 1)
    if not keep.all():
        damaged = max(damaged, int(np.count_nonzero(np.diff(keep.astype(int), prepend=1) < 0)))
        rows = rows[keep]
    columns = {name: rows[:, column] for column, name in enumerate(kept) if column >= 2}
    adjusted_s = {
        number: float(time_us[row:][keep[row:]][0] / 1e6)
        for number, row in enumerate(adjusted.tolist())
        if row >= 0 and keep[row:].any()
    }
    kept_share = (1 - skipped / max(len(payload), 1)) * (keep.mean() if count else 1)
    return Decoded(time_us[keep] / 1e6, columns, damaged, float(1 - kept_share), adjusted_s)


def _names(header: dict[str, str], letter: str) -> list[str]:
    text = header.get(f"Field {'I' if letter == 'P' else letter} name", "")
    return [name.strip() for name in text.split(",")] if text else []


def _per_field(header: dict[str, str], key: str, count: int, known: set[int]) -> list[int]:
    numbers = header_numbers(header, key)
    if len(numbers) != count or count > MOST_FIELDS:
        raise HeaderError(f"its header's '{key}' does not describe {count} fields")
    if unknown := set(numbers) - known:
        raise HeaderError(f"its header's '{key}' has the unknown number {min(unknown):g}")
    return [int(number) for number in numbers]


def _layouts(header: dict[str, str]) -> tuple[Array, Array, Array]:
    """Each byte's frame kind, and each kind's field count and encodings."""
    rows = [
        _per_field(header, f"Field {letter} encoding", len(_names(header, letter)), _ENCODINGS)
        for letter in frames.FRAME_LETTERS
    ]
    kinds = np.full(256, -1, np.int64)
    kinds[ord("E")] = frames.EVENT
    encodings = np.zeros((len(rows), max(map(len, rows))), np.int64)
    for kind, row in enumerate(rows):
        encodings[kind, : len(row)] = row
        if row:
            kinds[ord(frames.FRAME_LETTERS[kind])] = kind
    return kinds, np.array([len(row) for row in rows], np.int64), encodings


def _predictions(header: dict[str, str], count: int, width: int) -> tuple[Array, Array]:
    """The predictors of I and P frames, and the constants that some of them stand for."""
    predictors, constants = np.zeros((2, 2, width), np.int64)
    for kind, letter in enumerate("IP"):
        row = _per_field(header, f"Field {letter} predictor", count, {*_CONSTANTS, *_FROM_VALUES})
        predictors[kind, :count] = row
        for position, predictor in enumerate(row):
            source = _CONSTANTS.get(predictor, 0)
            numbers = header_numbers(header, source) if isinstance(source, str) else [source]
            if not numbers:
                raise HeaderError(f"its header lacks '{source}', which its frames refer to")
            constants[kind, position] = numbers[0]
    return predictors, constants


def _in_sequence(iteration: Array, time_us: Array, intra: Bools) -> tuple[Bools, Array]:
    """Which frames belong in the log's sequence, and their time from its start.

    Damage can pass for an I frame, or change one's time. A true I frame agrees with one of its
    neighbours about how long a loop takes. Differences are taken in 32 bits, which carries them
    over the clock's wrap after 71 minutes.
    """
    starts = np.flatnonzero(intra)
    group = np.cumsum(intra) - 1
    loops, elapsed_us = np.diff(iteration[starts]), np.diff(time_us[starts])
    forward = (loops > 0) & (elapsed_us > 0)
    trusted = starts == 0
    if forward.any():
        loop_us = elapsed_us / np.maximum(loops, 1)
        agrees = forward & (np.abs(loop_us / np.median(loop_us[forward]) - 1) < 0.5)
        trusted = np.r_[agrees, False] | np.r_[False, agrees]
    start_us = np.zeros(len(starts), np.int64)
    start_us[np.flatnonzero(trusted)[1:]] = np.cumsum(np.diff(time_us[starts[trusted]]), dtype=int)
    elapsed = start_us[group] + (time_us - time_us[starts][group])

    # Damage to a P frame's time grows until the next I frame, which is the one to believe.
    next_us = np.full(len(starts), np.inf)
    next_us[np.flatnonzero(trusted)[:-1]] = start_us[trusted][1:]
    next_us[next_us <= start_us] = np.inf
    return trusted[group] & (elapsed < next_us[group]), elapsed
