"""Image files that Pillow reads but does not write, built byte by byte."""

import io
import struct
import zlib

import numpy as np
from PIL import Image

WIDTH, HEIGHT = 37, 29  # odd, so that rows end inside a byte, a block and a tile


def noise(*shape, top=256):
    return np.random.default_rng(shape).integers(0, top, shape)


def picture(mode="RGB"):
    rgba = Image.fromarray(noise(HEIGHT, WIDTH, 4).astype(np.uint8))
    if mode == "CMYK":  # converting would leave the black channel empty
        return Image.frombytes(mode, rgba.size, rgba.tobytes())
    return rgba.convert(mode) if "A" in mode else rgba.convert("RGB").convert(mode)


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def pack(values, bits, order=">"):
    """The bytes of a row of samples."""
    values = np.ravel(values)
    if bits % 8 == 0:
        return values.astype(f"{order}u{bits // 8}").tobytes()
    return np.packbits(values[:, None] >> np.arange(bits)[::-1] & 1).tobytes()


def png_chunk(kind, data):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def bmp(bits, *, header=40, top_down=False, masks=(), run_length=None):
    """Random pixels, or the given run-length data."""
    compression = {8: 1, 4: 2}[bits] if run_length else 3 if masks else 0
    if header == 12:
        info = struct.pack("<IHHHH", header, WIDTH, HEIGHT, 1, bits)
    else:
        height = -HEIGHT if top_down else HEIGHT
        info = struct.pack("<IiiHHI20x", header, WIDTH, height, 1, bits, compression)
        info = (info + struct.pack(f"<{len(masks)}I", *masks)).ljust(header, b"\0")
    if bits <= 8:
        info += pack(noise(1 << bits, 3 if header == 12 else 4), 8)
    pixels = run_length or pack(noise(HEIGHT, (WIDTH * bits + 31) // 32 * 4), 8)
    offset = 14 + len(info)
    return struct.pack("<2sI4xI", b"BM", offset + len(pixels), offset) + info + pixels


def bmp_runs(bits):
    """Runs, literals of odd length, a move and rows that end early."""
    data = b""
    for y in range(HEIGHT - 2):
        literal = pack(noise(y + 1, 11, top=1 << bits)[y], bits)
        data += bytes([9, 7 * y, 0, 11]) + literal + b"\0" * (len(literal) % 2)
        data += bytes([0, 2, 3, 2]) if y == 5 else b""
        data += bytes([5 if y % 3 == 2 else WIDTH - 20, 255 - y, 0, 0])
    return data + b"\0\1"


def pnm(kind, maxval, values=None):
    if values is None:
        values = noise(HEIGHT, WIDTH, 3 if kind in (3, 6) else 1, top=maxval + 1)
    head = f"P{kind}\n# a comment\n{WIDTH}\t{HEIGHT}\n" + ("" if kind in (1, 4) else f"{maxval}\n")
    if kind <= 3:
        space = "" if kind == 1 else " "
        return (head + "\n".join(space.join(map(str, row.ravel())) for row in values)).encode()
    bits = 1 if kind == 4 else 8 if maxval < 256 else 16
    return head.encode() + b"".join(pack(row, bits) for row in values)


def gif(frame=(0, 0, WIDTH, HEIGHT), *, palettes=(16, 0), interlace=False, transparent=None):
    """Random 4-bit indices. `palettes` are the global and the local one, as sizes or as bytes."""
    tables = [pack(noise(p, 3), 8) if isinstance(p, int) else p for p in palettes]
    flags = [0x80 | (len(table) // 3).bit_length() - 2 if table else 0 for table in tables]
    data = b"GIF89a" + struct.pack("<HHBBB", WIDTH, HEIGHT, flags[0], 3, 0) + tables[0]
    data += b"!\xfe\7comment\0"
    if transparent is not None:
        data += b"!\xf9\4" + bytes([1, 0, 0, transparent, 0])
    data += b"," + struct.pack("<4HB", *frame, flags[1] | interlace << 6) + tables[1]
    # A clear code before each index keeps all codes at 8 bits.
    codes = b"".join(bytes([128, n]) for n in noise(frame[2] * frame[3], top=16)) + bytes([129])
    blocks = [codes[at : at + 255] for at in range(0, len(codes), 255)]
    return data + b"\7" + b"".join(bytes([len(block)]) + block for block in blocks) + b"\0;"


def tiff(values, photometric, bits=8, *, order="<", tile=0, planar=False, tags=()):
    """Deflated samples, height x width x channels. All tags are written as shorts."""
    height, width, channels = values.shape
    rows, columns = (tile, tile) if tile else (8, width)
    if tile:
        values = np.pad(values, ((0, -height % tile), (0, -width % tile), (0, 0)))
    blocks = [
        zlib.compress(b"".join(pack(r, bits, order) for r in plane[y : y + rows, x : x + columns]))
        for plane in (np.moveaxis(values, 2, 0) if planar else [values])
        for y in range(0, height, rows)
        for x in range(0, width, columns)
    ]
    sizes = [len(block) for block in blocks]
    offsets = [8 + sum(sizes[:i]) for i in range(len(sizes))]
    fields = {256: [width], 257: [height], 258: [bits] * channels, 259: [8], 262: [photometric]}
    fields |= {277: [channels], 284: [2 if planar else 1], **dict(tags)}
    if tile:
        fields |= {322: [tile], 323: [tile], 324: offsets, 325: sizes}
    else:
        fields |= {273: offsets, 278: [rows], 279: sizes}

    body, directory = b"".join(blocks), struct.pack(order + "H", len(fields))
    for tag, numbers in sorted(fields.items()):
        value = struct.pack(f"{order}{len(numbers)}H", *numbers)
        if len(value) > 4:
            value, body = struct.pack(order + "I", 8 + len(body)), body + value
        directory += struct.pack(order + "HHI4s", tag, 3, len(numbers), value)
    head = struct.pack(order + "2sHI", b"II" if order == "<" else b"MM", 42, 8 + len(body))
    return head + body + directory + b"\0\0\0\0"
