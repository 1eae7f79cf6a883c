"""A blackbox writer, from the format's documentation, that shares no code with the decoder."""

from dataclasses import dataclass

import numpy as np

START = b"H Product:Blackbox flight data recorder by Nicholas Sherlock\n"
END = b"E\xffEnd of log\0"
CONSTANTS = {0: 0, 4: 1070, 8: 1500, 9: 1650, 11: 158}
HEADER = {
    "Data version": 2,
    "Firmware revision": "Betaflight 4.5.1 (77d01ba3b) STM32F405",
    "minthrottle": 1070,
    "vbatref": 1650,
    "motorOutput": "158,2047",
    "acc_1G": 2048,
}
SLOW = {
    "name": "flightModeFlags,stateFlags,failsafePhase,rxSignalReceived,rxFlightChannelsValid",
    "predictor": "0,0,0,0,0",
    "encoding": "1,1,7,7,7",
}
GPS = {
    "name": "time,GPS_numSat,GPS_coord[0],GPS_coord[1]",
    "predictor": "10,0,7,7",
    "encoding": "1,1,0,0",
}
HOME = {"name": "GPS_home[0],GPS_home[1]", "predictor": "0,0", "encoding": "0,0"}
HOME_POSITION = (473977419, 85455938)
EVENTS = (
    b"E\x00\x85\x02",  # sync beep
    b"E\x0d\x18\x4a",  # adjustment to a whole number, of horizon mode's strength
    b"E\x0d\x85IPIP",  # and to a float, whose bytes look like frames
    b"E\x0e\x80\x01\x90\x4e",  # logging resumed
    b"E\x0f\x04",  # disarmed
    b"E\x1e\x03\x01",  # flight mode
)


@dataclass(frozen=True)
class Field:
    name: str
    intra: tuple[int, int] = (0, 0)  # predictor and encoding
    inter: tuple[int, int] = (1, 0)


CLOCK = [Field("loopIteration", (0, 1), (6, 9)), Field("time", (0, 1), (2, 0))]


def firmware_field(name):
    """A field as Betaflight encodes it."""
    if name.startswith("motor"):
        return Field(name, (11, 1) if name == "motor[0]" else (5, 0), (3, 0))
    inter = {"rcCommand": (1, 8), "setpoint": (1, 8), "vbatLatest": (1, 6), "eRPM": (1, 0)}
    intra = (9, 3) if name == "vbatLatest" else (0, 0)
    return Field(name, intra, inter.get(name.partition("[")[0], (3, 0)))


def wrap(value):
    return (value + 2**31) % 2**32 - 2**31


def zigzag(value):
    return 2 * value if value >= 0 else -2 * value - 1


def variable(value):
    out = bytearray()
    while value > 127:
        out.append(value % 128 + 128)
        value //= 128
    return bytes([*out, value])


def bits(value, width):
    return format(value % 2**width, f"0{width}b") if width else ""


