"""Parses the `checkpoint` file that names a folder's latest checkpoint.

TensorFlow 2.21 keeps its protobuf in the private `tensorflow.python`. The public `tf.train.get_checkpoint_state` reads
only through TensorFlow's own file system, and returns None for a damaged file without saying why.
"""

from google.protobuf import text_format
from tensorflow.python.training import checkpoint_state_pb2


def latest_checkpoint_path(content: bytes) -> str:
    """The path that the file names, as it was written.

    Raises:
        ValueError: The content is no checkpoint state.
    """
    try:
        state = text_format.Parse(content, checkpoint_state_pb2.CheckpointState())
    except text_format.ParseError as error:
        raise ValueError(str(error)) from error
    return str(state.model_checkpoint_path)
