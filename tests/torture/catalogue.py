"""Every fault that the outbox can meet: how often, in which modes, and whether it excuses a repeat."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from random import Random

from . import admin_faults, faults, link_faults, row_faults, tenant_faults, topic_faults
from .modes import Mode
from .outbox_stage import OutboxStage


def _always(_mode: Mode) -> bool:
    return True


def _polling(mode: Mode) -> bool:
    return not mode.has_slot and not mode.has_cursor


def _cursor(mode: Mode) -> bool:
    return mode.has_cursor


def _tenants(mode: Mode) -> bool:
    return mode.has_tenants


def _transactional(mode: Mode) -> bool:
    return not mode.may_repeat


@dataclass(frozen=True)
class Kind:
    # Where it yields, a few faults that `can_join` strike too.
    strike: Callable[[OutboxStage, Random], Iterator[None] | None]
    share: int
    applies_to: Callable[[Mode], bool] = _always
    # Without exactly_once, it may repeat the rows in flight.
    may_repeat: bool = False
    # It does not wait for the outbox to drain, so it can strike while some rows cannot go.
    can_join: bool = False
    # It needs a config with SQL that can fail. Without that, the log source builds its records by itself.
    needs_fallible_value: bool = False
    needs_own_servers: bool = False

    @property
    def name(self) -> str:
        return self.strike.__name__


_JOINING = {
    faults.pause_owner,
    faults.kill_both,
    faults.terminate_session,
    faults.lose_postgres_traffic,
    faults.lose_kafka_traffic,
}
_KINDS = [
    *(
        Kind(
            fault,
            share,
            may_repeat=True,
            can_join=fault in _JOINING,
            needs_own_servers=fault not in faults.CHEAP_FAULTS,
        )
        for fault, share in faults.FAULTS.items()
    ),
    Kind(row_faults.add_illegal_topic, 3),
    Kind(row_faults.add_failing_value, 3, needs_fallible_value=True),
    Kind(row_faults.add_refused_row, 3),
    Kind(row_faults.add_oversized_row, 5),
    Kind(row_faults.mend_bad_row_at_once, 4, _polling, needs_fallible_value=True),
    Kind(row_faults.mend_bad_row_later, 3, _polling, needs_fallible_value=True),
    Kind(row_faults.refuse_settling, 10, _polling),
    Kind(row_faults.lock_rows, 14, can_join=True),
    Kind(row_faults.touch_rows, 3, _polling, can_join=True),
    Kind(row_faults.revise_rows, 3, _polling, can_join=True),
    Kind(row_faults.make_rows_pending, 4, _polling),
    Kind(row_faults.make_rows_pending_under_old_snapshot, 2, _polling),
    Kind(row_faults.keep_old_snapshot, 2, _polling),
    Kind(row_faults.prepare_transaction, 4),
    Kind(row_faults.add_row_behind_the_cursor, 5, _cursor),
    Kind(admin_faults.vacuum_full, 2, can_join=True),
    Kind(admin_faults.cluster, 2, can_join=True),
    Kind(admin_faults.cluster_under_long_lock, 2, may_repeat=True, can_join=True),
    Kind(admin_faults.alter_column_type, 2, can_join=True),
    Kind(admin_faults.empty_view, 3, may_repeat=True, needs_fallible_value=True),
    Kind(admin_faults.reload, 5, can_join=True),
    Kind(admin_faults.crash_into_new_config, 3, may_repeat=True, can_join=True),
    Kind(tenant_faults.add_tenant, 10, _tenants),
    Kind(tenant_faults.migrate_tenant, 6, _tenants),
    Kind(topic_faults.create_topic_late, 5),
    Kind(topic_faults.create_partition_late, 3),
    Kind(topic_faults.remake_topic, 5, may_repeat=True),
    Kind(topic_faults.remake_dead_letter_topic, 2, may_repeat=True),
    Kind(link_faults.narrow_kafka_link, 3, may_repeat=True),
    Kind(link_faults.narrow_postgres_link, 2, may_repeat=True),
    Kind(link_faults.hang_up_on_large_requests, 2, may_repeat=True),
    Kind(link_faults.deliver_commit_late, 5, _transactional),
    Kind(link_faults.deliver_abort_late, 3, _transactional),
    Kind(link_faults.deliver_records_late, 4, may_repeat=True),
    Kind(link_faults.deliver_records_much_later, 3, may_repeat=True),
]
KINDS = {kind.name: kind for kind in _KINDS}
