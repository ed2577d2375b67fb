import pytest

from harness.tenants import Tenants


@pytest.fixture
def tenants(database, broker):
    return Tenants(database, broker)
