"""`PYTHONPATH=scripts python -m windows` records every architecture, and rewrites the pool that the package ships."""

import random
import warnings

import torch

from fuzz.eager.recorder import record_model
from fuzz.sources.pool import write_pool
from fuzz.sources.windows.cutting import outline_of
from fuzz.sources.windows.harvest import Harvest
from fuzz.sources.windows.source import POOL
from windows.architectures import architectures


def main() -> None:
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    harvest = Harvest(random.Random(0))
    for name, build in architectures():
        torch.manual_seed(0)
        with torch.no_grad():
            outline = outline_of(record_model(build()).case)
        print(f"{name}: {len(outline.steps)} steps, {harvest.add(name, outline)} new windows", flush=True)
    write_pool(POOL, harvest.samples)
    print(f"{len(harvest.samples)} windows in {POOL.stat().st_size // 1000} kB")


main()
