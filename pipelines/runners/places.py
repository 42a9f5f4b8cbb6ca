"""Where a cluster's run keeps its files, and whether its pods can reach them."""

import dataclasses

from tfmill.base import InputError, events
from tfmill.config.recipe import Recipe
from tfmill.config.settings import Cloud, Infer
from tfmill.io import files
from tfmill.pipelines import recipe_files

MOUNT = "/work"  # of cloud.volume
_ROOTS = {
    "vertex": ("gs://",),
    "kubeflow": ("gs://", "s3://", "minio://"),
    "kubernetes": ("gs://", "s3://", "file://"),  # only the work folder's parent
}
_SHARED = ("gs://", "s3://", "file://")
_ENDPOINT = "AWS_ENDPOINT_URL"
# Where Kubeflow's launcher looks for the store behind minio://, and for its keys.
_MINIO, MINIO_SECRET = "http://minio-service.kubeflow:9000", "mlpipeline-minio-artifact"


def settled(recipe: Recipe) -> Recipe:
    """With the work folder chosen, and both it and the data named as a pod finds them."""
    cloud, root = recipe.cloud, _root(recipe.cloud)
    if cloud.runner == "vertex" and (cloud.volume or cloud.env or cloud.secret):
        raise InputError("Vertex AI takes no cloud.volume, cloud.env or cloud.secret. They are for Kubernetes.")
    is_named = files.is_remote(recipe.workdir) or files.path(recipe.workdir).parent != files.path(recipe_files.WORK)
    workdir, data = _mounted(recipe.workdir, cloud) if is_named else "", _mounted(recipe.data.path, cloud)
    if not files.is_remote(workdir):
        if not (root or cloud.volume):
            raise InputError("A CronJob needs a bucket as --workdir or --pipeline-root, or else cloud.volume.")
        workdir = f"{root or f'file://{MOUNT}'}/{recipe.name}"
        if is_named:
            events.listener().warn(f"A cluster cannot reach {recipe.workdir}, so its work folder is {workdir}.")
    paths = [workdir, data, _mounted(recipe.infer.path or "", cloud), _mounted(recipe.infer.out or "", cloud)]
    if cloud.runner == "kubeflow" and any(path.startswith("minio://") for path in paths):
        cloud = _with_minio(cloud, *paths)
        paths = [path.replace("minio://", "s3://", path.startswith("minio://")) for path in paths]
    workdir, data, unlabelled, answers = paths
    fetched = ("https://", "http://", "builtin:")
    for what, path, more in (
        ("The work folder", workdir, ()),
        ("The data", data, fetched),
        ("infer.path", unlabelled, ()),
        ("infer.out", answers, ()),
    ):
        if path and not path.startswith((*_SHARED, *more)):
            on_volume = "" if cloud.runner == "vertex" else f", or one below {MOUNT} with cloud.volume"
            problem = f"{what}, {path}, is not where a cluster can reach it."
            raise InputError(f"{problem} Give a gs:// or s3:// path{on_volume}.")
    _check_lasting(workdir, cloud)
    if cloud.runner == "vertex" and any(path.startswith("s3://") for path in paths):
        events.listener().warn("Vertex AI gives its steps no keys for s3://, so the image must find them by itself.")
    recipe = dataclasses.replace(
        recipe, data=dataclasses.replace(recipe.data, path=data), infer=Infer(unlabelled or None, answers or None)
    )
    return dataclasses.replace(recipe, workdir=workdir, cloud=cloud)


def _root(cloud: Cloud) -> str:
    root, schemes = (cloud.pipeline_root or "").rstrip("/"), _ROOTS[str(cloud.runner)]
    if not root and cloud.runner != "kubernetes":
        raise InputError("A cluster needs --pipeline-root, or cloud.pipeline_root in the recipe.")
    if root and not root.startswith(schemes):
        advice = f"To keep the files on a volume, also set cloud.volume and --workdir {MOUNT}/NAME."
        problem = f"The pipeline's root is {root}, and {cloud.runner} takes only {', '.join(schemes)} there."
        raise InputError(f"{problem} Give --pipeline-root a bucket.", *[advice] * (cloud.runner == "kubeflow"))
    return root


def _mounted(path: str, cloud: Cloud) -> str:
    return f"file://{path}" if cloud.volume and f"{path}/".startswith(f"{MOUNT}/") else path


def _with_minio(cloud: Cloud, *paths: str) -> Cloud:
    if _ENDPOINT not in cloud.env and any(path.startswith("s3://") for path in paths):
        problem = "A step reaches only one S3 server, and the data and the work folder name two: s3:// and minio://."
        raise InputError(problem, "Put both on one. --workdir chooses the work folder.")
    return dataclasses.replace(cloud, env={_ENDPOINT: _MINIO, **cloud.env}, secret=cloud.secret or MINIO_SECRET)


def _check_lasting(workdir: str, cloud: Cloud) -> None:
    if not workdir.startswith("file://") or (cloud.volume and f"{workdir}/".startswith(f"file://{MOUNT}/")):
        return
    if cloud.runner == "kubernetes":
        problem = f"The work folder, {workdir}, would vanish with each run's pod, and the model with it."
        raise InputError(problem, f"Give a bucket; or set cloud.volume, and give a folder below {MOUNT}.")
    events.listener().warn(f"tfmill mounts nothing at {workdir}. Unless the platform does, each step starts empty.")
