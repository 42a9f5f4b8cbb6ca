"""Named formats in which objects are drawn as boxes or outlines: COCO, labelme and CVAT."""

SOURCES: dict[str, str] = {}