def packed(text):
    text += "0" * (-len(text) % 8)
    return int(text, 2).to_bytes(len(text) // 8, "big")


def fits(value, width):
    return -(2**width) <= 2 * value < 2**width


def elias(value):
    body = format(min(value + 1, 2**32 - 1), "b")
    length = format(len(body), "b")
    escape = str(value - (2**32 - 2)) if value >= 2**32 - 2 else ""
    return "0" * (len(length) - 1) + length + body[1:] + escape


def three(values, encoding):
    # Each number's width, and the zeros before it.
    plain = [((2, 2, 2), ("", "", "")), ((4, 4, 4), ("00", "", "")), ((6, 6, 6), ("", "00", "00"))]
    uneven = [plain[0], ((5, 5, 4), ("", "", "")), ((8, 7, 7), ("", "", ""))]
    for selector, (widths, gaps) in enumerate(plain if encoding == 7 else uneven):
        if all(map(fits, values, widths)):
            numbers = (gap + bits(v, w) for v, w, gap in zip(values, widths, gaps, strict=True))
            return packed(bits(selector, 2) + "".join(numbers))
    sizes = [next(size for size in (1, 2, 3, 4) if fits(value, 8 * size)) for value in values]
    body = (v.to_bytes(size, "little", signed=True) for v, size in zip(values, sizes, strict=True))
    return packed("11" + "".join(bits(size - 1, 2) for size in sizes[::-1])) + b"".join(body)


def four(values):
    widths = (0, 4, 8, 16)
    sizes = [next(size for size in range(4) if fits(value, widths[size])) for value in values]
    body = (bits(value, widths[size]) for value, size in zip(values, sizes, strict=True))
    return packed("".join(bits(size, 2) for size in sizes[::-1]) + "".join(body))


def encode(residuals, encodings):
    out, at = b"", 0
    while at < len(residuals):
        encoding, value, count = encodings[at], residuals[at], 1
        if encoding in (4, 5, 6):
            family, most = ((6,), 8) if encoding == 6 else ((4, 5), 999)
            while at + count < len(encodings) and encodings[at + count] in family and count < most:
                count += 1
        count = {7: 3, 10: 3, 8: 4}.get(encoding, count)
        group = residuals[at : at + count]
        if encoding == 0 or (encoding == 6 and count == 1):
            out += variable(zigzag(value))
        elif encoding in (1, 3):
            out += variable(value % 2**32 if encoding == 1 else -value % 2**14)
        elif encoding in (4, 5):
            pairs = zip(group, encodings[at:], strict=False)
            out += packed("".join(elias(zigzag(v) if e == 5 else v % 2**32) for v, e in pairs))
        elif encoding == 6:
            out += bytes([sum(2**k for k, v in enumerate(group) if v)])
            out += b"".join(variable(zigzag(v)) for v in group if v)
        elif encoding != 9:
            out += four(group) if encoding == 8 else three(group, encoding)
        at += count
    return out


def header_bytes(fields, header):
    lines = {**HEADER, "Field I name": ",".join(field.name for field in fields)}
    for letter, side in (("I", "intra"), ("P", "inter")):
        for position, key in enumerate(("predictor", "encoding")):
            numbers = (str(getattr(field, side)[position]) for field in fields)
            lines[f"Field {letter} {key}"] = ",".join(numbers)
    for letter, layout in (("S", SLOW), ("G", GPS), ("H", HOME)):
        lines |= {f"Field {letter} {key}": text for key, text in layout.items()}
    lines |= header
    return START + "".join(f"H {k}:{v}\n" for k, v in lines.items() if v is not None).encode()


def slow_frame(modes, failsafe_phase=0):
    return b"S" + encode([modes, 0, failsafe_phase, 1, 1], [1, 1, 7, 7, 7])


def adjustment(function, value):
    return b"E\x0d" + bytes([function]) + variable(zigzag(value))


def log_pieces(fields, rows, header=None, modes=1, after=None):
    """The header, then each frame's bytes, then the end marker. Every other kind is mixed in.

    `after` maps a row to bytes that follow its frames.
    """
    pieces = [header_bytes(fields, header or {})]
    names = [field.name for field in fields]
    motor_0 = names.index("motor[0]") if "motor[0]" in names else None
    last = older = None
    for number, row in enumerate(np.asarray(rows).tolist()):
        intra = number % 16 == 0
        layout = [field.intra if intra else field.inter for field in fields]
        residuals = []
        for k, (predictor, _) in enumerate(layout):
            if predictor in CONSTANTS:
                guess = CONSTANTS[predictor]
            elif predictor == 5:
                guess = row[motor_0]
            else:
                average = int((last[k] + older[k]) / 2)
                guesses = {
                    1: last[k],
                    2: 2 * last[k] - older[k],
                    3: average,
                    6: row[k],
                    10: last[1],
                }
                guess = guesses[predictor]
            residuals.append(wrap(row[k] - guess))
        pieces.append((b"I" if intra else b"P") + encode(residuals, [e for _, e in layout]))
        last, older = row, row if intra else last
        if number % 500 == 0:
            pieces.append(slow_frame(modes))
            pieces.append(b"H" + encode(list(HOME_POSITION), [0, 0]))
        if number % 10 == 3:
            pieces.append(b"G" + encode([40, 12, 73 + number, -80], [1, 1, 0, 0]))
        if number % 7 == 5:
            pieces.append(EVENTS[number // 7 % len(EVENTS)])
        if after and number in after:
            pieces.append(after[number])
    return [*pieces, END]


def spread(signals):
    """`{"gyroADC": [T, 3]}` as `{"gyroADC[0]": [T], …}`, in whole numbers."""
    columns = {}
    for name, values in signals.items():
        whole = np.rint(values).astype(np.int64)
        columns |= (
            {name: whole} if whole.ndim == 1 else {f"{name}[{i}]": c for i, c in enumerate(whole.T)}
        )
    return columns


def write_log(signals, header=None, *, hz=500, start_us=30_000_000, modes=1, after=None):
    """A whole log of these fields, encoded as Betaflight would."""
    columns = spread(signals)
    count = np.arange(len(next(iter(columns.values()))))
    rows = np.column_stack([2 * count, start_us + count * 1_000_000 // hz, *columns.values()])
    return b"".join(
        log_pieces(CLOCK + [firmware_field(n) for n in columns], rows, header, modes, after)
    )
