"""`make bench`: prints a Markdown table, row by row. Each run's own figures go to stderr.

It fails if an event is lost, repeated or out of order. A missed target only shows in the table.
"""

import argparse
import importlib
import os
import pkgutil
import signal
import sys
import time
import traceback
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType

import psycopg

from harness import Broker
from services import Kafka, Postgres, running

from . import groups
from .bench import Bench, progress
from .draining import Drain, small_backlog
from .report import HEADING
from .tables import DELETE, KEYS, PAYLOAD_BYTES
from .topics import PARTITIONS
from .traffic import Latency

# Autovacuum and checkpoints would strike one side's run and spare the other's.
POSTGRES_SETTINGS = {
    "fsync": "on",
    "autovacuum": "off",
    "max_wal_size": "16GB",
    "checkpoint_timeout": "1h",
    "shared_buffers": "1GB",
}
KAFKA_JVM = ("-Xms1g", "-Xmx1g")


def find_groups() -> dict[str, ModuleType]:
    names = [module.name for module in pkgutil.iter_modules(groups.__path__)]
    found = {name: importlib.import_module(f"{groups.__name__}.{name}") for name in names}
    return dict(sorted(found.items(), key=lambda item: item[1].PLACE))


def parse_arguments(group_names: list[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    add = parser.add_argument
    add("--outboxd", type=Path, required=True, help="the binary to measure")
    add("--previous", type=Path, help="an earlier release's binary, to drain beside it")
    add("--tools", type=Path, required=True, help="where the programs of tests/bench/tools were built")
    add("--only", nargs="+", choices=group_names, default=group_names, metavar="GROUP", help="%(choices)s")
    add("--scale", type=float, default=1, help="multiplies the numbers of events")
    add("--runs", type=int, default=3, help="how many runs a median is taken of")
    add("--plot", type=Path, metavar="FILE", help="where the latency group draws its SVG")
    add(
        "--services",
        type=Path,
        metavar="FILE",
        help="use the untuned servers of `make up`: build/services.env",
    )
    arguments = parser.parse_args()
    if arguments.scale <= 0 or arguments.runs < 1:
        parser.error("--scale and --runs must be above zero")
    if arguments.plot and not ("latency" in arguments.only and arguments.plot.parent.is_dir()):
        parser.error("--plot needs the latency group, and a directory that exists")
    return arguments


def set_up(arguments: argparse.Namespace, cleanup: ExitStack) -> Bench:
    if arguments.services:
        shared = dict(line.split("=", 1) for line in arguments.services.read_text().splitlines())
        postgres_url, kafka_address = shared["OUTBOXD_POSTGRES"], shared["OUTBOXD_KAFKA"]
    else:
        kafka, postgres = Kafka(jvm_options=KAFKA_JVM), Postgres(POSTGRES_SETTINGS)
        cleanup.enter_context(running(kafka, postgres))
        postgres_url, kafka_address = postgres.url, kafka.address
    bench = Bench(
        outboxd=arguments.outboxd.resolve(),
        previous=arguments.previous and arguments.previous.resolve(),
        tools=arguments.tools.resolve(),
        postgres_url=postgres_url,
        broker=Broker(kafka_address),
        scale=arguments.scale,
        runs=arguments.runs,
        plot=arguments.plot,
        cleanup=cleanup,
    )
    if not arguments.services:
        progress("warming up the broker's JVM, with large batches and small ones")
        Drain(small_backlog(bench), DELETE)(bench)
        Latency(listen=True)(bench)
    return bench


def describe(bench: Bench) -> str:
    with psycopg.connect(bench.postgres_url) as connection:
        names = ("server_version", "fsync", "synchronous_commit", "shared_buffers")
        version, *values = (row[0] for name in names for row in connection.execute(f"SHOW {name}"))
    settings = ", ".join(f"{name} {value}" for name, value in zip(names[1:], values, strict=True))
    scale = f" **At scale {bench.scale:g}: the sizes in the notes are those of scale 1.**" * (
        bench.scale != 1
    )
    return (
        f"Median of {bench.runs}. Events of {PAYLOAD_BYTES} bytes with {KEYS:,} keys, to {PARTITIONS}"
        f" partitions of one broker, acks=all. PostgreSQL {version.split()[0]} ({settings}), no autovacuum."
        f" Servers, sender and load share {os.cpu_count()} cores."
        f" A target with no unit bounds the ratio.{scale}"
    )


def run_group(bench: Bench, name: str, group: ModuleType) -> bool:
    """A failure does not cost the other groups' figures."""
    start = time.monotonic()
    try:
        for row in group.rows(bench):
            print(row, flush=True)
    except Exception:
        traceback.print_exc()
        print(f"| **{name} FAILED** | | | | | |", flush=True)
        return False
    progress(f"{name} took {time.monotonic() - start:.0f} s")
    return True


def main() -> None:
    # So that the servers are cleaned up.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    every_group = find_groups()
    arguments = parse_arguments(list(every_group))
    chosen = {name: group for name, group in every_group.items() if name in arguments.only}
    with ExitStack() as cleanup:
        bench = set_up(arguments, cleanup)
        print(f"{describe(bench)}\n\n{HEADING}", flush=True)
        succeeded = [run_group(bench, name, group) for name, group in chosen.items()]
    print()
    for name, group in chosen.items():
        print(f"- `{name}`: {' '.join(str(group.__doc__).split())}")
    if not all(succeeded):
        sys.exit("\nA group failed.")
    print("\nEvery event arrived once, and in order within its key.")


if __name__ == "__main__":
    main()
