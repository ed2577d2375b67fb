"""Stops a relay inside its transaction, from outside: its SQL waits for a lock that the test holds."""

from services import wait_until

from .outbox import Outbox

_LOCK = 4242


class _Barrier:
    """Starts closed."""

    def __init__(self, outbox: Outbox) -> None:
        self._database = outbox.database
        self._database.execute(f"SELECT pg_advisory_lock({_LOCK})")

    def wait_for_arrival(self) -> int:
        """Return the process id of the session that waits."""
        sql = "SELECT pid FROM pg_stat_activity WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
        return int(wait_until(lambda: self._database.column(sql), "the relay to reach the gate")[0])

    def abort_arrival(self) -> None:
        """End the session that waits, so that its transaction rolls back."""
        assert self._database.value("SELECT pg_terminate_backend(%s, 30000)", self.wait_for_arrival())

    def open(self) -> None:
        self._database.execute(f"SELECT pg_advisory_unlock({_LOCK})")


class Gate(_Barrier):
    """Stands in the statement that settles the rows, or else in the COMMIT."""

    def __init__(self, outbox: Outbox, *, at_commit: bool, when: str = "true") -> None:
        super().__init__(outbox)
        timing = "INITIALLY DEFERRED" if at_commit else ""
        self._database.execute(f"""
            CREATE OR REPLACE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
                BEGIN PERFORM pg_advisory_xact_lock_shared({_LOCK}); RETURN NULL; END $$;
            DROP TRIGGER IF EXISTS gate ON {outbox.table};
            CREATE CONSTRAINT TRIGGER gate AFTER UPDATE OR DELETE ON {outbox.table} {timing}
                FOR EACH ROW WHEN ({when}) EXECUTE FUNCTION wait_at_gate()""")


class ValueGate(_Barrier):
    """Stands in a value of the config, and stops the nth computation of it for the row with that id."""

    def __init__(self, outbox: Outbox, *, row: int, computation: int) -> None:
        super().__init__(outbox)
        self._database.execute(f"""
            CREATE SEQUENCE computations;
            CREATE FUNCTION gated(id bigint, value text) RETURNS text SECURITY DEFINER LANGUAGE plpgsql AS $$
                BEGIN
                    IF id = {row} AND nextval('computations') = {computation} THEN
                        PERFORM pg_advisory_xact_lock_shared({_LOCK});
                    END IF;
                    RETURN value;
                END $$""")

    @staticmethod
    def around(column: str) -> str:
        return f"gated(id, {column})"
