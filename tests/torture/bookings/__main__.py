"""`make torture-sagas`: the long run, on servers of its own."""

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
from torture import Servers
from torture.faults import FAULTS

from . import Plan, Report, torture_bookings


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="torture.bookings", description=__doc__)
    parser.add_argument("--outboxd", type=Path, default="build/outboxd", help="the binary to test")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--bookings", type=int, default=10_000)
    parser.add_argument("--faults", type=int, default=25)
    return parser.parse_args()


def run(binary: Path, plan: Plan, logs: Path) -> Report:
    # A crash has at most this much to replay. The sessions of a frozen or stranded daemon linger.
    kafka, postgres = Kafka(), Postgres({"max_wal_size": "128MB", "max_connections": 200})
    with running(kafka, postgres):
        database = Database(postgres.url)
        with closing(Relays(binary, logs, database.url, kafka.address)) as relays:
            servers = Servers(database, Broker(kafka.address), relays, postgres, kafka)
            narrate = partial(print, file=sys.stderr)
            return torture_bookings(servers, partial(Database, postgres.url), plan, narrate)


def main() -> int:
    arguments = parse_arguments()
    logs = Path(tempfile.mkdtemp(prefix="outboxd-torture-"))
    print(f"== seed {arguments.seed}; a failure leaves the daemons' logs in {logs}", flush=True)
    plan = Plan(arguments.seed, arguments.bookings, arguments.faults, FAULTS, step_timeout=3)
    report = run(arguments.outboxd.resolve(), plan, logs)
    print(f"{report}\n{'FAILED' if report.findings else 'passed'}")
    if report.findings:
        return 1
    shutil.rmtree(logs)
    return 0


if __name__ == "__main__":
    sys.exit(main())
