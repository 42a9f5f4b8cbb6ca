"""Starts a Beam worker from this installation, for environment_type=PROCESS. Beam's own starter is a Go program."""

import argparse
import os
import sys

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format


def main() -> None:
    parser = argparse.ArgumentParser()
    for flag in ("--id", "--provision_endpoint"):
        parser.add_argument(flag, required=True)
    for flag in ("--control_endpoint", "--logging_endpoint"):
        parser.add_argument(flag)
    arguments, _ = parser.parse_known_args()
    arguments.id = arguments.id.strip("'")  # Prism quotes it for a shell that it does not use
    with grpc.insecure_channel(arguments.provision_endpoint) as channel:
        service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
        request = beam_provision_api_pb2.GetProvisionInfoRequest()
        info = service.GetProvisionInfo(request, metadata=[("worker_id", arguments.id)]).info
    os.environ["WORKER_ID"] = arguments.id
    os.environ["PIPELINE_OPTIONS"] = json_format.MessageToJson(info.pipeline_options)
    for name in ("control", "logging"):
        if address := getattr(info, f"{name}_endpoint").url or getattr(arguments, f"{name}_endpoint"):
            os.environ[f"{name.upper()}_API_SERVICE_DESCRIPTOR"] = f'url: "{address}"'
    sdk_worker_main.main(sys.argv[:1])


if __name__ == "__main__":
    main()
