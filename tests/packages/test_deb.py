"""The package from `make deb`, under a real systemd, beside Debian's own PostgreSQL."""

import json
import platform
import re
import shutil

import pytest
import yaml
from machine import ROOT, Machine, debian_tarball, output

from harness import unique, wait_until
from services.ports import reserve_port

PASSWORD = "Xq4-password"


@pytest.fixture(scope="module")
def machine(tmp_path_factory):
    suite = platform.freedesktop_os_release()["VERSION_CODENAME"]
    root = tmp_path_factory.mktemp("machine") / "root"
    root.mkdir()
    output("tar", "-xf", debian_tarball(suite, "systemd", "systemd-sysv", "dbus", "postgresql"), "-C", root)
    (package,) = ROOT.glob("build/deb/outboxd_*.deb")
    shutil.copy(package, root / "outboxd.deb")
    (settings,) = root.glob("etc/postgresql/*/main/conf.d")
    (settings / "test.conf").write_text("listen_addresses = ''\nport = 5432\nfsync = off\n")

    machine = Machine(root)
    try:
        machine.run("apt-get update && apt-get install --yes --no-install-recommends /outboxd.deb")
        machine.run("runuser -u postgres -- createuser outboxd")
        yield machine
    finally:
        machine.shut_down()
        shutil.rmtree(root)


class Service:
    """A unit, with a database and a topic of its own. It connects by peer authentication."""

    def __init__(self, machine, broker, instance=None):
        self.unit = f"outboxd@{instance}.service" if instance else "outboxd.service"
        self.machine = machine
        self.broker = broker
        self.database = unique("shop")
        self.topic = broker.create_topic()
        self.config_path = f"/etc/outboxd/{instance or 'outboxd'}.yaml"
        self._http_address = f"localhost:{reserve_port()}"
        self._since = machine.run("date +@%s.%6N")
        machine.run(f"runuser -u postgres -- createdb {self.database}")
        self.sql(machine.run("cat /usr/share/outboxd/sql/outbox.sql"))
        self.sql("GRANT SELECT, UPDATE ON outbox TO outboxd")
        self.configure()

    def sql(self, statements):
        return self.machine.run(
            f"runuser -u postgres -- psql -qAtv ON_ERROR_STOP=1 {self.database}", statements
        )

    def configure(self, postgres=None, brokers=None, **keys):
        outbox = {
            "table": "outbox",
            "topic": self.topic,
            "pending": "sent_at IS NULL",
            "sent": "sent_at = now()",
        }
        config = {
            "postgres": postgres or f"dbname={self.database}",
            "kafka": {"brokers": brokers or self.broker.address},
            "http": {"listen": self._http_address},
            "outboxes": [outbox | keys],
        }
        self.machine.write(self.config_path, yaml.safe_dump(config))

    def systemctl(self, verb):
        return self.machine.run(f"systemctl {verb} {self.unit}")

    def __getitem__(self, name):
        return self.systemctl(f"show --value --property={name}")

    def journal(self):
        lines = self.machine.run(
            f"journalctl --sync; journalctl -o json -u {self.unit} --since {self._since}"
        )
        return [json.loads(line) for line in lines.splitlines()]

    def logged(self, pattern):
        return [entry for entry in self.journal() if re.search(pattern, entry["MESSAGE"])]

    def reload(self):
        self.systemctl("reload")
        wait_until(lambda: self.logged("^reloaded$"), "the reload")

    def relay(self, number):
        """Add a row, and return the topic's numbers once it is sent."""
        self.sql(f"INSERT INTO outbox (topic, payload) VALUES ('', '{number}')")
        wait_until(lambda: self.sql("SELECT count(*) FROM outbox WHERE sent_at IS NULL") == "0", "the row")
        return [int(record.value) for record in self.broker.records(self.topic)]


@pytest.fixture
def new_service(machine, broker):
    services = []

    def create(instance=None):
        services.append(Service(machine, broker, instance))
        return services[-1]

    yield create
    for service in services:
        print(*(entry["MESSAGE"] for entry in service.journal()), sep="\n")
    machine.run("systemctl stop 'outboxd*.service'; systemctl reset-failed")


@pytest.fixture
def service(new_service):
    return new_service()


def test_installing_starts_nothing_and_keeps_the_config_from_others(machine):
    state = machine.run("systemctl show --property=ActiveState,UnitFileState outboxd")
    assert state.split() == ["ActiveState=inactive", "UnitFileState=disabled"]
    assert machine.run("stat --format='%a %U:%G' /etc/outboxd") == "750 root:outboxd"


@pytest.mark.parametrize("unit", ["outboxd.service", "outboxd@one.service"])
def test_the_unit_is_valid_and_hardened(machine, unit):
    assert machine.run(f"systemd-analyze verify --man=no --recursive-errors=no {unit} 2>&1") == ""
    print(machine.run(f"systemd-analyze security --offline=true --threshold=20 {unit}").splitlines()[-1])


