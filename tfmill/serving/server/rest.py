"""The JSON bodies of TF Serving's REST API. Whatever is accepted here is accepted there, with the same meaning.

A request is in the row format, with a list of `instances`, or in the columnar format, with `inputs` by name. Its
response is in the same format, as `predictions` or as `outputs`.
"""

import base64
import json
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from numpy.typing import NDArray

from tfmill.io.savedmodel import feeds
from tfmill.io.savedmodel.feeds import Arrays, Outputs
from tfmill.serving.server import admission
from tfmill.serving.server.admission import Rejected

# TensorFlow's protobufs, which ship no types.
SignatureDef = Any
TensorInfo = Any

# The Python types that the JSON may hold, by the NumPy kind of the input.
_JSON_TYPES: dict[str, set[type]] = {"i": {int}, "u": {int}, "f": {int, float}, "b": {bool}}


class PredictRequest(NamedTuple):
    signature: str
    feed: Arrays
    is_row_format: bool


def parse_request(body: bytes, signatures: Mapping[str, SignatureDef]) -> PredictRequest:
    """Parses the body of a :predict request, and checks it against the model's signatures.

    Raises:
        Rejected: The body is malformed or does not fit its signature, or it or its response is over a limit.
    """
    request = _json_object(body)
    is_row_format = "instances" in request
    if is_row_format and "inputs" in request:
        raise Rejected("Not formatted correctly: give one of 'inputs' and 'instances', not both")
    if not is_row_format and "inputs" not in request:
        raise Rejected("Missing 'inputs' or 'instances' key")
    signature_name = _signature_name(request, signatures)
    signature = signatures[signature_name]
    specs = dict(signature.inputs)

    if is_row_format:
        columns = _rows_to_columns(request["instances"], specs)
    else:
        columns = _by_input_name(request["inputs"], specs)
    feed = {name: _to_array(name, values, specs[name]) for name, values in columns.items()}
    if len({len(array) for array in feed.values()}) > 1:
        raise Rejected(f"The inputs {' and '.join(sorted(feed))} differ in their batch size.")
    bytes_per_instance = sum(_min_json_bytes(output) for output in signature.outputs.values())
    admission.check_response(number_bytes=feeds.rows(feed) * bytes_per_instance)
    return PredictRequest(signature_name, feed, is_row_format)


def predict_response(outputs: Outputs, is_row_format: bool) -> dict[str, Any]:
    """The body of the response to :predict. A signature's only output is given without its name.

    Raises:
        Rejected: It would be too large.
    """
    strings = {name: values for name, values in outputs.items() if values.dtype == object}
    number_bytes = sum(values.size * _bytes_per_number(values.dtype.kind == "f") for values in outputs.values())
    base64_bytes = feeds.size(strings) * 4 // 3
    admission.check_response(number_bytes, base64_bytes)

    columns = {name: _to_json(name, values) for name, values in outputs.items()}
    key = "predictions" if is_row_format else "outputs"
    if len(columns) == 1:
        (only_column,) = columns.values()
        return {key: only_column}
    if not is_row_format:
        return {key: columns}
    rows = zip(*columns.values(), strict=True)
    return {key: [dict(zip(columns, row, strict=True)) for row in rows]}


def status_response(version: int) -> dict[str, Any]:
    """The body of the response to GET /v1/models/NAME."""
    status = {"error_code": "OK", "error_message": ""}
    return {"model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": status}]}


