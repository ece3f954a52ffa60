"""Counts the machine instructions that faultlens adds, which unlike time do not depend on the CPU's caches.

Needs valgrind, and a Python whose `math` module has its symbols.
"""

import argparse
import contextlib
import gc
import math
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import workloads
from contenders import FAULTLENS, Contender
from run import table

# valgrind counts only inside this C function, and writes a file each time that it returns.
_COUNTED = "math_fsum"
_CALLS = 20


def repeats(workload):
    return _CALLS if workload.units == 1 else 1


def work(names):
    contender = Contender(FAULTLENS)
    gc.disable()  # a collection would land in one batch or another by chance
    for workload in map(workloads.ALL.get, names):
        once = workload.make()
        for switch in (contextlib.nullcontext, contender.switched_on):
            with switch():
                for _ in range(3 * repeats(workload)):
                    once()
                math.fsum(once() is None for _ in range(repeats(workload)))
            contender.tracing.force_flush()


def count(names):
    """Workload -> the instructions added to a call or chunk."""
    with tempfile.TemporaryDirectory() as folder:
        options = (
            f"--toggle-collect={_COUNTED}",
            f"--dump-after={_COUNTED}",
            f"--callgrind-out-file={folder}/out",
        )
        command = ["valgrind", "-q", "--tool=callgrind", *options, sys.executable, __file__, "--work", *names]
        subprocess.run(command, check=True, env={**os.environ, "PYTHONHASHSEED": "0"})
        dumps = sorted(Path(folder).glob("out.*"), key=lambda dump: int(dump.suffix[1:]))
        totals = [int(re.search(r"^totals: (\d+)", dump.read_text(), re.M)[1]) for dump in dumps]
    return {
        name: (on - off) / repeats(workloads.ALL[name]) / workloads.ALL[name].units
        for name, off, on in zip(names, totals[::2], totals[1::2], strict=True)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", nargs="+", help=argparse.SUPPRESS)
    if names := parser.parse_args().work:
        work(names)
        return
    compared = {name: each.compared_with for name, each in workloads.ALL.items() if each.compared_with}
    added = count([*dict.fromkeys(compared.values()), *compared])
    rows = (
        (name, f"{cost:,.0f}", f"{cost / added[compared.get(name, name)]:.2f}")
        for name, cost in added.items()
    )
    table(("Work", "Instructions added", "Times openai's"), rows)


if __name__ == "__main__":
    main()
