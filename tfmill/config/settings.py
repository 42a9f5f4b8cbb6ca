"""Every setting of a recipe, with its default, its rule and its meaning.

Each class is one section. A default of `None` leaves the choice to tfmill, which looks at the data. The meanings are
shown to users: in the reference of keys, and as comments in the recipe that `tfmill init` writes.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from tfmill.base import InputError, did_you_mean, limits, secret
from tfmill.base.secret import Secret
from tfmill.config import checks, choices, secrecy, user_code
from tfmill.io import files

_CHECKSUM = checks.pattern("sha256:[0-9a-fA-F]{64}|md5:[0-9a-fA-F]{32}", "sha256:HEX or md5:HEX")
_DTYPE = checks.one_of("uint8", "uint16", "float32", "float64")
_BATCH_SIZE = checks.or_function(checks.integer(2, 2**20))
_FINDINGS = checks.subset_of("leaks", "conflicts", "copies", "blank", "unreadable", "imbalance", "drift", "schema")
_REGION = checks.pattern(r"[a-z]+-[a-z]+\d+", "a region such as us-central1")
_NETWORK = checks.pattern(r"projects/\d+/global/networks/[\w-]+", "projects/NUMBER/global/networks/NAME")
_DNS_LABEL = checks.pattern(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?", "lower-case letters, digits and hyphens")
_WORD = checks.pattern(r"\w[\w.:/@+-]*", "a name without spaces")
_SECRET_URL = checks.pattern(
    r"https?://\S+|env:\w+(#\w+)?", "an http(s) URL, or env:NAME for a variable that holds one"
)
_BEAM_RUNNERS = ("local", "dask", "prism", "flink", "spark", "dataflow", "portable")
_BEAM_RUNNER_ALIASES = {"direct": "local", "directrunner": "local"} | {f"{name}runner": name for name in _BEAM_RUNNERS}
_BEAM_RUNNER = checks.one_of(*_BEAM_RUNNERS, **_BEAM_RUNNER_ALIASES)
DEFAULT_TRIALS = 10
_HUB_PAGES = "https://huggingface.co/"
_REQUIRED_BEAM_OPTIONS = {
    "portable": ["job_endpoint"],
    "dataflow": ["project", "region", "temp_location", "sdk_container_image"],
}
# The `data` keys that choose or check the files, and leave each record as it is.
_FILE_SELECTION_KEYS = ("path", "private_url", "checksum", "max_skipped", "window", "exclude", "settle_seconds")
_GRADIENT_DESCENT_KEYS = (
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


def _key(default: Any, rule: checks.Rule, meaning: str) -> Any:
    return field(default=default, metadata={"rule": rule, "meaning": meaning})


def _table(rule: checks.Rule, meaning: str) -> Any:
    """A key whose entries the user names, such as gate.min with its entry accuracy."""
    return field(default_factory=dict, hash=False, metadata={"rule": rule, "meaning": meaning, "table": True})


@dataclass(frozen=True)
class Data:
    """Where the data is, how it is read and split, and how its examples are stored."""

    path: str = _key(
        "", checks.text, "The data is this folder, file, archive or URL. A path is relative to the recipe."
    )
    checksum: str | None = _key(None, _CHECKSUM, "A download must have this hash, written as sha256:HEX or md5:HEX.")
    private_url: Secret | None = _key(
        None, _SECRET_URL, "A download is fetched from this URL, whose password or signature is kept secret."
    )
    format: str | None = _key(None, checks.text, "The data is read in this format. Set it where more than one fits.")
    task: str | None = _key(
        None, checks.text, "The model learns this task. Set it where the data allows more than one."
    )
    input: str | None = _key(None, checks.text, "This column, feature or folder holds the input.")
    label: str | None = _key(
        None, checks.text, "This column, feature or folder holds the label. For CIFAR-100, it is fine or coarse."
    )
    label_from: str | None = _key(
        None,
        checks.expression,
        "The capture group of this regular expression finds the label in a file's name or path.",
    )
    encoding: str | None = _key(
        None, checks.encoding, "Tables and text files are read in this encoding. Set it if they are not Unicode."
    )
    minus_one: str | None = _key(
        None,
        checks.one_of("label", "unknown", "absent"),
        "The label -1 is a class or a number like any other (label), is not known (unknown), or is a tag's absence "
        "(absent).",
    )
    mask_values: str | None = _key(
        None,
        checks.one_of("classes", "usual", "objects"),
        "Each value in a mask is a class (classes), only those that fill an area in several masks are (usual), or each "
        "numbers one object of the foreground (objects).",
    )
    mask_orientation: str | None = _key(
        None,
        checks.one_of("stored", "upright"),
        "Masks were drawn on their photos as those are stored (stored), or as EXIF turns them (upright).",
    )
    box_format: str | None = _key(
        None,
        checks.one_of("xyxy", "xywh", "cxcywh"),
        "In a table, a box's numbers are its corners (xyxy), its top left corner and size (xywh), or its centre and "
        "size (cxcywh).",
    )
    image_size: tuple[int, int] | None = _key(
        None, checks.image_size, "Images are stored at this size in pixels: one side, or [height, width]."
    )
    channels: int | None = _key(
        None, checks.one_of(1, 3), "Images are stored with this many channels: 1 for greyscale, 3 for colour."
    )
    bits: int | None = _key(
        None, checks.one_of(*limits.BIT_DEPTHS), "16-bit images use this many of their bits: 8, 10, 12, 14 or 16."
    )
    value_range: tuple[float, ...] | tuple[tuple[float, ...], ...] | None = _key(
        None,
        checks.value_range,
        "In images of more than 8 bits, these values are spread evenly from black to white, as in [low, high].",
    )
    bands: tuple[int, ...] = _key(
        (),
        checks.set_of(checks.integer(1).annotation, "a list of numbers from 1"),
        "Only these bands of each image are used, counted from 1.",
    )
    page: int | None = _key(None, checks.integer(1), "Of a file with several pages, this one is used, counted from 1.")
    fit: str | None = _key(
        None,
        checks.one_of("stretch", "crop", "pad"),
        "An image of another aspect ratio is fitted to the stored size by stretch, crop or pad.",
    )
    eval_share: float = _key(
        0.2, checks.number(0.001, 0.9), "This fraction is held out for evaluation when the data has no splits."
    )
    max_skipped: float = _key(
        0.01, checks.number(0, 1), "The run stops if more than this fraction of the items is unreadable."
    )
    group_by: str | None = _key(
        None,
        checks.text,
        "Examples with the same value of this column, folder or regular expression stay in one split. "
        "With none, groups are ignored.",
    )
    split_by: str | None = _key(
        None,
        checks.text,
        "The values of this column, folder or regular expression say what is held out. "
        "With none, a column of folds is ignored.",
    )
    holdout: tuple[str, ...] = _key((), checks.texts, "The examples with these values of data.split_by are held out.")
    drop: tuple[str, ...] = _key((), checks.texts, "These classes are left out of the data and taken out of the model.")
    rename: Mapping[str, str] = _table(checks.text, 'Each entry gives a class a new name, as in rename.puppy = "dog".')
    noise: float | None = _key(
        None,
        checks.number(0.1, 255),
        "Denoising inputs are made by adding noise with this standard deviation to the images.",
    )
    downscale: int | None = _key(
        None, checks.integer(2, 8), "Super-resolution inputs are made by shrinking the images by this factor."
    )
    sample_rate: int | None = _key(None, checks.integer(4000, 384_000), "Audio is stored at this sample rate, in Hz.")
    seconds: float | None = _key(
        None, checks.number(0.1, 60), "A model hears a clip in windows of this many seconds, except for transcription."
    )
    spans: bool | None = _key(
        None,
        checks.flag,
        "This says whether the top folders are spans, which are successive deliveries of data. "
        "By default, their names decide.",
    )
    window: int | None = _key(None, checks.integer(1), "Only this many of the latest spans are used.")
    exclude: tuple[str, ...] = _key((), checks.texts, "These spans are left out.")
    settle_seconds: float = _key(
        10.0, checks.number(0, 3600), "A span is used once it has not changed for this many seconds."
    )
    shape: tuple[int, ...] | None = _key(
        None,
        checks.shape,
        "Raw images in TFRecords or arrays have this shape: [height, width] or [height, width, channels].",
    )
    dtype: str | None = _key(None, _DTYPE, "Raw images in TFRecords have this type: uint8, uint16, float32 or float64.")

    @property
    def ignores_groups(self) -> bool:
        """Whether examples are split without regard to their groups."""
        return (self.group_by or "").lower() == "none"

    def class_name(self, name: str) -> str | None:
        """Returns what a class is called after `rename`, or None if it is dropped."""
        return None if name in self.drop else self.rename.get(name, name)

    def with_settings(self, settings: Mapping[str, object]) -> Self:
        """Returns the section with some keys changed. They are dotted, and those of other sections are passed over."""
        rules = {f"data.{key.name}": key.metadata["rule"] for key in dataclasses.fields(self)}
        changes = {key.removeprefix("data."): rules[key].apply(settings[key]) for key in settings.keys() & rules}
        return dataclasses.replace(self, **changes)

    def record_settings(self) -> dict[str, object]:
        """Returns the settings that, with the files themselves, determine the records."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key not in _FILE_SELECTION_KEYS}


