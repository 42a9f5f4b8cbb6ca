"""`tfmill schedule` against a real API server and its controllers. There is no kubelet, so a pod stays pending."""

import base64
import contextlib
import json
import subprocess

import pytest

from tests import servers
from tests.clusters import flags
from tests.making import put
from tests.processes import call

pytestmark = pytest.mark.servers


def succeeds(*arguments):
    return not subprocess.run(["kubectl", *arguments], capture_output=True).returncode


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    store, peer = (f"http://127.0.0.1:{servers.free_port()}" for _ in range(2))
    port = servers.free_port()
    server = {"server": f"https://127.0.0.1:{port}", "insecure-skip-tls-verify": True}
    named = {"cluster": server, "user": {"token": "made-up"}, "context": {"cluster": "test", "user": "test"}}
    config = {f"{kind}s": [{"name": "test", kind: value}] for kind, value in named.items()}
    put("config", json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "test", **config}))
    put("tokens", "made-up,test,1,system:masters\n")
    call("openssl", "genrsa", "-out", "key", "2048")
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "config"))
    monkeypatch.setenv("KUBECACHEDIR", str(tmp_path / "cache"))
    commands = (
        f"etcd --listen-client-urls={store} --advertise-client-urls={store} --listen-peer-urls={peer}",
        f"kube-apiserver --etcd-servers={store} --bind-address=127.0.0.1 --advertise-address=192.0.2.1 "
        f"--endpoint-reconciler-type=none --secure-port={port} --cert-dir=certificates --token-auth-file=tokens "
        "--service-account-key-file=key --service-account-signing-key-file=key --service-account-issuer=test",
        "kube-controller-manager --kubeconfig=config --secure-port=0 --leader-elect=false "
        "--controllers=cronjob,job,serviceaccount,garbagecollector",
    )
    checks = (lambda: True, lambda: succeeds("get", "--raw=/readyz"), lambda: succeeds("get", "sa", "default"))
    with contextlib.ExitStack() as stack:
        for command, ready in zip(commands, checks, strict=True):
            stack.enter_context(servers.process(*command.split(), ready=ready))
        yield lambda kind: json.loads(call("kubectl", "get", kind, "--output=json"))["items"]


def test_a_schedule_is_created_starts_one_pod_at_a_time_and_is_updated_and_removed(cluster, cli):
    put("r.toml", 'name = "parts"\ndata.path = "/work/photos"\ncloud.image = "example.invalid/tfmill:1"\n')
    settings = flags(cloud__volume="disk", cloud__secret="keys", cloud__env__NOTE="$(HOME)")
    hook = "https://example.invalid/MADEUP-HOOK"
    settings += flags(notify__webhook=hook)

    def schedule(*arguments):
        result = cli("schedule", "r.toml", "--runner", "kubernetes", *settings, *arguments, "--json")
        assert result.status == 0, result.err
        return result.json["action"]

    assert schedule("--cron", "0 0 1 1 *", "--time-zone", "Asia/Tokyo") == "created"
    long_ago = json.dumps({"status": {"lastScheduleTime": "2020-01-01T00:00:00Z"}})  # so that a tick is due now
    call("kubectl", "patch", "cronjob/tfmill-parts", "--subresource=status", "--type=merge", f"--patch={long_ago}")
    (pod,) = servers.until(lambda: cluster("pods"))
    (container,) = pod["spec"]["containers"]
    assert pod["spec"]["securityContext"]["fsGroup"] == 65532
    assert pod["spec"]["volumes"][0]["persistentVolumeClaim"]["claimName"] == "disk"
    names = ["NOTE", "TFMILL_NOTIFY_WEBHOOK", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    assert [variable["name"] for variable in container["env"]] == names
    (secret,) = cluster("secrets")
    reference = container["env"][1]["valueFrom"]["secretKeyRef"]
    assert (secret["metadata"]["name"], "annotations" in secret["metadata"]) == (reference["name"], False)
    assert base64.b64decode(secret["data"][reference["key"]]).decode() == hook
    assert container["env"][0]["value"] == "$$(HOME)"

    assert schedule("--cron", "* * * * *") == "updated"
    servers.until(lambda: "JobAlreadyActive" in [event["reason"] for event in cluster("events")])
    assert ([job["spec"]["schedule"] for job in cluster("cronjobs")], len(cluster("jobs"))) == (["* * * * *"], 1)

    assert [schedule("--remove") for _ in range(2)] == ["removed", "absent"]
    assert cluster("cronjobs") == []
    servers.until(lambda: not cluster("pods"))
