"""This machine's PCI devices, such as GPUs and TPUs, as Linux lists them."""

from pathlib import Path

DEVICES = Path("/sys/bus/pci/devices")


def device_attributes(vendor: str, attribute: str) -> list[str]:
    """Returns one attribute, such as "class", of each device with this vendor id, such as "0x10de"."""
    devices = [file.parent for file in DEVICES.glob("*/vendor") if file.read_text().strip() == vendor]
    return [(device / attribute).read_text().strip() for device in devices]
