"""The compiled decoder of a blackbox log's frames.

It follows "Blackbox logging internals" (betaflight.com/docs/development/blackbox-internals).
Frames have no length or checksum: one counts as whole if a frame letter follows it. GPS frames
are only stepped over, so no position is ever worked out.

No read is checked by itself. Instead every loop is bounded, so that a frame takes at most
`padding(fields)` bytes whatever they hold, and the caller appends that many zeros.
"""

import numpy as np

from harness.core.arrays import Array
from harness.core.compiled import kernel, scalar, stage

FRAME_LETTERS = "IPSGH"  # the rows of a layout
INTRA, INTER, SLOW, GPS, HOME, EVENT = range(6)

# Encodings. The number 2 is unassigned.
SIGNED, UNSIGNED, NEGATIVE_14, ELIAS, ELIAS_SIGNED = 0, 1, 3, 4, 5
TAG8_8SVB, TAG2_3S32, TAG8_4S16, NULL, TAG2_3SVARIABLE = 6, 7, 8, 9, 10

# Predictors that depend on other values. The rest add a constant, which the caller works out.
LAST, LINE, AVERAGE, MOTOR_0, INCREMENT, LAST_TIME = 1, 2, 3, 5, 6, 10

# Event types, which the documentation leaves to the firmware.
SYNC_BEEP, ADJUSTMENT, RESUME, DISARM, FLIGHT_MODE, IMU_FAILURE = 0, 13, 14, 15, 30, 40

ADJUSTMENTS = 128  # kinds that an event can name; a higher number marks a float

TIME = 1  # the field after `loopIteration`
LONGEST_STEP_US = 500_000  # between a P frame and the frame before it


def padding(fields: int) -> int:
    # A field takes at most 6 bytes, and a group can start at the last field.
    return 6 * fields + 32


@scalar
def _extend_sign(value: int, bits: int) -> int:
    top = 1 << (bits - 1)
    return ((value & (2 * top - 1)) ^ top) - top


@scalar
def _unzigzag(value: int) -> int:
    return (value >> 1) ^ -(value & 1)


@scalar
def _variable(data: Array, at: int) -> tuple[int, int]:
    """An unsigned number of up to five bytes, and the position after it."""
    value = 0
    for shift in range(0, 35, 7):
        byte = data[at]
        at += 1
        value |= (byte & 127) << shift
        if byte < 128:
            break
    return value & 0xFFFFFFFF, at


@scalar
def _bits(data: Array, bit: int, count: int) -> int:
    """Up to 32 bits, most significant first, starting at bit number `bit`."""
    window = 0
    for byte in range(5):
        window = (window << 8) | data[(bit >> 3) + byte]
    return (window >> (40 - (bit & 7) - count)) & ((1 << count) - 1)


@scalar
def _elias(data: Array, bit: int) -> tuple[int, int]:
    """An Elias delta number, and the bit after it."""
    zeros = 0
    while zeros < 5 and _bits(data, bit + zeros, 1) == 0:
        zeros += 1
    length = min(max(_bits(data, bit + zeros, zeros + 1), 1), 32)
    bit += 2 * zeros + 1
    value = ((1 << (length - 1)) | _bits(data, bit, length - 1)) - 1
    bit += length - 1
    if value == 0xFFFFFFFE:  # one more bit tells the two largest numbers apart
        return value + _bits(data, bit, 1), bit + 1
    return value, bit


@scalar
def _three(data: Array, at: int, encoding: int, out: Array, field: int) -> int:
    """Three numbers whose sizes the first two bits select."""
    selector = data[at] >> 6
    if selector == 3:
        sizes = data[at]
        at += 1
        for k in range(3):
            size = ((sizes >> (2 * k)) & 3) + 1
            value = 0
            for byte in range(size):
                value |= data[at + byte] << (8 * byte)
            out[field + k] = _extend_sign(value, 8 * size)
            at += size
        return at
    # Where each number starts within the group, and its width, in bits.
    if selector == 0:
        starts, widths = (2, 4, 6), (2, 2, 2)
    elif encoding == TAG2_3S32:
        starts, widths = ((4, 8, 12), (4, 4, 4)) if selector == 1 else ((2, 10, 18), (6, 6, 6))
    else:
        starts, widths = ((2, 7, 12), (5, 5, 4)) if selector == 1 else ((2, 10, 17), (8, 7, 7))
    for k in range(3):
        out[field + k] = _extend_sign(_bits(data, 8 * at + starts[k], widths[k]), widths[k])
    return int(at + selector + 1)


@scalar
def _four(data: Array, at: int, out: Array, field: int) -> int:
    """Four numbers of 0, 4, 8 or 16 bits each."""
    bit = 8 * (at + 1)
    for k in range(4):
        size = (data[at] >> (2 * k)) & 3
        out[field + k] = 0
        if size:
            out[field + k] = _extend_sign(_bits(data, bit, 2 << size), 2 << size)
            bit += 2 << size
    return (bit + 7) >> 3


@scalar
def _sparse(data: Array, at: int, count: int, out: Array, field: int) -> int:
    """Up to eight numbers, of which a bit mask names those that are not zero."""
    present = 1  # the firmware writes a lone field without a mask
    if count > 1:
        present = data[at]
        at += 1
    for k in range(count):
        out[field + k] = 0
        if (present >> k) & 1:
            value, at = _variable(data, at)
            out[field + k] = _unzigzag(value)
    return at


