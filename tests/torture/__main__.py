"""`make torture`: the long run, on servers of its own, or a short one with some kinds of fault."""

import argparse
import random
import shutil
import sys
import tempfile
import textwrap
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

from harness import Broker, Database, Relays
from services import Kafka, Postgres, running
from services.waiting import PATIENCE

from . import KINDS, MODES, Plan, Report, Servers, torture


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="torture",
        description=__doc__,
        epilog=textwrap.fill(f"A KIND is one of: {', '.join(KINDS)}."),
    )
    parser.add_argument("--outboxd", type=Path, default="build/outboxd", help="the binary to test")
    parser.add_argument("--mode", choices=MODES, action="append", help="default: each in turn")
    parser.add_argument("--seed", type=int, default=random.randrange(1_000_000))
    parser.add_argument("--events", type=int, default=1_000_000, help="at least this many")
    parser.add_argument("--rate", type=float, default=7000, help="events written a second")
    parser.add_argument("--faults", type=int, default=300, help="not counting those that join another")
    parser.add_argument("--only", nargs="+", choices=KINDS, metavar="KIND", default=list(KINDS))
    parser.add_argument("--without", nargs="+", choices=KINDS, metavar="KIND", default=[])
    parser.add_argument("--patience", type=float, default=PATIENCE, help="seconds until a wait is a stall")
    parser.add_argument(
        "--services", type=Path, help="use the servers of `make up`, and stop neither: build/services.env"
    )
    return parser.parse_args()


def run(arguments: argparse.Namespace, plan: Plan, logs: Path) -> Report:
    with ExitStack() as cleanup:
        if arguments.services:
            shared = dict(line.split("=", 1) for line in arguments.services.read_text().splitlines())
            kafka = postgres = None
            database, broker = Database(shared["OUTBOXD_POSTGRES"]), Broker(shared["OUTBOXD_KAFKA"])
            cleanup.callback(database.drop)
        else:
            wal_level = "logical" if plan.mode.has_slot else "replica"
            # A crash has at most this much to replay.
            kafka, postgres = Kafka(), Postgres({"max_wal_size": "128MB", "wal_level": wal_level})
            cleanup.enter_context(running(kafka, postgres))
            database, broker = Database(postgres.url), Broker(kafka.address)
        with closing(Relays(arguments.outboxd.resolve(), logs, database.url, broker.address)) as relays:
            servers = Servers(database, broker, relays, postgres, kafka)
            return torture(servers, plan, partial(print, file=sys.stderr))


def main() -> int:
    arguments = parse_arguments()
    kinds = [
        kind
        for name, kind in KINDS.items()
        if name in arguments.only and name not in arguments.without
        if not (kind.needs_own_servers and arguments.services)
    ]
    passed = True
    for name in arguments.mode or MODES:
        if not any(kind.applies_to(MODES[name]) for kind in kinds):
            print(f"== {name} skipped: none of these faults can strike it")
            # A mode that was asked for, and not tried, has not passed.
            passed &= not arguments.mode and bool(kinds)
            continue
        logs = Path(tempfile.mkdtemp(prefix="outboxd-torture-"))
        print(f"== {name}, seed {arguments.seed}; a failure leaves the relays' logs in {logs}", flush=True)
        sizes = arguments.events, arguments.rate, arguments.faults
        report = run(arguments, Plan(MODES[name], arguments.seed, *sizes, kinds, arguments.patience), logs)
        print(f"{report}\n{name} {'passed' if report.passed else 'FAILED'}", flush=True)
        if report.passed:
            shutil.rmtree(logs)
        passed &= report.passed
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
