"""Named formats of well-known collections: Pascal VOC, YOLO, MVTec AD and Cityscapes."""

SOURCES: dict[str, str] = {
    "cityscapes": f"{__name__}.cityscapes:Cityscapes",
    "mvtec": f"{__name__}.mvtec:MVTec",
    "yolo": f"{__name__}.yolo:Yolo",
    "voc": f"{__name__}.voc:PascalVoc",
}
