"""Named formats in which objects are drawn as boxes or outlines: COCO, labelme and CVAT.

Each format's module parses its files into the types of `annotated`. `assembling` makes the scan of those.
"""

SOURCES: dict[str, str] = {
    "coco": f"{__name__}.coco:Coco",
    "cvat": f"{__name__}.cvat:Cvat",
    "labelme": f"{__name__}.labelme:Labelme",
}