@dataclass(frozen=True)
class Transform:
    """The user's own preprocessing."""

    preprocessing: str | None = _key(
        None,
        checks.function,
        "This tf.Transform function of yours, named as file.py:function, preprocesses the decoded input.",
    )


@dataclass(frozen=True)
class Train:
    """Which model is trained, and how."""

    preset: str = _key(
        "standard",
        checks.one_of("quick", "standard", "best"),
        "The preset trades training time for accuracy: quick, standard or best.",
    )
    model: str | None = _key(
        None,
        checks.text,
        "This built-in model, pretrained model or file.py:function is trained. By default (auto), the data decides.",
    )
    freeze: bool | None = _key(
        None,
        checks.flag,
        "With true, only a linear probe is trained on a pretrained backbone. "
        "With false, the whole model is fine-tuned.",
    )
    adapt: bool | None = _key(
        None, checks.flag, "With false, a pretrained speech model stays untouched. By default, validation decides."
    )
    beam_search: bool | None = _key(
        None,
        checks.flag,
        "A speech model decodes by beam search over the training transcripts' words. By default, validation decides.",
    )
    minutes: float | None = _key(None, checks.number(0.01, 100_000), "Training takes at most this many minutes.")
    epochs: int | None = _key(
        None, checks.integer(1, 100_000), "Training makes this many passes over the training split."
    )
    batch_size: int | str | None = _key(
        None, _BATCH_SIZE, "Each step takes this many examples, summed over all devices."
    )
    optimizer: str | None = _key(
        None, checks.text, "Training uses this optimizer: a Keras optimizer's name such as adamw, or file.py:function."
    )
    learning_rate: float | str | None = _key(
        None, checks.or_function(checks.number(1e-12)), "This is the peak learning rate."
    )
    schedule: str | None = _key(
        None,
        checks.or_function(checks.one_of("constant", "linear", "cosine")),
        "The learning rate follows this schedule: constant, linear, cosine or file.py:function.",
    )
    loss: str | None = _key(
        None, checks.text, "Training minimizes this loss: one of the task's, a Keras loss's name, or file.py:function."
    )
    augment: tuple[str, ...] | None = _key(
        None, checks.texts, "These augmentations, such as flip and shift, are applied to the training examples."
    )
    callbacks: tuple[str, ...] = _key(
        (),
        checks.texts,
        "These Keras callbacks run in training: early_stopping, reduce_on_plateau or file.py:function.",
    )
    patience: int = _key(
        3,
        checks.integer(1),
        "The callbacks early_stopping and reduce_on_plateau wait for this many epochs without improvement.",
    )
    balance: str = _key(
        "auto",
        checks.one_of("auto", "sampling", "weights", "none"),
        "Class imbalance is countered in this way: auto, sampling, weights or none.",
    )
    flip: bool | None = _key(None, checks.flag, "This says whether a horizontal flip keeps an image's label.")
    false_alarms: float = _key(
        0.05, checks.number(0.0001, 0.5), "An anomaly detector's threshold flags this fraction of good images."
    )
    seed: int = _key(
        0, checks.integer(0), "This is the random seed. The same seed, data and machine give the same model."
    )
    precision: str = _key(
        "auto",
        checks.one_of("auto", "float32", "bfloat16", "float16"),
        "Training computes in this precision: auto, float32, bfloat16 or float16.",
    )
    strategy: str = _key(
        "auto",
        checks.one_of("auto", "one", "mirrored", "multi_worker", "tpu"),
        "Training uses this distribution strategy: auto, one, mirrored, multi_worker or tpu.",
    )
    devices: int | None = _key(
        None,
        checks.integer(1, 64),
        "Training uses this many GPUs. Without a GPU, the CPU is split into this many logical devices.",
    )
    workers: int = _key(
        1, checks.integer(1, 256), "This many worker processes are started, unless TF_CONFIG describes a cluster."
    )
    xla: bool | None = _key(
        None,
        checks.flag,
        "The training step is compiled with XLA. "
        "That is the default on GPUs, where false gives deterministic operations.",
    )
    warm_start: bool = _key(False, checks.flag, "Training starts from the serving model's weights.")
    eager: bool = _key(False, checks.flag, "Training runs eagerly in Python, for debugging.")

    @property
    def model_choice(self) -> str:
        """What `model` means: `choices.FUNCTION`, `choices.PRETRAINED`, a built-in model's name, or "" for auto."""
        return choices.model_choice(self.model or "")

    @property
    def may_be_pretrained(self) -> bool:
        """Whether `model` names a pretrained model, or leaves tfmill free to choose one."""
        return self.model_choice in ("", choices.PRETRAINED)

    @property
    def model_folder(self) -> Path | None:
        """The pretrained model's folder, if `model` names one on this machine.

        Raises:
            InputError: If `model` names a web page or a missing folder.
        """
        model = str(self.model)
        if model.startswith(_HUB_PAGES):
            raise InputError(f"train.model names a web page. Write hf://{model.removeprefix(_HUB_PAGES)}.")
        if self.model_choice != choices.PRETRAINED or files.is_remote(model):
            return None
        folder = files.path(model)
        if not folder.is_dir():
            raise InputError(f"No such folder: {folder}", "A model on Hugging Face is written as hf://OWNER/NAME.")
        return folder

    def gradient_descent_keys(self) -> list[str]:
        """Returns the keys that are set and that only training by gradient descent can honour."""
        return [f"train.{key}" for key in _GRADIENT_DESCENT_KEYS if getattr(self, key)]

    @property
    def has_user_code(self) -> bool:
        """Whether any key names a function of the user's."""
        values = (*dataclasses.astuple(self), *(self.augment or ()), *self.callbacks)
        return any(map(user_code.is_reference, values))

    def fingerprint(self) -> dict[str, object]:
        """Returns the settings, with each of the user's files and model folders replaced by a hash of its content."""
        settings = {
            key: user_code.map_references(value, user_code.fingerprint)
            for key, value in dataclasses.asdict(self).items()
        }
        if folder := self.model_folder:
            settings["model"] = files.digest(folder)
        return settings


