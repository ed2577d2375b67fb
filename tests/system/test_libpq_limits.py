"""What libpq leaves to its caller."""

import os
import select
import socket
import ssl
import threading
from contextlib import suppress

import pytest

from services import self_signed, wait_until
from services.ports import HOST, reserve_port

LARGEST_RECORD = 16_384
TLS_REQUEST_BYTES = 8
READY_FOR_QUERY = b"Z\0\0\0\5"


@pytest.fixture
def tls_proxy(database, tmp_path):
    """The address of a proxy that adds TLS, and ends each long reply with a record of the largest size."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(*self_signed(tmp_path))
    host, port = database.address.split(":")

    def serve(plain):
        plain.recv(TLS_REQUEST_BYTES)
        plain.sendall(b"S")
        with (
            suppress(OSError),
            context.wrap_socket(plain, server_side=True) as client,
            socket.create_connection((host, int(port))) as server,
        ):
            reply = b""
            while True:
                readable = select.select([client, server], [], [])[0][0]
                if not (chunk := readable.recv(LARGEST_RECORD)):
                    return
                if readable is client:
                    server.sendall(chunk)
                elif (reply := reply + chunk)[-6:-1] == READY_FOR_QUERY:
                    client.sendall(reply[:-LARGEST_RECORD])
                    client.sendall(reply[-LARGEST_RECORD:])
                    reply = b""

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()

    with socket.create_server((HOST, reserve_port())) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield f"{HOST}:{listener.getsockname()[1]}"
        listener.shutdown(socket.SHUT_RDWR)


def test_reply_that_ends_in_a_large_tls_record_is_read_to_its_end(relays, outbox, database, tls_proxy):
    database.copy(f"{outbox.table} (key, payload)", [("a", str(n).ljust(200)) for n in range(100)])
    relay = relays.start(
        outbox.config(claim_timeout="4s"), postgres=f"{database.url_at(tls_proxy)}?sslmode=require"
    )
    wait_until(lambda: outbox.count("sent") or relay.logged("in time"), "the first claim to end")
    assert not relay.logged("in time")
    outbox.assert_arrived_in_order(100)


def test_name_that_is_not_utf8_is_refused(relays, outbox):
    relay = relays.start(outbox.config(listen="${NAME}"), env={"NAME": os.fsdecode(b"caf\xe9")})
    relay.wait_for_log("not valid UTF-8")
