"""Starts a Python worker in any interpreter, with this package importable and nothing else of our environment."""

import importlib.util
import os
import sys
import traceback
from pathlib import Path

if __name__ == "__main__":
    package = Path(__file__).resolve().parent.parent
    # Python puts this folder first, where our `ttnn` folder, for example, would shadow the real library.
    sys.path[:] = [entry for entry in sys.path if Path(entry).resolve() != package / "backends"]
    spec = importlib.util.spec_from_file_location("fuzz", package / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["fuzz"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["fuzz"])

    from fuzz.backends.over_wheel import import_over_wheel
    from fuzz.backends.serve import main

    import_over_wheel()
    try:
        main(sys.argv[1], sys.argv[2:])
    except Exception:
        traceback.print_exc()
        os._exit(1)  # a library that failed to start may print pages or crash as it is unloaded, and bury the error
