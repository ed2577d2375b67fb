"""A proxy that gives each client a backend of its own and, as Neon's does, a made-up process id."""

import re

from .proxy import Proxy

_BACKEND_KEY_DATA = re.compile(rb"(?<=K\x00\x00\x00\x0c)....(?=....Z\x00\x00\x00\x05I)", re.DOTALL)


class SessionProxy(Proxy):
    def _rewrite_reply(self, chunk: bytes) -> bytes:
        return _BACKEND_KEY_DATA.sub(b"\x7f\x00\x00\x01", chunk)
