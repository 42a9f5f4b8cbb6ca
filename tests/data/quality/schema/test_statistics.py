import ctypes

import pytest
import tfx  # noqa: F401  # TFDV imports only after it, which supplies a module that tfx_bsl lacks

from tests.making import put
from tfmill.data.quality.schema import statistics
from tfmill.io import example_proto, tfrecord


class Mallinfo2(ctypes.Structure):
    _fields_ = [
        (name, ctypes.c_size_t)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()
    ]


def bytes_in_use():
    """The resident size would also count freed memory, of which earlier tests leave much."""
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = Mallinfo2
    info = mallinfo2()
    return info.uordblks + info.hblkhd


@pytest.mark.skipif(not hasattr(ctypes.CDLL(None), "mallinfo2"), reason="needs glibc 2.33 or later")
def test_images_do_not_pile_up_in_memory():
    shard = put("shard", tfrecord.frame(example_proto.serialize({"image": bytes(2**20), "label": 1})) * 20)
    memory = []

    def shards():
        for _ in range(30):
            memory.append(bytes_in_use())
            yield str(shard)

    assert statistics.of(shards(), ["image"]).datasets[0].num_examples == 600
    assert memory[-1] - memory[2] < 50 * 2**20
