"""HEIC, through a decoder that the user installs. Its wheels are under the GPL, so tfmill does not bring it."""

import functools

PACKAGE = "pillow-heif"
_OLDEST_LIBHEIF = (1, 23, 2)  # before it, a crafted file can write out of bounds (CVE-2026-84383)
_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
MISSING = (
    f"HEIC needs a decoder with libheif {'.'.join(map(str, _OLDEST_LIBHEIF))} or newer; "
    f"run pip install --upgrade --no-deps {PACKAGE}, or save the image as JPEG"
)


def has_heif_header(head: bytes) -> bool:
    """Returns whether a file's first 12 bytes are those of a HEIF image."""
    return head[4:8] == b"ftyp" and head[8:12] in _BRANDS


@functools.cache
def register() -> bool:
    """Registers the decoder with Pillow if a safe version is installed, and returns whether it did."""
    try:
        import pillow_heif
    except ImportError:
        return False
    version = tuple(map(int, pillow_heif.libheif_version().split(".")[:3]))
    if version < _OLDEST_LIBHEIF:
        return False
    pillow_heif.register_heif_opener()
    return True
