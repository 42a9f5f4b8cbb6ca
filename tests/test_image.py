"""deploy/Dockerfile, built by buildah on a base that debootstrap makes, as no image may be pulled."""

import json
import os
import shutil
import ssl
from pathlib import Path

import pytest

import tfmill
from tests.clusters import documents, flags
from tests.making import class_folders, put
from tests.processes import call, checkout

pytestmark = [
    pytest.mark.slow,
    pytest.mark.first,
    pytest.mark.skipif(os.geteuid() != 0, reason="debootstrap and chroot need root"),
]
CERTIFICATES = "/etc/ssl/certs/ca-certificates.crt"


def base_files():
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tfmill-tests/bookworm")
    if not cache.exists():
        partial = cache.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        packages = "python3.11-venv,python3-distutils,ca-certificates"  # debootstrap follows no virtual dependency
        call("debootstrap", "--variant=minbase", f"--include={packages}", "bookworm", partial)
        partial.rename(cache)
    return cache


@pytest.fixture
def buildah(tmp_path):
    storage = f"--root={tmp_path}/storage", f"--runroot={tmp_path}/run"
    yield lambda *arguments: call("buildah", *storage, *arguments, env=os.environ | {"BUILDAH_ISOLATION": "chroot"})
    shutil.rmtree(tmp_path / "storage", ignore_errors=True)  # several copies of TensorFlow


def test_a_cron_jobs_pipeline_runs_in_the_image_as_its_user_on_a_volume(buildah, cli):
    base = buildah("from", "scratch").strip()
    buildah("copy", base, base_files(), "/")
    buildah("copy", base, ssl.get_default_verify_paths().cafile or CERTIFICATES, CERTIFICATES)  # for a mirror
    if Path("/etc/pip.conf").exists():
        buildah("copy", base, "/etc/pip.conf", "/etc/pip.conf")
    variables = {"PATH": os.defpath + ":/usr/sbin", "SSL_CERT_FILE": CERTIFICATES, "PIP_CERT": CERTIFICATES}
    buildah("config", *(f"--env={name}={value}" for name, value in variables.items()), base)
    buildah("commit", "--rm", base, "base")
    source = checkout()
    buildah(
        "build", "--pull-never", "--build-arg=BASE=base", "--tag=tfmill", f"--file={source}/deploy/Dockerfile", source
    )

    class_folders("volume/photos")
    os.chown("volume", 0, 65532)  # what fsGroup does to a fresh volume
    os.chmod("volume", 0o2775)
    put("r.toml", 'name = "parts"\ndata.path = "/work/photos"\n[cloud]\nimage = "tfmill"\nvolume = "disk"\n')
    quick = flags(train__model="fast", train__preset="quick", train__epochs=3)
    assert cli("schedule", "r.toml", *quick, "--runner", "kubernetes", "--cron", "@daily", "--out", "job").status == 0
    (container,) = documents("job")[0]["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    inside = (
        "run",
        f"--volume={Path('volume').resolve()}:/work",
        buildah("from", "--pull-never", "tfmill").strip(),
        "--",
    )
    assert json.loads(buildah(*inside, *container["command"]))["model"] == "/work/parts/serving/1"
    assert Path("volume/parts/serving/1/saved_model.pb").stat().st_uid == 65532
    assert "/usr/local/nvidia/lib64" in buildah(*inside, "printenv", "LD_LIBRARY_PATH")
    assert tfmill.predict("volume/parts", [next(Path("volume/photos/test/dots").iterdir())])[0]["label"] == "dots"
