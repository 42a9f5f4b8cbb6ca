# The image for Vertex AI, Kubeflow, CronJobs and Dataflow's workers. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t IMAGE .
#   docker build -f deploy/Dockerfile -t IMAGE --build-arg DEVICE=gpu .
FROM apache/beam_python3.11_sdk:2.73.0 AS beam

FROM python:3.11.13-slim-bookworm
ARG DEVICE=cpu
COPY --from=beam /opt/apache/beam /opt/apache/beam
COPY . /source
RUN /source/deploy/install /opt/tfmill "$DEVICE" \
    && useradd --uid 65532 --create-home tfmill \
    && install -d -o 65532 /tmp/staged
ENV PATH=/opt/tfmill/bin:$PATH \
    RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
USER 65532:65532
WORKDIR /home/tfmill
# Dataflow needs Beam's starter as the entry point. Pipelines and CronJobs name their own command.
ENTRYPOINT ["/opt/apache/beam/boot"]
