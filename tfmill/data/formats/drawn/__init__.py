"""Named formats in which objects are drawn as boxes or outlines: COCO, labelme and CVAT.

Each format's module parses its files into the types of `common.annotated`. `common.assembling` makes the scan of those.
"""
