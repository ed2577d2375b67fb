"""Stubs, on loopback, of the services that give out tokens and AWS's credentials."""

import base64
import json
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import count
from pathlib import Path
from unittest import mock
from urllib.parse import parse_qsl, urlsplit

from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.credentials import CredentialProvider, Credentials
from botocore.session import Session

from .endpoint import Reply, Request, scripted

REGION = "eu-north-1"


def unsigned_jwt(seconds: float, serial: int = 0) -> str:
    claims = {"sub": "relay", "iat": time.time() - 1, "exp": time.time() + seconds, "serial": serial}
    parts = (base64.urlsafe_b64encode(json.dumps(part).encode()) for part in ({"alg": "none"}, claims))
    return ".".join(part.decode().rstrip("=") for part in parts) + "."


class Issuer:
    """An OAuth token endpoint."""

    CLIENT = ("relay", "Zq7-client-secret")

    def __init__(self, seconds: float) -> None:
        self.issued: list[str] = []
        self.forms: list[dict[str, str]] = []
        self.is_down = False
        self._seconds = seconds
        self.endpoint = scripted(self._answer)
        self.config = {
            "token_url": f"{self.endpoint.url}/token",
            "client_id": self.CLIENT[0],
            "client_secret": self.CLIENT[1],
        }

    def _answer(self, request: Request) -> Reply:
        if self.is_down:
            return 503, b"", {}
        given = request.headers["Authorization"]
        if given != f"Basic {base64.b64encode(':'.join(self.CLIENT).encode()).decode()}":
            return 401, json.dumps({"error": "invalid_client", "error_description": given}).encode(), {}
        self.forms.append(dict(parse_qsl(request.body.decode())))
        self.issued.append(unsigned_jwt(self._seconds, len(self.issued)))
        return 200, json.dumps({"access_token": self.issued[-1], "expires_in": self._seconds}).encode(), {}


class Aws:
    """STS, a container's endpoint and an instance's. Each request gets new keys."""

    def __init__(self, directory: Path, seconds: int = 900) -> None:
        self.issued: dict[str, Credentials] = {}
        self.paths: list[str] = []
        self.token_file = directory / "identity"
        self.token_file.write_text("proof-of-identity\n")
        self._seconds = seconds
        self._serials = count()
        self.endpoint = scripted(self._answer)

    def environment(self, source: str | None) -> dict[str, str]:
        url = self.endpoint.url
        stubs = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": url, "AWS_ENDPOINT_URL_STS": f"{url}/sts"}
        if source == "environment":
            keys = self._issue()
            return stubs | {
                "AWS_ACCESS_KEY_ID": keys["AccessKeyId"],
                "AWS_SECRET_ACCESS_KEY": keys["SecretAccessKey"],
                "AWS_SESSION_TOKEN": keys["Token"],
            }
        if source == "web identity":
            role = "arn:aws:iam::123456789012:role/relay"
            return stubs | {"AWS_WEB_IDENTITY_TOKEN_FILE": str(self.token_file), "AWS_ROLE_ARN": role}
        if source == "container":
            return stubs | {
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"{url}/container",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE": str(self.token_file),
            }
        return stubs

    def judge_rds(self, password: str, host: str, port: int, user: str) -> bool:
        """Whether botocore signs the same, with keys that were issued, at that moment."""
        ours = urlsplit(f"//{password}")
        with self._as_signed(ours.query) as keys:
            client = Session().create_client(
                "rds",
                REGION,
                aws_access_key_id=keys.access_key,
                aws_secret_access_key=keys.secret_key,
                aws_session_token=keys.token,
            )
            theirs = urlsplit(f"//{client.generate_db_auth_token(host, port, user)}")
        return (ours[:3], dict(parse_qsl(ours.query))) == (theirs[:3], dict(parse_qsl(theirs.query)))

    def judge_msk(self, token: str) -> str:
        """Insist that AWS's own signer gives the same, and return the id of the keys."""
        ours = urlsplit(base64.urlsafe_b64decode(f"{token}==").decode())
        with self._as_signed(ours.query) as keys:
            provider = mock.Mock(CredentialProvider, load=lambda: keys)
            reference, _ = MSKAuthTokenProvider.generate_auth_token_from_credentials_provider(
                REGION, provider
            )
        theirs = urlsplit(base64.urlsafe_b64decode(f"{reference}==").decode())
        queries = [dict(parse_qsl(url.query)) | {"User-Agent": ""} for url in (ours, theirs)]
        assert (ours[:3], queries[0]) == (theirs[:3], queries[1])
        assert "=" not in token
        return str(keys.access_key)

    @contextmanager
    def _as_signed(self, query: str) -> Iterator[Credentials]:
        members = dict(parse_qsl(query))
        moment = datetime.strptime(members["X-Amz-Date"], "%Y%m%dT%H%M%S%z")
        with mock.patch("botocore.auth.get_current_datetime", return_value=moment):
            yield self.issued[members["X-Amz-Credential"].partition("/")[0]]

    def _issue(self) -> dict[str, str]:
        serial = next(self._serials)
        keys = Credentials(f"ASIA{id(self):X}N{serial}", f"se/cret+key{serial}", f"ses/sion+token={serial}")
        self.issued[keys.access_key] = keys
        expiry = datetime.fromtimestamp(time.time() + self._seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        return {
            "AccessKeyId": keys.access_key,
            "SecretAccessKey": keys.secret_key,
            "Token": keys.token,
            "Expiration": expiry,
        }

    def _answer(self, request: Request) -> Reply:
        self.paths.append(request.path)
        proof = self.token_file.read_text().strip()
        roles = "/latest/meta-data/iam/security-credentials/"
        if request.path == "/sts":
            form = dict(parse_qsl(request.body.decode()))
            if (form["WebIdentityToken"], form["RoleSessionName"]) != ("proof-of-identity", "outboxd"):
                return 403, b"<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", {}
            names = {"Token": "SessionToken"}
            members = "".join(
                f"<{names.get(n, n)}>\n{v}\n</{names.get(n, n)}>" for n, v in self._issue().items()
            )
            return 200, f"<Credentials>{members}</Credentials>".encode(), {}
        if request.path == "/latest/api/token" and request.method == "PUT":
            return 200, b"session", {}
        has_session = request.headers["X-aws-ec2-metadata-token"] == "session"
        if request.path == roles and has_session:
            return 200, b"relay-role", {}
        if (request.path == f"{roles}relay-role" and has_session) or request.headers[
            "Authorization"
        ] == proof:
            return 200, json.dumps(self._issue()).encode(), {}
        return 401, b"", {}
