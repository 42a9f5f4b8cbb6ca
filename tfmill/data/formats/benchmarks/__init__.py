"""Named formats of well-known benchmarks: Pascal VOC, YOLO, MVTec AD and Cityscapes."""
