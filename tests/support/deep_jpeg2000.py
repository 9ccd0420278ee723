"""A plain JPEG2000 encoder from ITU-T T.800, for samples deeper than OpenJPEG can encode.

It is lossless, with one level of decomposition and one code-block for each subband.
"""

import struct

import numpy as np

# fmt: off
ESTIMATE = [
    0x5601, 0x3401, 0x1801, 0xAC1, 0x521, 0x221, 0x5601, 0x5401, 0x4801, 0x3801, 0x3001, 0x2401, 0x1C01,
    0x1601, 0x5601, 0x5401, 0x5101, 0x4801, 0x3801, 0x3401, 0x3001, 0x2801, 0x2401, 0x2201, 0x1C01, 0x1801,
    0x1601, 0x1401, 0x1201, 0x1101, 0xAC1, 0x9C1, 0x8A1, 0x521, 0x441, 0x2A1, 0x221, 0x141, 0x111, 0x85,
    0x49, 0x25, 0x15, 0x9, 0x5, 0x1, 0x5601,
]
# fmt: on
AFTER_MORE = [1, 2, 3, 4, 5, 38, *range(7, 14), 29, *range(15, 46), 45, 46]
AFTER_LESS = [1, 6, 9, 12, 29, 33, 6, 14, 14, 14, 17, 18, 20, 21, 14, *range(14, 20), *range(19, 44), 46]
GUARD_BITS = 4


class ArithmeticEncoder:
    def __init__(self):
        self.states = {0: (4, 0), "run": (3, 0), "uniform": (46, 0)}
        self.interval, self.code, self.count, self.out = 0x8000, 0, 12, bytearray(1)

    def put(self, context, bit):
        state, likely = self.states.get(context, (0, 0))
        estimate = ESTIMATE[state]
        self.interval -= estimate
        if (bit == likely) == (self.interval >= estimate):
            self.code += estimate
        else:
            self.interval = estimate
        if bit != likely:
            self.states[context] = AFTER_LESS[state], likely ^ (state in (0, 6, 14))
        elif self.interval < 0x8000:
            self.states[context] = AFTER_MORE[state], likely
        while self.interval < 0x8000:
            self.interval *= 2
            self.shift()

    def shift(self):
        self.code, self.count = self.code * 2, self.count - 1
        if self.count == 0:
            if self.out[-1] != 0xFF:
                carry, self.code = divmod(self.code, 1 << 27)
                self.out[-1] += carry
            self.count = 7 if self.out[-1] == 0xFF else 8
            byte, self.code = divmod(self.code, 1 << (27 - self.count))
            self.out.append(byte)

    def finish(self):
        for _ in range(32):
            self.shift()
        return bytes(self.out[1:]).removesuffix(b"\xff")


def significance_context(band, around):
    h, v, d = around[1, ::2].sum(), around[::2, 1].sum(), around[::2, ::2].sum()
    if band == "HH":
        return min(3 * d + min(h + v, 2), 7) if d < 3 else 8
    h, v = (v, h) if band == "HL" else (h, v)
    return [[min(d, 2), 3, 4], [5 + min(d, 1), 7, 7], [8, 8, 8]][h][v]


def encode_block(band, values, planes):
    coder, (rows, columns) = ArithmeticEncoder(), values.shape
    signs, refined = np.zeros((rows + 2, columns + 2), int), set()

    def code(y, x, known=False):
        around = signs[y : y + 3, x : x + 3]
        if not known:
            coder.put(significance_context(band, abs(around)), bits[y, x])
        if bits[y, x]:
            total = 3 * np.sign(around[1, ::2].sum()) + np.sign(around[::2, 1].sum())
            coder.put(("sign", abs(total)), (values[y, x] < 0) != (total < 0))
            around[1, 1] = np.sign(values[y, x])
        done[y, x] = True

    strips = [(range(top, min(top + 4, rows)), x) for top in range(0, rows, 4) for x in range(columns)]
    scan = [(y, x) for ys, x in strips for y in ys]
    for plane in reversed(range(planes)):
        bits, old = abs(values) >> plane & 1, signs[1:-1, 1:-1] != 0
        done = old.copy()
        for y, x in scan:
            if not old[y, x] and signs[y : y + 3, x : x + 3].any():
                code(y, x)
        for y, x in scan:
            if old[y, x]:
                alone = np.count_nonzero(signs[y : y + 3, x : x + 3]) == 1
                coder.put(("refinement", "again" if (y, x) in refined else alone), bits[y, x])
                refined.add((y, x))
        for ys, x in strips:
            if len(ys) == 4 and not signs[ys[0] : ys[0] + 6, x : x + 3].any():
                coder.put("run", bits[ys, x].any())
                if not bits[ys, x].any():
                    continue
                first = bits[ys, x].argmax()
                coder.put("uniform", first // 2)
                coder.put("uniform", first % 2)
                code(ys[first], x, known=True)
                ys = ys[first + 1 :]
            for y in ys:
                if not done[y, x]:
                    code(y, x)
    return coder.finish()


def packet(bands, bits):
    """Every code-block has all its bit-planes, which must be at least 13."""
    planes = bits + GUARD_BITS - 2
    passes, bodies = 3 * planes - 2, [encode_block(name, values, planes) for name, values in bands.items()]
    start = f"11{0x1FF:b}{passes - 37:07b}{'1' * 8}0"
    text = "1" + "".join(f"{start}{len(body):0{10 + passes.bit_length()}b}" for body in bodies)
    header = bytearray()
    while text or header[-1] == 0xFF:
        width = 7 if header[-1:] == b"\xff" else 8
        header.append(int(text[:width].ljust(width, "0"), 2))
        text = text[width:]
    return bytes(header) + b"".join(bodies)


def analyse(rows):
    """The 5/3 transform down an even number of rows."""
    even, odd = rows[::2], rows[1::2]
    high = odd - (even + np.vstack([even[1:], even[-1:]])) // 2
    return even + (np.vstack([high[:1], high[:-1]]) + high + 2) // 4, high


def encode(samples, bits):
    rows, columns = samples.shape
    (ll, hl), (lh, hh) = (analyse(half.T) for half in analyse(samples.astype("i8") - (1 << bits - 1)))
    body = packet({"LL": ll.T}, bits) + packet({"HL": hl.T, "LH": lh.T, "HH": hh.T}, bits)
    size = struct.pack(">HHH8IHBBB", 0xFF51, 41, 0, *[columns, rows, 0, 0] * 2, 1, bits - 1, 1, 1)
    coding = bytes.fromhex("ff52 000c 00 00 0001 00 01 04 04 00 01")
    steps = struct.pack(">HH5B", 0xFF5C, 7, GUARD_BITS << 5, *[bits - 1 << 3] * 4)
    tile = struct.pack(">HHHIBBH", 0xFF90, 10, 0, 14 + len(body), 0, 1, 0xFF93)
    return b"\xff\x4f" + size + coding + steps + tile + body + b"\xff\xd9"
