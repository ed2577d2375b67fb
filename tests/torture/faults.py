"""Faults of processes, connections and servers. Each undoes itself, and leaves the relays to recover."""

import time
from collections.abc import Callable, Mapping
from random import Random

from services import Direction, Server

from .stage import CLAIM_SECONDS, Stage

Fault = Callable[[Stage, Random], None]


def kill_owner(stage: Stage, _dice: Random) -> None:
    stage.calm_down()
    owner = stage.owner()
    with stage.timing_takeover("kill"):
        owner.relay.kill()
        stage.catch_up()
    owner.start()


def freeze_owner(stage: Stage, _dice: Random) -> None:
    stage.calm_down()
    with stage.owner().relay.frozen(), stage.timing_takeover("freeze"):
        stage.catch_up()


def pause_owner(stage: Stage, dice: Random) -> None:
    """Wake it at about the moment when it loses the outbox."""
    with stage.owner().relay.frozen():
        time.sleep(dice.uniform(0.5, 1.3) * CLAIM_SECONDS)


def stop_owner(stage: Stage, _dice: Random) -> None:
    stage.calm_down()
    owner = stage.owner()
    owner.relay.stop()
    owner.start()


def kill_both(stage: Stage, dice: Random) -> None:
    """The second dies as it takes over."""
    owner = stage.owner()
    for host in sorted(stage.hosts, key=lambda host: host is not owner):
        host.relay.kill()
        time.sleep(dice.uniform(0, 0.15))
    for host in stage.hosts:
        host.start()


def terminate_session(stage: Stage, _dice: Random) -> None:
    stage.database.execute(
        """SELECT pg_terminate_backend(pid) FROM pg_stat_activity
           WHERE datname = ANY(%s) AND application_name = %s""",
        [database.name for database in stage.databases],
        stage.owner().name,
    )


def lose_postgres_traffic(stage: Stage, dice: Random) -> None:
    proxy = stage.owner().to_postgres
    proxy.silence_at(dice.choice([b"COMMIT", b"."]), _one_way(dice))
    time.sleep(0.1)
    proxy.cut()


def lose_kafka_traffic(stage: Stage, dice: Random) -> None:
    proxy = stage.owner().to_kafka
    proxy.silence(_one_way(dice))
    time.sleep(0.1)
    proxy.cut()


def strand_postgres_connection(stage: Stage, _dice: Random) -> None:
    stage.owner().to_postgres.strand()


def stall_kafka(stage: Stage, dice: Random) -> None:
    """What was held back arrives after its claim has ended."""
    proxy = stage.owner().to_kafka
    proxy.silence(_one_way(dice))
    time.sleep(dice.uniform(1, 2) * CLAIM_SECONDS)
    proxy.resume()


def crash_postgres(stage: Stage, _dice: Random) -> None:
    _bounce(stage, stage.servers.postgres, Server.kill)


def restart_postgres(stage: Stage, _dice: Random) -> None:
    _bounce(stage, stage.servers.postgres, Server.stop)


def crash_kafka(stage: Stage, _dice: Random) -> None:
    _bounce(stage, stage.servers.kafka, Server.kill)


def restart_kafka(stage: Stage, _dice: Random) -> None:
    _bounce(stage, stage.servers.kafka, Server.stop)


def _bounce(stage: Stage, server: Server | None, end: Callable[[Server], None]) -> None:
    assert server, "this fault needs a server of its own"
    stage.owner()
    for database in stage.databases:
        database.disconnect()
    end(server)
    server.start()


def _one_way(dice: Random) -> Direction:
    return dice.choice([Direction.TO_SERVER, Direction.TO_CLIENT])


# Each one's share of a schedule.
CHEAP_FAULTS: Mapping[Fault, int] = {
    kill_owner: 36,
    freeze_owner: 12,
    pause_owner: 8,
    stop_owner: 12,
    kill_both: 14,
    terminate_session: 26,
    lose_postgres_traffic: 32,
    lose_kafka_traffic: 26,
    strand_postgres_connection: 6,
    stall_kafka: 5,
}
FAULTS: Mapping[Fault, int] = {
    **CHEAP_FAULTS,
    crash_postgres: 4,
    restart_postgres: 2,
    crash_kafka: 2,
    restart_kafka: 1,
}
