"""The status page, in headless Chromium."""

import re
import shutil
import subprocess
from html import escape

import pytest

from harness import Outbox, wait_until
from harness.inbox import Inbox
from harness.monitor import Monitor

MARKUP = "<img src=x onerror=alert(1)>"


def render(url, profile):
    """Return the document after a few seconds of the browser's own time."""
    if not shutil.which("chromium"):
        pytest.skip("THE PAGE IS NOT TESTED: there is no chromium")
    offline = ["--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
    # Chromium's sandbox refuses to run as root.
    options = ["--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={profile}", *offline]
    command = ["chromium", *options, "--virtual-time-budget=3000", "--dump-dom", url]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_page_shows_each_outbox_and_keeps_markup_as_text(relays, outbox, tmp_path):
    outbox.add_series(range(1234))
    outbox.add(MARKUP, "bad", headers="[1]")
    monitor = Monitor()
    relays.start(
        outbox.config(dead_letter={"max_per_minute": 0}, claim_timeout="1s"),
        outbox.config(name="<b>broken</b>", table="<script>missing</script>"),
        http=monitor.config,
    )
    monitor.wait_for(state="stalled", published=1234, held_count=1, backlog=1)
    monitor.wait_for(state="stopped")
    wait_until(lambda: re.search(r'"backlog":\[[^]]*,1\]', monitor.request("/history")[1]), "some history")

    page = render(monitor.url, tmp_path / "profile").partition("<main")[2].partition("</main>")[0]
    assert re.findall(r'data-state="(\w+)"', page) == ["stalled", "stopped"]
    assert "nothing has moved" in page
    assert "1,234 sent" in page
    assert f"<td>{escape(MARKUP)}</td>" in page
    assert "<h2>&lt;b&gt;broken&lt;/b&gt;</h2>" in page
    assert 'table "&lt;script&gt;missing&lt;/script&gt;" does not exist' in page
    assert not re.search("<(img|script|b)[ >]", page)
    assert re.search(r'class="line" d="M[\d.,]+L', page)


def test_page_shows_inboxes_sagas_and_holds(relays, database, broker, tmp_path):
    inbox = Inbox(database, broker, relays)
    inbox.install()
    inbox.add([1, 2, 2])
    database.execute("""SELECT outboxd.saga_define(%s, '[{"name": "only", "topic": "nowhere"}]')""", MARKUP)
    database.execute("SELECT outboxd.saga_start(%s, 'one', '{}')", MARKUP)
    database.execute("SELECT outboxd.escrow_stock('seat', 5), outboxd.escrow_reserve('hold', 'seat', 1)")
    monitor = Monitor()
    inbox.start(top_level={"http": monitor.config})
    wait_until(lambda: re.search('"repeated":1.*"running":1', monitor.request("/status")[1]), "the figures")

    page = render(monitor.url, tmp_path / "profile").partition("<main")[2].partition("</main>")[0]
    assert "2 handled · 1 repeated" in page
    assert f"<td>{escape(MARKUP)}</td><td>1</td>" + 5 * "<td>0</td>" in page
    assert "1 held in escrow · 0 overdue" in page


def test_badge_tells_a_held_key_and_lag_from_health(relays, outbox, database, broker, tmp_path):
    well, paused, monitor = Outbox(database, broker), Outbox(database, broker), Monitor()
    database.execute(f"ALTER TABLE {outbox.table} ADD created_at timestamptz NOT NULL DEFAULT now()")
    outbox.add("k", "bad", headers="[1]", created_at=database.value("SELECT now() - interval '30 s'"))
    stuck = outbox.config(dead_letter={"max_per_minute": 0}, claim_timeout="1m")
    relays.start(stuck, well.config(), paused.config(paused=True), http=monitor.config)
    monitor.wait_for(state="relaying", held_count=1, backlog=1)
    monitor.wait_for(state="relaying", name=well.table)
    badges = re.findall(r'data-state="(\w+)">([^<]*)', render(monitor.url, tmp_path / "profile"))
    assert [state for state, _ in badges] == ["impaired", "relaying", "paused"]
    assert re.fullmatch(r"relaying · 1 held · [\d.]+ (s|min) behind", badges[0][1])