@dataclass(frozen=True)
class Tune:
    """The hyperparameter search."""

    trials: int | None = _key(
        None,
        checks.integer(2, 1000),
        "The hyperparameter search runs this many trials. A recipe with a [tune] section runs 10 by default.",
    )
    space: Mapping[str, object] = _table(
        checks.search_values,
        "Each entry gives the values to try for a train key: a list, or a range such as { min = 1, max = 9 }.",
    )

    @property
    def count(self) -> int:
        """The number of trials, which is 0 if there is no search."""
        return self.trials or (DEFAULT_TRIALS if self.space else 0)


@dataclass(frozen=True)
class Gate:
    """What a model must reach in order to be pushed."""

    metric: str | None = _key(None, checks.text, "The new model is compared with the serving model on this metric.")
    min: Mapping[str, float] = _table(
        checks.number(), "Each entry is a lower bound on a metric, as in min.accuracy = 0.9."
    )
    max: Mapping[str, float] = _table(checks.number(), "Each entry is an upper bound on a metric, as in max.wer = 0.2.")
    baseline: str = _key(
        "serving",
        checks.one_of("serving", "none"),
        "With serving, the new model is compared with the serving model. "
        "With none, that comparison is skipped and reset.",
    )
    tolerance: float | None = _key(
        None, checks.number(0), "The new model may score this much worse than the serving model."
    )
    slices: tuple[str, ...] = _key(
        (),
        checks.texts,
        "The model is also scored and judged on each value of these columns of a label table, or of span.",
    )

    def check_names(self, known: Sequence[str], unbounded: Sequence[str]) -> None:
        """Checks the metrics that this section names, and their bounds.

        Args:
            known: The task's metrics. A name that ends in a dot stands for one metric for each class.
            unbounded: Those of them that are not fractions.

        Raises:
            InputError: If a metric is unknown, or a bound looks like a percentage.
        """
        per_class = tuple(name for name in known if name.endswith("."))
        overall = [name for name in known if "." not in name]
        if self.metric and self.metric not in overall:
            hint = did_you_mean(self.metric, overall)
            raise InputError(f"gate.metric must be one of {', '.join(overall)}, not {self.metric!r}.{hint}")
        for table, bounds in (("gate.min", self.min), ("gate.max", self.max)):
            for name, bound in bounds.items():
                is_known = name in known or name.startswith(per_class)
                if name.endswith(".") or not is_known:
                    hint = did_you_mean(name, known).replace(".?", ".CLASS?")
                    hint = hint or f" The metrics are: {', '.join(overall)}."
                    raise InputError(f"Unknown metric in {table}.{name}.{hint}")
                if bound >= 10 and name not in unbounded:
                    raise InputError(f"{table}.{name} is a fraction, not a percentage. Did you mean {bound / 100:g}?")


