"""Sizes past which tfmill refuses instead of running out of time, memory or disk."""

# Images
PIXELS_PER_IMAGE = 250_000_000  # the largest phone sensors have 200 million
SERVED_PIXELS = 120_000_000  # in a file sent to a model, or a stored target; 108-megapixel photos pass
IMAGE_FILE_SIDE = 1_000_000  # libpng's own limit; decoders keep whole rows, and a pointer to each
STORED_IMAGE_SIDE = 4096
PNG_TEXT_CHUNKS = 64  # zTXt and iTXt chunks in a file sent to a model
BIT_DEPTHS = (8, 10, 12, 14, 16)  # how many of its bits a 16-bit image may use

# Audio
CLIP_SECONDS = 300
CLIP_SAMPLES = 57_600_000  # at a model's sample rate: 300 seconds at 192 kHz, and 150 at 384 kHz
RECORDING_SECONDS = 86_400  # of a file that is predicted in segments
SAMPLE_RATES = range(1000, 768_001)  # of an audio file

# Labels
CLASSES = 25_000  # ImageNet-21k has 21,841
MULTILABEL_CLASSES = 1000
DETECTION_CLASSES = 1250  # LVIS has 1,203
BOXES_PER_IMAGE = 4000  # suppression compares each box with every other
MASK_CLASSES = 255  # a predicted mask is a PNG of 8-bit class ids
LABEL_CHECK_EXAMPLES = 10_000  # training examples whose labels are checked, where that is extra work
EXTRA_COLUMNS = 100  # of a label table, which are stored in the records
SLICES = 200  # values of one column in gate.slices

# Archives. One is refused if it unpacks to more than both ARCHIVE_FREE_BYTES and ARCHIVE_EXPANSION times its size.
ARCHIVE_MEMBERS = 20_000_000
ARCHIVE_EXPANSION = 200
ARCHIVE_FREE_BYTES = 2**30
