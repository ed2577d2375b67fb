"""Servers that speak TLS and ask for passwords."""

import os
import subprocess
from pathlib import Path

from .kafka import Kafka
from .ports import HOST, reserve_port
from .postgres import Postgres


def self_signed(directory: Path, name: str = HOST) -> tuple[Path, Path]:
    """Return a new certificate for the loopback address, which is its own authority, and its key."""
    certificate, key = directory / "certificate.pem", directory / "key.pem"
    algorithm = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes"]
    names = ["-subj", f"/CN={name}", "-addext", f"subjectAltName=IP:{HOST}"]
    files = ["-out", str(certificate), "-keyout", str(key)]
    subprocess.run(["openssl", "req", "-x509", *algorithm, *names, *files], check=True, capture_output=True)
    return certificate, key


class SecurePostgres(Postgres):
    """Every role but the superuser needs TLS and its password."""

    def __init__(self) -> None:
        super().__init__()
        self.certificate, key = self_signed(self.directory)
        os.chown(key, self.directory.stat().st_uid, -1)
        rules = self.directory / "pg_hba.conf"
        rules.write_text(f"host all postgres {HOST}/32 trust\nhostssl all all {HOST}/32 scram-sha-256\n")
        self.settings.update(ssl="on", ssl_cert_file=self.certificate, ssl_key_file=key, hba_file=rules)


class SecureKafka(Kafka):
    """Beside the plain `address` it has one for TLS, and one for SASL PLAIN or SCRAM over TLS."""

    USER = "relay"
    PASSWORD = "kafka-Xq4-password"
    SCRAM_MECHANISMS = ("SCRAM-SHA-256", "SCRAM-SHA-512")

    def __init__(self) -> None:
        super().__init__()
        self.tls_address = f"{HOST}:{reserve_port()}"
        self.sasl_address = f"{HOST}:{reserve_port()}"
        self.certificate, key = self_signed(self.directory)
        keystore = self.directory / "keystore.pem"
        keystore.write_text(key.read_text() + self.certificate.read_text())

        listeners = f"SSL://{self.tls_address},SASL_SSL://{self.sasl_address}"
        protocols = self.settings["listener.security.protocol.map"]
        self.settings |= {
            "listeners": f"{self.settings['listeners']},{listeners}",
            "listener.security.protocol.map": f"{protocols},SSL:SSL,SASL_SSL:SASL_SSL",
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "listener.name.sasl_ssl.sasl.enabled.mechanisms": ",".join(["PLAIN", *self.SCRAM_MECHANISMS]),
            "listener.name.sasl_ssl.plain.sasl.jaas.config": (
                "org.apache.kafka.common.security.plain.PlainLoginModule required"
                f' user_{self.USER}="{self.PASSWORD}";'
            ),
        }
        for mechanism in self.SCRAM_MECHANISMS:
            self.settings[f"listener.name.sasl_ssl.{mechanism.lower()}.sasl.jaas.config"] = (
                "org.apache.kafka.common.security.scram.ScramLoginModule required;"
            )
            self._format_options += [
                "--add-scram",
                f"{mechanism}=[name={self.USER},password={self.PASSWORD}]",
            ]
