"""Checks that the wheel installs into a user's environment without changing it, and judges models there.

Run it as `.venv/bin/python scripts/fresh_environments.py FOLDER`. It makes one environment in that folder for each row
of `ENVIRONMENTS`, from today's releases, and keeps them for the next run. The first run downloads about 6 GB.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import environment
import uv

PACKAGE = "opchain-fuzz"
#: For each environment: what the user has installed, and the backend that their models are checked on.
ENVIRONMENTS = {
    "newest-torch": (("torch", "numpy", "coremltools"), "coreml"),
    "only-torch": (("torch", "numpy"), "coreml@latest"),  # which goes into the cache
    "executorch": (("executorch",), "executorch"),
}
#: One model is healthy, and the other has an op that neither backend converts.
USERS_TEST = """
import sys

import torch

import fuzz


class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(4, 3)

    def forward(self, x):
        return self.layer(x).relu()


class Wrong(Model):
    def forward(self, x):
        return self.layer(x).exp().lgamma()


torch.manual_seed(0)
healthy, wrong = (fuzz.check(kind().eval(), (torch.rand(2, 4),), backend=sys.argv[1]) for kind in (Model, Wrong))
print(f"healthy: {healthy!r}\\n\\nwrong: {wrong!r}")
assert healthy.ok and healthy.status == 0
assert wrong.causes and wrong.status == 1
"""


def run_uv(*arguments: str | Path) -> str:
    command = [uv.find_uv_bin(), "--quiet", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def versions_in(folder: Path) -> dict[str, str]:
    listed = json.loads(run_uv("pip", "list", "--python", folder, "--format", "json"))
    return {package["name"]: package["version"] for package in listed if package["name"] != PACKAGE}


def problems_in(folder: Path, packages: tuple[str, ...], backend: str, wheel: Path) -> list[str]:
    run_uv("venv", "--allow-existing", "--python", sys.executable, folder)
    run_uv("pip", "install", "--python", folder, *packages)
    before = versions_in(folder)
    run_uv("pip", "install", "--python", folder, "--reinstall-package", PACKAGE, wheel)
    after = versions_in(folder)
    print(f"\n== {folder.name}:", ", ".join(f"{name} {after[name]}" for name in sorted({"torch", "numpy", *packages})))
    problems = [f"{name} {old} became {after.get(name)}" for name, old in before.items() if after.get(name) != old]
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "users_test.py").write_text(USERS_TEST, encoding="utf-8")
        if subprocess.run([folder / "bin/python", "users_test.py", backend], cwd=scratch).returncode:
            problems.append(f"fuzz.check does not judge the models rightly on {backend}")
    return [f"{folder.name}: {problem}" for problem in problems]


def main(folder: Path) -> int:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each process would compile torch again
    with tempfile.TemporaryDirectory() as built:
        run_uv("build", "--wheel", "--out-dir", built, environment.ROOT)
        wheel = next(Path(built).glob("*.whl"))
        problems = [
            problem
            for name, (packages, backend) in ENVIRONMENTS.items()
            for problem in problems_in(folder / name, packages, backend, wheel)
        ]
    print("", *problems or ["The wheel changed no package, and judged every model rightly."], sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1]).absolute()) if len(sys.argv) == 2 else __doc__)
