"""docker/Dockerfile, built by buildah on a Debian 13 from mmdebstrap, and run by systemd-nspawn."""

import json
import subprocess
from dataclasses import dataclass
from pathlib import Path

import pytest
from machine import NSPAWN, ROOT, debian_tarball, output

from harness import Broker, Outbox, wait_until
from services import SecureKafka, running
from services.ports import reserve_port


@dataclass
class Image:
    root: str
    config: dict

    def command(self, arguments, environment):
        """As under an engine: process 1, the image's user, no capabilities, and a read-only root."""
        variables = [f"--setenv={name}={value}" for name, value in environment.items()]
        user, group = self.config["User"].split(":")
        container = [*NSPAWN, f"--directory={self.root}", "--read-only", "--kill-signal=SIGTERM", *variables]
        account = [f"--reuid={user}", f"--regid={group}", "--clear-groups", "--bounding-set=-all", "--nnp"]
        return ["env", "SYSTEMD_NSPAWN_TMPFS_TMP=0", *container, "setpriv", *account, *arguments]

    def run(self, *arguments, **environment):
        command = self.command(arguments, environment)
        return subprocess.run(command, input="", text=True, capture_output=True, check=False)


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    storage = tmp_path_factory.mktemp("storage")

    def buildah(*arguments):
        own = ["--storage-driver=vfs", f"--root={storage}/root", f"--runroot={storage}/run"]
        return output("buildah", *own, *arguments)

    base = buildah("from", "scratch")
    buildah("add", base, debian_tarball("trixie"), "/")
    buildah("commit", "--rm", base, "localhost/base")
    options = ["--isolation=chroot", "--format=docker", "--pull-never", "--build-arg=BASE=localhost/base"]
    buildah("bud", *options, "--tag=localhost/outboxd", f"--file={ROOT}/docker/Dockerfile", ROOT)
    config = json.loads(buildah("inspect", "--type=image", "localhost/outboxd"))["Docker"]["config"]
    yield Image(buildah("mount", buildah("from", "--pull-never", "localhost/outboxd")), config)
    buildah("rm", "--all")
    buildah("rmi", "--all")


@pytest.fixture
def kafka():
    server = SecureKafka()
    with running(server):
        yield server


def test_it_is_not_root_and_has_no_compiler(image):
    assert image.run("id", "--user").stdout == "10001\n"
    assert image.run("sh", "-c", "command -v cc || echo none").stdout == "none\n"


def test_there_is_nowhere_to_write(image):
    assert "Read-only file system" in image.run("touch", "/tmp/file").stderr


def test_it_names_the_variable_that_is_missing(image):
    done = image.run(*image.config["Entrypoint"], *image.config["Cmd"])
    assert done.returncode == 78
    assert "OUTBOXD_KAFKA is not set" in done.stderr


def test_it_relays_over_scram_from_the_environment_alone_and_is_healthy_until_stopped(image, database, kafka):
    outbox = Outbox(database, Broker(kafka.address))
    outbox.add_series(range(1000))
    Path(image.root, "ca.pem").write_text(kafka.certificate.read_text())
    Path(image.root, "password").write_text(kafka.PASSWORD + "\n")
    environment = {
        "OUTBOXD_POSTGRES": database.url,
        "OUTBOXD_KAFKA": kafka.sasl_address,
        "OUTBOXD_KAFKA_SECURITY_PROTOCOL": "sasl_ssl",
        "OUTBOXD_KAFKA_SSL_CA_LOCATION": "/ca.pem",
        "OUTBOXD_KAFKA_SASL_MECHANISM": "SCRAM-SHA-512",
        "OUTBOXD_KAFKA_SASL_USERNAME": kafka.USER,
        "OUTBOXD_KAFKA_SASL_PASSWORD_FILE": "/password",
        "OUTBOXD_HTTP_LISTEN": f"127.0.0.1:{reserve_port()}",
        "OUTBOXD_TABLE": outbox.table,
        "OUTBOXD_PENDING": "state = 'new'",
        "OUTBOXD_SENT": "state = 'sent'",
        "OUTBOXD_TOPIC": outbox.topic,
        "OUTBOXD_KEY": "key",
    }
    _, *health_check = image.config["Healthcheck"]["Test"]

    command = image.command([*image.config["Entrypoint"], *image.config["Cmd"]], environment)
    with subprocess.Popen(command, stdin=subprocess.DEVNULL) as container:
        try:
            outbox.assert_arrived_in_order(1000)
            wait_until(lambda: image.run(*health_check, **environment).returncode == 0, "good health")
        finally:
            container.terminate()
    assert container.returncode == 0
    assert image.run(*health_check, **environment).returncode == 1
