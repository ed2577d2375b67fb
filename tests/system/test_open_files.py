"""Many lanes need more files than the usual soft limit allows."""

import pytest

from harness.monitor import Monitor
from harness.relay import Relay

LANES = 16
NEEDED = 146


@pytest.fixture
def start_after(pytestconfig, tmp_path, relays, outbox):
    def start(shell, *command, **top_level):
        config = relays.write_config(outbox.config(lanes=LANES), **top_level)
        binary = pytestconfig.getoption("outboxd").resolve()
        wrapped = ["bash", "-ec", f'{shell}; exec "$@"', "bash", binary, *command, "-c", config]
        relays.started.append(Relay(wrapped, tmp_path / "limited", {}))
        return relays.started[-1]

    return start


def test_relay_works_with_files_beyond_the_soft_limit(outbox, start_after):
    """Its sockets get numbers that select() could not take."""
    monitor = Monitor()
    outbox.add_series(range(500), keys=100)
    crowd = 'ulimit -n 2048; for n in {3..1020}; do eval "exec $n</dev/null"; done; ulimit -Sn 1024'
    start_after(crowd, "run", http=monitor.config)
    outbox.assert_arrived_in_order(500)
    monitor.wait_for_code("/readyz", 200)


@pytest.mark.parametrize("command", [["run"], ["check"], ["check", "--offline"]], ids=" ".join)
def test_hard_limit_that_is_too_low_is_named_with_the_sum(start_after, command):
    refused = start_after("ulimit -n 64", *command)
    assert refused.wait() == 1
    assert f"needs {NEEDED} open files, and the limit is 64: 7 for each of 16" in refused.output + refused.log


def test_that_sum_is_enough(outbox, start_after):
    outbox.add_series(range(500), keys=100)
    relay = start_after(f"ulimit -n {NEEDED}", "run")
    outbox.assert_arrived_in_order(500)
    assert not relay.logged("too many open files")
