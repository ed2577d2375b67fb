"""tests/contract, on each real source. `make test-unit` runs it on the simulation's."""

import subprocess

import pytest

from harness import Outbox
from harness.wal import WalOutbox


@pytest.mark.parametrize("source", ["poll", "wal", "cursor"])
def test_source_keeps_the_contract(relays, outbox, pytestconfig, source):
    make_config = Outbox.config if source == "poll" else WalOutbox.config
    config = relays.write_config(make_config(outbox, batch_size=5, payload="payload::int", source=source))
    program = pytestconfig.getoption("outboxd").resolve().with_name("contract")
    run = subprocess.run(
        [program, config, *(["locks"] if source == "poll" else [])],
        capture_output=True,
        text=True,
        check=False,
    )
    assert run.returncode == 0, run.stderr
