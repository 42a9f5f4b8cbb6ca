"""Every setting, with its check and its meaning. `None` leaves the choice to tfmill, which looks at the data."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmill.base import InputError, limits, nearest, secret
from tfmill.base.secret import Secret
from tfmill.config import checks, choices, secrecy, user_code
from tfmill.io import files

_CHECKSUM = checks.pattern("sha256:[0-9a-fA-F]{64}|md5:[0-9a-fA-F]{32}", "sha256:HEX or md5:HEX")
_DTYPE = checks.one_of("uint8", "uint16", "float32", "float64")
_BATCH_SIZE = checks.or_function(checks.integer(2, 2**20))
_FINDINGS = checks.some_of("leaks", "conflicts", "copies", "blank", "unreadable", "imbalance", "drift", "schema")
_REGION = checks.pattern(r"[a-z]+-[a-z]+\d+", "a region such as us-central1")
_NETWORK = checks.pattern(r"projects/\d+/global/networks/[\w-]+", "projects/NUMBER/global/networks/NAME")
_LABEL = checks.pattern(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", "lower-case letters, digits and hyphens")
_WORD = checks.pattern(r"\w[\w.:/@+-]*", "a name without spaces")
_SECRET_URL = checks.pattern(
    r"https?://\S+|env:\w+(#\w+)?", "an http(s) URL, or env:NAME for a variable that holds one"
)
_RUNNERS = ("local", "dask", "prism", "flink", "spark", "dataflow", "portable")
_RUNNER = checks.one_of(*_RUNNERS, direct="local", directrunner="local", **{f"{name}runner": name for name in _RUNNERS})
TRIALS = 10
_HUB_PAGES = "https://huggingface.co/"
_NEEDED = {"portable": ["job_endpoint"], "dataflow": ["project", "region", "temp_location", "sdk_container_image"]}


def _key(default: Any, rule: checks.Rule, meaning: str = "") -> Any:
    return field(default=default, metadata={"rule": rule, "meaning": meaning or f"{rule.expected.capitalize()}."})


def _table(rule: checks.Rule, meaning: str) -> Any:
    """A key whose own keys the user names, such as gate.min.accuracy."""
    return field(default_factory=dict, hash=False, metadata={"rule": rule, "meaning": meaning, "table": True})


@dataclass(frozen=True)
class Data:
    path: str = _key("", checks.text, "A folder, file, archive or URL; relative to the recipe.")
    checksum: str | None = _key(None, _CHECKSUM, "What a download must hash to.")
    private_url: Secret | None = _key(None, _SECRET_URL, "A download's URL with its password or signature.")
    format: str | None = _key(None, checks.text, "The layout, where more than one fits.")
    task: str | None = _key(None, checks.text, "What to learn, where the data leaves that open.")
    input: str | None = _key(None, checks.text, "The column, feature or folder that holds the input.")
    label: str | None = _key(None, checks.text, "The one that holds the label; for CIFAR-100, fine or coarse.")
    label_from: str | None = _key(None, checks.expression, "Its group finds the label in a file's name or path.")
    encoding: str | None = _key(None, checks.encoding, "The tables' text encoding, if it is not Unicode.")
    image_size: tuple[int, int] | None = _key(None, checks.image_size, "Stored size: a side, or [height, width].")
    channels: int | None = _key(None, checks.one_of(1, 3), "1 for grey, 3 for colour.")
    bits: int | None = _key(None, checks.one_of(*limits.BITS), "How many of their bits 16-bit images use.")
    fit: str | None = _key(None, checks.one_of("stretch", "crop", "pad"), "stretch, crop or pad other shapes.")
    eval_share: float = _key(0.2, checks.number(0.001, 0.9), "Share held out when the data has no splits.")
    max_skipped: float = _key(0.01, checks.number(0, 1), "Share of unreadable items allowed.")
    group_by: str | None = _key(None, checks.text, "What must stay on one side of the split, or none.")
    drop: tuple[str, ...] = _key((), checks.texts, "Classes to leave out, and to take out of the model.")
    rename: Mapping[str, str] = _table(checks.text, "A new name for a class, by its old one.")
    noise: float | None = _key(None, checks.number(0.1, 255), "Make inputs by adding noise of this deviation.")
    downscale: int | None = _key(None, checks.integer(2, 8), "Make inputs by shrinking images this many times.")
    sample_rate: int | None = _key(None, checks.integer(4000, 48_000), "The rate at which sound is stored.")
    seconds: float | None = _key(None, checks.number(0.1, 60), "The length at which clips are stored, unless speech.")
    spans: bool | None = _key(None, checks.flag, "Whether the top folders are spans; known by their names.")
    window: int | None = _key(None, checks.integer(1), "How many of the latest spans to take.")
    exclude: tuple[str, ...] = _key((), checks.texts, "Spans to leave out.")
    settle_seconds: float = _key(10.0, checks.number(0, 3600), "How long a span must be at rest to be taken.")
    shape: tuple[int, ...] | None = _key(None, checks.shape, "Shape of raw images in TFRecords or arrays.")
    dtype: str | None = _key(None, _DTYPE, "Type of raw images in TFRecords.")

    @property
    def ignores_groups(self) -> bool:
        return (self.group_by or "").lower() == "none"

    def class_name(self, name: str) -> str | None:
        """What a class is called after `rename`, or None if it is dropped."""
        return None if name in self.drop else self.rename.get(name, name)

    def shaping(self) -> dict[str, object]:
        """The settings that shape the records, given the files."""
        others = ("path", "private_url", "checksum", "max_skipped", "window", "exclude", "settle_seconds")
        return {key: value for key, value in dataclasses.asdict(self).items() if key not in others}


@dataclass(frozen=True)
class Transform:
    preprocessing: str | None = _key(None, checks.function, "Your own tf.Transform function of the decoded input.")


@dataclass(frozen=True)
class Train:
    preset: str = _key("standard", checks.one_of("quick", "standard", "best"))
    model: str | None = _key(None, checks.text, "The model to train; auto, the default, chooses from the data.")
    freeze: bool | None = _key(None, checks.flag, "true trains only a pretrained model's head; false, all of it.")
    minutes: float | None = _key(None, checks.number(0.01, 100_000), "The most time to train for.")
    epochs: int | None = _key(None, checks.integer(1, 100_000), "Passes over the training split.")
    batch_size: int | str | None = _key(None, _BATCH_SIZE, "Examples per step, over all devices.")
    optimizer: str | None = _key(None, checks.text, "A Keras optimizer's name, such as adamw.")
    learning_rate: float | str | None = _key(None, checks.or_function(checks.number(1e-12)), "The peak rate.")
    schedule: str | None = _key(None, checks.or_function(checks.one_of("constant", "linear", "cosine")))
    loss: str | None = _key(None, checks.text, "The loss, by name.")
    augment: tuple[str, ...] | None = _key(None, checks.texts, "Augmentations, such as flip and shift.")
    callbacks: tuple[str, ...] = _key((), checks.texts, "Keras callbacks, such as early_stopping.")
    patience: int = _key(3, checks.integer(1), "Epochs without gain that early_stopping waits for.")
    balance: str = _key("auto", checks.one_of("auto", "sampling", "weights", "none"))
    flip: bool | None = _key(None, checks.flag, "Whether a mirrored image means the same.")
    seed: int = _key(0, checks.integer(0), "The same seed, data and machine give the same model.")
    precision: str = _key("auto", checks.one_of("auto", "float32", "bfloat16", "float16"))
    strategy: str = _key("auto", checks.one_of("auto", "one", "mirrored", "multi_worker", "tpu"))
    devices: int | None = _key(None, checks.integer(1, 64), "GPUs to use; without any, parts to split the CPU into.")
    workers: int = _key(1, checks.integer(1, 256), "Worker processes to start, where TF_CONFIG names none.")
    xla: bool | None = _key(None, checks.flag, "Compile the step with XLA; on by default for GPUs.")
    warm_start: bool = _key(False, checks.flag, "Start from the serving model's weights.")
    eager: bool = _key(False, checks.flag, "Run step by step in Python, for debugging.")

    @property
    def model_choice(self) -> str:
        return choices.of_model(self.model or "")

    @property
    def may_be_pretrained(self) -> bool:
        return self.model_choice in ("", choices.PRETRAINED)

    @property
    def model_folder(self) -> Path | None:
        """Where the pretrained model lies, if that is on this machine. Refuses a name that leads to no model."""
        if (model := str(self.model)).startswith(_HUB_PAGES):
            raise InputError(f"train.model names a web page. Write hf://{model.removeprefix(_HUB_PAGES)}.")
        if self.model_choice != choices.PRETRAINED or files.is_remote(model):
            return None
        if not (folder := files.path(model)).is_dir():
            raise InputError(f"No such folder: {folder}", "A model on Hugging Face is written as hf://OWNER/NAME.")
        return folder

    def about_steps(self) -> list[str]:
        """The keys that are set, and that only training by steps can honour."""
        keys = (
            "epochs",
            "batch_size",
            "optimizer",
            "learning_rate",
            "schedule",
            "loss",
            "augment",
            "flip",
            "callbacks",
        )
        return [f"train.{key}" for key in keys if getattr(self, key)]

    @property
    def has_own_code(self) -> bool:
        return any(map(user_code.is_reference, (*dataclasses.astuple(self), *(self.augment or ()), *self.callbacks)))

    def fingerprint(self) -> dict[str, object]:
        """The settings, with each of the user's files replaced by a hash of its content."""
        settings = dataclasses.asdict(self)
        found = {key: user_code.replaced(value, user_code.fingerprint) for key, value in settings.items()}
        return found | ({"model": files.digest(self.model_folder)} if self.model_folder else {})


