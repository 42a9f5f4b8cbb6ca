"""A Kubernetes CronJob that runs the whole pipeline in one pod."""

import base64
import json
import shutil
import subprocess
from typing import Any

from tfmill.base import InputError, TfmillError
from tfmill.config import secrecy, shipping
from tfmill.config.recipe import Recipe
from tfmill.pipelines.runners import managed, places, variables
from tfmill.pipelines.schedulers import When

_USER = 65532  # the image's


def manifest(recipe: Recipe, when: When) -> dict[str, Any]:
    recipe = managed.prepared(recipe, ("kubernetes",))
    cloud = recipe.cloud
    accelerators = {cloud.accelerator: str(cloud.accelerator_count)} if cloud.accelerator else {}
    limits = {"memory": f"{cloud.memory_gb:g}G", **accelerators}
    packed = base64.b64encode(shipping.pack(recipe).encode()).decode()
    managed.check_fits(packed)
    container: dict[str, Any] = {
        "name": "tfmill",
        "image": cloud.image,
        "command": ["python", "-m", "tfmill.pipelines.tick", packed],
        "resources": {"requests": {"cpu": f"{cloud.cpu:g}"}, "limits": limits},
    }
    env: list[dict[str, Any]] = [{"name": name, "value": value} for name, value in variables.plain(cloud).items()]
    for one in variables.from_secrets(recipe):
        env.append({"name": one.variable, "valueFrom": {"secretKeyRef": {"name": one.secret, "key": one.key}}})
    if env:
        container["env"] = env
    # A fresh volume belongs to root. Without the policy, each run would first go through all of its files.
    security = {"runAsNonRoot": True, "fsGroup": _USER, "fsGroupChangePolicy": "OnRootMismatch"}
    pod = {"restartPolicy": "Never", "securityContext": security, "containers": [container]}
    if cloud.service_account:
        pod["serviceAccountName"] = cloud.service_account
    if cloud.volume:
        pod["volumes"] = [{"name": "work", "persistentVolumeClaim": {"claimName": cloud.volume}}]
        pod["containers"] = [container | {"volumeMounts": [{"name": "work", "mountPath": places.MOUNT}]}]
    return {
        "apiVersion": "batch/v1",
        "kind": "CronJob",
        "metadata": {"name": f"tfmill-{recipe.name}"} | ({"namespace": cloud.namespace} if cloud.namespace else {}),
        "spec": {
            "schedule": when.cron,
            "timeZone": when.zone or "Etc/UTC",
            "concurrencyPolicy": "Forbid",
            "jobTemplate": {"spec": {"backoffLimit": 0, "template": {"spec": pod}}},
        },
    }


def apply(recipe: Recipe, when: When | None) -> bool:
    managed.check_name(recipe.name)
    cron_job = json.dumps(manifest(recipe, when)) if when else ""
    if not shutil.which("kubectl"):
        advice = "Or write the manifest with --out FILE, and apply it yourself."
        raise InputError(f"This needs kubectl on the PATH. {advice}")

    def kubectl(*arguments: str, content: str = "") -> str:
        namespace = [f"--namespace={recipe.cloud.namespace}"] * bool(recipe.cloud.namespace)
        result = subprocess.run(["kubectl", *namespace, *arguments], input=content, capture_output=True, text=True)
        if result.returncode:
            raise TfmillError(f"kubectl {arguments[0]} failed: {result.stderr.strip()}")
        return result.stdout

    target = ("cronjob", f"tfmill-{recipe.name}", "--ignore-not-found", "--output=name")
    existed = bool(kubectl("get", *target).strip())
    if not when:
        kubectl("delete", *target)
        return existed
    if (secret := _secret(recipe))["data"]:
        # On the server's side, the Secret keeps its other keys, and no annotation gets a copy of the values.
        kubectl("apply", "--server-side", "--force-conflicts", "--filename=-", content=json.dumps(secret))
    kubectl("apply", "--filename=-", content=cron_job)
    return existed


def _secret(recipe: Recipe) -> dict[str, Any]:
    """With the values that the recipe itself holds. One that it only names is left to the cluster."""
    given = {hidden.variable: secrecy.revealed(hidden) for hidden in recipe.secrets() if hidden.was_given}
    data = {key: base64.b64encode(value.encode()).decode() for key, value in given.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": variables.secret_name(recipe)}, "data": data}
