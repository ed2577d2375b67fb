"""Stops a relay inside its transaction, from outside: a trigger waits for a lock that the test holds."""

from services import wait_until

from .outbox import Outbox

_LOCK = 4242


class Gate:
    """Starts closed. It stands in the statement that settles the rows, or else in the COMMIT."""

    def __init__(self, outbox: Outbox, *, at_commit: bool, when: str = "true") -> None:
        self._database = outbox.database
        timing = "INITIALLY DEFERRED" if at_commit else ""
        self._database.execute(f"""
            CREATE OR REPLACE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
                BEGIN PERFORM pg_advisory_xact_lock_shared({_LOCK}); RETURN NULL; END $$;
            DROP TRIGGER IF EXISTS gate ON {outbox.table};
            CREATE CONSTRAINT TRIGGER gate AFTER UPDATE OR DELETE ON {outbox.table} {timing}
                FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION wait_at_gate();
            SELECT pg_advisory_lock({_LOCK})""")

    def wait_for_arrival(self) -> int:
        """Return the process id of the session that waits."""
        sql = "SELECT pid FROM pg_stat_activity WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        return int(wait_until(lambda: self._database.column(sql), "the relay to reach the gate")[0])

    def abort_arrival(self) -> None:
        """End the session that waits, so that its transaction rolls back."""
        assert self._database.value("SELECT pg_terminate_backend(%s, 30000)", self.wait_for_arrival())

    def open(self) -> None:
        self._database.execute(f"SELECT pg_advisory_unlock({_LOCK})")
