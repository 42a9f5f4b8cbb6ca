"""Named formats of well-known collections: Pascal VOC, YOLO, MVTec AD and Cityscapes."""

SOURCES: dict[str, str] = {}
