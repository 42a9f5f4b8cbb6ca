import base64
import contextlib
import gzip
import http.client
import json
import os
import re
import shutil
import signal
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import soundfile
from PIL import Image

import tfmill
from tests import making
from tests.processes import ROOT, call, finish
from tests.serving.server.hosting import PREDICT, b64, hosted, spawned, wait_until
from tfmill.io import files
from tfmill.modalities.image import image_codec
from tfmill.serving.server import admission, connections, rest, uploads


@pytest.fixture(scope="module")
def server(pushed):
    with hosted(pushed.workdir) as running:
        yield running


@pytest.fixture(scope="module")
def samples(pushed):
    return [min(pushed.data.glob(f"test/{name}/*")) for name in making.CLASSES]


@pytest.fixture
def release(server, monkeypatch):
    """Holds the model back until this event is set."""
    live = server.follower.live
    model = live.session
    released = threading.Event()

    class Held:
        def __call__(self, *request):
            released.wait(60)
            return model(*request)

    monkeypatch.setattr(live, "session", Held())
    yield released
    released.set()


def probability_matrix(predictions):
    return np.array([list(prediction["probabilities"].values()) for prediction in predictions])


def test_rows_columns_and_uploads_give_the_same_predictions_as_predict(server, samples, pushed):
    expected = pytest.approx(probability_matrix(tfmill.predict(pushed.workdir, samples)), abs=1e-5)
    files = [b64(file) for file in samples]
    pixels = [np.asarray(Image.open(file)).tolist() for file in samples]
    for body in (
        {"instances": files},
        {"instances": [{"image_bytes": file} for file in files], "signature_name": ""},
        {"instances": pixels, "signature_name": "tensor"},
    ):
        rows = server.post(json=body).json()["predictions"]
        assert [row["label"] for row in rows] == list(making.CLASSES)
        assert np.array([row["probabilities"] for row in rows]) == expected
        assert isinstance(rows[0]["unsure"], bool)
    for inputs in (files, {"image_bytes": files}):
        columns = server.post("/v1/models/model/versions/1:predict", json={"inputs": inputs}).json()["outputs"]
        assert columns["label"] == list(making.CLASSES)
        assert np.array(columns["probabilities"]) == expected
    zipped = server.post(
        data=gzip.compress(json.dumps({"inputs": files}).encode()), headers={"Content-Encoding": "gzip"}
    )
    assert zipped.json()["outputs"]["label"] == list(making.CLASSES)

    predictions = server.upload(*samples).json()["predictions"]
    assert [prediction["path"] for prediction in predictions] == [file.name for file in samples]
    assert [prediction["label"] for prediction in predictions] == list(making.CLASSES)
    assert probability_matrix(predictions) == expected
    tiff = making.encoded(np.asarray(Image.open(samples[1])), "TIFF")
    assert server.post("/predict", data=tiff).json()["predictions"][0]["label"] == "dots"


def test_status_and_metadata_are_tf_servings(server):
    available = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for path in ("/v1/models/model", "/v1/models/model/versions/1"):
        assert server.get(path).json() == {"model_version_status": [available]}
    metadata = server.get("/v1/models/model/metadata").json()
    assert metadata["model_spec"] == {"name": "model", "signature_name": "", "version": "1"}
    spec = metadata["metadata"]["signature_def"]["signature_def"]["serving_default"]["inputs"]["image_bytes"]
    shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    assert (spec["dtype"], spec["tensor_shape"]) == ("DT_STRING", shape)


