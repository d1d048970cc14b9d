"""Which release of a backend runs, and what a user's model can still see beside one from the cache."""

import os
import tomllib

import pytest
from packaging.requirements import Requirement
from support import ROOT, fuzz, needs_backend, only_with_all, program, spec, tensor

from fuzz.backends import registry
from fuzz.backends.coreml import releases
from fuzz.backends.registry import resolve
from fuzz.backends.spec import BackendError, Spec
from fuzz.environments import installed, overlay, python

OWN_FILES = """
import numpy as np
import torch
from my_layers import scaled  # from PYTHONPATH


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("weight", torch.from_numpy(np.random.default_rng().random(4, np.float32)))

    def forward(self, x):
        with open("scale.txt") as file:
            return scaled(x * self.weight, float(file.read()))


def build():
    return Model().eval(), (torch.rand(2, 4),)
"""


def write_package(folder, name, version, *requirements):
    metadata = folder / f"{name.replace('-', '_')}-{version}.dist-info"
    metadata.mkdir(parents=True)
    lines = [f"Name: {name}", f"Version: {version}", *(f"Requires-Dist: {text}" for text in requirements)]
    (metadata / "METADATA").write_text("\n".join(lines))
    (metadata / "RECORD").write_text(f"stand_in_{name}.py,,\ntests/test.py,,\n{metadata.name}/METADATA,,\n")
    (folder / f"stand_in_{name}.py").write_text(version)


@pytest.fixture
def have(monkeypatch, tmp_path):
    """Makes a package look installed, by its metadata alone, beside an empty cache."""

    def forget():
        for cached in (python.installed_version, installed.requirements_of, overlay.overlay_for, releases.source_of):
            cached.cache_clear()

    def have(name, version, *requirements):
        write_package(tmp_path / "site", name, version, *requirements)
        monkeypatch.syspath_prepend(tmp_path / "site")
        os.utime(tmp_path / "site", (0, len(os.listdir(tmp_path / "site"))))  # the listing is cached by this time
        forget()

    monkeypatch.setenv("FUZZ_CACHE", str(tmp_path / "cache"))
    yield have
    forget()


@pytest.fixture
def own_files(tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / "src/my_layers.py").write_text("def scaled(x, scale):\n    return x * scale\n")
    (tmp_path / "scale.txt").write_text("3")
    (tmp_path / "model.py").write_text(OWN_FILES)
    return tmp_path


def test_the_package_bounds_nothing_from_above_and_needs_no_backend():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    requirements = list(map(Requirement, project["dependencies"]))
    assert {bound.operator for needed in requirements for bound in needed.specifier} == {">="}
    assert "coremltools" not in {needed.name for needed in requirements}


@pytest.mark.parametrize(("backend", "package"), [("executorch", "executorch"), ("coreai", "coreai-torch")])
def test_an_installed_release_runs_unless_another_is_named(have, backend, package):
    have(package, "7.1.0+cpu")
    for text in (backend, f"{backend}@7.1.0"):
        status, launch = resolve(spec(text)).status(), resolve(spec(text)).launch()
        assert (status.ready, status.version) == (True, "7.1.0+cpu") and "PYTHONPATH" not in dict(launch.environment)
    named = resolve(spec(f"{backend}@7.0.0"))
    assert (named.status().ready, named.status().version) == (False, "7.0.0")
    assert f"{package}-7.0.0" in dict(named.launch().environment)["PYTHONPATH"]


def test_an_installed_release_that_is_too_old_is_not_replaced_silently(have):
    have("executorch", "1.0.1")
    status = resolve(spec("executorch")).status()
    assert (status.ready, status.version) == (False, "1.0.1") and "name executorch@" in status.advice


@pytest.mark.parametrize(
    ("backend", "packages", "said"),
    [
        ("coreml", [("numpy", "2.4.0")], "coremltools 9.0 needs numpy<2.4, not 2.4.0"),
        ("coreml", [("numpy", "2.3.5")], ""),
        ("executorch", [("executorch", "1.6.0", "torch==2.15.0"), ("torch", "2.16.0")], "torch==2.15.0, not 2.16.0"),
        ("executorch", [("executorch", "1.6.0", "torch==2.15.0"), ("torch", "2.15.0+cpu")], ""),
    ],
)
def test_a_combination_that_is_known_to_be_broken_is_named(have, backend, packages, said):
    for package in packages:
        have(*package)
    caveat = resolve(spec(backend)).status().caveat
    assert said in caveat and bool(caveat) == bool(said)


