"""Small data for tests, and plain ways to read results back."""

import contextlib
import http.server
import io
import json
import threading
import time
import zlib
from pathlib import Path

import numpy as np
from PIL import Image

import tfmill

FAST = {"train.preset": "quick", "train.epochs": 3}
LINEAR = {"train.model": "linear"}
SPEECH = {"train.model": "convolutions", "train.preset": "quick", "train.epochs": 25, "train.batch_size": 8}
FAST_FLAGS = ("--set", "train.preset=quick", "--set", "train.epochs=3")
NET = "import keras\nfrom helper import L\ndef build(input_shape, num_classes):\n    return keras.Sequential([L.Flatten(), L.Dense(num_classes)])  # {{$}}\n"
NET_HELPER = "from keras import layers as L\n"
CLASSES = ("bars", "dots", "stripes")


def shape(kind, random, size=(12, 12), noise=40):
    """A noisy colour image of a pattern that a model learns in a few steps."""
    rows, columns = np.indices(size) * 12 // np.array(size)[:, None, None]
    pattern = {
        "bars": columns % 4 < 2,
        "stripes": rows % 4 < 2,
        "dots": (rows % 4 < 2) ^ (columns % 4 < 2),
        "ring": np.abs(np.hypot(rows - 5.5, columns - 5.5) - 4) < 1.2,
    }[kind]
    return (60 + 130 * pattern[..., None] + random.normal(0, noise, (*size, 3))).clip(0, 255).astype(np.uint8)


def large_shape(kind, size):
    """In black and white: shrunk to 12x12, it then has about the contrast of the images that a model was trained on."""
    return (shape(kind, np.random.default_rng(0), size, noise=0) > 128).astype(np.uint8) * 255


def encoded(pixels, format="PNG", **options):
    stream = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(np.squeeze(pixels))
    image.save(stream, format, **options)
    return stream.getvalue()


def put(file, content):
    file = Path(file)
    file.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str):
        content = content.encode()
    file.write_bytes(content if isinstance(content, bytes) else encoded(content))
    return file


def class_folders(root, classes=CLASSES, counts=(("train", 40), ("test", 12)), seed=0, **options):
    random = np.random.default_rng(seed)
    for split, count in counts:
        for name in classes:
            for number in range(count):
                put(Path(root, split, name, f"{name}-{split}{seed}-{number}.png"), shape(name, random, **options))
    return Path(root)


def noise(seed, size=(6, 6, 3)):
    return np.random.default_rng(seed).integers(0, 256, size, np.uint8)


def cifar_record(pixels, *labels):
    return bytes(labels) + pixels.transpose(2, 0, 1).tobytes()


def cifar(root, train=90, test=30):
    random = np.random.default_rng(0)
    for name, count in (("data_batch_1.bin", train), ("test_batch.bin", test)):
        records = (cifar_record(shape(CLASSES[at % 3], random, (32, 32)), at % 3) for at in range(count))
        put(Path(root, name), b"".join(records))
    put(Path(root, "batches.meta.txt"), "\n".join(CLASSES) + "\n\n")
    return Path(root)


def records(folder):
    """Every record by split, parsed by plain TensorFlow, in the order of the files."""
    import tensorflow as tf

    by_split = {}
    for shard in sorted(Path(folder).glob("*/*.tfrecord")):
        for raw in tf.data.TFRecordDataset(str(shard)).as_numpy_iterator():
            features = tf.train.Example.FromString(raw).features.feature
            record = {
                name: (f.bytes_list.value or f.int64_list.value or f.float_list.value)[0]
                for name, f in features.items()
            }
            record |= {name: record[name].decode() for name in ("source", "class_name") if name in record}
            if "image" in record:
                sides = [record[side] for side in ("height", "width", "channels")]
                record["pixels"] = np.frombuffer(record["image"], np.uint8).reshape(sides)
            by_split.setdefault(shard.parent.name, []).append(record)
    return by_split


def converted(data, out="out", **settings):
    """The summary and the records of a conversion. Settings are keys of [data]."""
    summary = tfmill.convert(data, out, settings={"data": settings})
    return summary, records(out)


def by_source(by_split):
    return {record["source"]: record for split in by_split.values() for record in split}


def contents(by_split):
    """What the records hold, whatever their names."""
    return {split: sorted((r["image"], r["label"]) for r in records) for split, records in by_split.items()}


def weights(model):
    import tensorflow as tf

    return np.concatenate([np.ravel(weight) for weight in tf.saved_model.load(str(model)).variables])


def card(version):
    return json.loads(Path(version, "assets.extra/model_card.json").read_text())


def cached(summary):
    return {name for name, step in summary["steps"].items() if step["cached"]}


def failed(summary):
    return {check["name"]: check["text"] for check in summary["checks"] if not check["passed"]}


def snapshot(folder):
    return {str(file.relative_to(folder)): file.read_bytes() for file in Path(folder).rglob("*") if file.is_file()}


