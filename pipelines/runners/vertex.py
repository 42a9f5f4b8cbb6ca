"""Vertex AI Pipelines, through TFX's own compiler."""

from typing import Any

from kfp.pipeline_spec import pipeline_spec_pb2
from tfx.orchestration import pipeline
from tfx.orchestration.kubeflow.v2 import kubeflow_v2_dag_runner

from tfmill.cloud import vertex_api
from tfmill.config.recipe import Recipe
from tfmill.pipelines import dag

_Resources = pipeline_spec_pb2.PipelineDeploymentConfig.PipelineContainerSpec.ResourceSpec


def tfx_pipeline(recipe: Recipe) -> pipeline.Pipeline:
    """Builds the TFX pipeline, with each node's resources."""
    cloud = recipe.cloud
    nodes = dag.nodes(recipe, with_user_code=True)
    trains_in_node = recipe.train.workers == 1  # several workers run as a custom job, which gets the accelerators
    for node in nodes:
        resources = _Resources(cpu_limit=cloud.cpu, memory_limit=cloud.memory_gb)
        if node.id in dag.TRAINING_STEPS and cloud.accelerator and trains_in_node:
            resources.accelerator.type = cloud.accelerator
            resources.accelerator.count = cloud.accelerator_count
        node.with_platform_config(resources)
    # The platform's cache goes by a step's parameters, which stay the same when the data changes.
    return pipeline.Pipeline(recipe.name, cloud.pipeline_root, components=nodes, enable_cache=False)


def tfx_runner(recipe: Recipe) -> kubeflow_v2_dag_runner.KubeflowV2DagRunner:
    """TFX's "runner" for Vertex AI, which only compiles."""
    config = kubeflow_v2_dag_runner.KubeflowV2DagRunnerConfig(
        default_image=recipe.cloud.image, use_pipeline_spec_2_1=True
    )
    return kubeflow_v2_dag_runner.KubeflowV2DagRunner(config)


def compile(recipe: Recipe) -> list[dict[str, Any]]:
    """Returns the PipelineSpec, as the only document."""
    spec: dict[str, Any] = tfx_runner(recipe).run(tfx_pipeline(recipe), write_out=False)["pipelineSpec"]
    return [spec | {"defaultPipelineRoot": recipe.cloud.pipeline_root}]


def pipeline_job(recipe: Recipe) -> dict[str, Any]:
    """Returns the PipelineJob that a run and a schedule share."""
    return {
        "display_name": recipe.name,
        "pipeline_spec": compile(recipe)[0],
        "runtime_config": {"gcs_output_directory": recipe.cloud.pipeline_root},
        "service_account": recipe.cloud.service_account,
        "network": recipe.cloud.network,
    }


def submit(recipe: Recipe) -> str:
    """Starts one run, and returns its job's resource name."""
    parent = vertex_api.parent(recipe.cloud)
    with vertex_api.client("Pipeline", recipe.cloud) as pipelines:
        job = pipelines.create_pipeline_job(parent=parent, pipeline_job=pipeline_job(recipe), timeout=120)
        return str(job.name)
