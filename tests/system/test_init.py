"""What init drafts for tables that are no framework's. test_examples.py has those that are."""

import pytest
import yaml

BLANK = "<FILL IN>"
SYMFONY = """id bigserial PRIMARY KEY, body text, headers text, queue_name text, created_at timestamp,
    available_at timestamp, delivered_at timestamp"""


@pytest.fixture
def init(relays, database):
    def run(*options, url=database.url, status=0):
        command = relays.command("init", "--postgres", url, *options)
        assert command.wait() == status, command.log
        return command

    return run


def outboxes(command):
    return yaml.safe_load(command.output)["outboxes"]


def test_a_name_alone_gives_a_suggestion_and_no_setting(init, database):
    database.execute("""
        CREATE TABLE outbox (id uuid PRIMARY KEY, data jsonb, topic text, sent_at timestamptz,
            status int DEFAULT 1);
        INSERT INTO outbox (id, status) SELECT gen_random_uuid(), unnest(ARRAY[1, 1, 2])""")
    command = init()
    asked = dict.fromkeys(["order_by", "pending", "sent", "topic", "payload"], BLANK)
    assert outboxes(command) == [{"table": "public.outbox", **asked}]
    assert "  sent_at IS NULL, with sent: sent_at = now()" in command.output
    assert "'1' in 2, '2' in 1" in command.output
    assert "in 6 places" in command.log


@pytest.mark.parametrize("columns", [SYMFONY + ", done boolean", SYMFONY.replace("body text", "body int")])
def test_a_near_miss_is_not_taken_for_a_known_layout(init, database, columns):
    database.execute(f"CREATE TABLE messenger_messages ({columns})")
    assert "Symfony" not in init("--table", "messenger_messages").output


@pytest.mark.parametrize(("key", "is_offered"), [("bigserial", True), ("uuid", False)])
def test_a_cursor_is_offered_where_the_ids_count_up(init, database, key, is_offered):
    database.execute(f"CREATE TABLE events (id {key} PRIMARY KEY, data jsonb)")
    assert ("# source: cursor" in init("--table", "events").output) == is_offered


def test_the_likeliest_tables_are_drafted_and_the_rest_named(init, database):
    database.execute("""
        CREATE SCHEMA billing;
        CREATE TABLE outbox (id serial PRIMARY KEY, payload text) PARTITION BY HASH (id);
        CREATE TABLE outbox_0 PARTITION OF outbox FOR VALUES WITH (MODULUS 1, REMAINDER 0);
        CREATE TABLE billing.outbox (id serial PRIMARY KEY, payload text);
        CREATE TABLE jobs (payload text);
        CREATE TABLE posts (body text)""")
    command = init()
    drafted = [(each["table"], each.get("name")) for each in outboxes(command)]
    assert drafted == [("billing.outbox", None), ("public.outbox", "public.outbox")]
    assert "public.jobs may be an outbox too" in command.output
    assert "posts" not in command.output


def test_no_table_or_a_mistyped_one_is_explained(init, database):
    database.execute("CREATE TABLE events (n int)")
    assert "name yours with --table" in init(status=1).log
    assert 'did you mean "events"' in init("--table", "evnets", status=1).log


def test_a_password_is_never_printed(init, database):
    database.execute("CREATE TABLE outbox (payload text)")
    command = init(url=database.url.replace("@", ":hunter2@"))
    assert yaml.safe_load(command.output)["postgres"]["password"] == BLANK
    refused = init(url="postgresql://u:hunter2%zz@/db", status=2)
    assert "hunter2" not in command.output + command.log + refused.log


def test_odd_names_survive_the_round_trip(init, relays, database, broker, tmp_path):
    database.execute('CREATE TABLE "out: #${HOME}\\é""box" ("a\n\x1b: b" serial, payload text)')
    draft = init("--brokers", broker.address).output
    assert "\x1b" not in draft
    for answer in ["true", "delete", broker.create_topic()]:
        draft = draft.replace(BLANK, answer, 1)
    (tmp_path / "edited.yaml").write_text(draft)
    check = relays.command("check", "-c", tmp_path / "edited.yaml")
    assert check.wait() == 0, check.output + check.log


