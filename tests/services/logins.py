"""Servers that take tokens and client certificates."""

import socketserver
import threading
from collections.abc import Callable
from pathlib import Path

from .kafka import Kafka
from .ports import HOST, reserve_port
from .postgres import debian_bindir
from .secure import SecurePostgres, self_signed

_BEARER = "org.apache.kafka.common.security.oauthbearer.OAuthBearerLoginModule required"
_PLAIN = "org.apache.kafka.common.security.plain.PlainLoginModule required"


class LoginKafka(Kafka):
    """Has a listener for each way of logging in. Those for tokens end a session after four seconds."""

    GENERATIONS = 11

    def __init__(self) -> None:
        super().__init__()
        self.add_class("TokenRecorder")
        protocols = {"JWT": "SASL_SSL", "ANY": "SASL_SSL", "PASSWORD": "SASL_SSL", "MUTUAL": "SSL"}
        self.addresses = {name: f"{HOST}:{reserve_port()}" for name in protocols}
        self._tokens = self.directory / "tokens"
        self.certificate, key = self_signed(self.directory)
        self.clients = [self._certify(f"relay{number}") for number in range(self.GENERATIONS)]
        keystore, truststore = self.directory / "keystore.pem", self.directory / "truststore.pem"
        keystore.write_text(key.read_text() + self.certificate.read_text())
        truststore.write_text("".join(certificate.read_text() for certificate, _ in self.clients))
        users = " ".join(f'user_relay{number}="password-{number}"' for number in range(self.GENERATIONS))
        bearer = f'{_BEARER} unsecuredLoginStringClaim_sub="node"'

        for name, protocol in protocols.items():
            for setting, value in (
                ("listeners", f"{name}://{self.addresses[name]}"),
                ("listener.security.protocol.map", f"{name}:{protocol}"),
            ):
                self.settings[setting] = f"{self.settings[setting]},{value}"
        self.settings |= {
            "ssl.keystore.type": "PEM",
            "ssl.keystore.location": keystore,
            "listener.name.mutual.ssl.truststore.type": "PEM",
            "listener.name.mutual.ssl.truststore.location": truststore,
            "listener.name.mutual.ssl.client.auth": "required",
            "listener.name.mutual.ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
            "listener.name.jwt.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.jwt.oauthbearer.sasl.jaas.config": f"{bearer};",
            "listener.name.jwt.oauthbearer.connections.max.reauth.ms": 4000,
            "listener.name.any.sasl.enabled.mechanisms": "OAUTHBEARER",
            "listener.name.any.oauthbearer.sasl.jaas.config": f'{bearer} file="{self._tokens}";',
            "listener.name.any.oauthbearer.sasl.server.callback.handler.class": "TokenRecorder",
            "listener.name.any.oauthbearer.connections.max.reauth.ms": 4000,
            "listener.name.password.sasl.enabled.mechanisms": "PLAIN",
            "listener.name.password.plain.sasl.jaas.config": f"{_PLAIN} {users};",
        }

    def logins(self) -> list[str]:
        """Return a line for each that the listener ANY has seen: the token, a space, and the extensions."""
        return self._tokens.read_text().splitlines() if self._tokens.exists() else []

    def _certify(self, name: str) -> tuple[Path, Path]:
        (self.directory / name).mkdir()
        return self_signed(self.directory / name, name)


class TokenPostgres(SecurePostgres):
    """Has a function judge each password, as RDS has IAM. It gets there by LDAP, whose bind carries one."""

    def __init__(self, judge: Callable[[str], bool]) -> None:
        super().__init__()
        self.bindir = debian_bindir()  # conda-forge's builds lack LDAP.

        class Bind(socketserver.BaseRequestHandler):
            def handle(self) -> None:
                request = self.request.recv(65536)
                number, bind = _members(_members(request)[0])
                password = _members(bind)[2].decode()
                verdict = b"\x0a\x01" + (b"\x00" if judge(password) else b"\x31") + b"\x04\x00\x04\x00"
                self.request.sendall(b"\x30\x0c\x02\x01" + number + b"\x61\x07" + verdict)

        self._directory_server = socketserver.ThreadingTCPServer((HOST, 0), Bind)
        threading.Thread(target=self._directory_server.serve_forever, args=[0.05], daemon=True).start()
        ldap = f'ldap ldapserver={HOST} ldapport={self._directory_server.server_address[1]} ldapprefix="cn="'
        rules = self.directory / "pg_hba.conf"
        rules.write_text(rules.read_text().replace("scram-sha-256", ldap))

    def destroy(self) -> None:
        self._directory_server.shutdown()
        self._directory_server.server_close()
        super().destroy()


def _members(ber: bytes) -> list[bytes]:
    """Return the contents of each element of a BER series."""
    members = []
    while ber:
        extra = ber[1] & 0x7F if ber[1] & 0x80 else 0
        size = int.from_bytes(ber[2 : 2 + extra]) if extra else ber[1]
        members.append(ber[2 + extra : 2 + extra + size])
        ber = ber[2 + extra + size :]
    return members
