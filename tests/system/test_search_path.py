"""The service's role is named as our schema is, which "$user" would put in front of the application's."""

import pytest

from services import PgBouncer, running

pytestmark = pytest.mark.usefixtures("inbox")


@pytest.fixture(params=["direct", "pooled"])
def url(request, database):
    database.execute(f"""
        DO $$ BEGIN CREATE ROLE outboxd LOGIN;
        EXCEPTION WHEN duplicate_object OR unique_violation THEN END $$;
        GRANT {database.role} TO outboxd;
        CREATE TABLE public.outbox (id serial PRIMARY KEY, topic text, key text, payload jsonb);
        GRANT ALL ON public.outbox, outbox_id_seq TO outboxd""")
    direct = database.url.replace(f"//{database.role}@", "//outboxd@")
    if request.param == "direct":
        yield direct
        return
    pooler = PgBouncer(direct)
    with running(pooler):
        yield pooler.url


def test_a_bare_table_is_the_applications(url, relays, database, broker):
    topic = broker.create_topic()
    database.execute("INSERT INTO public.outbox (payload) VALUES ('1')")
    database.execute("SELECT outboxd.emit('commands', 'k', '2')")
    relays.drain({"table": "outbox", "topic": topic, "pending": "true", "sent": "delete"}, postgres=url)
    assert [record.value for record in broker.records(topic)] == [b"1"]
    assert database.column("SELECT payload FROM outboxd.outbox") == [2]


@pytest.mark.parametrize("url", ["direct"], indirect=True)
@pytest.mark.parametrize(
    "keys",
    [
        {"pending": "true", "sent": "delete", "delivery": "exactly_once"},
        {"source": "cursor", "cursor": {"start": "beginning"}},
        {"source": "wal", "wal": {"backfill": "true"}},
    ],
    ids=["exactly_once", "cursor", "wal"],
)
def test_so_it_is_with_each_source_and_a_bad_row(url, relays, database, broker, keys):
    topic = broker.create_topic()
    if keys.get("source") == "wal":
        database.execute("ALTER ROLE outboxd REPLICATION; ALTER TABLE public.outbox OWNER TO outboxd")
    database.execute(
        f"INSERT INTO public.outbox (topic, payload) VALUES ('no topic!', '0'), ('{topic}', '1')"
    )
    database.execute("SELECT outboxd.emit(%s, 'k', '2')", topic)
    config = {"name": database.name, "table": "outbox", "topic_from": "topic", "retry": {"attempts": 1}}
    relays.drain(config | keys, postgres=url)
    assert [record.value for record in broker.records(topic)] == [b"1"]
    assert [letter.value for letter in broker.records(f"outboxd.dlq.{database.name}")] == [b"0"]
    assert database.column("SELECT payload FROM outboxd.outbox") == [2]


def test_a_handlers_bare_table_is_the_applications(url, inbox, database):
    database.execute("""
        CREATE FUNCTION pass_on(m outboxd.message) RETURNS void LANGUAGE plpgsql AS $$
        BEGIN INSERT INTO outbox (topic, payload) VALUES ('next', outboxd.body(m)); END $$""")
    inbox.add([7])
    inbox.drain(handler="pass_on", postgres=url)
    assert database.column("SELECT payload FROM public.outbox") == [7]
    assert database.column("SELECT payload FROM outboxd.outbox") == []


def test_the_schemas_outbox_never_stands_in_for_a_missing_table(url, relays, database):
    database.execute("DROP TABLE public.outbox")
    relay = relays.start({"table": "outbox", "topic": "t", "pending": "true", "sent": "delete"}, postgres=url)
    relay.wait_for_log(r'stopped.*table "outbox" does not exist.*\n.*"outboxd.outbox"')
