"""`make bench`: runs the scenarios and prints a table. Progress goes to stderr."""

import argparse
import os
import sys
import tempfile
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from harness import Broker, Database, Relays
from services import Kafka, Postgres, running

from .drain import PAYLOAD_BYTES, SCENARIOS, Drain, Result, summarise

# Autovacuum and checkpoints would strike one side's run and spare the other's.
POSTGRES_SETTINGS = {"autovacuum": "off", "max_wal_size": "8GB", "checkpoint_timeout": "1h"}
KAFKA_JVM = ("-Xms1g", "-Xmx1g")
WARM_UP_ROWS = 200_000

HEADING = """\
| Scenario         | Ceiling, rows/s | outboxd, rows/s | Ratio | Peak RSS, MB |
|------------------|----------------:|----------------:|------:|-------------:|"""


def table_row(name: str, result: Result) -> str:
    rates = f"{result.ceiling:15,.0f} | {result.relay:15,.0f} | {result.ratio:5.2f}"
    return f"| {name:16} | {rates} | {result.peak_rss / 1e6:12.1f} |"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--outboxd", type=Path, required=True)
    parser.add_argument("--ceiling", type=Path, required=True)
    parser.add_argument("--rows", type=int, default=500_000)
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--only", nargs="+", choices=[scenario.name for scenario in SCENARIOS])
    return parser.parse_args()


def measure(drain: Drain, runs: int, only: list[str] | None) -> dict[str, Result]:
    print("Warming up the broker's JVM", file=sys.stderr)
    replace(drain, rows=min(drain.rows, WARM_UP_ROWS)).run(SCENARIOS[0])
    results = {}
    for scenario in SCENARIOS:
        if only and scenario.name not in only:
            continue
        each_run = []
        for number in range(1, runs + 1):
            each_run.append(drain.run(scenario))
            print(table_row(scenario.name, each_run[-1]), f"run {number}", file=sys.stderr)
        results[scenario.name] = summarise(each_run)
    return results


def main() -> None:
    arguments = parse_arguments()
    kafka, postgres = Kafka(jvm_options=KAFKA_JVM), Postgres(POSTGRES_SETTINGS)
    with running(kafka, postgres), tempfile.TemporaryDirectory() as directory:
        database = Database(postgres.url)
        version = database.value("SHOW server_version")
        with closing(Relays(arguments.outboxd, Path(directory), database.url, kafka.address)) as relays:
            drain = Drain(database, Broker(kafka.address), relays, arguments.ceiling, arguments.rows)
            results = measure(drain, arguments.runs, arguments.only)
    print(f"\nDraining {arguments.rows:,} rows of {PAYLOAD_BYTES} bytes, median of {arguments.runs}.")
    print(f"PostgreSQL {version}, Kafka and the relay share {os.cpu_count()} cores.\n\n{HEADING}")
    for name, result in results.items():
        print(table_row(name, result))


if __name__ == "__main__":
    main()
