"""tenants.py POSTGRES: django-tenants creates, migrates and drops tenants while all of them write events.

It prints how many events each tenant that is left has committed.
"""

import json
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import DatabaseError, connection

OUTBOX = """
from django.db import models

class Outbox(models.Model):
    key = models.TextField()
    payload = models.TextField()
    sent_at = models.DateTimeField(null=True)

    class Meta:
        db_table = "outbox"
        indexes = [models.Index(fields=["id"], condition=models.Q(sent_at=None), name="unsent")]
"""
CUSTOMERS = """
from django_tenants.models import DomainMixin, TenantMixin

class Customer(TenantMixin):
    auto_drop_schema = True

class Domain(DomainMixin):
    pass
"""
LATER_MIGRATION = """
from django.db import migrations, models

class Migration(migrations.Migration):
    dependencies = [("shop", "0001_initial")]
    operations = [
        migrations.AddField("outbox", "trace", models.TextField(null=True)),
        migrations.AlterField("outbox", "key", models.CharField(max_length=20)),
    ]
"""

for app, source in {"shop": OUTBOX, "customers": CUSTOMERS}.items():
    Path(app).mkdir()
    Path(app, "__init__.py").touch()
    Path(app, "models.py").write_text(source)
sys.path.insert(0, ".")

url = urlsplit(sys.argv[1])
server = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}
settings.configure(
    SHARED_APPS=["django_tenants", "django.contrib.contenttypes", "customers"],
    TENANT_APPS=["shop"],
    INSTALLED_APPS=["django_tenants", "django.contrib.contenttypes", "customers", "shop"],
    TENANT_MODEL="customers.Customer",
    TENANT_DOMAIN_MODEL="customers.Domain",
    DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
    DATABASES={"default": {"ENGINE": "django_tenants.postgresql_backend", **server}},
    DEFAULT_AUTO_FIELD="django.db.models.BigAutoField",
)
django.setup()

from customers.models import Customer  # noqa: E402
from django_tenants.utils import schema_context  # noqa: E402
from shop.models import Outbox  # noqa: E402

written: dict[str, int] = {}
stopping = threading.Event()


def write_events() -> None:
    while not stopping.wait(0.002):
        for schema in list(written):
            with suppress(DatabaseError, KeyError), schema_context(schema):
                Outbox.objects.create(key="k", payload=str(written[schema]))
                written[schema] += 1
    connection.close()


call_command("makemigrations", "shop", "customers", verbosity=0)
call_command("migrate_schemas", shared=True, verbosity=0)
writer = threading.Thread(target=write_events)
writer.start()
for number in range(30):
    Customer(schema_name=f"tenant_{number}").save(verbosity=0)
    written[f"tenant_{number}"] = 0
    time.sleep(0.1)
Path("shop/migrations/0002_later.py").write_text(LATER_MIGRATION)
call_command("migrate_schemas", tenant=True, verbosity=0)
for number in range(5):
    del written[f"tenant_{number}"]
    Customer.objects.get(schema_name=f"tenant_{number}").delete()
time.sleep(3)
stopping.set()
writer.join()
print(json.dumps(written))
