"""A Kubernetes CronJob that runs the whole pipeline in one pod."""

import base64
import functools
import json
import shutil
import subprocess
from typing import Any

from tfmill.base import InputError, TfmillError
from tfmill.config import secrecy, shipping
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import environment, locations, managed
from tfmill.pipelines.schedulers.cron import CronSchedule

_IMAGE_GROUP_ID = 65532  # of the user in deploy/Dockerfile
_VOLUME_NAME = "work"


def manifest(recipe: Recipe, schedule: CronSchedule) -> dict[str, Any]:
    """Returns the CronJob.

    Raises:
        InputError: If the recipe would fail in the cluster.
    """
    recipe = managed.prepared(recipe, ("kubernetes",))
    metadata = {"name": environment.resource_name(recipe)}
    if recipe.cloud.namespace:
        metadata["namespace"] = recipe.cloud.namespace
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": metadata,
        "spec": {
            "schedule": schedule.cron,
            "timeZone": schedule.zone or "Etc/UTC",
            "concurrencyPolicy": "Forbid",
            "jobTemplate": {"spec": {"backoffLimit": 0, "template": {"spec": _pod(recipe)}}},
        },
    }


def _pod(recipe: Recipe) -> dict[str, Any]:
    cloud = recipe.cloud
    # A fresh volume belongs to root. Without the policy, each run would first go through all of its files.
    security = {"runAsNonRoot": True, "fsGroup": _IMAGE_GROUP_ID, "fsGroupChangePolicy": "OnRootMismatch"}
    pod: dict[str, Any] = {"restartPolicy": "Never", "securityContext": security, "containers": [_container(recipe)]}
    if cloud.service_account:
        pod["serviceAccountName"] = cloud.service_account
    if cloud.volume:
        pod["volumes"] = [{"name": _VOLUME_NAME, "persistentVolumeClaim": {"claimName": cloud.volume}}]
    return pod


def _container(recipe: Recipe) -> dict[str, Any]:
    cloud = recipe.cloud
    encoded_recipe = _base64(shipping.pack(recipe))
    managed.check_argument_size(encoded_recipe)
    limits = {"memory": f"{cloud.memory_gb:g}G"}
    if cloud.accelerator:
        limits[cloud.accelerator] = str(cloud.accelerator_count)
    container: dict[str, Any] = {
        "name": "tfmill",
        "image": cloud.image,
        "command": ["python", "-m", "tfmill.pipelines.tick", encoded_recipe],
        "resources": {"requests": {"cpu": f"{cloud.cpu:g}"}, "limits": limits},
    }
    env: list[dict[str, Any]] = []
    for name, value in environment.plain_variables(cloud).items():
        env.append({"name": name, "value": value})
    for reference in environment.secret_references(recipe):
        source = {"secretKeyRef": {"name": reference.secret, "key": reference.key}}
        env.append({"name": reference.variable, "valueFrom": source})
    if env:
        container["env"] = env
    if cloud.volume:
        container["volumeMounts"] = [{"name": _VOLUME_NAME, "mountPath": locations.MOUNT}]
    return container


def apply(recipe: Recipe, schedule: CronSchedule | None) -> bool:
    """Applies or deletes the recipe's CronJob with kubectl, and returns whether it had one."""
    managed.check_name(recipe.name)
    cron_job = manifest(recipe, schedule) if schedule else None
    if not shutil.which("kubectl"):
        advice = "Or write the manifest with --out FILE, and apply it yourself."
        raise InputError(f"This needs kubectl on the PATH. {advice}")
    kubectl = functools.partial(_kubectl, recipe.cloud.namespace)
    target = ("cronjob", environment.resource_name(recipe), "--ignore-not-found", "--output=name")
    existed = bool(kubectl("get", *target).strip())
    if not cron_job:
        kubectl("delete", *target)
        return existed
    secret = _secret(recipe)
    if secret["data"]:
        # On the server's side, the Secret keeps its other keys, and no annotation gets a copy of the values.
        kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", stdin=json.dumps(secret))
    kubectl("apply", "--filename=-", stdin=json.dumps(cron_job))
    return existed


def _kubectl(namespace: str | None, verb: str, *arguments: str, stdin: str = "") -> str:
    options = [f"--namespace={namespace}"] if namespace else []
    result = subprocess.run(["kubectl", *options, verb, *arguments], input=stdin, capture_output=True, text=True)
    if result.returncode:
        raise TfmillError(f"kubectl {verb} failed: {result.stderr.strip()}")
    return result.stdout


def _secret(recipe: Recipe) -> dict[str, Any]:
    """A Secret with the values that the recipe itself holds. One that it only names is left to the cluster."""
    data = {secret.variable: _base64(secrecy.reveal(secret)) for secret in recipe.secrets() if secret.was_given}
    metadata = {"name": environment.resource_name(recipe)}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data}


def _base64(text: str) -> str:
    return base64.b64encode(text.encode()).decode()
