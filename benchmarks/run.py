"""Measures the CPU that faultlens and its peers add, in one run, and prints Markdown tables."""

import argparse
import multiprocessing
import os
import platform
import sys
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import standalone
import workloads
from contenders import FAULTLENS, PEERS, RETRY_ALONE, TENACITY, TENACITY_BY_HAND, one_round, summarise

BARE = "the bare call"
# (workload, contender, compared with, at most this share of the cheapest of them)
GOALS = [
    ("openai call", FAULTLENS, PEERS, 0.5),
    ("openai call, async", FAULTLENS, PEERS, 0.5),
    ("openai chunk", FAULTLENS, PEERS, 0.15),
    ("openai chunk, async", FAULTLENS, PEERS, 0.15),
    ("two failures, then success", FAULTLENS, PEERS, 0.75),
    ("retry on a success", RETRY_ALONE, [TENACITY], 0.25),
    ("retry on a success", FAULTLENS, [TENACITY_BY_HAND], 0.7),
    ("10 MB response", FAULTLENS, [BARE], 0.05),
    ("1 MB prompt", FAULTLENS, [BARE], 0.05),
]
SDK_GOAL = 1.25


def measure(names, rounds):
    """Workload -> contender -> added microseconds.

    Each contender has a process. A round visits every workload, so that a machine's drift reaches all alike.
    """
    timings = {name: {contender: [] for contender in workloads.ALL[name].contenders} for name in names}
    with ExitStack() as stack:
        processes = {
            contender: stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
            for contender in set().union(*timings.values())
        }

        def time_once(name):
            for contender, taken in timings[name].items():
                taken.append(processes[contender].submit(one_round, contender, name).result())

        # Thousands of open streams scatter the heap, so they come last, and get fewer rounds.
        crowded = [name for name in names if workloads.ALL[name].attempts >= 1000]
        for number in range(rounds):
            for name in names:
                if name not in crowded:
                    time_once(name)
            print(f"round {number + 1} of {rounds}", file=sys.stderr)
        for name in crowded * min(rounds, 3):
            time_once(name)
    return {
        name: {contender: summarise(taken)[1] for contender, taken in by_contender.items()}
        | {BARE: summarise(by_contender[FAULTLENS])[0]}
        for name, by_contender in timings.items()
    }


def table(heading, rows):
    print(f"\n| {' | '.join(heading)} |\n|{'---|' * len(heading)}")
    for row in rows:
        print(f"| {' | '.join(f'{cell:,.1f}' if isinstance(cell, float) else cell for cell in row)} |")


def goal_rows(results):
    for name, contender, others, goal in GOALS:
        if added := results.get(name):
            cheapest = min((other for other in others if other in added), key=added.get)
            ratio = added[contender] / added[cheapest]
            label = name if contender == FAULTLENS else f"{name}, without `instrument()`"
            verdict = f"{goal}" if ratio <= goal else f"{goal}, missed"
            yield label, added[contender], cheapest, added[cheapest], f"{ratio:.2f}", verdict


def sdk_rows(results):
    """Each SDK's call and chunk, as a multiple of openai's."""
    for name, added in results.items():
        if yardstick := results.get(workloads.ALL[name].compared_with):
            ratio = added[FAULTLENS] / yardstick[FAULTLENS]
            yield name, f"{ratio:.2f}", f"{SDK_GOAL}" if ratio <= SDK_GOAL else f"{SDK_GOAL}, missed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("only", nargs="*", help="run just the workloads whose names hold one of these")
    parser.add_argument("--rounds", type=int, default=25)
    arguments = parser.parse_args()
    # An exporter set up by the shell would send spans somewhere, and be timed.
    for variable in [name for name in os.environ if name.startswith(("OTEL_", "FAULTLENS_"))]:
        del os.environ[variable]
    names = [name for name in workloads.ALL if any(part in name for part in arguments.only or [""])]
    if sys.version_info < (3, 12):
        print("Matilda's SDKs need Python 3.12, so they are left out.", file=sys.stderr)
        names = [name for name in names if "Matilda" not in name]

    results = measure(names, arguments.rounds)
    print(f"Python {platform.python_version()}, {platform.machine()}, {os.cpu_count()} cores")
    table(("Work", "faultlens, µs", "Compared with", "µs", "Ratio", "Goal"), goal_rows(results))
    table(("Work", "Times openai's", "Goal"), sdk_rows(results))
    rows = (
        (
            name,
            added.pop(BARE),
            added.pop(FAULTLENS),
            "; ".join(f"{who} {cost:,.1f}" for who, cost in added.items()),
        )
        for name, added in results.items()
    )
    table(("Work", "Bare, µs", "faultlens adds, µs", "Others add, µs"), rows)
    if not arguments.only:
        table(("Import and start", "ms"), standalone.start_up(7).items())
        table(("Function", "µs"), standalone.functions())


if __name__ == "__main__":
    main()
