"""HEIC, through a decoder that the user installs. Its wheels are under the GPL, so tfmill does not bring it."""

import functools

PACKAGE = "pillow-heif"
_OLDEST = (1, 23, 2)  # of libheif; before it, a crafted file can write out of bounds (CVE-2026-84383)
_BRANDS = (b"heic", b"heix", b"heim", b"heis", b"hevc", b"hevx", b"mif1", b"msf1")
MISSING = (
    f"HEIC needs a decoder with libheif {'.'.join(map(str, _OLDEST))} or newer; "
    f"run pip install --upgrade --no-deps {PACKAGE}, or save the image as JPEG"
)


def looks_like_one(head: bytes) -> bool:
    return head[4:8] == b"ftyp" and head[8:12] in _BRANDS


@functools.cache
def register() -> bool:
    """Whether Pillow can now read it safely."""
    try:
        import pillow_heif
    except ImportError:
        return False
    if tuple(map(int, pillow_heif.libheif_version().split(".")[:3])) < _OLDEST:
        return False
    pillow_heif.register_heif_opener()
    return True