@dataclass(frozen=True)
class Export:
    """The formats that are written beside the SavedModel."""

    formats: tuple[str, ...] = _key(
        (),
        checks.lowercase_names,
        "The model is also exported to these formats: any of onnx, keras, tflite, tflite-int8 and tfjs.",
    )


@dataclass(frozen=True)
class Infer:
    """Batch prediction at the end of a run."""

    path: str | None = _key(
        None, checks.text, "The serving model makes batch predictions for these unlabelled files or records."
    )
    out: str | None = _key(
        None, checks.text, "Batch predictions are written to this folder. By default, they are in the work folder."
    )


@dataclass(frozen=True)
class Beam:
    """Where Apache Beam's work runs."""

    runner: str = _key(
        "local", _BEAM_RUNNER, "Beam runs on this engine: local, dask, prism, flink, spark, dataflow or portable."
    )
    options: Mapping[str, object] = _table(
        checks.beam_option, "Each entry is passed to Beam as a pipeline option, such as options.job_endpoint."
    )

    def revealed_options(self) -> dict[str, object]:
        """Returns `options` with the values of their secrets, which must not be shown or stored."""
        return {key: secret.map_secrets(value, secrecy.reveal) for key, value in self.options.items()}

    def on_this_machine(self) -> Self:
        """Returns the settings for the local runner, without the options that were meant for another."""
        return type(self)()

    def check(self, workdir: str) -> None:
        """Refuses options, or a work folder, with which the runner cannot start."""
        if "runner" in self.options:
            raise InputError("Choose Beam's runner with beam.runner, not in beam.options.")
        required = _REQUIRED_BEAM_OPTIONS.get(self.runner, [])
        if missing := [f"beam.options.{key}" for key in required if key not in self.options]:
            raise InputError(f"beam.runner={self.runner} needs {', '.join(missing)}.")
        if self.runner == "dask" and not self.options.keys() & {"dask_client_address", "dask_scheduler_file"}:
            raise InputError("beam.runner=dask needs beam.options.dask_client_address, the scheduler's address.")
        paths = (workdir, self.options.get("temp_location"))
        if self.runner == "dataflow" and not all(str(path).startswith("gs://") for path in paths):
            rule = "the work folder and temp_location must be gs:// paths"
            raise InputError(f"Dataflow's workers reach only buckets: {rule}.")


