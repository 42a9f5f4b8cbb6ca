# The image for Vertex AI, Kubeflow and CronJobs. Build it from the repository's root:
#   docker build -f deploy/Dockerfile -t IMAGE .
# Add --build-arg DEVICE=gpu for GPUs, --target tpu for TPUs, or --target dataflow for Dataflow's workers.
# BASE may be any image with python3.11, its venv module and useradd.
ARG BASE=python:3.11.13-slim-bookworm
ARG BEAM=apache/beam_python3.11_sdk:2.73.0

FROM ${BASE} AS installed
ARG DEVICE=cpu
COPY . /source
RUN /source/deploy/install /opt/tfmill "$DEVICE" \
    && groupadd --gid 65532 tfmill \
    && useradd --uid 65532 --gid 65532 --create-home tfmill
# Vertex AI and GKE mount NVIDIA's driver below /usr/local/nvidia, and leave it to the image to look there.
ENV PATH=/opt/tfmill/bin:$PATH:/usr/local/nvidia/bin \
    LD_LIBRARY_PATH=/usr/local/nvidia/lib64:/usr/local/nvidia/lib \
    NVIDIA_DRIVER_CAPABILITIES=compute,utility \
    HOME=/home/tfmill
WORKDIR /home/tfmill

FROM ${BEAM} AS beam

# Dataflow needs Beam's starter as the entry point, and that writes below a folder which root owns.
FROM installed AS dataflow
COPY --from=beam /opt/apache/beam /opt/apache/beam
ENV RUN_PYTHON_SDK_IN_DEFAULT_ENVIRONMENT=1
ENTRYPOINT ["/opt/apache/beam/boot"]

FROM installed AS tpu
ENV TFMILL_TPU_PACKAGES=/opt/tfmill-tpu
RUN pip install --quiet --no-cache-dir --no-deps --target "$TFMILL_TPU_PACKAGES" -r /source/requirements-tpu.txt
USER 65532:65532
CMD ["tfmill", "--help"]

FROM installed
USER 65532:65532
CMD ["tfmill", "--help"]
