"""Preloaded by workers, so that a fault strikes exactly as a chosen kind of task begins.

A trap is a shell script named after the first word of a task. The worker that manages to take it runs it.
"""

import os
import subprocess
from pathlib import Path

from dask.utils import key_split
from distributed import WorkerPlugin


class Traps(WorkerPlugin):
    def transition(self, key, start, finish, **_):
        if finish != "executing":
            return
        for trap in Path(os.environ["TRAPS"]).glob(f"{key_split(key).partition('-')[0]}.*"):
            try:
                taken = trap.rename(trap.with_name(f"sprung-{trap.name}"))
            except FileNotFoundError:
                continue
            subprocess.run(["sh", taken], check=True)
            return


async def dask_setup(worker):
    await worker.plugin_add(Traps())
