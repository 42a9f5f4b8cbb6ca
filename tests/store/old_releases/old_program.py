"""The commands that an old tfmill runs for `write.py`, all in one process, so that TFX is imported once.

The arguments name the data sets in data/. What each command printed goes into printed.json.
"""

import json
import sys
from pathlib import Path

from tfmill import cli

SETTINGS = {
    "classification": "--set train.epochs=3 --set export.formats=tflite,tflite-int8",
    "audio": "--set train.epochs=15",
    "tagging": "--set train.epochs=12",
    "regression": "--set train.epochs=15",
    "segmentation": "--set train.epochs=4",
    "restoration": "--set train.epochs=30 --set export.formats=tflite",
    "transcription": "--set train.epochs=25 --set train.batch_size=8",
}
SAMPLES = {
    "classification": "test/dots/dots-test0-0.png",
    "audio": "in/test0.wav",
    "tagging": "in/test1.png",
    "regression": "in/test0.png",
    "segmentation": "in/test0.png",
    "restoration": "test_images/0.png",
    "transcription": "clips/test0.wav",
}
PREDICT_IMAGES = ("segmentation", "restoration")
TFLITE_FILES = (
    ("classification", "model.tflite"),
    ("classification", "model-int8.tflite"),
    ("restoration", "model.tflite"),
)


def predict(model, name, out):
    command = f"predict {model} data/{name}/{SAMPLES[name]}"
    return f"{command} --out predicted/{out}" if name in PREDICT_IMAGES else command


def commands_without_training(name):
    """Yields a label and a command, as do the functions below."""
    small = "--set train.preset=quick --set train.callbacks=rounding.py:callback"
    yield f"init {name}", f"init data/{name} {small} {SETTINGS[name]}"
    yield f"convert {name}", f"convert data/{name} --out records/{name}"
    yield f"inspect {name}", f"inspect records/{name}"
    yield f"schedule {name}", f"schedule {name}.toml --workdir scheduled/{name} --cron @daily"

    cluster = f"{name}.toml --image example.invalid/tfmill:1 --pipeline-root gs://bucket/root"
    cluster += f" --set data.path=file://{Path.cwd()}/data/{name} --set export.formats=none"
    if name == "classification":
        cluster += " --set train.model=net.py:build"
    for runner in ("vertex", "kubeflow"):
        yield f"{runner} {name}", f"compile {cluster} --runner {runner} --out specs/{name}-{runner}.json"
    cron_job = f"--runner kubernetes --cron @daily --out specs/{name}-kubernetes.json"
    yield f"kubernetes {name}", f"schedule {cluster} {cron_job}"


def commands_with_training(name):
    yield f"run {name}", f"run {name}.toml --workdir work/{name} --name first"
    yield f"predict {name}", predict(f"work/{name}", name, name)
    yield f"evaluate {name}", f"evaluate work/{name} data/{name} --split test"
    yield f"runs {name}", f"runs work/{name}"
    for file in (file for exported, file in TFLITE_FILES if exported == name):
        yield f"predict {name} {file}", predict(f"work/{name}/serving/1/assets.extra/{file}", name, f"{name}-tflite")


def commands_of_a_history():
    """A run of each status, and a run on spans."""
    linear = "--set train.model=linear --set data.settle_seconds=0"
    run = f"run data/classification --workdir work/history {linear}"
    other_seed = "--set train.seed=1 --set gate.tolerance=5"
    yield "pushed", run
    yield "pushed again", f"{run} {other_seed}"
    yield "predict history", predict("work/history", "classification", "")
    yield "rolled back", "rollback work/history"
    yield "unchanged", f"{run} {other_seed} --name abandoned"
    yield "passed", f"{run} --no-push"
    yield "refused", f"{run} --set gate.min.accuracy=1.01"
    yield "failed", f"{run} --set gate.min.recall.none=1"
    yield "run spans", f"run data/spans --workdir work/spans {linear}"


def call(label, command):
    """Our stdout is the file `stdout`, which is read back."""
    start = Path("stdout").stat().st_size
    status = cli.main([*command.split(), "--json"])
    printed = json.loads(Path("stdout").read_bytes()[start:])
    print(f"{label}: exit status {status}", file=sys.stderr)
    return {"arguments": command.split(), "status": status, "json": printed}


def main(names):
    commands = []
    for name in names:
        commands += commands_without_training(name)
        commands += commands_with_training(name)
    commands += commands_of_a_history()
    printed = {}
    for label, command in commands:
        printed[label] = call(label, command)
        Path("printed.json").write_text(json.dumps(printed, indent=1))


if __name__ == "__main__":
    main(sys.argv[1:])
