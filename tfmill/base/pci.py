"""The cards in this machine, as Linux lists them."""

from pathlib import Path

DEVICES = Path("/sys/bus/pci/devices")


def of(vendor: str, attribute: str) -> list[str]:
    """That attribute of each of the vendor's devices."""
    theirs = (file.parent for file in DEVICES.glob("*/vendor") if file.read_text().strip() == vendor)
    return [(device / attribute).read_text().strip() for device in theirs]
