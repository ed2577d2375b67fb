"""Secrets that rotate, OAuth and AWS IAM. Every service that gives out credentials is a stub on loopback."""

import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest

from harness import Broker, Database, Outbox, wait_until
from harness.identity import REGION, Aws, Issuer, unsigned_jwt
from harness.inbox import Inbox
from harness.monitor import Monitor
from harness.wal import WalOutbox
from harness.writer import flowing
from services import SecurePostgres, running, self_signed
from services.logins import LoginKafka, TokenPostgres

ROTATIONS = range(1, LoginKafka.GENERATIONS)
TAKEN_UP = "took up a secret"


@pytest.fixture(scope="module")
def server():
    server = LoginKafka()
    with running(server):
        yield server


@pytest.fixture
def broker(server):
    return Broker(server.address)


@pytest.fixture
def issuer():
    issuer = Issuer(seconds=4)
    with closing(issuer.endpoint):
        yield issuer


@pytest.fixture
def aws(tmp_path):
    aws = Aws(tmp_path)
    with closing(aws.endpoint):
        yield aws


def kafka(server, listener, properties=None, **keys):
    properties = {"ssl.ca.location": str(server.certificate), **(properties or {})}
    return {"brokers": server.addresses[listener], "properties": properties, **keys}


def replace(path, text):
    path.with_suffix(".new").write_text(text)
    path.with_suffix(".new").replace(path)


def wait_for_renewal(relay, count):
    wait_until(lambda: relay.log.count(TAKEN_UP) >= count, "the new secret to be taken up")


def wait_for_more(outbox):
    before = outbox.broker.count(outbox.topic)
    wait_until(lambda: outbox.broker.count(outbox.topic) > before, "more events")


def keywords(database, **more):
    host, port = database.address.split(":")
    return {"host": host, "port": port, "dbname": database.name, "user": database.role, **more}


@pytest.mark.slow
def test_postgres_password_rotates_under_polling_and_the_log(relays, broker, tmp_path):
    file = tmp_path / "password"
    with running(postgres := SecurePostgres()):
        database = Database(postgres.url)
        polled, logged = Outbox(database, broker), WalOutbox(database, broker)
        database.execute(f"ALTER ROLE {database.role} PASSWORD 'password-0'")
        file.write_text("password-0\n")
        configs = polled.config(delivery="exactly_once"), logged.config()
        relay = relays.start(*configs, postgres=keywords(database, password=f"${{file:{file}}}"))
        logged.wait_until_streaming()
        with flowing(polled), flowing(logged):
            for number in ROTATIONS:
                database.execute(f"ALTER ROLE {database.role} PASSWORD 'password-{number}'")
                replace(file, f"password-{number}\n")
                wait_for_renewal(relay, number)
                wait_for_more(polled), wait_for_more(logged)
        relay.stop()
        assert "password-" not in relay.log
        database.disconnect()


def test_secret_that_does_not_work_yet_is_held_back_and_other_edits_wait_for_a_reload(
    relays, outbox, server, tmp_path
):
    user, password, key = (tmp_path / name for name in ("user", "password", "key"))
    for file, text in ((user, "relay0"), (password, "password-0"), (key, "key")):
        file.write_text(text)
    properties = {"security.protocol": "sasl_ssl", "sasl.mechanism": "PLAIN"}
    properties |= {"sasl.username": f"${{file:{user}}}", "sasl.password": f"${{file:{password}}}"}
    monitor = Monitor()
    config = relays.write_config(
        outbox.config(key=f"${{file:{key}}}"),
        kafka=kafka(server, "PASSWORD", properties),
        http=monitor.config,
    )
    relay = relays.command("run", "-c", config)
    monitor.wait_for(state="relaying")
    with flowing(outbox):
        key.write_text("no_such_column")
        config.write_text("half: an edit")
        replace(user, "relay1")
        relay.wait_for_log("the old one stays until the new one works")
        assert "does not work yet" in monitor.request("/status")[1]
        wait_for_more(outbox)
        replace(password, "password-1")
        wait_for_renewal(relay, 1)
        outbox.broker.deny_user(outbox.topic, "relay0")
    assert "does not work yet" not in monitor.request("/status")[1]