@scalar
def _residuals(data: Array, at: int, encodings: Array, count: int, out: Array) -> int:
    """Read a frame's fields, before prediction, and return the position after them."""
    field = 0
    while field < count:
        encoding = encodings[field]
        taken = 1
        if encoding == SIGNED:
            value, at = _variable(data, at)
            out[field] = _unzigzag(value)
        elif encoding == UNSIGNED:
            out[field], at = _variable(data, at)
        elif encoding == NEGATIVE_14:
            value, at = _variable(data, at)
            out[field] = -_extend_sign(value, 14)
        elif encoding == TAG8_8SVB:
            while taken < 8 and field + taken < count and encodings[field + taken] == TAG8_8SVB:
                taken += 1
            at = _sparse(data, at, taken, out, field)
        elif encoding == TAG8_4S16:
            at, taken = _four(data, at, out, field), 4
        elif encoding in (TAG2_3S32, TAG2_3SVARIABLE):
            at, taken = _three(data, at, encoding, out, field), 3
        elif encoding == NULL:
            out[field] = 0
        else:
            bit, taken = 8 * at, 0
            while field + taken < count and ELIAS <= encodings[field + taken] <= ELIAS_SIGNED:
                value, bit = _elias(data, bit)
                signed = encodings[field + taken] == ELIAS_SIGNED
                out[field + taken] = _unzigzag(value) if signed else value
                taken += 1
            at, taken = (bit + 7) >> 3, max(taken, 1)
        field += taken
    return at


@stage
def _after_event(data: Array, at: int) -> int:
    """The position after an event, or −1 if its type, and so its length, is unknown."""
    event = data[at]
    at += 1
    if event == ADJUSTMENT:
        return at + 5 if data[at] & 128 else _variable(data, at + 1)[1]
    if event in (RESUME, FLIGHT_MODE):
        return _variable(data, _variable(data, at)[1])[1]
    if event in (SYNC_BEEP, DISARM, IMU_FAILURE):
        return _variable(data, at)[1]
    return -1


@scalar
def _predict(
    values: Array, count: int, predictors: Array, constants: Array, history: Array, motor_0: int
) -> None:
    """Add each field's prediction to its residual, wrapping to 32 bits as the firmware does."""
    for field in range(count):
        predictor = predictors[field]
        last, older = history[0, field], history[1, field]
        if predictor == LAST:
            guess = last
        elif predictor == AVERAGE:
            guess = (last + older + (last + older < 0)) >> 1  # rounds towards zero
        elif predictor == LINE:
            guess = 2 * last - older
        elif predictor == MOTOR_0:
            guess = values[motor_0]
        elif predictor == INCREMENT:
            guess = last + 1  # counts frames, not loops; only an I frame's count is relied on
        elif predictor == LAST_TIME:
            guess = history[0, TIME]
        else:
            guess = constants[field]
        values[field] = _extend_sign(values[field] + guess, 32)


@kernel
def decode(
    data: Array,
    end: int,
    kinds: Array,
    counts: Array,
    encodings: Array,
    predictors: Array,
    constants: Array,
    motor_0: int,
    wanted: Array,
    wanted_slow: Array,
    out: Array,
    adjusted: Array,
) -> tuple[int, int, int]:
    """Decode `data[:end]`, and count the main frames, the damaged places and the bytes skipped.

    `kinds` gives each byte's frame kind, or −1. `counts`, `encodings`, `predictors` and
    `constants` have a row per kind. A row of `out` gets the `wanted` fields, then `wanted_slow`
    of the latest slow frame, then 1 for an I frame. `adjusted`, which starts at −1, gets the row
    that follows the first in-flight adjustment of each kind.
    """
    values = np.zeros(encodings.shape[1] + 8, np.int64)
    history = np.zeros((2, encodings.shape[1]), np.int64)
    slow = np.zeros(len(wanted_slow), np.int64)
    at = frames = damaged = skipped = 0
    lost = False  # after damage, only an I frame can be trusted
    predictable = False
    while at < end and frames < len(out):
        kind = kinds[data[at]]
        if lost and kind != INTRA:
            at, skipped = at + 1, skipped + 1
            continue
        after = -1
        if kind == EVENT:
            after = end + 1 if at + 1 == end else _after_event(data, at + 1)
        elif kind >= 0:
            after = _residuals(data, at + 1, encodings[kind], counts[kind], values)
        if after > end and not lost:
            break
        whole = after == end or (0 < after < end and kinds[data[after]] >= 0)
        if whole and kind <= INTER:
            _predict(values, counts[kind], predictors[kind], constants[kind], history, motor_0)
            step_us = _extend_sign(values[TIME] - history[0, TIME], 32)
            whole = kind == INTRA or (predictable and 0 < step_us < LONGEST_STEP_US)
        if not whole:
            damaged += not lost
            lost, at, skipped = True, at + 1, skipped + 1
            continue
        if kind <= INTER:
            for field in range(counts[kind]):
                history[1, field] = values[field] if kind == INTRA else history[0, field]
                history[0, field] = values[field]
            for column in range(len(wanted)):
                out[frames, column] = values[wanted[column]]
            for column in range(len(slow)):
                out[frames, len(wanted) + column] = slow[column]
            out[frames, len(wanted) + len(slow)] = kind == INTRA
            frames += 1
            lost, predictable = False, True
        elif kind == SLOW:
            for column in range(len(slow)):
                slow[column] = _extend_sign(values[wanted_slow[column]], 32)
        elif kind == EVENT and data[at + 1] == ADJUSTMENT:
            # Every rate, gain and profile is a whole number from 0 up.
            number, value = data[at + 2], _unzigzag(_variable(data, at + 3)[0])
            if number < ADJUSTMENTS and value >= 0 and adjusted[number] < 0:
                adjusted[number] = frames
        at = after
    return frames, damaged, skipped
