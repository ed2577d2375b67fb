"""shop.py POSTGRES TOPIC: saves a model that django-outbox-pattern publishes."""

import sys
from urllib.parse import urlsplit

import django
from django.conf import settings
from django.core.management import call_command
from django.db import connection, models

url, topic = urlsplit(sys.argv[1]), sys.argv[2]
server = {"HOST": url.hostname, "PORT": url.port, "USER": url.username, "NAME": url.path[1:]}
settings.configure(
    INSTALLED_APPS=["django_outbox_pattern"],
    DATABASES={"default": {"ENGINE": "django.db.backends.postgresql", **server}},
)
django.setup()

from django_outbox_pattern.decorators import Config, publish  # noqa: E402


@publish([Config(destination=f"/topic/{topic}", version="v1")])
class Order(models.Model):
    state = models.TextField()

    class Meta:
        app_label = "shop"


call_command("migrate", verbosity=0)
with connection.schema_editor() as editor:
    editor.create_model(Order)
for state in ("placed", "paid"):
    Order(id=7, state=state).save()
