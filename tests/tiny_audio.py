"""Small audio backbones with random weights in Hugging Face's form. PyTorch's environment can import this too."""

import json
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file

WIDTH = 32
VOCABULARY = {"<pad>": 0, "<unk>": 1, "|": 2, "Z": 3, "A": 4, "Q": 5}
_SPANS = (10, 3, 3, 3, 3, 2, 2)


def chirp(seconds, rate=16_000):
    """A rising tone with a beat, and some hiss."""
    times = np.arange(round(seconds * rate)) / rate
    tone = 0.2 * np.sin(2 * np.pi * (200 * times + 40 * times**2)) * (1 + np.sin(2 * np.pi * 3 * times))
    return (tone + np.random.default_rng(0).normal(0, 0.01, len(times))).astype(np.float32)


def digest(frames):
    """A few numbers from all over frames x channels."""
    return np.ravel(frames)[np.linspace(0, np.size(frames) - 1, 24).astype(int)].tolist()


def whisper(folder):
    layers = {"conv1": (WIDTH, 80, 3), "conv2": (WIDTH, WIDTH, 3), "layer_norm": (WIDTH,)}
    for block in ("layers.0", "layers.1"):
        layers |= {f"{block}.self_attn.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        layers |= {f"{block}.{name}_layer_norm": (WIDTH,) for name in ("self_attn", "final")}
        layers |= {f"{block}.fc1": (2 * WIDTH, WIDTH), f"{block}.fc2": (WIDTH, 2 * WIDTH)}
    shapes = {name: shape for name, shape in _with_biases(layers).items() if not name.endswith("k_proj.bias")}
    shapes["embed_positions.weight"] = (1500, WIDTH)
    config = {"model_type": "whisper", "activation_function": "gelu", "d_model": WIDTH, "num_mel_bins": 80}
    config |= {"encoder_layers": 2, "encoder_attention_heads": 2, "encoder_ffn_dim": 2 * WIDTH}
    config |= {"decoder_layers": 1, "decoder_attention_heads": 2}
    return _write(folder, config, {f"model.encoder.{name}": shape for name, shape in shapes.items()})


def wav2vec2(folder, like_xls_r=False):
    layers = {"feature_projection.layer_norm": (WIDTH,), "feature_projection.projection": (WIDTH, WIDTH)}
    layers["encoder.layer_norm"] = (WIDTH,)
    for at, span in enumerate(_SPANS):
        layers[f"feature_extractor.conv_layers.{at}.conv"] = (WIDTH, WIDTH if at else 1, span)
        if like_xls_r or not at:
            layers[f"feature_extractor.conv_layers.{at}.layer_norm"] = (WIDTH,)
    for block in ("encoder.layers.0", "encoder.layers.1"):
        layers |= {f"{block}.attention.{name}_proj": (WIDTH, WIDTH) for name in ("q", "k", "v", "out")}
        layers |= {f"{block}.{name}": (WIDTH,) for name in ("layer_norm", "final_layer_norm")}
        layers[f"{block}.feed_forward.intermediate_dense"] = (2 * WIDTH, WIDTH)
        layers[f"{block}.feed_forward.output_dense"] = (WIDTH, 2 * WIDTH)
    shapes = {name: shape for name, shape in _with_biases(layers).items() if like_xls_r or ".conv.bias" not in name}
    names = ("parametrizations.weight.original0", "parametrizations.weight.original1")
    gain, direction = names if like_xls_r else ("weight_g", "weight_v")
    positions = {gain: (1, 1, 8), direction: (WIDTH, WIDTH // 2, 8), "bias": (WIDTH,)}
    shapes |= {f"encoder.pos_conv_embed.conv.{name}": shape for name, shape in positions.items()}
    shapes = {f"wav2vec2.{name}": shape for name, shape in shapes.items()}
    config = {"model_type": "wav2vec2", "hidden_size": WIDTH, "intermediate_size": 2 * WIDTH, "layer_norm_eps": 1e-5}
    config |= {"num_hidden_layers": 2, "num_attention_heads": 2, "vocab_size": len(VOCABULARY), "pad_token_id": 0}
    config |= {"conv_dim": [WIDTH] * 7, "conv_kernel": _SPANS, "conv_stride": [5, *[2] * 6], "conv_bias": like_xls_r}
    config |= {"num_conv_pos_embeddings": 8, "num_conv_pos_embedding_groups": 2, "do_stable_layer_norm": like_xls_r}
    config["feat_extract_norm"] = "layer" if like_xls_r else "group"
    folder = _write(folder, config, shapes | _with_biases({"lm_head": (len(VOCABULARY), WIDTH)}))
    (folder / "vocab.json").write_text(json.dumps(VOCABULARY))
    return folder


BACKBONES = {"whisper": whisper, "wav2vec2": wav2vec2, "xls-r": lambda folder: wav2vec2(folder, like_xls_r=True)}


def _with_biases(layers):
    weights = {f"{name}.weight": shape for name, shape in layers.items()}
    return weights | {f"{name}.bias": shape[:1] for name, shape in layers.items()}


def _write(folder, config, shapes):
    random = np.random.default_rng(0)
    tensors = {name: random.normal("norm.weight" in name, 0.1, shape) for name, shape in shapes.items()}
    folder = Path(folder).resolve()
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "config.json").write_text(json.dumps(config))
    (folder / "preprocessor_config.json").write_text(json.dumps({"do_normalize": config["model_type"] == "wav2vec2"}))
    (folder / "README.md").write_text("---\nlicense: mit\n---\n")
    save_file({name: values.astype(np.float32) for name, values in tensors.items()}, folder / "model.safetensors")
    return folder