@pytest.mark.parametrize(
    ("method", "path", "status", "error"),
    [
        ("get", "/v1/models/other", 404, "Could not find any versions of model other"),
        ("get", "/v1/models/model/versions/2", 404, "Could not find version 2 of model model"),
        ("get", "/v1/models/other/metadata", 404, "Servable not found for request: Latest(other)"),
        ("get", "/v1/models", 400, "Missing model name in request."),
        ("get", PREDICT, 400, f"Malformed request: GET {PREDICT}"),
        ("get", "/else%0Awhere", 404, "Malformed request: GET /else\nwhere"),
        ("post", "/v1/models/model/versions/0:predict", 404, "Servable not found for request: Specific(model, 0)"),
        ("post", "/v1/models/model/labels/stable:predict", 400, "Unrecognized servable version label: stable"),
        ("post", "/v1/models/model:classify", 400, "This model has no signature for :classify. Use :predict."),
    ],
)
def test_a_wrong_url_gets_tf_servings_error(method, path, status, error, server):
    response = getattr(server, method)(path)
    assert (response.status_code, response.json()) == (status, {"error": error})


def tensor_request(value):
    return {"signature_name": "tensor", "instances": [value]}


@pytest.mark.parametrize(
    ("body", "error"),
    [
        (b"", "JSON Parse error"),
        (b"\x89PNG", "use curl -F"),
        (b"[" * 100_000, "JSON Parse error"),
        ([], "must be a JSON object"),
        ({}, "Missing 'inputs' or 'instances' key"),
        ({"inputs": [], "instances": []}, "not both"),
        ({"instances": []}, "at least one value"),
        ({"instances": ["x"], "signature_name": "other"}, 'name: "other" not found in signature def'),
        ({"instances": ["x"], "signature_name": "__saved_model_init_op"}, "not found in signature def"),
        ({"instances": ["x"], "signature_name": "\ud800"}, "not found in signature def"),
        ({"instances": [{"image_bytes": "x", "\ud800": 1}]}, "does not have named input"),
        ({"instances": [{"b64": "\ud800"}]}, "Unable to base64 decode"),
        (b'{"instances": ' + b"[" * 70 + b"]" * 70 + b"}", "image_bytes"),
        ({"instances": [{"b64": "a*b"}]}, "Unable to base64 decode"),
        ({"instances": [{"file": "x"}]}, "Missing named input: image_bytes"),
        ({"instances": [{"image_bytes": "x", "key": 1}]}, "does not have named input: key"),
        ({"instances": [{"image_bytes": "x"}, "x"]}, "Either all"),
        ({"instances": [1]}, "not of expected type: string"),
        ({"inputs": {"b64": ""}}, "must have 1 dimensions"),
        ({"instances": ["no image"]}, "JPEG"),
        ({"instances": ["no record"], "signature_name": "examples"}, "Could not parse example"),
        ({"instances": [b64(b"\xff\xff")], "signature_name": "examples"}, "Could not parse example"),
        (tensor_request([[[0.5]]]), "not of expected type: uint8"),
        (tensor_request([[[1, True, 1]]]), "not of expected type: uint8"),
        (tensor_request([[[256]]]), "outside the range of uint8"),
        (tensor_request([[[]]]), "none empty"),
        (tensor_request([[[1], [1, 2]]]), "differ in their lengths"),
        (tensor_request([[1]]), "must have 4 dimensions"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_wrong_body_gets_400_with_the_cause(body, error, server):
    response = server.post(data=body if isinstance(body, bytes) else json.dumps(body))
    assert (response.status_code, list(response.json())) == (400, ["error"])
    assert error in response.json()["error"]


def test_a_wrong_upload_gets_400_with_the_cause(server, samples):
    form = {"Content-Type": "multipart/form-data; boundary=x"}
    for response, error in (
        (server.upload(samples[0], making.put("notes.txt", "text")), "Cannot use notes.txt: not an image"),
        (server.post("/predict", json={"instances": []}), "Send JSON to /v1/models/"),
        (server.post(files={"file": (None, "cat.jpg")}), "must be a file"),
        (server.post(data=b"--x--\r\n", headers=form), "holds no file"),
        (server.post(data=b"no boundary", headers=form), "The body is damaged"),
        (server.post(data=b"{}", headers={"Content-Type": "multipart/form-data"}), "The body is damaged"),
    ):
        assert response.status_code == 400, response.text
        assert error in response.json()["error"]


def test_waiting_requests_are_batched_and_a_bad_file_fails_alone(server, samples, release):
    bodies = [{"instances": [b64(file)] * (1 + index % 2)} for index, file in enumerate(samples * 3)]
    bodies.insert(5, {"instances": [b64(samples[0].read_bytes()[:60])]})
    runs = server.metric("tfmill_batch_size_count")
    with ThreadPoolExecutor(len(bodies)) as pool:
        responses = [pool.submit(server.post, json=body) for body in bodies]
        wait_until(lambda: server.metric("tfmill_open_requests") == len(bodies))
        release.set()
    assert responses.pop(5).result().status_code == 400
    labels = [[row["label"] for row in response.result().json()["predictions"]] for response in responses]
    assert labels == [[file.parent.name] * (1 + index % 2) for index, file in enumerate(samples * 3)]
    assert server.metric("tfmill_batch_size_count") - runs <= 3
    assert server.metric('tfmill_requests_total{status="200"}') >= 9


def test_a_request_over_a_limit_is_refused_without_running_the_model(server, samples, release, monkeypatch):
    assert server.post(json={"instances": ["x"] * 257}).status_code == 413
    assert server.post(json={"inputs": ["x"] * 257}).status_code == 413
    assert server.upload(*samples[:1] * 257).status_code == 413
    assert server.post(data=gzip.compress(bytes(2**25 + 1), 1), headers={"Content-Encoding": "gzip"}).status_code == 413
    with monkeypatch.context() as patch:
        patch.setattr(admission, "TRANSFER_SECONDS", 0.2)
        for length, status in ((2**25 + 1, 413), (5, 408)):  # and no body follows
            connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
            connection.request("POST", PREDICT, headers={"Content-Length": length})
            assert connection.getresponse().status == status
            connection.close()
    with ThreadPoolExecutor(1) as pool:
        first = pool.submit(server.upload, samples[0])
        wait_until(lambda: server.metric("tfmill_open_requests") == 1)
        for limit, value in (("MAX_OPEN_REQUESTS", 1), ("MAX_OPEN_BYTES", samples[0].stat().st_size + 1)):
            with monkeypatch.context() as patch:
                patch.setattr(admission, limit, value)
                full = server.upload(samples[0])
            assert (full.status_code, full.headers["Retry-After"]) == (503, "1")
        release.set()
    assert (first.result().status_code, server.metric("tfmill_open_requests")) == (200, 0)


def test_the_documented_curl_commands_work_as_written(server, samples):
    shutil.copy(samples[1], "cat.jpg")
    lines = re.findall(r"^.*curl .*localhost:8501.*", (ROOT / "docs/server.md").read_text(), re.MULTILINE)
    outputs = [call("bash", "-c", line.replace("localhost:8501", f"-sf {server.url}")) for line in lines]
    assert len(outputs) >= 3
    assert all('"label": ' in output or "AVAILABLE" in output for output in outputs)


def follow_a_broken_version_and_a_rollback(work, sample):
    """Both appear while requests keep coming. Returns the number of the rollback's version."""
    serving = files.path(f"{work}/serving")
    done = threading.Event()

    def keep_predicting():
        seen = []
        while not done.wait(0.01):
            response = server.upload(sample)
            seen.append((response.status_code, response.headers["X-Model-Version"]))
        return set(seen)

    files.copy(serving / "1", serving / "2")
    with hosted(work) as server, ThreadPoolExecutor(1) as pool:
        client = pool.submit(keep_predicting)
        try:
            broken = Path("broken")
            files.copy(serving / "1", broken)
            halve_the_weights(broken)
            if files.is_remote(serving):
                files.copy(broken, serving / "3")
            else:
                broken.rename(serving / "3")
            wait_until(lambda: any("Passed over version 3, which is broken" in line for line in server.messages))
            assert "3 does not load: Read less bytes" in server.messages[-1]
            assert server.version() == 2
            files.remove(serving / "3")
            number = tfmill.rollback(work, version=1)["version"]
            wait_until(lambda: server.version() == number)
            assert server.upload(sample).headers["X-Model-Version"] == str(number)
        finally:
            done.set()
        assert {(200, "2")} <= client.result() <= {(200, "2"), (200, str(number))}
        # The message comes only after the version has begun to serve.
        wait_until(lambda: server.messages[-1] == f"Loaded    version {number}, a rollback to version 1")
        assert server.metric('tfmill_loads_total{outcome="passed_over"}') >= 1
    return number


def halve_the_weights(version):
    file = next(version.glob("variables/*.data-*"))
    os.truncate(file, file.stat().st_size // 2)


def test_the_server_follows_the_folder_past_a_broken_version_and_no_request_fails(serving, samples):
    assert follow_a_broken_version_and_a_rollback("work", samples[0]) == 3
    assert making.card("work/serving/3")["restores"] == 1


@pytest.mark.servers
def test_the_server_follows_a_bucket(bucket, pushed, samples):
    files.copy(pushed.workdir, files.path(f"{bucket}/work [1]"))
    number = follow_a_broken_version_and_a_rollback(f"{bucket}/work [1]", samples[0])
    assert files.path(f"{bucket}/work [1]/serving/{number}/saved_model.pb").exists()


@pytest.mark.slow
def test_the_server_starts_from_the_newest_intact_version_and_outlives_its_folder(serving, samples):
    for number, lacking in ((2, "saved_model.pb"), (3, "assets.extra/model_card.json")):
        os.remove(shutil.copytree("work/serving/1", f"work/serving/{number}") + f"/{lacking}")
    with hosted("work") as server:
        assert [line.split(",")[0] for line in server.messages[:2]] == [f"Passed over version {n}" for n in (3, 2)]
        shutil.copy("work/serving/1/saved_model.pb", "work/serving/2")
        wait_until(lambda: server.version() == 2)
        os.rename("work/serving", "gone")
        wait_until(lambda: "Version 2 keeps serving" in server.messages[-1])
        assert server.upload(samples[0]).status_code == 200


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        (["nowhere"], "No such model"),
        ([__file__], "is a file. Name a work folder"),
        (["--name", "a/b"], "--name is part of a URL"),
        (["--port", "70000"], "--port must be"),
        (["--max-batch", "0"], "--max-batch must be"),
    ],
)
def test_wrong_arguments_are_named(arguments, error, pushed, cli):
    result = cli("serve", *([pushed.workdir, *arguments] if arguments[1:] else arguments), "--verbose")
    assert result.status == 2
    assert error in result.err


def test_a_port_that_is_taken_is_named(pushed, cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = cli("serve", pushed.workdir, "--port", taken.getsockname()[1], "--verbose")
    assert result.status == 2
    assert "Address already in use" in result.err
    assert "--port" in result.err


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.mark.servers  # in a network of its own
@pytest.mark.parametrize("host", [[], ["--host", "0.0.0.0"]], ids=["default", "everywhere"])
def test_the_command_warns_off_loopback_and_finishes_open_requests_on_sigterm(host, pushed, samples):
    with spawned(pushed.workdir, "--port", 0, "--name", "shapes", *host) as (process, server):
        assert any("has no sign-in" in line for line in server.messages) == bool(host)
        assert ("http://127.0.0.1:" in server.messages[-1]) != bool(host)
        assert server.post("/v1/models/shapes:predict", json={"inputs": [b64(samples[0])]}).status_code == 200
        slow = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
        content = samples[0].read_bytes()
        slow.request("POST", "/predict", content[:10], {"Content-Length": len(content)})
        wait_until(lambda: server.metric("tfmill_open_requests") == 1)
        process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(slow.port))
        slow.send(content[10:])
        assert json.load(slow.getresponse())["predictions"][0]["label"] == samples[0].parent.name
        slow.close()
        assert finish(process)[0] == {"status": "stopped", "version": 1}


@pytest.mark.slow
def test_a_restoration_model_returns_the_image_that_predict_gives(restorer):
    file = min(restorer.data.glob("test_images/*"))
    with tfmill.load(restorer.workdir) as model, hosted(restorer.workdir) as server:
        (expected,) = model.predict(file)
        (row,) = server.post(json={"instances": [b64(file)]}).json()["predictions"]
        for image in (row, server.upload(file).json()["predictions"][0]["image_bytes"]):
            assert (image_codec.decode(base64.b64decode(image["b64"])).pixels == expected["pixels"]).all()


@pytest.mark.slow
def test_a_transcription_model_takes_files_and_named_inputs(transcriber):
    file = min(transcriber.data.glob("clips/test*"))
    (expected,) = tfmill.predict(transcriber.workdir, [file])
    samples = soundfile.read(file)[0].tolist()
    with hosted(transcriber.workdir) as server:
        named = {"signature_name": "tensor", "instances": [{"waveform": samples, "lengths": len(samples)}]}
        for body in ({"instances": [b64(file)]}, named):
            assert server.post(json=body).json() == {"predictions": [expected["transcript"]]}
        assert server.upload(file).json()["predictions"][0]["transcript"] == expected["transcript"] != ""
        assert "several inputs" in server.post(json=named | {"instances": [samples]}).json()["error"]


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "elsewhere.example.invalid"}, 403),
        ({"Host": "127.0.0.1.example.invalid:8501"}, 403),
        ({"Origin": "https://elsewhere.example.invalid"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "localhost:8501", "Origin": "http://localhost:8501"}, 200),
        ({"Host": "[::1]:8501"}, 200),
    ],
)
def test_a_foreign_host_or_origin_is_refused(headers, status, server, samples):
    assert server.post(json={"instances": [b64(samples[0])]}, headers=headers).status_code == status