@pytest.mark.slow
def test_kafka_password_and_certificates_rotate(relays, database, broker, server, tmp_path):
    login, certificate, key = (tmp_path / name for name in ("login", "crt", "key"))
    by_password, by_certificate = Outbox(database, broker), Outbox(database, broker)
    sasl = {"security.protocol": "sasl_ssl", "sasl.mechanism": "PLAIN"}
    sasl |= {"sasl.username": f"relay${{file:{login}}}", "sasl.password": f"password-${{file:{login}}}"}
    tls = {
        "security.protocol": "ssl",
        "ssl.certificate.location": str(certificate),
        "ssl.key.location": str(key),
    }

    def install(number):
        replace(certificate, server.clients[number][0].read_text())
        replace(key, server.clients[number][1].read_text())
        replace(login, str(number))

    install(0)
    relay = relays.start(
        by_password.config(kafka=kafka(server, "PASSWORD", sasl)),
        by_certificate.config(kafka=kafka(server, "MUTUAL", tls), delivery="exactly_once"),
        kafka=None,
    )
    with flowing(by_password), flowing(by_certificate):
        for number in ROTATIONS:
            wait_for_more(by_password), wait_for_more(by_certificate)
            renewals = relay.log.count(TAKEN_UP)
            with relay.frozen():
                install(number)
            wait_for_renewal(relay, renewals + 1)
            broker.deny_user(by_password.topic, f"relay{number - 1}")
            broker.deny_user(by_certificate.topic, f"relay{number - 1}")
    # A refusal would also bring a new producer, and with it the new certificate.
    assert not relay.logged("authorization failed")


@pytest.mark.slow
def test_authorities_rotate(relays, outbox, server, tmp_path):
    authorities = Path(shutil.copy(server.certificate, tmp_path))
    tls = {"security.protocol": "ssl", "ssl.ca.location": str(authorities)}
    tls |= {
        "ssl.certificate.location": str(server.clients[0][0]),
        "ssl.key.location": str(server.clients[0][1]),
    }
    relay = relays.start(outbox.config(), kafka=kafka(server, "MUTUAL", tls))
    with flowing(outbox):
        for number in ROTATIONS:
            wait_for_more(outbox)
            replace(authorities, server.certificate.read_text() + server.clients[number][0].read_text())
            wait_for_renewal(relay, number)


def test_renewed_authority_ends_an_outage(relays, outbox, server, issuer, tmp_path):
    authority, _ = self_signed(tmp_path)
    outbox.add_series(range(10))
    config = kafka(server, "JWT", {"ssl.ca.location": str(authority)}, oauth=issuer.config)
    relays.start(outbox.config(claim_timeout="2s"), kafka=config).wait_for_log("certificate")
    shutil.copy(server.certificate, authority)
    outbox.assert_arrived_in_order(10)


@pytest.mark.slow
def test_every_kind_of_token_rotates_under_four_second_sessions(
    relays, database, broker, server, issuer, tmp_path
):
    aws, file, stop = Aws(tmp_path, seconds=4), tmp_path / "token", threading.Event()
    outboxes = by_endpoint, by_file, by_iam = [Outbox(database, broker) for _ in range(3)]
    inbox = Inbox(database, broker, relays)
    inbox.install()
    written = [unsigned_jwt(6)]
    file.write_text(written[0])

    def keep_fresh():
        while not stop.wait(1):
            written.append(unsigned_jwt(6, len(written)))
            replace(file, written[-1])

    def iam_keys_seen():
        return {aws.judge_msk(line.split()[0]) for line in server.logins()[earlier_logins:]}

    earlier_logins = len(server.logins())
    threading.Thread(target=keep_fresh, daemon=True).start()
    with closing(aws.endpoint):
        relay = relays.start(
            by_endpoint.config(),
            by_file.config(kafka=kafka(server, "JWT", oauth={"token_file": str(file)})),
            by_iam.config(kafka=kafka(server, "ANY", aws_iam=True, aws_region=REGION)),
            inboxes=[inbox.config()],
            kafka=kafka(server, "JWT", oauth=issuer.config),
            env=aws.environment("container"),
            log={"level": "debug"},
        )
        with flowing(by_endpoint), flowing(by_file), flowing(by_iam):
            wait_until(
                lambda: min(len(issuer.issued), len(written), len(aws.issued)) > 10, "ten rotations", 100
            )
        assert len(iam_keys_seen()) > 2
        # The inbox has been idle all this time.
        inbox.add(range(5))
        inbox.assert_handled(range(5))
        relay.stop()
    stop.set()
    assert all(outbox.count("sent") for outbox in outboxes)
    secrets = [*issuer.issued, *written, Issuer.CLIENT[1], "se/cret", "ses/sion", "proof-of-identity"]
    assert [secret for secret in secrets if secret in relay.log] == []