@dataclass(frozen=True)
class Tune:
    trials: int | None = _key(None, checks.integer(2, 1000), "How many settings to try; 10 if there is a [tune].")
    space: Mapping[str, object] = _table(checks.searched, "A train key's values: a list, or { min = 1, max = 9 }.")

    @property
    def count(self) -> int:
        """0 if there is no search."""
        return self.trials or TRIALS * bool(self.space)


@dataclass(frozen=True)
class Gate:
    metric: str | None = _key(None, checks.text, "What the comparison with the serving model goes by.")
    min: Mapping[str, float] = _table(checks.number(), "Lower bounds, by metric.")
    max: Mapping[str, float] = _table(checks.number(), "Upper bounds, by metric.")
    baseline: str = _key("serving", checks.one_of("serving", "none"), "none skips the comparison, and resets it.")
    tolerance: float | None = _key(None, checks.number(0), "How much worse than the serving model is allowed.")
    slices: tuple[str, ...] = _key((), checks.texts, "A label table's columns to score and judge by, or span.")

    def check_names(self, known: Sequence[str], unbounded: Sequence[str]) -> None:
        """A known name that ends in a dot stands for all that begin with it."""
        prefixes = tuple(name for name in known if name.endswith("."))
        overall = [name for name in known if "." not in name]
        if self.metric and self.metric not in overall:
            hint = nearest(self.metric, overall)
            raise InputError(f"gate.metric must be one of {', '.join(overall)}, not {self.metric!r}.{hint}")
        for side, bounds in (("min", self.min), ("max", self.max)):
            for name, bound in bounds.items():
                if name.endswith(".") or (name not in known and not name.startswith(prefixes)):
                    hint = nearest(name, known) or f" The metrics are: {', '.join(overall)}."
                    raise InputError(f"Unknown metric in gate.{side}.{name}.{hint.replace('.?', '.CLASS?')}")
                if bound >= 10 and name not in unbounded:
                    raise InputError(f"gate.{side}.{name} is a share, not a percentage. Did you mean {bound / 100:g}?")


