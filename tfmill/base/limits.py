"""Sizes past which tfmill refuses instead of running out of time, memory or disk. See docs/data.md."""

PIXELS_PER_PICTURE = 250_000_000  # the largest phone sensors have 200 million
SERVED_PIXELS = 120_000_000  # in a file sent to a model, or a stored target; 108-megapixel photos pass
PICTURE_SIDE = 1_000_000  # libpng's own limit; decoders keep whole rows, and a pointer to each
PNG_TEXTS = 64  # zTXt and iTXt chunks in a file sent to a model
IMAGE_SIZE = 2048  # the longest side of a stored image
CLIP_SECONDS = 300
SAMPLE_RATES = range(1000, 768_001)  # of an audio file
BITS = (8, 10, 12, 14, 16)  # that a 16-bit image may use
CLASSES = 25_000  # ImageNet-21k has 21,841
TAGS = 1000
MASK_CLASSES = 255  # an answer is a PNG of 8-bit ids
RANKED = 10_000  # training examples whose labels are checked where that is extra work
ARCHIVE_MEMBERS = 20_000_000
ARCHIVE_EXPANSION = 200  # times the archive's own size ...
ARCHIVE_FREE_BYTES = 2**30  # ... once it has unpacked to more than this
COLUMNS = 100  # extra ones of a label table, that travel in the records
SLICES = 200  # values of one column in gate.slices
