"""Plays a cluster's part: runs each task's own container command as a process."""

import graphlib
import json
import uuid
from pathlib import Path

from tests.processes import call

RECIPE = """
name = "parts"
data.path = "gs://bucket/parts"
train.model = "net.py:build"
[cloud]
image = "example.invalid/tfmill:1"
pipeline_root = "gs://bucket/root"
project = "my-project"
region = "europe-west4"
service_account = "runner@my-project.iam.gserviceaccount.com"
network = "projects/12/global/networks/inner"
memory_gb = 24
"""


def flags(**settings):
    """The --set arguments for settings whose dots are written as __."""
    return [part for key, value in settings.items() for part in ("--set", f"{key.replace('__', '.')}={value}")]


def documents(file):
    return [json.loads(text) for text in Path(file).read_text().split("\n---\n")]


def in_order(spec):
    """Yields each task's name, definition, component and command, and a new path for its outputs."""
    tasks = spec["root"]["dag"]["tasks"]
    for name in graphlib.TopologicalSorter(
        {name: task.get("dependentTasks", []) for name, task in tasks.items()}
    ).static_order():
        component = spec["components"][tasks[name]["componentRef"]["name"]]
        container = spec["deploymentSpec"]["executors"][component["executorLabel"]]["container"]
        yield (
            name,
            tasks[name],
            component,
            container["command"] + container["args"],
            Path("tasks", uuid.uuid4().hex).resolve(),
        )


def play_vertex(spec, image, call=call):
    produced = {}
    for name, task, component, command, home in in_order(spec):
        links = {key: link["taskOutputArtifact"] for key, link in task["inputs"].get("artifacts", {}).items()}
        outputs = {
            key: {
                "artifacts": [{"name": f"artifacts/{name}-{key}", "type": kind["artifactType"], "uri": str(home / key)}]
            }
            for key, kind in component["outputDefinitions"]["artifacts"].items()
        }
        executor_input = {
            "inputs": {
                "parameterValues": {
                    key: value["runtimeValue"]["constant"] for key, value in task["inputs"]["parameters"].items()
                },
                "artifacts": {
                    key: produced[link["producerTask"], link["outputArtifactKey"]] for key, link in links.items()
                },
            },
            "outputs": {"artifacts": outputs, "outputFile": str(home / "output.json")},
        }
        call(*(json.dumps(executor_input) if part == "{{$}}" else part for part in command), **image)
        for key, result in json.loads((home / "output.json").read_text())["artifacts"].items():
            produced[name, key] = {"artifacts": [outputs[key]["artifacts"][0] | result["artifacts"][0]]}


def play_kubeflow(spec, image, call=call):
    states = {}
    for name, task, _, command, home in in_order(spec):
        link = task["inputs"]["parameters"]["state_in"]
        state = (
            link["runtimeValue"]["constant"]
            if "runtimeValue" in link
            else states[link["taskOutputParameter"]["producerTask"]]
        )
        placeholders = {
            "{{$.inputs.parameters['state_in']}}": state,
            "{{$.outputs.parameters['state_out'].output_file}}": home,
        }
        call(*(placeholders.get(part, part) for part in command), **image)
        states[name] = home.read_text()


def play_cron_job(job, image, call=call):
    (container,) = job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    call(*container["command"], **image)