@dataclass(frozen=True)
class Export:
    formats: tuple[str, ...] = _key((), checks.names, "Any of onnx, keras, tflite, tflite-int8 and tfjs.")


@dataclass(frozen=True)
class Infer:
    path: str | None = _key(None, checks.text, "Unlabelled files or records, for the serving model to score.")
    out: str | None = _key(None, checks.text, "Where the answers are kept; by default in the work folder.")


@dataclass(frozen=True)
class Beam:
    runner: str = _key("local", _RUNNER, "local, dask, prism, flink, spark, dataflow or portable.")
    options: Mapping[str, object] = _table(checks.beam_option, "Passed to Beam, such as options.job_endpoint.")

    def revealed_options(self) -> dict[str, object]:
        return {key: secret.replaced(value, secrecy.revealed) for key, value in self.options.items()}

    def check(self, workdir: str) -> None:
        if "runner" in self.options:
            raise InputError("Choose Beam's runner with beam.runner, not in beam.options.")
        if missing := [f"beam.options.{key}" for key in _NEEDED.get(self.runner, []) if key not in self.options]:
            raise InputError(f"beam.runner={self.runner} needs {', '.join(missing)}.")
        if self.runner == "dask" and not self.options.keys() & {"dask_client_address", "dask_scheduler_file"}:
            raise InputError("beam.runner=dask needs beam.options.dask_client_address, the scheduler's address.")
        paths = (workdir, self.options.get("temp_location"))
        if self.runner == "dataflow" and not all(str(path).startswith("gs://") for path in paths):
            rule = "the work folder and temp_location must be gs:// paths"
            raise InputError(f"Dataflow's workers reach only buckets: {rule}.")


