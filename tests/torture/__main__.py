"""`make torture`: the long run, on servers of its own."""

import argparse
import random
import shutil
import sys
import tempfile
from contextlib import closing
from functools import partial
from pathlib import Path

from harness import Broker, Database, Relays
from services import Kafka, Postgres, running

from . import FAULTS, MODES, Plan, Report, Servers, torture


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="torture", description=__doc__)
    parser.add_argument("--outboxd", type=Path, default="build/outboxd", help="the binary to test")
    parser.add_argument("--mode", choices=MODES, action="append", help="default: each in turn")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--events", type=int, default=1_000_000, help="at least this many")
    parser.add_argument("--rate", type=float, default=7000, help="events written a second")
    parser.add_argument("--faults", type=int, default=200)
    return parser.parse_args()


def run(binary: Path, plan: Plan, logs: Path) -> Report:
    # A crash has at most this much to replay.
    kafka, postgres = Kafka(), Postgres({"max_wal_size": "128MB"})
    with running(kafka, postgres):
        database = Database(postgres.url)
        with closing(Relays(binary, logs, database.url, kafka.address)) as relays:
            servers = Servers(database, Broker(kafka.address), relays, postgres, kafka)
            return torture(servers, plan, partial(print, file=sys.stderr))


def main() -> int:
    arguments = parse_arguments()
    passed = True
    for name in arguments.mode or MODES:
        logs = Path(tempfile.mkdtemp(prefix="outboxd-torture-"))
        print(f"== {name}, seed {arguments.seed}; a failure leaves the relays' logs in {logs}", flush=True)
        plan = Plan(MODES[name], arguments.seed, arguments.events, arguments.rate, arguments.faults, FAULTS)
        report = run(arguments.outboxd.resolve(), plan, logs)
        print(f"{report}\n{name} {'passed' if report.passed else 'FAILED'}", flush=True)
        if report.passed:
            shutil.rmtree(logs)
        passed &= report.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
