"""Ways to leave rows in Kafka and pending in PostgreSQL."""

from typing import Any

from .gate import Gate
from .outbox import Outbox
from .relay import Relays


def crash_between_the_commits(
    relays: Relays, outbox: Outbox, config: dict[str, Any], when: str = "true", topic: str | None = None
) -> None:
    gate = Gate(outbox, at_commit=True, when=when)
    relay = relays.start(config)
    gate.wait_for_arrival()
    relay.kill()
    gate.abort_arrival()
    gate.open()
    outbox.broker.wait_for_records(topic or outbox.topic, 1)
    # A column that a trigger's condition names cannot be altered.
    outbox.database.execute(f"DROP TRIGGER gate ON {outbox.table}")


def refuse_settling(outbox: Outbox, condition: str = "true", action: str = "RAISE 'frozen by audit'") -> None:
    """Only the relay is refused. `condition` is about OLD and NEW."""
    outbox.database.execute(f"""
        CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
            IF current_user = '{outbox.database.role}' AND ({condition}) THEN {action}; END IF;
            RETURN coalesce(NEW, OLD);
        END $$;
        CREATE TRIGGER refuse BEFORE UPDATE OR DELETE ON {outbox.table}
            FOR EACH ROW EXECUTE FUNCTION refuse()""")


def allow_settling(outbox: Outbox) -> None:
    outbox.database.execute(f"DROP TRIGGER refuse ON {outbox.table}")
