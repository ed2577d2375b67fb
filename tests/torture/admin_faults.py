"""What an administrator does to the table, and to the relays' config."""

import time
from random import Random

from .faults import kill_both
from .outbox_stage import OutboxStage
from .stage import CLAIM_SECONDS

_CLUSTER = "CLUSTER outbox USING outbox_pkey"


def vacuum_full(stage: OutboxStage, _dice: Random) -> None:
    _rewrite(stage, "VACUUM FULL outbox")


def cluster(stage: OutboxStage, _dice: Random) -> None:
    _rewrite(stage, _CLUSTER)


def cluster_under_long_lock(stage: OutboxStage, dice: Random) -> None:
    seconds = dice.uniform(1.1, 1.6) * CLAIM_SECONDS
    _rewrite(stage, f"LOCK outbox; SELECT pg_sleep({seconds}); {_CLUSTER}")


def alter_column_type(stage: OutboxStage, dice: Random) -> None:
    """USING makes it a rewrite even if the type stays."""
    change = dice.choice(
        [
            f"payload TYPE {dice.choice(['text', 'varchar'])} USING payload || ''",
            f"id TYPE {dice.choice(['int', 'bigint'])} USING id + 0",
            f"version TYPE {dice.choice(['int', 'bigint'])} USING version + 0",
        ]
    )
    _rewrite(stage, f"ALTER TABLE outbox ALTER COLUMN {change}")


def empty_view(stage: OutboxStage, dice: Random) -> None:
    """Every row's value fails meanwhile, and no row is to blame."""
    stage.database.execute("REFRESH MATERIALIZED VIEW totals WITH NO DATA")
    time.sleep(dice.uniform(0.1, 0.7))
    stage.database.execute("REFRESH MATERIALIZED VIEW totals")


def reload(stage: OutboxStage, dice: Random) -> None:
    stage.reword_config()
    for host in dice.sample(stage.hosts, len(stage.hosts)):
        stage.reload(host)


def crash_into_new_config(stage: OutboxStage, dice: Random) -> None:
    stage.reword_config()
    kill_both(stage, dice)


def _rewrite(stage: OutboxStage, sql: str) -> None:
    # A small table is quick to rewrite, and its pending rows move to where others have been.
    stage.table.clear_away(stage.spent_sql)
    stage.database.execute(sql)
