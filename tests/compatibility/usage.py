"""A user's program. It is run by the released tfmill and by today's, and writes down what it saw in seen.json.

It may use only what the released commit made public. The current folder holds the data.
"""

import argparse
import dataclasses
import inspect
import json
import subprocess
import sys
from pathlib import Path

import tfmill
from tfmill import cli

QUICK = "--set train.preset=quick"
RECIPES = {
    "shapes": f"shapes {QUICK} --set train.epochs=3 --set export.formats=tflite,tflite-int8",
    "pairs": f"pairs {QUICK} --set train.epochs=30 --set export.formats=tflite",
    "speech": f"speech {QUICK} --set train.epochs=25 --set train.batch_size=8",
}
SAMPLES = {
    "shapes": "shapes/test/dots/dots-test0-0.png",
    "pairs": "pairs/test_images/0.png --out restored",
    "speech": "speech/clips/test0.wav",
}
AGAIN = "--set train.seed=1 --set gate.tolerance=5"
CLUSTER = (
    "shapes.toml --image example.invalid/tfmill:1 --set train.model=net.py:build --set export.formats=none "
    "--set data.path=file://{home}/shapes --pipeline-root gs://bucket/root"
)
# The release wrote this manifest, whose pod would lose its model. It is kept as a stored thing that must still run.
REFUSED_NOW = (
    f"schedule {CLUSTER} --workdir file://{{home}}/root/cron-job --runner kubernetes --cron @daily --out cron-job.json"
)


def commands():
    for name, recipe in RECIPES.items():
        work = f"tfmill-work/{name}"
        yield f"init {recipe}"
        yield f"check {name}"
        yield f"convert {name} --out records/{name}"
        yield f"inspect records/{name}"
        yield f"run {name}.toml --name first"
        yield f"run {name}.toml --no-wait"
        yield f"run {name}.toml {AGAIN}"
        yield f"predict {work} {SAMPLES[name]}"
        yield f"evaluate {work} {name} --split test"
        yield f"inspect {work} --stats"
        yield f"runs {work}"
    yield f"predict tfmill-work/shapes/serving/2/assets.extra/model.tflite {SAMPLES['shapes']}"
    yield f"predict tfmill-work/shapes/serving/2/assets.extra/model-int8.tflite {SAMPLES['shapes']}"
    yield f"predict tfmill-work/pairs/serving/2/assets.extra/model.tflite {SAMPLES['pairs']}"
    yield "predict tfmill-work/shapes net.py"
    yield "run shapes.toml --workdir history"
    yield f"run shapes.toml --workdir history {AGAIN}"
    yield "rollback history"
    yield f"run shapes.toml --workdir history {AGAIN} --name abandoned"
    yield "run shapes.toml --workdir history --no-push"
    yield "run shapes.toml --workdir history --set gate.min.accuracy=1.01"
    yield "run shapes.toml --workdir history --set gate.min.recall.none=1"
    yield "runs history"
    yield "runs history 1 2"
    yield f"run spans {QUICK} --set train.model=linear --set data.settle_seconds=0"
    yield "check spans --set data.settle_seconds=0 --set health.stop_on=copies"
    yield "inspect history/serving/1 --diff history/serving/2"
    yield "inspect history --filter whiten"
    yield "inspect history --tensor whiten/kernel"
    yield "inspect records/shapes --pictures images --count 2"
    yield "run nowhere"
    yield "run shapes.toml --set train.epoch=1"
    yield "submit shapes.toml --runner kubeflow"
    for runner in ("vertex", "kubeflow"):
        yield f"compile {CLUSTER} --workdir file://{{home}}/root/{runner} --runner {runner} --out {runner}.json"
    yield f"schedule {CLUSTER} --runner kubernetes --cron @daily --out in-a-bucket.json"
    yield REFUSED_NOW
    yield "schedule shapes.toml --workdir scheduled --cron @daily"


def call(command):
    """In this process, which saves importing TFX each time."""
    arguments = [*command.format(home=Path.cwd()).split(), "--json"]
    start = Path("stdout").stat().st_size
    status = cli.main(arguments)
    return {"status": status, "json": json.loads(Path("stdout").read_bytes()[start:])}


def parameters(function):
    return [[p.name, p.kind.name, repr(p.default)] for p in inspect.signature(function).parameters.values()]


def flags(parser):
    return {
        name: [action.nargs, action.required, repr(action.default), sorted(action.choices or ())]
        for action in parser._actions
        for name in action.option_strings or [action.dest]
    }


def surface():
    from tfmill import components

    (commands,) = (action for action in cli.parser()._actions if isinstance(action, argparse._SubParsersAction))
    public = {name: getattr(tfmill, name) for name in tfmill.__all__}
    steps = {name: getattr(components, name) for name in components.__all__}
    recipe = tfmill.load_recipe("shapes", workdir="/work", settings={"data.path": "/data"})
    return {
        "functions": {name: parameters(one) for name, one in public.items() if inspect.isfunction(one)},
        "errors": {name: one.exit_status for name, one in public.items() if inspect.isclass(one)},
        "flags": {name: flags(parser) for name, parser in commands.choices.items()},
        "recipe": dataclasses.asdict(recipe),
        "components": {
            name: {
                "class": kind.get_class_type(),
                "executor": kind.EXECUTOR_SPEC.class_path,
                "inputs": {key: slot.type.TYPE_NAME for key, slot in kind.SPEC_CLASS.INPUTS.items()},
                "outputs": {key: slot.type.TYPE_NAME for key, slot in kind.SPEC_CLASS.OUTPUTS.items()},
            }
            for name, kind in steps.items()
        },
    }


if __name__ == "__main__":
    seen = {"package": tfmill.__file__, "commands": {command: call(command) for command in commands()}}
    usage = subprocess.run([sys.executable, "-P", "-m", "tfmill", "run", "--nonsense"], capture_output=True)
    Path("seen.json").write_text(json.dumps(seen | {"surface": surface(), "usage error": usage.returncode}))
