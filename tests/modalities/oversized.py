"""Small files that unpack to large images, made without ever holding one."""

import struct
import zlib

_MODES = {"L": (0, 1), "RGB": (2, 3), "P": (3, 1), "RGBA": (6, 4)}  # PNG's colour type, and its channels


def chunk(name, body):
    return struct.pack(">I", len(body)) + name + body + struct.pack(">I", zlib.crc32(name + body))


def png(width, height, mode="L", bits=8, extra=b"", value=200):
    """All pixels are alike. Rows are compressed independently, so one compressed row serves for all."""
    colour_type, channels = _MODES[mode]
    row = b"\0" + bytes([value - offset for offset in range(channels * bits // 8)]) * width
    compressor = zlib.compressobj(wbits=-15)
    rows = (compressor.compress(row) + compressor.flush(zlib.Z_FULL_FLUSH)) * height + compressor.flush()
    checksum = 1
    for _ in range(height):
        checksum = zlib.adler32(row, checksum)
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, bits, colour_type, 0, 0, 0))
    palette = chunk(b"PLTE", (bytes(range(256)) * 3)) + chunk(b"tRNS", bytes(range(256))) if mode == "P" else b""
    pixels = chunk(b"IDAT", b"\x78\x9c" + rows + struct.pack(">I", checksum))
    return b"\x89PNG\r\n\x1a\n" + header + palette + extra + pixels + chunk(b"IEND", b"")


TURNED = chunk(b"eXIf", b"MM" + struct.pack(">HIHHHIHHI", 42, 8, 1, 0x0112, 3, 1, 6, 0, 0))


def wav(seconds, rate=1000, channels=1):
    size = round(seconds * rate) * channels
    header = struct.pack("<IHHIIHH", 16, 1, channels, rate, rate * channels, channels, 8)
    return (
        b"RIFF"
        + struct.pack("<I", 36 + size)
        + b"WAVEfmt "
        + header
        + b"data"
        + struct.pack("<I", size)
        + b"\x90" * size
    )
