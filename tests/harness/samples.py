"""Made-up names and payloads."""

import secrets


def unique(prefix: str) -> str:
    """Return a name for a database, role, table or topic that keeps tests on shared servers apart."""
    return f"{prefix}_{secrets.token_hex(5)}"


def incompressible(size: int) -> str:
    """Return text that stays large even if the producer compresses it."""
    return secrets.token_urlsafe(size)[:size]
