"""Where a cluster's run keeps its files, and whether its pods can reach them."""

import dataclasses
import re
from typing import NamedTuple

from tfmill.base import InputError, events
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Cloud, Infer
from tfmill.io import files
from tfmill.pipelines import recipe_files

MOUNT = "/work"  # of cloud.volume
# Where Kubeflow's launcher looks for the store behind minio://, and for its keys.
_MINIO_ENDPOINT = "http://minio-service.kubeflow:9000"
MINIO_SECRET = "mlpipeline-minio-artifact"

_ENDPOINT_VARIABLE = "AWS_ENDPOINT_URL"
_ROOT_SCHEMES = {
    "vertex": ("gs://",),
    "kubeflow": ("gs://", "s3://", "minio://"),
    "kubernetes": ("gs://", "s3://", "file://"),  # only the work folder's parent
}
_STORAGE_SCHEMES = ("gs://", "s3://", "file://")
_DOWNLOAD_SCHEMES = ("https://", "http://", "builtin:")


class _Paths(NamedTuple):
    """All that a run reads and writes. One that the recipe does not set is empty."""

    workdir: str
    data: str
    infer_path: str
    infer_out: str

    def any_has(self, scheme: str) -> bool:
        return any(path.startswith(scheme) for path in self)


def resolve(recipe: Recipe) -> Recipe:
    """Returns the recipe with its work folder chosen, and its paths written as a pod finds them.

    Raises:
        InputError: If a pod cannot reach one of them, or the work folder would not outlast the pod.
    """
    cloud = recipe.cloud
    root = _pipeline_root(cloud)
    if cloud.runner == "vertex" and (cloud.volume or cloud.env or cloud.secret):
        raise InputError("Vertex AI takes no cloud.volume, cloud.env or cloud.secret. They are for Kubernetes.")
    paths = _Paths(
        workdir=_choose_workdir(recipe, root),
        data=_as_url_if_on_volume(recipe.data.path, cloud),
        infer_path=_as_url_if_on_volume(recipe.infer.path or "", cloud),
        infer_out=_as_url_if_on_volume(recipe.infer.out or "", cloud),
    )
    if cloud.runner == "kubeflow" and paths.any_has("minio://"):
        cloud = _with_minio(cloud, paths)
        paths = _Paths(*(re.sub("^minio://", "s3://", path) for path in paths))

    _check_reachable("The work folder", paths.workdir, _STORAGE_SCHEMES, cloud)
    _check_reachable("The data", paths.data, _STORAGE_SCHEMES + _DOWNLOAD_SCHEMES, cloud)
    _check_reachable("infer.path", paths.infer_path, _STORAGE_SCHEMES, cloud)
    _check_reachable("infer.out", paths.infer_out, _STORAGE_SCHEMES, cloud)
    _check_persistent(paths.workdir, cloud)
    if cloud.runner == "vertex" and paths.any_has("s3://"):
        events.listener().warn("Vertex AI gives its steps no keys for s3://, so the image must find them by itself.")
    return dataclasses.replace(
        recipe,
        workdir=paths.workdir,
        data=dataclasses.replace(recipe.data, path=paths.data),
        infer=Infer(paths.infer_path or None, paths.infer_out or None),
        cloud=cloud,
    )


def _pipeline_root(cloud: Cloud) -> str:
    root = (cloud.pipeline_root or "").rstrip("/")
    schemes = _ROOT_SCHEMES[str(cloud.runner)]
    if not root and cloud.runner != "kubernetes":
        raise InputError("A cluster needs --pipeline-root, or cloud.pipeline_root in the recipe.")
    if root and not root.startswith(schemes):
        problem = f"The pipeline's root is {root}, and {cloud.runner} takes only {', '.join(schemes)} there."
        lines = [f"{problem} Give --pipeline-root a bucket."]
        if cloud.runner == "kubeflow":
            lines.append(f"To keep the files on a volume, also set cloud.volume and --workdir {MOUNT}/NAME.")
        raise InputError(*lines)
    return root


def _choose_workdir(recipe: Recipe, root: str) -> str:
    """The user's work folder if a pod can reach it, and else one below the pipeline's root or on the volume."""
    is_local = not files.is_remote(recipe.workdir)
    is_default = is_local and files.path(recipe.workdir).parent == files.path(recipe_files.WORKDIR_PARENT)
    users_workdir = _as_url_if_on_volume(recipe.workdir, recipe.cloud)
    if not is_default and files.is_remote(users_workdir):
        return users_workdir
    if not (root or recipe.cloud.volume):
        raise InputError("A CronJob needs a bucket as --workdir or --pipeline-root, or else cloud.volume.")
    parent = root or f"file://{MOUNT}"
    workdir = f"{parent}/{recipe.name}"
    if not is_default:
        events.listener().warn(f"A cluster cannot reach {recipe.workdir}, so its work folder is {workdir}.")
    return workdir


def _is_on_volume(path: str, cloud: Cloud) -> bool:
    return bool(cloud.volume) and f"{path}/".startswith(f"{MOUNT}/")


def _as_url_if_on_volume(path: str, cloud: Cloud) -> str:
    return f"file://{path}" if _is_on_volume(path, cloud) else path


def _with_minio(cloud: Cloud, paths: _Paths) -> Cloud:
    if _ENDPOINT_VARIABLE not in cloud.env and paths.any_has("s3://"):
        problem = "A step reaches only one S3 server, and the data and the work folder name two: s3:// and minio://."
        raise InputError(problem, "Put both on one. --workdir chooses the work folder.")
    env = {_ENDPOINT_VARIABLE: _MINIO_ENDPOINT, **cloud.env}
    return dataclasses.replace(cloud, env=env, secret=cloud.secret or MINIO_SECRET)


def _check_reachable(title: str, path: str, schemes: tuple[str, ...], cloud: Cloud) -> None:
    if path and not path.startswith(schemes):
        or_on_volume = "" if cloud.runner == "vertex" else f", or one below {MOUNT} with cloud.volume"
        problem = f"{title}, {path}, is not where a cluster can reach it."
        raise InputError(f"{problem} Give a gs:// or s3:// path{or_on_volume}.")


def _check_persistent(workdir: str, cloud: Cloud) -> None:
    if not workdir.startswith("file://") or _is_on_volume(workdir.removeprefix("file://"), cloud):
        return
    if cloud.runner == "kubernetes":
        problem = f"The work folder, {workdir}, would vanish with each run's pod, and the model with it."
        raise InputError(problem, f"Give a bucket; or set cloud.volume, and give a folder below {MOUNT}.")
    events.listener().warn(f"tfmill mounts nothing at {workdir}. Unless the platform does, each step starts empty.")
