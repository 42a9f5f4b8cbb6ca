"""A small DINOv2 with random weights in Hugging Face's form, and images for it."""

import json

import numpy as np
from safetensors.numpy import load_file, save_file

from tests.making import put, scene, weights

CONFIG = {
    "model_type": "dinov2",
    "hidden_size": 32,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "mlp_ratio": 2,
    "patch_size": 14,
    "image_size": 56,
    "layer_norm_eps": 1e-6,
    "layerscale_value": 1.0,
    "use_swiglu_ffn": False,
    "hidden_dropout_prob": 0.0,
    "drop_path_rate": 0.0,
}


def dinov2(folder, width=32):
    random, layer = np.random.default_rng(0), "encoder.layer.0"
    shapes = {"embeddings.cls_token": (1, 1, width), "embeddings.mask_token": (1, width)}
    shapes |= {"embeddings.position_embeddings": (1, 17, width)}
    dense = {
        f"{layer}.attention.{name}": (width, width)
        for name in ("attention.query", "attention.key", "attention.value", "output.dense")
    }
    dense |= {f"{layer}.mlp.fc1": (2 * width, width), f"{layer}.mlp.fc2": (width, 2 * width)}
    dense |= {"embeddings.patch_embeddings.projection": (width, 3, 14, 14)}
    dense |= dict.fromkeys((f"{layer}.norm1", f"{layer}.norm2", "layernorm"), (width,))
    for name, shape in dense.items():
        shapes |= {f"{name}.weight": shape, f"{name}.bias": shape[:1]}
    shapes |= {f"{layer}.layer_scale{at}.lambda1": (width,) for at in (1, 2)}
    tensors = {name: random.normal("norm" in name and "weight" in name, 0.1, shape) for name, shape in shapes.items()}
    put(folder / "config.json", json.dumps(CONFIG | {"hidden_size": width}))
    put(folder / "preprocessor_config.json", json.dumps({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}))
    put(folder / "README.md", "---\nlicense: mit\n---\n")
    save_file({name: values.astype(np.float32) for name, values in tensors.items()}, folder / "model.safetensors")
    return folder


def tinted(seed, channel, size=(32, 32)):
    pixels = scene(seed, size) // 2
    pixels[..., channel] += 120
    return pixels


def tints(root, counts=(("train", 30), ("test", 10)), start=0):
    for at, (split, count) in enumerate(counts):
        for channel, name in enumerate(("red", "green")):
            for number in range(start, start + count):
                put(f"{root}/{split}/{name}/{number}.png", tinted(number * 10 + at * 2 + channel, channel))
    return root


def largest_change(backbone, model):
    """Among the weights of the backbone's first layer."""
    pretrained = load_file(backbone / "model.safetensors")["embeddings.patch_embeddings.projection.weight"]
    return np.abs(weights(model)[: pretrained.size] - pretrained.transpose(2, 3, 1, 0).ravel()).max()