@contextlib.contextmanager
def serving(answer, headers=None):
    """A server on loopback. `answer(method, path, body)` returns a status and bytes. Yields its address."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def handle_any(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            status, content = answer(self.command, self.path, body)
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(content)))
            for header in (headers or {}).items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(b"" if self.command == "HEAD" else content)

        do_GET = do_POST = do_PATCH = do_DELETE = do_HEAD = handle_any

        def log_message(self, *arguments):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def scene(seed, size=(24, 24), channels=3):
    """A smooth random image."""
    coarse = Image.fromarray(noise(seed, (max(2, size[0] // 6), max(2, size[1] // 6), 3)))
    return np.asarray(coarse.resize(size[::-1], Image.Resampling.BICUBIC))[..., :channels]


def photo(seed, side=32):
    return (0.8 * scene(seed, (side, side)) + 0.2 * noise(seed, (side, side, 3))).astype(np.uint8)


def tinted(thing, side=32):
    """A photo whose colour gives its class away: blue if the number is even, and red if it is odd."""
    return photo(thing, side) // 2 + np.array([120, 0, 0] if thing % 2 else [0, 0, 120], np.uint8)


def shot(pixels, seed):
    """A near-duplicate: the same scene, framed and lit a little differently."""
    random, side = np.random.default_rng(seed), len(pixels)
    box = side * (np.array([0, 0, 0.92, 0.92]) + random.uniform(0, 0.08, 4))
    framed = np.asarray(Image.fromarray(pixels).resize((side, side), Image.Resampling.BICUBIC, tuple(box)))
    light = random.uniform(0.6, 1.1) + random.uniform(-0.2, 0.2) * np.linspace(-1, 1, side)[:, None]
    return (framed * light).clip(0, 255).astype(np.uint8)


def noisy(pixels, seed):
    return (pixels + np.random.default_rng(seed).normal(0, 25, pixels.shape)).clip(0, 255).astype(np.uint8)


def pairs(root, degrade=noisy, counts=(("train", 24), ("test", 10)), sizes=((24, 24), (31, 27)), channels=3):
    for split, count in counts:
        for number in range(count):
            seed = number + 1000 * len(split)
            target = scene(seed, sizes[number % len(sizes)], channels)
            put(Path(root, f"{split}_labels/{number}.png"), target)
            put(Path(root, f"{split}_images/{number}.png"), degrade(target, seed))
    return Path(root)


def spoken(text, rate=8000, seed=0):
    """A tone for each letter, with short gaps between."""
    random, parts = np.random.default_rng(seed), []
    for letter in text:
        times = np.arange(int(rate * random.uniform(0.07, 0.11))) / rate
        parts += [0.4 * np.sin(2 * np.pi * (400 + 700 * "a<z ".index(letter)) * times), np.zeros(rate // 20)]
    return np.concatenate(parts) + random.normal(0, 0.003, sum(map(len, parts)))


def sound(waveform, rate=8000, subtype="PCM_16", format="WAV"):
    import soundfile

    stream = io.BytesIO()
    soundfile.write(stream, waveform, rate, subtype, format=format)
    return stream.getvalue()


def speech(root, counts=(("train", 64), ("test", 14))):
    random = np.random.default_rng(0)
    for split, count in counts:
        lines = ["path,transcript"]
        for number in range(count):
            text = " ".join("".join(random.choice(list("a<z"), random.integers(1, 3))) for _ in range(1 + number % 2))
            put(Path(root, f"clips/{split}{number}.wav"), sound(spoken(text, seed=number + 100 * len(split))))
            lines.append(f"clips/{split}{number}.wav,{text}")
        put(Path(root, f"{split}.csv"), "\n".join(lines))
    return Path(root)


def crontab(home):
    """Puts a `crontab` into home/bin that keeps its table in home/table, so that no test touches the real one."""
    script = f'#!/bin/sh\ncase $1 in -l) cat "{home}/table";; -) cat > "{home}/table";; esac\n'
    put(home / "bin/crontab", script).chmod(0o755)
    put(home / "table", "0 1 * * * backup\n")


def photos(names, root="data", size=(16, 16)):
    """A different image under each name. Returns the names."""
    names = list(names)
    for name in names:
        pixels = scene(zlib.crc32(name.encode(errors="replace")), size)
        put(Path(root, name), encoded(pixels, "JPEG" if name.endswith(".jpg") else "PNG"))
    return names


def numbered(pattern, count=12):
    return [pattern.format(number) for number in range(count)]


def table(name, header, rows, between=","):
    lines = [header] * bool(header) + [between.join(map(str, row)) for row in rows]
    return put(f"data/{name}", "".join(f"{line}\n" for line in lines))


def read(**settings):
    """The summary of converting data/, and by source each record's class or transcript, and its split."""
    summary, by_split = converted("data", **settings)
    labels = {}
    splits = {}
    for split, split_records in by_split.items():
        for record in split_records:
            labels[record["source"]] = record.get("class_name") or record.get("transcript", b"").decode()
            splits[record["source"]] = split
    return summary, labels, splits


def left_out(summary):
    return {entry["path"]: entry["files"] for entry in summary["left_out"]}


def by_camera(root, seed=0, counts=(("train", 90), ("test", 45)), cameras=("north", "south", "east"), spoil=None):
    """Images and a table with the columns path, label, split and camera. `spoil(pixels, camera, split)` may alter them."""
    random, rows = np.random.default_rng(seed), ["path,label,split,camera"]
    for split, count in counts:
        for at in range(count):
            label, camera = CLASSES[at % 3], cameras[at // 3 % len(cameras)]
            pixels, name = shape(label, random), f"pictures/{split}{seed}-{at}.png"
            put(Path(root, name), spoil(pixels, camera, split) if spoil else pixels)
            rows.append(f"{name},{label},{split},{camera}")
    return put(Path(root, "labels.csv"), "\n".join(rows) + "\n").parent


def cut(file):
    file.write_bytes(file.read_bytes()[:-1])


def garble(file):
    """Changes a byte in the middle, and keeps the size."""
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 0xFF
    time.sleep(0.02)  # a file's times move in ticks
    file.write_bytes(content)