def test_it_relays_rows_by_peer_authentication_and_says_so(service):
    service.systemctl("start")
    assert service.relay(1) == [1]
    assert service.sql("SELECT DISTINCT client_port FROM pg_stat_activity WHERE usename = 'outboxd'") == "-1"
    assert service.sql("SELECT auth_method FROM pg_hba_file_rules WHERE type = 'local' LIMIT 1") == "peer"
    assert "Seccomp:\t2" in service.machine.run(f"cat /proc/{service['MainPID']}/status")
    wait_until(lambda: "; 1 sent" in service["StatusText"], "the status line to count the row")
    service.machine.run("runuser -u outboxd -- outboxd health")


def test_a_reload_takes_a_good_config_and_refuses_a_bad_one(service):
    service.systemctl("start")
    pid = service["MainPID"]
    assert service.relay(1) == [1]

    for keys, cause in (({"batchsize": 1}, 'did you mean "batch_size"'), ({"key": "kk"}, 'no column "kk"')):
        service.configure(**keys)
        with pytest.raises(AssertionError, match=r"Job for .* failed"):
            service.systemctl("reload")
        assert service.logged(cause)
    wait_until(lambda: "reload refused" in service["StatusText"], "the refusal")
    assert service.relay(2) == [1, 2]

    service.configure(payload="payload::int * 10")
    service.reload()
    assert service.relay(3) == [1, 2, 30]
    assert service["MainPID"] == pid


def test_a_hang_is_cured_by_a_restart_and_an_outage_is_no_hang(new_service):
    hung, cut_off = new_service(), new_service("cut")
    cut_off.configure(postgres="host=/nowhere", brokers=f"127.0.0.1:{reserve_port()}")
    cut_off.systemctl("start")
    # Twice, so that the other's outage outlasts the watchdog by far.
    hung.systemctl("start")
    for restarts in ("1", "2"):
        hung.systemctl("kill --signal=STOP")
        wait_until(lambda n=restarts: (hung["NRestarts"], hung["SubState"]) == (n, "running"), "a restart")
    assert hung.logged("Watchdog timeout")
    assert hung.relay(1) == [1]
    assert (cut_off["NRestarts"], cut_off["SubState"]) == ("0", "running")


def test_a_stop_is_clean(service):
    service.systemctl("start")
    assert service.relay(1) == [1]
    service.systemctl("stop")
    assert service.logged("stopping on SIGTERM")
    assert (service["ActiveState"], service["Result"]) == ("inactive", "success")
    service.systemctl("start")
    assert service.relay(2) == [1, 2]


def test_a_bad_config_is_not_retried(service):
    service.configure(batchsize=1)
    with pytest.raises(AssertionError, match=r"Job for .* failed"):
        service.systemctl("start")
    # A unit that is to be restarted is "activating" meanwhile.
    assert (service["ActiveState"], service["ExecMainStatus"], service["NRestarts"]) == ("failed", "78", "0")
    assert service.logged(r"outboxd.yaml:\d+:\d+: unknown key")


def test_the_journal_has_fields(service):
    service.configure(name="orders", payload="paylod")
    service.systemctl("start")
    entry = wait_until(lambda: service.logged("paylod"), "the error")[0]
    assert (entry["_TRANSPORT"], entry["SYSLOG_IDENTIFIER"]) == ("journal", "outboxd")
    assert (entry["PRIORITY"], entry["OUTBOX"]) == ("3", "orders")


@pytest.mark.parametrize("instance", [None, "shop"])
def test_a_password_comes_from_the_credential_store(new_service, instance):
    service = new_service(instance)
    role = unique("role")
    service.sql(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}' IN ROLE outboxd")
    service.machine.run(f"sed -i '1i local all {role} scram-sha-256' /etc/postgresql/*/main/pg_hba.conf")
    service.sql("SELECT pg_reload_conf()")
    prefix = f"outboxd.{instance}" if instance else "outboxd"
    service.machine.write(f"/etc/credstore/{prefix}.postgres-password", PASSWORD, mode="600")
    password = "${file:${CREDENTIALS_DIRECTORY}/postgres-password}"
    service.configure(postgres={"dbname": service.database, "user": role, "password": password})
    service.systemctl("start")
    assert service.relay(1) == [1]
    service.reload()
    assert service.relay(2) == [1, 2]
    lend = f"runuser -u outboxd -- env CREDENTIALS_DIRECTORY=/run/credentials/{service.unit}"
    service.machine.run(f"{lend} outboxd status -c {service.config_path}")
    assert PASSWORD not in str(service.journal())


def test_an_upgrade_restarts_what_runs_and_removal_stops_it(machine, new_service):
    services = [new_service(), new_service("second")]
    for service in services:
        service.systemctl("start")
    before = [service["MainPID"] for service in services]
    machine.run("dpkg --install /outboxd.deb")
    for service, pid in zip(services, before, strict=True):
        assert service["MainPID"] != pid
        assert service.relay(1) == [1]
    try:
        machine.run("dpkg --remove outboxd")
        assert [service["MainPID"] for service in services] == ["0", "0"]
    finally:
        machine.run("dpkg --install /outboxd.deb")
