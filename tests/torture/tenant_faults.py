"""Tenants that come and go beside the one that the writers use."""

import time
from collections.abc import Iterator
from contextlib import closing
from random import Random

from .outbox_stage import OutboxStage

_CREATE = """
    CREATE SCHEMA {0};
    CREATE TABLE {0}.outbox (LIKE public.outbox INCLUDING ALL)"""
_ADD = """
    INSERT INTO {0}.outbox (key, version, payload)
    SELECT '{0}-' || n % 3, n, concat_ws(' ', '{0}-' || n % 3, n, '') FROM generate_series({1}, {2}) n"""
# The checker reads what committed from there.
_DROP = "INSERT INTO history TABLE {0}.outbox; DROP SCHEMA {0} CASCADE"


def add_tenant(stage: OutboxStage, dice: Random) -> Iterator[None]:
    schema = _create(stage, dice)
    yield
    _drain_and_drop(stage, schema)


def migrate_tenant(stage: OutboxStage, dice: Random) -> Iterator[None]:
    """While it is locked, and then lacks a column, the others go on."""
    schema = _create(stage, dice)
    time.sleep(dice.uniform(0, 2))
    with closing(stage.database.connect()) as migration:
        migration.execute(f"ALTER TABLE {schema}.outbox RENAME payload TO body")
        stage.send_past()
        migration.commit()
    stage.send_past()
    yield
    stage.database.execute(f"ALTER TABLE {schema}.outbox RENAME body TO payload")
    _drain_and_drop(stage, schema)


def _create(stage: OutboxStage, dice: Random) -> str:
    schema = stage.table.new_key("tenant").replace("-", "_")
    stage.database.execute(f"{_CREATE.format(schema)}; {_ADD.format(schema, 1, dice.randint(1, 2000))}")
    return schema


def _drain_and_drop(stage: OutboxStage, schema: str) -> None:
    stage.database.execute(_ADD.format(schema, 2001, 2100))
    pending = f"SELECT FROM {schema}.outbox WHERE state = 'new' LIMIT 1"
    stage.wait(lambda: not stage.database.execute(pending).rowcount, f"{schema} to drain")
    stage.database.execute(_DROP.format(schema))