def test_connections_that_never_finish_give_way_to_new_ones(pushed, monkeypatch):
    monkeypatch.setattr(connections, "max_connections", lambda: 8)
    with hosted(pushed.workdir) as server, contextlib.ExitStack() as stack:
        address = "127.0.0.1", server.port
        stalled = [stack.enter_context(socket.create_connection(address, 10)) for _ in range(20)]
        stalled[-1].sendall(b"GET /healthz HTTP/1.1\r\n")
        assert server.version() == 1
        assert [client.recv(1) for client in stalled[:12]] == [b""] * 12


def test_a_form_of_blank_lines_is_refused_before_it_is_read(server):
    headers = {"Content-Type": "multipart/form-data; boundary=x", "Content-Encoding": "gzip"}
    response = server.post(data=gzip.compress(b"\r\n" * 2**22), headers=headers)
    assert response.status_code == 413
    assert "lines" in response.json()["error"]


def test_the_rest_of_a_refused_body_is_not_unpacked_to_its_end(server, monkeypatch):
    monkeypatch.setattr(uploads, "_LINGER_SECONDS", 0.05)
    head = f"POST /nowhere HTTP/1.1\r\nHost: localhost\r\nContent-Encoding: gzip\r\nContent-Length: {2**24}\r\n\r\n"
    with socket.create_connection(("127.0.0.1", server.port), 5) as client:
        client.sendall(head.encode() + gzip.compress(bytes(2**20))[:500])
        assert b" 404 " in client.makefile("rb").read()  # to the end, which aiohttp would put off for ten seconds


def test_a_response_of_too_many_numbers_and_a_body_of_too_many_lists_are_refused(server, samples, monkeypatch):
    monkeypatch.setattr(admission, "MAX_NUMBER_BYTES", 200)
    assert [server.post(json={"instances": [b64(samples[0])] * count}).status_code for count in (2, 3)] == [200, 413]
    with pytest.raises(admission.Rejected):  # whose size the signature does not tell
        rest.predict_response({"mask": np.zeros((1, 9, 9), np.uint8)}, is_row_format=True)
    assert server.post(data=b"[" + b"[]," * admission.MAX_JSON_CONTAINERS).status_code == 413