@dataclass(frozen=True)
class Health:
    """The checks of the data's quality."""

    stop_on: tuple[str, ...] = _key(
        (),
        _FINDINGS,
        "These findings stop the run: any of leaks, conflicts, copies, blank, unreadable, imbalance, drift and schema.",
    )
    near_copies: bool = _key(True, checks.flag, "Near-duplicates are searched for, kept in one split and reported.")
    labels: bool = _key(True, checks.flag, "Training labels are checked for likely errors.")


@dataclass(frozen=True)
class Store:
    """What the work folder keeps."""

    keep_versions: int | None = _key(
        None,
        checks.integer(1),
        "This many of the newest versions are kept, and those that the gate or a rollback needs. By default, all are.",
    )


@dataclass(frozen=True)
class Notify:
    """Who is told of a run's outcome."""

    webhook: Secret | None = _key(None, _SECRET_URL, "Each verdict is sent to this URL as a POST request.")


@dataclass(frozen=True)
class Cloud:
    """Running on Vertex AI, Kubeflow or Kubernetes."""

    runner: str | None = _key(
        None,
        checks.one_of("local", "vertex", "kubeflow", "kubernetes"),
        "The pipeline runs here, as with --runner: local, vertex, kubeflow or kubernetes.",
    )
    image: str | None = _key(None, _WORD, "The steps run in this container image, as with --image.")
    pipeline_root: str | None = _key(
        None, checks.text, "The cluster keeps the pipeline's artifacts here, as with --pipeline-root."
    )
    endpoint: str | None = _key(
        None, _WORD, "This is Kubeflow's address, or Vertex AI's if it is not the region's usual one."
    )
    project: str | None = _key(None, _WORD, "Vertex AI runs in this Google Cloud project.")
    region: str = _key("us-central1", _REGION, "Vertex AI runs in this region.")
    namespace: str | None = _key(None, _DNS_LABEL, "The pods run in this Kubernetes namespace.")
    service_account: str | None = _key(None, _WORD, "The steps run as this service account.")
    network: str | None = _key(
        None, _NETWORK, "Vertex AI's jobs join this VPC network, written as projects/NUMBER/global/networks/NAME."
    )
    cpu: float = _key(4.0, checks.number(0.1, 448), "Each step gets this many cores.")
    memory_gb: float = _key(16.0, checks.number(1, 12_000), "Each step gets this many gigabytes of memory.")
    accelerator: str | None = _key(
        None, _WORD, "The Trainer gets this accelerator, such as NVIDIA_L4, or nvidia.com/gpu on Kubernetes."
    )
    accelerator_count: int = _key(1, checks.one_of(1, 2, 4, 8, 16), "Each machine gets this many accelerators.")
    machine_type: str = _key(
        "n1-standard-8",
        _WORD,
        "Several workers on Vertex AI each get a machine of this type. "
        "The default gives way to one that fits the accelerator.",
    )
    volume: str | None = _key(
        None, _DNS_LABEL, "Kubeflow's steps or a CronJob mount this persistent volume claim at /work."
    )
    env: Mapping[str, str | Secret] = _table(
        checks.text, "Each entry is an environment variable for the pods, such as env.AWS_ENDPOINT_URL."
    )
    secret: str | None = _key(
        None, _WORD, "This Kubernetes Secret gives the pods AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    )
    time_zone: str = _key("UTC", _WORD, "Kubeflow's scheduler runs in this time zone.")
    model_registry: str | None = _key(
        None, _DNS_LABEL, "Each pushed version is added to this model in Vertex AI's Model Registry."
    )
    serving_image: str | None = _key(
        None, _WORD, "Vertex AI serves the registered model with this container image, from Artifact Registry."
    )
    fail_on_refusal: bool = _key(True, checks.flag, "The cluster's job fails if the gate refuses the model.")
