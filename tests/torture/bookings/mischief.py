"""Loses, repeats and delays commands and replies, through a trigger on each service's outbox."""

from collections import Counter

from harness import Broker
from harness.agency import Agency

PROBE = "probe"

# A message that is lost or late goes to a topic that nobody reads, so that its saga's clock starts as usual.
# A copy with the same id is for the inbox to catch, and one with a new id for the saga's functions.
_TRIGGER = """
    CREATE SCHEMA mischief;
    CREATE TABLE mischief.journal (event_id uuid, topic text, fate text);

    CREATE FUNCTION mischief.strike() RETURNS trigger LANGUAGE plpgsql AS $$
    DECLARE
        dice float8 := random();
        fate text := CASE WHEN NEW.headers ? 'copy' OR starts_with(NEW.key, '{probe}') THEN NULL
                          WHEN dice < 0.03 THEN 'lost'
                          WHEN dice < 0.06 THEN 'late'
                          WHEN dice < 0.09 THEN 'repeated'
                          WHEN dice < 0.12 THEN 'repeated with a new id' END;
    BEGIN
        IF fate <> 'lost' THEN
            INSERT INTO outboxd.scheduled (deliver_at, event_id, topic, key, payload, headers)
            VALUES (clock_timestamp() + make_interval(secs => random() * {longest_delay}),
                    CASE fate WHEN 'repeated' THEN NEW.event_id ELSE gen_random_uuid() END,
                    NEW.topic, NEW.key, NEW.payload, jsonb_build_object('copy', fate));
        END IF;
        IF fate IN ('lost', 'late') THEN
            NEW.topic := '{nowhere}';
        END IF;
        INSERT INTO mischief.journal VALUES (NEW.event_id, NEW.topic, fate);
        RETURN NEW;
    END $$;

    CREATE TRIGGER strike BEFORE INSERT ON outboxd.outbox FOR EACH ROW EXECUTE FUNCTION mischief.strike()"""


class Mischief:
    def __init__(self, agency: Agency, broker: Broker, longest_delay: float) -> None:
        self._agency = agency
        trigger = _TRIGGER.format(probe=PROBE, nowhere=broker.create_topic(), longest_delay=longest_delay)
        for service in agency.databases:
            agency.install(service, trigger)

    def fates(self) -> Counter[str]:
        counts: Counter[str] = Counter()
        for service, database in self._agency.databases.items():
            kind = "commands" if service == "trips" else "replies"
            fates = database.column("SELECT fate FROM mischief.journal WHERE fate IS NOT NULL")
            counts.update(f"{kind} {fate}" for fate in fates)
        return counts

    def is_over(self) -> bool:
        """Whether every message that was not lost has been handled, the late ones too."""
        # Read first: whatever is handled after this was sent before the next reading, and shows as a gap.
        handled = Counter(
            {
                topic: self._agency.databases[service].value(
                    "SELECT count(*) FROM outboxd.inbox WHERE consumer = %s", topic
                )
                for service, topic in self._agency.topics.items()
            }
        )
        messages = """
            SELECT topic, count(DISTINCT event_id)
            FROM (SELECT topic, event_id FROM mischief.journal
                  UNION ALL SELECT topic, gen_random_uuid() FROM outboxd.scheduled) sent_or_to_come
            WHERE topic = ANY(%s) GROUP BY topic"""
        sent: Counter[str] = Counter()
        for database in self._agency.databases.values():
            sent.update(dict(database.execute(messages, list(handled)).fetchall()))
        return sent == handled