def metadata_response(model_name: str, version: int, signatures: Mapping[str, SignatureDef]) -> dict[str, Any]:
    """The body of the response to GET /v1/models/NAME/metadata."""
    signature_defs = {
        name: json_format.MessageToDict(
            signature, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
        )
        for name, signature in sorted(signatures.items())
    }
    return {
        "model_spec": {"name": model_name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": signature_defs}},
    }


def b64(content: bytes) -> dict[str, str]:
    """Bytes as this API holds them in JSON."""
    return {"b64": base64.b64encode(content).decode()}


def _json_object(body: bytes) -> dict[str, Any]:
    if body.count(b"[") + body.count(b"{") > admission.MAX_JSON_CONTAINERS:
        problem = f"The JSON may hold at most {admission.MAX_JSON_CONTAINERS:,} lists."
        raise Rejected(f"{problem} Send a large image as a file.", 413)
    try:
        parsed = json.loads(body.decode())
    except (ValueError, RecursionError) as error:
        raise Rejected(f"JSON Parse error: {error}. To send a file as it is, use curl -F file=@FILE.") from error
    if not isinstance(parsed, dict):
        raise Rejected("The body must be a JSON object.")
    return parsed


def _signature_name(request: Mapping[str, Any], signatures: Mapping[str, SignatureDef]) -> str:
    name = request.get("signature_name", "")
    if not isinstance(name, str):
        raise Rejected("'signature_name' key must be a string value.")
    name = name or "serving_default"
    # Looked up in a list, as a protobuf map raises an error for a key that is not valid Unicode.
    if name not in list(signatures) or name.startswith("__"):
        raise Rejected(f'Serving signature name: "{name[:100]}" not found in signature def')
    return name


def _rows_to_columns(instances: object, specs: Mapping[str, TensorInfo]) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise Rejected("Expecting 'instances' to be a list/array, with at least one value")
    admission.check_instances(len(instances))
    if len({_has_input_names(instance) for instance in instances}) > 1:
        raise Rejected("Either all 'instances' are objects of named inputs, or none is.")
    rows = [_by_input_name(instance, specs) for instance in instances]
    return {name: [row[name] for row in rows] for name in specs}


def _by_input_name(value: Any, specs: Mapping[str, TensorInfo]) -> dict[str, Any]:
    """A signature's only input may be given without its name."""
    if not _has_input_names(value):
        if len(specs) > 1:
            raise Rejected(f"This signature has several inputs, so name them: {', '.join(sorted(specs))}")
        return dict.fromkeys(specs, value)
    missing = specs.keys() - value.keys()
    if missing:
        raise Rejected(f"Missing named input: {min(missing)}")
    unknown = value.keys() - specs.keys()
    if unknown:
        raise Rejected(f"This signature does not have named input: {min(unknown)[:100]}")
    return dict(value)


def _has_input_names(value: object) -> bool:
    return isinstance(value, dict) and not _is_b64(value)


def _is_b64(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def _to_array(name: str, values: object, spec: TensorInfo) -> NDArray[Any]:
    admission.check_instances(len(values) if isinstance(values, list) else 1)
    dtype = tf.as_dtype(spec.dtype)
    rank = len(spec.tensor_shape.dim)
    objects = np.array(values, object)  # as objects, so that NumPy converts no value before its type is checked
    value_types = set(map(type, objects.ravel()))
    if list in value_types:
        raise Rejected(f"The lists of {name} differ in their lengths.")
    if objects.ndim != rank or not objects.size:
        shape = list(objects.shape)
        raise Rejected(f"{name} must have {rank} dimensions, the batch first and none empty, not {shape}.")
    if dtype == tf.string:
        return np.array([_to_bytes(value) for value in objects.ravel()], object).reshape(objects.shape)
    if not value_types <= _JSON_TYPES[np.dtype(dtype.as_numpy_dtype).kind]:
        raise Rejected(f"A value of {name} is not of expected type: {dtype.name}")
    if not dtype.is_bool and not dtype.min <= objects.min() <= objects.max() <= dtype.max:
        raise Rejected(f"A value of {name} is outside the range of {dtype.name}.")
    return objects.astype(dtype.as_numpy_dtype)


def _to_bytes(value: Any) -> bytes:
    if isinstance(value, str):
        return value.encode(errors="replace")
    if not _is_b64(value):
        raise Rejected('A value is not of expected type: string. Give a file as {"b64": "..."}.')
    # As in Abseil's decoder, which TF Serving uses, white space is skipped and the padding may be missing.
    characters = "".join(value["b64"].split())
    padding = "=" * (-len(characters) % 4)
    try:
        return base64.b64decode(characters + padding, validate=True)
    except ValueError as error:
        raise Rejected("Unable to base64 decode") from error


def _to_json(name: str, values: NDArray[Any]) -> Any:
    """As in TF Serving, a string output is binary if its name ends in _bytes, and otherwise text."""
    if values.dtype != object:
        return values.tolist()
    encode = b64 if name.endswith("_bytes") else bytes.decode
    return np.frompyfunc(encode, 1, 1)(values).tolist()


def _min_json_bytes(output: TensorInfo) -> int:
    """The size of an output for one instance, as far as the signature tells before the model has run."""
    value_count: int = math.prod(max(1, dim.size) for dim in output.tensor_shape.dim[1:])
    return value_count * _bytes_per_number(tf.as_dtype(output.dtype).is_floating)


def _bytes_per_number(is_float: bool) -> int:
    return admission.FLOAT_BYTES if is_float else admission.INTEGER_BYTES
