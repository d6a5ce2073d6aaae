"""Downloads from mirrors on loopback that stall, fail, or send something else."""

import bz2
import hashlib
import http.server
import io
import json
import shutil
import tarfile
import threading
import time

import pytest
from support import pqtestbed
from support.loopback import LOOPBACK

from pqtestbed.errors import HostError
from pqtestbed.toolchain import cache, conda, crates, downloads


def archive(mode, files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode=mode) as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return packed.getvalue()


class Mirror(http.server.ThreadingHTTPServer):
    """Serves `files`. The next requests for `troubled` meet `troubles`, one each."""

    def __init__(self):
        super().__init__((LOOPBACK, 0), Handler)
        self.url = f"http://{LOOPBACK}:{self.server_port}"
        self.files, self.troubled, self.troubles, self.ending = {}, "", [], threading.Event()


class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        mirror, content = self.server, self.server.files.get(self.path)
        trouble = mirror.troubles.pop(0) if self.path == mirror.troubled and mirror.troubles else None
        if content is None or trouble == "gone":
            return self.send_error(404)
        if trouble == "silent":
            return mirror.ending.wait()
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if self.command == "HEAD":
            return None
        if trouble == "stalls":
            self.wfile.write(content[: len(content) // 2])
            return mirror.ending.wait()
        for piece in range(10 if trouble == "slow" else 0):
            self.wfile.write(content[piece * len(content) // 10 : (piece + 1) * len(content) // 10])
            time.sleep(0.3)
        return trouble == "slow" or self.wfile.write(content[::-1] if trouble == "other" else content)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with Mirror() as mirror:
        threading.Thread(target=mirror.serve_forever, args=(0.02,)).start()
        monkeypatch.setenv("PQTESTBED_CACHE", str(tmp_path / "cache"))
        monkeypatch.setenv("PQTESTBED_DOWNLOAD_TIMEOUT", "1")
        monkeypatch.setattr(downloads, "_PAUSE_S", 0)
        yield mirror
        mirror.ending.set()
        mirror.shutdown()


@pytest.fixture
def fetch_package(mirror, tmp_path, monkeypatch):
    """`toy` needs `part`, of which the lock has the older version."""
    records = {}
    for name, version, depends in (("toy", "1", ["part"]), ("part", "1", []), ("part", "2", [])):
        record = {"name": name, "version": version, "build": "0", "build_number": 0, "depends": depends}
        content = version.encode() + hashlib.shake_128().digest(3_000_000 if name == "toy" else 0)
        files = {"info/index.json": json.dumps(record).encode(), "info/files": name.encode(), name: content}
        package = mirror.files[f"/noarch/{name}-{version}-0.tar.bz2"] = bz2.compress(archive("w", files), 1)
        records[f"{name}-{version}-0.tar.bz2"] = record | {"sha256": hashlib.sha256(package).hexdigest()}
    mirror.files["/noarch/repodata.json"] = json.dumps({"packages": records}).encode()
    mirror.troubled = "/noarch/toy-1-0.tar.bz2"
    lock = tmp_path / "lock.toml"
    lock.write_text('[toy]\nwanted = ["toy ==1"]\nlinux-64 = ["toy 1 0", "part 1 0"]\n')
    monkeypatch.setattr(conda, "_LOCK", lock)
    monkeypatch.setenv("PQTESTBED_CONDA_MIRROR", mirror.url)
    return lambda: conda.Environment("toy", "linux-64").cached() / "toy"


@pytest.fixture(scope="module")
def cargo(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cargo")
    yield crates._cargo(folder / "rust")
    shutil.rmtree(folder)


@pytest.fixture
def fetch_crate(cargo, mirror, monkeypatch):
    manifest = b'[package]\nname = "toy"\nversion = "1.0.0"\n'
    files = {"Cargo.toml": manifest, "src/lib.rs": b"", "c/kem.c": hashlib.shake_128().digest(100_000)}
    content = archive("w:gz", {f"toy-1.0.0/{name}": text for name, text in files.items()})
    sha256 = hashlib.sha256(content).hexdigest()
    entry = {"name": "toy", "vers": "1.0.0", "deps": [], "features": {}, "cksum": sha256, "yanked": False}
    mirror.troubled = "/dl/toy/1.0.0/download"
    mirror.files = {
        "/config.json": json.dumps({"dl": f"{mirror.url}/dl"}).encode(),
        "/3/t/toy": json.dumps(entry).encode(),
        mirror.troubled: content,
    }
    monkeypatch.setattr(crates, "CRATES", {"toy": crates.Crate("toy", "1.0.0", sha256, "c")})
    monkeypatch.setattr(crates, "_cargo", lambda _: cargo)
    monkeypatch.setenv("PQTESTBED_CRATES_MIRROR", mirror.url)
    return lambda: crates.source_tree("toy") / "kem.c"


@pytest.fixture(params=["fetch_package", "fetch_crate"])
def fetch(request):
    return request.getfixturevalue(request.param)


def test_a_download_that_stalls_or_fails_is_tried_again_and_says_so(fetch, mirror, capsys):
    mirror.troubles = ["stalls", "gone"]
    assert fetch().is_file()
    said = capsys.readouterr().err
    assert "trying again (2 of 3)" in said and "trying again (3 of 3)" in said


@pytest.mark.parametrize("trouble", [pytest.param("silent", marks=pytest.mark.exhaustive), "other"])
def test_a_mirror_that_never_serves_it_is_given_up_and_leaves_nothing(fetch, mirror, trouble):
    mirror.troubles = [trouble] * 100
    with pytest.raises(HostError, match=r"try 3 of 3.*name a mirror in PQTESTBED_\w+_MIRROR"):
        fetch()
    assert [path.name for path in cache.root().iterdir()] == ["locks"]


@pytest.mark.exhaustive
def test_a_download_that_is_only_slow_is_left_to_finish(fetch, mirror, capsys):
    mirror.troubles = ["slow"]
    assert fetch().is_file() and not mirror.troubles
    assert "trying again" not in capsys.readouterr().err


def test_an_indirect_package_is_the_pinned_one_and_is_recorded(fetch_package):
    prefix = fetch_package().parent
    assert (prefix / "part").read_text() == "1"
    assert conda.installed_packages(prefix) == ["part-1-0", "toy-1-0"]


def test_the_lock_names_all_that_is_installed(toolchain):
    pins = conda.Environment("openssl-nginx").pins
    assert toolchain.conda_packages == sorted(pin.replace(" ==", "-").replace(" ", "-") for pin in pins)


def test_a_time_limit_that_is_no_number_is_bad_input(mirror, monkeypatch):
    monkeypatch.setenv("PQTESTBED_DOWNLOAD_TIMEOUT", "soon")
    done = pqtestbed("setup")
    assert done.returncode == 2 and "PQTESTBED_DOWNLOAD_TIMEOUT: 'soon'" in done.stderr
