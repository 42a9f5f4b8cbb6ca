# TF Serving on a work folder's serving/. It picks up each new version within seconds.
#   SERVING=$PWD/tfmill-work/photos/serving docker compose -f deploy/serving/compose.yaml up
services:
  serving:
    image: tensorflow/serving:2.19.1
    command: ["--file_system_poll_wait_seconds=5"]
    environment:
      MODEL_NAME: model
    ports: ["127.0.0.1:8500:8500", "127.0.0.1:8501:8501"]
    user: "65532:65532"
    restart: unless-stopped
    volumes:
      - type: bind
        source: ${SERVING:?set SERVING to a work folder's serving folder}
        target: /models/model
        read_only: true
