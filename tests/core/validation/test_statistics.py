import psutil
import tfx  # noqa: F401  # TFDV imports only after it, which supplies a module that tfx_bsl lacks

from tests.making import put
from tfmill.core.formats import example_proto, tfrecord
from tfmill.core.validation import statistics


def test_the_pictures_do_not_pile_up_in_memory():
    shard = put("shard", tfrecord.frame(example_proto.serialize({"image": bytes(2**20), "label": 1})) * 20)
    held = []

    def shards():
        for _ in range(30):
            held.append(psutil.Process().memory_info().rss)
            yield str(shard)

    assert statistics.of(shards(), ["image"]).datasets[0].num_examples == 600
    assert held[-1] - held[2] < 150 * 2**20
