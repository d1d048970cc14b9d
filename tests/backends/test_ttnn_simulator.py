"""The simulator's installer, against files on loopback that stand in for Tenstorrent's releases."""

import functools
import hashlib
import http.server
import json
import tarfile
import threading

import pytest

from fuzz.backends.registry import complete, prepare
from fuzz.backends.spec import BackendError, Spec
from fuzz.backends.ttnn import installation, simulator
from fuzz.backends.ttnn.backend import TTNN
from fuzz.environments.python import Environment

LIBRARY = "tenstorrent/ttsim/releases/download/v2.0.1/libttsim_bh.so"
COMPILER = "tenstorrent/sfpi/releases/download/7.1.0/sfpi_7.1.0_x86_64_debian.txz"


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    return path


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    site, wheel = tmp_path / "site", tmp_path / "wheel"
    write(tmp_path / "sfpi/compiler/bin/riscv-tt-elf-g++", "#!/bin/sh\necho 'g++ (tenstorrent/sfpi:7.1.0)'").chmod(
        0o755
    )
    with tarfile.open(write(site / COMPILER, ""), "w:xz") as archive:
        archive.add(tmp_path / "sfpi", "sfpi")
    asset = {"name": "libttsim_bh.so", "digest": f"sha256:{sha256(write(site / LIBRARY, 'a library'))}"}
    write(site / "repos/tenstorrent/ttsim/releases/tags/v2.0.1", json.dumps({"assets": [asset]}))
    write(site / "tenstorrent/tt-metal/raw/v0.90.0/tt_metal/ttsim-version", "v2.0.1\n")
    pins = f"sfpi_version='7.1.0'\nsfpi_hashtype='sha256'\nsfpi_x86_64_debian_txz_hash='{sha256(site / COMPILER)}'\n"
    write(wheel / "tt_metal/sfpi-version", pins)
    write(wheel / "tt_metal/soc_descriptors/blackhole_140_arch.yaml", "arch_name: BLACKHOLE")
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=site)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        for name in ("GITHUB", "API"):
            monkeypatch.setattr(simulator, name, f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setattr(simulator.platform, "freedesktop_os_release", lambda: {"ID": "ubuntu"})
        monkeypatch.setattr(installation, "installation_of", lambda release: installation.Installation("0.90.0", wheel))
        monkeypatch.setattr(simulator.platform, "machine", lambda: "x86_64")
        monkeypatch.setenv("FUZZ_CACHE", str(tmp_path / "cache"))
        for name in ("TT_METAL_SIMULATOR", "GH_TOKEN"):
            monkeypatch.delenv(name, raising=False)
        yield site
        server.shutdown()


def install():
    return prepare("ttnn:mode=simulator", lambda line: None, install=True)


def test_one_command_makes_the_simulator_the_default(site):
    assert complete(prepare("ttnn", print)).options["mode"] == "mock"
    install()
    chosen = complete(prepare("ttnn", print))
    assert (chosen.options["mode"], chosen.options["arch"]) == ("simulator", "blackhole")
    variables, ttnn = dict(TTNN().launch(chosen).environment), installation.installation_of(None)
    library = ttnn.own_simulator("blackhole")
    assert (variables["TT_METAL_SIMULATOR"], library.read_text()) == (str(library), "a library")
    assert library.with_name("soc_descriptor.yaml").read_text() == "arch_name: BLACKHOLE"
    assert variables["TT_METAL_RUNTIME_ROOT"] == str(ttnn.own_runtime)
    assert (ttnn.own_runtime / "tt_metal/sfpi-version").exists()


def test_a_wheels_own_pin_of_the_simulator_wins(site):
    other = write(site / LIBRARY.replace("2.0.1", "1.9.7"), "an older library")
    pins = f"ttsim_version='1.9.7'\nttsim_hashtype='sha256'\nttsim_bh_so_hash='{sha256(other)}'\n"
    write(site.parent / "wheel/tt_metal/tt-llk/tests/ttsim-version", pins)
    install()
    assert installation.installation_of(None).own_simulator("blackhole").read_text() == "an older library"


@pytest.mark.parametrize("file", [COMPILER, LIBRARY])
def test_a_file_that_is_not_tenstorrents_is_refused_and_a_later_try_succeeds(site, file):
    right = (site / file).read_bytes()
    write(site / file, "something else")
    with pytest.raises(BackendError, match=r"has the sha256 .* and Tenstorrent gives"):
        install()
    assert complete(prepare("ttnn", print)).options["mode"] == "mock"
    (site / file).write_bytes(right)
    assert install().name == "ttnn"


def test_the_token_goes_to_the_api_and_not_where_that_redirects(monkeypatch):
    received = {}

    class Redirecting(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            received[self.path] = self.headers["Authorization"]
            self.send_response(302 if self.path == "/api/release" else 200)
            self.send_header("Location", f"http://localhost:{self.server.server_port}/elsewhere")
            self.end_headers()

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Redirecting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(simulator, "API", f"http://127.0.0.1:{server.server_port}/api")
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("GH_TOKEN", "marked-token")
        simulator._read(f"{simulator.API}/release")
        server.shutdown()
    assert received == {"/api/release": "Bearer marked-token", "/elsewhere": None}


def test_a_malformed_token_is_an_error_that_does_not_show_it(site, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "marked-token\n")
    with pytest.raises(BackendError, match="cannot download") as raised:
        install()
    assert "marked" not in str(raised.value)


def test_a_missing_file_is_named(site):
    (site / LIBRARY).unlink()
    with pytest.raises(BackendError, match=r"cannot download .*libttsim_bh\.so.*404"):
        install()


@pytest.mark.parametrize("mode", ["mock", "simulator", "device"])
def test_a_release_in_the_cache_is_told_where_its_files_are(site, monkeypatch, mode):
    release = installation.Installation("0.90.0", site.parent / "wheel", environment=Environment("ttnn", "0.90.0"))
    monkeypatch.setattr(installation, "installation_of", lambda _: release)
    monkeypatch.setattr(installation, "_SYSTEM_SFPI", site.parent / "sfpi")
    monkeypatch.delenv("TT_METAL_RUNTIME_ROOT", raising=False)
    launch = TTNN().launch(Spec("ttnn", "0.90.0", {"mode": mode, "arch": "blackhole"}))
    assert dict(launch.environment)["TT_METAL_RUNTIME_ROOT"] == str(release.root)


@pytest.mark.parametrize(
    ("text", "arches"),
    [("arch_name: BLACKHOLE", ["blackhole"]), ("arch_name: WORMHOLE_B0", ["wormhole"]), ("unharvested:", [])],
)
def test_a_descriptor_that_names_no_chip_is_not_taken_for_one(site, monkeypatch, text, arches):
    write(site / "soc_descriptor.yaml", text)
    monkeypatch.setenv("TT_METAL_SIMULATOR", str(write(site / "libttsim.so", "")))
    ttnn = installation.installation_of(None)
    assert installation.simulated_arches(ttnn) == arches
    assert ("soc_descriptors" in installation.simulator_problem(ttnn, "blackhole", "")) == (not arches)
