"""Starts a Beam worker from this installation, for environment_type=PROCESS. Beam's own starter is a Go program."""

import argparse
import os
import sys
from typing import Any

import grpc
from apache_beam.portability.api import beam_provision_api_pb2, beam_provision_api_pb2_grpc
from apache_beam.runners.worker import sdk_worker_main
from google.protobuf import json_format


def main() -> None:
    """Asks the runner for the worker's settings, and hands them to Beam in the variables that its starter sets."""
    arguments = _parse_arguments()
    worker_id = arguments.id.strip("'")  # Prism quotes it for a shell that it does not use
    info = _provision_info(arguments.provision_endpoint, worker_id)
    os.environ["WORKER_ID"] = worker_id
    os.environ["PIPELINE_OPTIONS"] = json_format.MessageToJson(info.pipeline_options)
    addresses = {
        "CONTROL_API_SERVICE_DESCRIPTOR": info.control_endpoint.url or arguments.control_endpoint,
        "LOGGING_API_SERVICE_DESCRIPTOR": info.logging_endpoint.url or arguments.logging_endpoint,
    }
    for variable, address in addresses.items():
        if address:
            os.environ[variable] = f'url: "{address}"'
    sdk_worker_main.main(sys.argv[:1])


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser()
    parser.add_argument("--id", required=True)
    parser.add_argument("--provision_endpoint", required=True)
    parser.add_argument("--control_endpoint")
    parser.add_argument("--logging_endpoint")
    arguments, _ = parser.parse_known_args()
    return arguments


def _provision_info(endpoint: str, worker_id: str) -> Any:
    with grpc.insecure_channel(endpoint) as channel:
        service = beam_provision_api_pb2_grpc.ProvisionServiceStub(channel)
        request = beam_provision_api_pb2.GetProvisionInfoRequest()
        return service.GetProvisionInfo(request, metadata=[("worker_id", worker_id)]).info


if __name__ == "__main__":
    main()