def test_a_torch_that_cannot_trace_leaves_only_export(have):
    have("torch", "2.16.0")
    core_ml = resolve(Spec("coreml"))
    assert core_ml.status().ready and core_ml.model_options({}) == [{"frontend": "export"}]
    for backend in ("coreml:frontend=trace", "libtorch"):
        with pytest.raises(BackendError, match=r"torch 2\.16\.0 has no torch\.jit\.trace"):
            resolve(spec(backend)).require_ready()


def test_only_what_the_user_lacks_or_cannot_use_comes_from_the_cache(have):
    for package in [("fits", "1.0"), ("old", "1.0"), ("needs_old", "1.0", "old<2")]:
        have(*package)
    release = python.Environment("library", "3.0")
    write_package(release.folder, "library", "3.0", "fits", "old>=2", "absent", "unused; extra == 'more'")
    for name in ("fits", "old", "needs_old", "absent", "unused"):
        write_package(release.folder, name, "2.0")
    folder = overlay.overlay_for(release).folder
    taken = {path.stem.removeprefix("stand_in_"): path.read_text() for path in folder.glob("*.py")}
    assert taken == {"library": "3.0", "old": "2.0", "needs_old": "2.0", "absent": "2.0"}
    assert not os.path.lexists(folder / "tests")


def test_another_torch_brings_the_torchvision_that_was_built_for_it(have, monkeypatch):
    def built_for_torch(package, torch):
        write_package(folder := release.folder.with_name(package), package, torch)
        return folder

    have("torchvision", "0.1", f"torch=={python.torch_version()}")
    release = python.Environment("library", "3.0")
    write_package(release.folder, "library", "3.0", "torch==9.0")
    write_package(release.folder, "torch", "9.0")
    monkeypatch.setattr(overlay, "built_for_torch", built_for_torch)
    made = overlay.overlay_for(release)
    assert (made.folder / "stand_in_torchvision.py").read_text() == "9.0"
    assert "torchvision 9.0 (you have 0.1)" in made.explanation


def test_without_a_converter_a_model_is_not_passed_on_its_ops_alone(monkeypatch):
    monkeypatch.setattr(registry, "ready_backends", lambda: [spec("libtorch")])
    with pytest.raises(BackendError, match="no backend that converts models is ready"):
        registry.ready_converters()


@pytest.mark.parametrize(
    "backend",
    ["coreml:frontend=trace", *(pytest.param(name, marks=needs_backend(name)) for name in ("executorch", "coreai"))],
)
def test_a_model_keeps_its_folder_its_imports_and_its_weights(own_files, backend):
    fuzz("reduce", "model.py:build", "-b", backend, cwd=own_files, status=0, PYTHONPATH="src")


@only_with_all
def test_a_worker_that_builds_other_weights_blames_nobody(own_files):
    """A worker for a checkout is never forked from the runner, so it builds the model again."""
    backend = f"coreml@{releases.source_of(None).home}:frontend=trace"
    done = fuzz("reduce", "model.py:build", "-b", backend, cwd=own_files, status=125, PYTHONPATH="src")
    assert "other weights each time" in " ".join(done.stdout.split())


@needs_backend("executorch")
def test_a_model_that_loads_for_only_one_backend_is_judged_there_and_does_not_pass(tmp_path):
    (tmp_path / "model.py").write_text(
        "import executorch.exir, torch\ndef build():\n    return torch.nn.ReLU().eval(), (torch.randn(3),)\n"
    )
    done = fuzz("reduce", "model.py:build", "-b", "coreml", "-b", "executorch", cwd=tmp_path, status=125)
    assert "does not load for coreml" in done.stdout + done.stderr and "native" in done.stdout


@needs_backend("coreai@0.4.2")
def test_core_ai_keeps_a_state_before_it_optimised_by_itself(examiner):
    case = program("t = add_.Tensor(total, x); u = neg(t)", x=tensor(2), total=tensor(2, role="state"))
    assert examiner.examine(case, spec("coreai@0.4.2")).outcome == "agree"