def test_librdkafkas_own_oidc_properties_work_with_any_build_of_it(relays, outbox, server, issuer):
    properties = {
        "security.protocol": "SASL_SSL",
        "sasl.mechanisms": "OAUTHBEARER",
        "sasl.oauthbearer.method": "oidc",
        "sasl.oauthbearer.token.endpoint.url": issuer.config["token_url"],
        "sasl.oauthbearer.client.id": Issuer.CLIENT[0],
        "sasl.oauthbearer.client.secret": Issuer.CLIENT[1],
        "sasl.oauthbearer.scope": "api://kafka/.default a&b",
        "sasl.oauthbearer.extensions": "logicalCluster=lkc-1, identityPoolId=pool-2",
    }
    outbox.add_series(range(10))
    relays.drain(outbox.config(), kafka=kafka(server, "ANY", properties))
    outbox.assert_arrived_in_order(10)
    assert issuer.forms[0] == {"grant_type": "client_credentials", "scope": "api://kafka/.default a&b"}
    token, _, extensions = server.logins()[-1].partition(" ")
    assert token in issuer.issued
    assert set(extensions.strip("{}").split(", ")) == {"logicalCluster=lkc-1", "identityPoolId=pool-2"}


def test_token_endpoint_that_is_down_is_an_outage(relays, outbox, server, issuer):
    issuer.is_down = True
    outbox.add_series(range(10))
    relay = relays.start(outbox.config(), kafka=kafka(server, "JWT", oauth=issuer.config))
    relay.wait_for_log("getting a token for Kafka: the token endpoint answers with status 503")
    issuer.is_down = False
    outbox.assert_arrived_in_order(10)


def test_check_names_the_step_that_fails(relays, outbox, server, issuer, aws, tmp_path):
    def check(listener, status=1, env=None, **keys):
        config = relays.write_config(outbox.config(), kafka=kafka(server, listener, **keys))
        timeout = ["--timeout", "2s"] if status else []
        return relays.finish("check", "-c", config, *timeout, env=env, status=status).output

    assert "the cluster takes it" in check("JWT", 0, oauth=issuer.config)
    refusal = check("JWT", oauth=issuer.config | {"client_secret": "wrong-Zq7"})
    assert "the token endpoint answers with status 401 (invalid_client)" in refusal
    assert "Basic" not in refusal
    file = tmp_path / "token"
    assert "kafka.oauth.token_file: No such file" in check("JWT", oauth={"token_file": str(file)})
    file.write_text(unsigned_jwt(-60))
    assert "token_file expired at" in check("JWT", oauth={"token_file": str(file)})
    file.write_text("not-a-jwt-Zq7")
    refusal = check("JWT", oauth={"token_file": str(file)})
    assert "the broker refuses it" in refusal
    assert "Zq7" not in refusal

    iam = {"aws_iam": True, "aws_region": REGION}
    assert "add aws_region" in check("ANY", env=aws.environment(None), aws_iam=True)
    assert "names no AWS credentials" in check("ANY", env=aws.environment(None), **iam)
    elsewhere = aws.endpoint.url.replace("127.0.0.1", "0.0.0.0")
    env = aws.environment("container") | {"AWS_CONTAINER_CREDENTIALS_FULL_URI": elsewhere}
    assert "neither https, nor on loopback" in check("ANY", env=env, **iam)
    assert aws.paths == []
    aws.token_file.write_text("someone-else")
    assert "AWS STS answers with status 403 (AccessDenied)" in check(
        "ANY", env=aws.environment("web identity"), **iam
    )


@pytest.mark.parametrize("source", ["environment", "web identity", "container", "instance"])
def test_msk_token_is_that_of_awss_signer(relays, outbox, server, aws, source):
    outbox.add_series(range(10))
    config = relays.write_config(
        outbox.config(), kafka=kafka(server, "ANY", aws_iam=True, aws_instance_role=source == "instance")
    )
    relays.finish("run", "--once", "-c", config, env=aws.environment(source) | {"AWS_REGION": REGION})
    outbox.assert_arrived_in_order(10)
    assert [aws.judge_msk(server.logins()[-1].split()[0])] == list(aws.issued)


@pytest.mark.slow
def test_rds_token_is_that_of_botocore_through_ten_rotations(relays, broker, tmp_path):
    aws, accepted, lock = Aws(tmp_path, seconds=3), set(), threading.Lock()

    def judge(password):
        with lock:
            is_right = aws.judge_rds(password, login["host"], int(login["port"]), login["user"])
        accepted.update([password.partition("Credential=")[2].partition("%")[0]] * is_right)
        return is_right

    with closing(aws.endpoint), running(postgres := TokenPostgres(judge)):
        database = Database(postgres.url)
        outbox = Outbox(database, broker)
        login = keywords(database, aws_iam=True, aws_region=REGION)
        config = relays.write_config(outbox.config(), postgres=login)
        assert (
            "getting a token for RDS"
            in relays.finish("check", "-c", config, env=aws.environment(None), status=1).output
        )
        relay = relays.command("run", "-c", config, env=aws.environment("web identity"))
        with flowing(outbox):
            while len(accepted) <= 10:
                wait_for_more(outbox)
                database.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = %s", database.role
                )
                database.wait_for_seconds(1, longest_transaction=60)
        relay.stop()
        assert "X-Amz" not in relay.log
        database.disconnect()
