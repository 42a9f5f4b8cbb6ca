"""The bodies of TF Serving's REST API. Whatever is accepted here is accepted there, with the same meaning."""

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

_TYPES: dict[str, set[type]] = {"i": {int}, "u": {int}, "f": {int, float}, "b": {bool}}  # in JSON, by NumPy's kind


class Request(NamedTuple):
    signature: str
    feed: Arrays
    in_rows: bool


def parse(body: bytes, signatures: Mapping[str, Any]) -> Request:
    if body.count(b"[") + body.count(b"{") > admission.BODY_LISTS:
        raise Rejected(f"The JSON may hold at most {admission.BODY_LISTS:,} lists. Send a large image as a file.", 413)
    try:
        given = json.loads(body.decode())
    except (ValueError, RecursionError) as error:
        raise Rejected(f"JSON Parse error: {error}. To send a file as it is, use curl -F file=@FILE.") from error
    if not isinstance(given, dict):
        raise Rejected("The body must be a JSON object.")
    if ("instances" in given) == ("inputs" in given):
        both = "Not formatted correctly: give one of 'inputs' and 'instances', not both"
        raise Rejected(both if "inputs" in given else "Missing 'inputs' or 'instances' key")
    if not isinstance(name := given.get("signature_name", ""), str):
        raise Rejected("'signature_name' key must be a string value.")
    if (name := name or "serving_default") not in list(signatures) or name.startswith("__"):  # a list takes any text
        raise Rejected(f'Serving signature name: "{name[:100]}" not found in signature def')
    inputs, in_rows = dict(signatures[name].inputs), "instances" in given
    columns = _from_rows(given["instances"], inputs) if in_rows else _named(given["inputs"], inputs)
    feed = {key: _tensor(key, values, inputs[key]) for key, values in columns.items()}
    if len({len(one) for one in feed.values()}) > 1:
        raise Rejected(f"The inputs {' and '.join(sorted(feed))} differ in their batch size.")
    admission.check_answer(feeds.rows(feed) * sum(map(_least_bytes, signatures[name].outputs.values())))
    return Request(name, feed, in_rows)


def _least_bytes(output: Any) -> int:
    """For each instance, as far as the signature tells before the model has run."""
    count: int = math.prod(max(1, dim.size) for dim in output.tensor_shape.dim[1:])
    return count * _bytes_of_each(tf.as_dtype(output.dtype).is_floating)


def _bytes_of_each(is_float: bool) -> int:
    return admission.FLOAT_BYTES if is_float else admission.INTEGER_BYTES


def reply(outputs: Outputs, in_rows: bool) -> dict[str, Any]:
    texts = {name: values for name, values in outputs.items() if values.dtype == object}
    numbers = sum(values.size * _bytes_of_each(values.dtype.kind == "f") for values in outputs.values())
    admission.check_answer(numbers, feeds.size(texts) * 4 // 3)
    columns = {name: _plain(values, name.endswith("_bytes")) for name, values in outputs.items()}
    if len(columns) == 1:
        return {"predictions" if in_rows else "outputs": columns.popitem()[1]}
    if in_rows:
        return {"predictions": [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]}
    return {"outputs": columns}


def status(version: int) -> dict[str, Any]:
    fine = {"error_code": "OK", "error_message": ""}
    return {"model_version_status": [{"version": str(version), "state": "AVAILABLE", "status": fine}]}


def metadata(name: str, version: int, signatures: Mapping[str, Any]) -> dict[str, Any]:
    how = {"always_print_fields_with_no_presence": True, "preserving_proto_field_name": True}
    described = {key: json_format.MessageToDict(one, **how) for key, one in sorted(signatures.items())}
    return {
        "model_spec": {"name": name, "signature_name": "", "version": str(version)},
        "metadata": {"signature_def": {"signature_def": described}},
    }


def b64(content: bytes) -> dict[str, str]:
    return {"b64": base64.b64encode(content).decode()}


def _from_rows(instances: object, inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(instances, list) or not instances:
        raise Rejected("Expecting 'instances' to be a list/array, with at least one value")
    admission.check_instances(len(instances))
    if len(set(map(_has_names, instances))) > 1:
        raise Rejected("Either all 'instances' are objects of named inputs, or none is.")
    rows = [_named(one, inputs) for one in instances]
    return {name: [row[name] for row in rows] for name in inputs}


def _has_names(value: object) -> bool:
    return isinstance(value, dict) and not _is_b64(value)


def _is_b64(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("b64"), str)


def _named(value: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not _has_names(value):
        if len(inputs) > 1:
            raise Rejected(f"This signature has several inputs, so name them: {', '.join(sorted(inputs))}")
        return dict.fromkeys(inputs, value)
    if missing := sorted(inputs.keys() - value.keys()):
        raise Rejected(f"Missing named input: {missing[0]}")
    if unknown := sorted(value.keys() - inputs.keys()):
        raise Rejected(f"This signature does not have named input: {unknown[0][:100]}")
    return dict(value)


def _tensor(name: str, values: object, spec: Any) -> NDArray[Any]:
    admission.check_instances(len(values) if isinstance(values, list) else 1)
    dtype, rank = tf.as_dtype(spec.dtype), len(spec.tensor_shape.dim)
    given = np.array(values, object)
    if list in (types := set(map(type, given.ravel()))):
        raise Rejected(f"The lists of {name} differ in their lengths.")
    if given.ndim != rank or not given.size:
        raise Rejected(f"{name} must have {rank} dimensions, the batch first and none empty, not {list(given.shape)}.")
    if dtype == tf.string:
        return np.array(list(map(_bytes, given.ravel())), object).reshape(given.shape)
    if not types <= _TYPES[np.dtype(dtype.as_numpy_dtype).kind]:
        raise Rejected(f"A value of {name} is not of expected type: {dtype.name}")
    if not dtype.is_bool and not dtype.min <= given.min() <= given.max() <= dtype.max:
        raise Rejected(f"A value of {name} is outside the range of {dtype.name}.")
    return given.astype(dtype.as_numpy_dtype)


def _bytes(value: Any) -> bytes:
    if not (isinstance(value, str) or _is_b64(value)):
        raise Rejected('A value is not of expected type: string. Give a file as {"b64": "..."}.')
    if isinstance(value, str):
        return value.encode(errors="replace")
    try:  # as in Abseil's decoder, white space is skipped, and the padding may be missing
        letters = "".join(value["b64"].split())
        return base64.b64decode(letters + "=" * (-len(letters) % 4), validate=True)
    except ValueError as error:
        raise Rejected("Unable to base64 decode") from error


def _plain(values: NDArray[Any], is_binary: bool) -> Any:
    if values.dtype != object:
        return values.tolist()
    return np.frompyfunc(b64 if is_binary else bytes.decode, 1, 1)(values).tolist()