@dataclass(frozen=True)
class Health:
    stop_on: tuple[str, ...] = _key((), _FINDINGS, "Findings that stop the run, such as leaks.")
    near_copies: bool = _key(True, checks.flag, "Whether to look for near-duplicates, to split by and to report.")
    labels: bool = _key(True, checks.flag, "Whether to look for wrong training labels.")


@dataclass(frozen=True)
class Notify:
    webhook: Secret | None = _key(None, _SECRET_URL, "Gets each verdict as a POST.")


@dataclass(frozen=True)
class Cloud:
    runner: str | None = _key(None, checks.one_of("local", "vertex", "kubeflow", "kubernetes"), "As --runner.")
    image: str | None = _key(None, _WORD, "As --image.")
    pipeline_root: str | None = _key(None, checks.text, "As --pipeline-root.")
    endpoint: str | None = _key(None, _WORD, "Kubeflow's address, or Vertex AI's if it is not the region's.")
    project: str | None = _key(None, _WORD, "The Google Cloud project.")
    region: str = _key("us-central1", _REGION, "Its region.")
    namespace: str | None = _key(None, _LABEL, "The Kubernetes namespace.")
    service_account: str | None = _key(None, _WORD, "Whom the steps run as.")
    network: str | None = _key(None, _NETWORK, "A VPC.")
    cpu: float = _key(4.0, checks.number(0.1, 448), "Cores for each step.")
    memory_gb: float = _key(16.0, checks.number(1, 12_000), "Memory for each step.")
    accelerator: str | None = _key(None, _WORD, "For the Trainer: NVIDIA_L4, or on Kubernetes nvidia.com/gpu.")
    accelerator_count: int = _key(1, checks.one_of(1, 2, 4, 8, 16), "How many of them, on each machine.")
    machine_type: str = _key("n1-standard-8", _WORD, "Each of several workers' machine on Vertex AI.")
    volume: str | None = _key(None, _LABEL, "A volume claim that Kubeflow's steps or a CronJob mount at /work.")
    env: Mapping[str, str | Secret] = _table(checks.text, "Variables for those pods, such as env.AWS_ENDPOINT_URL.")
    secret: str | None = _key(None, _WORD, "A Secret that gives them AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.")
    time_zone: str = _key("UTC", _WORD, "The time zone of Kubeflow's scheduler.")
    model_registry: str | None = _key(None, _LABEL, "The model in Vertex AI's registry that gets each version.")
    serving_image: str | None = _key(None, _WORD, "The image, in Artifact Registry, that Vertex AI serves it with.")
    fail_on_refusal: bool = _key(True, checks.flag, "Whether the gate's refusal fails the cluster's job.")