@pytest.mark.parametrize("command", ["check --offline", "run --once", "peek"])
def test_every_blank_is_named_even_one_that_would_pass_for_sql(
    init, relays, database, broker, tmp_path, command
):
    database.execute(f"CREATE TABLE messenger_messages ({SYMFONY})")
    draft = tmp_path / "draft.yaml"

    def refusal(text):
        draft.write_text(text)
        refused = relays.command(*command.split(), "-c", draft)
        assert refused.wait() == 78
        return refused.log

    text = init().output
    lines = text.splitlines()
    brokers, topic = lines.index(f"  brokers: {BLANK}") + 1, lines.index(f"    topic: {BLANK}") + 1
    log = refusal(text)
    assert log.startswith(f"{draft}:{brokers}:12: brokers: {BLANK} is still to be replaced")
    assert "pending (line" in log
    assert f"topic (line {topic})" in log
    text = init("--brokers", broker.address).output.replace(f"topic: {BLANK}", "topic: orders")
    assert f"pending: {BLANK} is still to be replaced\n" in refusal(text)


@pytest.mark.usefixtures("schema")
def test_the_schemas_own_outbox_needs_no_keys(init):
    command = init()
    assert outboxes(command) == [{"table": "outboxd.outbox"}]
    assert "scheduled" not in command.output


def test_the_recommended_table_gets_the_recommended_config(init, database, pytestconfig):
    database.execute((pytestconfig.rootpath / "sql/outbox.sql").read_text())
    (example,) = yaml.safe_load((pytestconfig.rootpath / "conf/outboxd.yaml").read_text())["outboxes"]
    for default in ("poll_interval", "batch_bytes", "retry", "dead_letter"):
        del example[default]
    assert outboxes(init()) == [{**example, "table": "public.outbox"}]


@pytest.mark.parametrize(
    ("columns", "marks"),
    [
        ('"failedAt" timestamptz, last_error text', '"failedAt" = now(), last_error = $error'),
        ("status phase, dead boolean, errors int, deadline date", "status = 'FAILED', dead = true"),
        ("state text CHECK (state IN ('new', 'dead_letter'))", "state = 'dead_letter'"),
        ("state text DEFAULT 'error'", "state = 'error'"),
    ],
)
def test_dead_is_asked_for_where_a_column_can_tell(init, database, columns, marks):
    database.execute(f"""CREATE TYPE phase AS ENUM ('NEW', 'SENT', 'FAILED');
        CREATE TABLE outbox ({columns}); INSERT INTO outbox DEFAULT VALUES""")
    draft = init().output
    assert f"#   {marks}\n    dead: {BLANK}\n" in draft
    assert 'sent: "failedAt"' not in draft


def test_an_empty_watermill_queue_is_not_guessed_at(init, database):
    columns = '"offset" serial, uuid text, payload json, metadata json, acked bool, created_at timestamptz'
    database.execute(f"CREATE TABLE watermill_forwarder_topic ({columns}); CREATE TABLE shop ({columns})")
    assert [each["payload"] for each in outboxes(init())] == [
        BLANK,
        "decode(payload ->> 'payload', 'base64')",
    ]


def test_local_time_and_ids_drawn_in_blocks_are_allowed_for(init, database):
    database.execute(f"""ALTER DATABASE {database.name} SET TimeZone = 'Asia/Jakarta';
        CREATE TABLE outbox (id int GENERATED ALWAYS AS IDENTITY (CACHE 20) PRIMARY KEY,
                             at timestamp DEFAULT now())""")
    command = init()
    assert outboxes(command)[0]["order_by"] == "at"
    assert "# time_zone: Asia/Jakarta\n" in command.output
