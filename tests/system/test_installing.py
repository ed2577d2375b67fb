"""What `make install` lays out, and the image's config. tests/packages runs both for real."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml

from services.ports import reserve_port

ROOT = Path(__file__).parents[2]


def output(*command, **options):
    return subprocess.run(command, check=True, text=True, stdout=subprocess.PIPE, **options).stdout


@pytest.fixture(scope="module")
def install(pytestconfig, tmp_path_factory):
    """From a build directory of its own, so that the manuals are made anew from the binary under test."""
    binary = tmp_path_factory.mktemp("build") / "outboxd"
    binary.symlink_to(pytestconfig.getoption("outboxd").resolve())

    def into(destination):
        settings = [f"OUT={binary.parent}", f"DESTDIR={destination}", "PREFIX=/opt/relay"]
        output("make", f"--old-file={binary}", "install", *settings, cwd=ROOT)
        return destination / "opt/relay"

    return into


@pytest.fixture(scope="module")
def prefix(install, tmp_path_factory):
    return install(tmp_path_factory.mktemp("a destination"))


@pytest.fixture(scope="module")
def helps(prefix):
    """Each command's help."""
    binary = prefix / "bin/outboxd"
    commands = re.findall(r"^  ([a-z]+) ", output(binary, "--help"), re.MULTILINE)
    assert "run" in commands
    return {command: output(binary, command, "--help") for command in commands}


def options_in(help_text):
    return re.findall(r"^  ....(--[\w-]+) ", help_text, re.MULTILINE)


def manual(path):
    return re.sub(".\b", "", output("mandoc", "-Tascii", "-Owidth=1000", "-Werror", path))


def documented_keys(first_heading):
    """The keys of the reference's table under a heading; a unit test holds it to the option table."""
    section = (ROOT / "docs/configuration.md").read_text().split(f"## {first_heading}\n")[1].split("\n#")[0]
    keys = re.findall(r"^\| `([\w.]+)` \|", section, re.MULTILINE)
    assert keys
    return keys


def test_the_units_name_the_prefix_and_not_the_staging_directory(prefix):
    for unit in ("outboxd.service", "outboxd@.service"):
        programs = re.findall(
            r"^Exec\w+=(.*outboxd) ", (prefix / "lib/systemd/system" / unit).read_text(), re.M
        )
        assert set(programs) == {"/opt/relay/bin/outboxd"}


def test_the_plain_unit_is_the_template_without_its_instance(prefix):
    plain = (prefix / "lib/systemd/system/outboxd.service").read_text()
    assert "%i" not in plain
    assert " run -c /etc/outboxd/outboxd.yaml\n" in plain
    assert "LoadCredential=kafka-password:outboxd.kafka-password\n" in plain


def test_plain_make_names_what_is_missing_and_installs_nothing(tmp_path):
    for program in ("apt-get", "sudo"):
        (tmp_path / program).write_text(f"#!/bin/sh\ntouch '{tmp_path}/called'\n")
        (tmp_path / program).chmod(0o755)
    no_libraries = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "PKG_CONFIG_LIBDIR": str(tmp_path)}
    command = ["make", f"OUT={tmp_path}/build"]
    make = subprocess.run(command, cwd=ROOT, env=no_libraries, text=True, capture_output=True, check=False)
    assert (make.returncode, make.stdout) == (2, "")
    assert "apt-get install libpq-dev librdkafka-dev" in make.stderr
    assert not (tmp_path / "called").exists()


def test_the_upgrade_steps_and_the_whole_example_are_installed(prefix):
    assert (prefix / "share/doc/outboxd/CHANGELOG.md").read_text() == (ROOT / "CHANGELOG.md").read_text()
    assert (prefix / "share/outboxd/sql/examples/booking/service.py").exists()


def test_installing_again_keeps_the_config(install, tmp_path):
    config = tmp_path / "etc/outboxd/outboxd.yaml"
    install(tmp_path)
    assert config.read_text() == (ROOT / "conf/outboxd.yaml").read_text()
    config.write_text("mine")
    install(tmp_path)
    assert config.read_text() == "mine"


def test_the_package_has_the_binarys_version(prefix):
    version = output(prefix / "bin/outboxd", "--version").split()[1]
    assert (ROOT / "debian/changelog").read_text().startswith(f"outboxd ({version}) ")


def test_the_manual_has_every_command_and_option(prefix, helps):
    page = manual(prefix / "share/man/man8/outboxd.8")
    sections = {text.split()[0]: text for text in page.split("Usage: outboxd ")[1:]}
    assert sections.keys() == helps.keys()
    for command, help_text in helps.items():
        for option in options_in(help_text):
            assert re.search(rf"^ +(-., )?{option}\b", sections[command], re.MULTILINE)


def test_the_configs_manual_has_every_key(prefix):
    page = manual(prefix / "share/man/man5/outboxd.yaml.5")
    for key in documented_keys("Top-level keys") + documented_keys("Outbox keys"):
        assert re.search(rf"^ {{7}}{key}\b", page, re.MULTILINE)
    assert re.search(r"batch_size\s+The most rows in a batch.\s+Default: 1000, .*\s+Range: 1 to 100000", page)
    assert not re.search(r"`|\|---", page)


@pytest.fixture
def complete(prefix):
    def offers(line):
        words = shlex.join([str(prefix / "bin/outboxd"), *line.split(" ")])
        script = f"""
            source "$1"
            compopt() {{ echo FILES; }}
            COMP_WORDS=({words}) COMP_CWORD={line.count(" ") + 1}
            _outboxd "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
            echo "${{COMPREPLY[*]}}" """
        return output("bash", "-c", script, "-", prefix / "share/bash-completion/completions/outboxd").split()

    return offers


def test_completion_offers_every_command_and_its_options(complete, helps):
    assert complete("") == list(helps)
    assert complete("-c file ru") == ["run"]
    for command, help_text in helps.items():
        assert complete(f"{command} --") == options_in(help_text)


def test_completion_knows_which_options_take_a_value(complete):
    assert complete("run -c ") == complete("run --config ") == complete("run --config = a") == ["FILES"]
    assert complete("--outbox ") == []
    assert complete("run --once --ti") == ["--timeout"]


def test_completion_offers_one_subcommand(complete):
    assert complete("dlq ") == ["list", "show", "replay", "discard"]
    assert complete("dlq show ") == complete("run ") == []


def test_the_images_config_names_a_variable_after_each_key():
    (outbox,) = yaml.safe_load((ROOT / "docker/outboxd.yaml").read_text())["outboxes"]
    for key in set(documented_keys("Outbox keys")) - {"postgres", "kafka", "headers"}:
        section, _, name = key.rpartition(".")
        value = (outbox[section] if section else outbox)[name]
        assert re.fullmatch(rf"\${{OUTBOXD_{key.upper().replace('.', '_')}(:-)?}}", value)


def compose_environment():
    return yaml.safe_load((ROOT / "docker/compose.yaml").read_text())["services"]["outboxd"]["environment"]


def kubernetes_environment():
    pod = yaml.safe_load((ROOT / "docker/kubernetes.yaml").read_text())["spec"]["template"]["spec"]
    return {variable["name"]: variable.get("value") for variable in pod["initContainers"][0]["env"]}


@pytest.mark.parametrize("example", [compose_environment, kubernetes_environment])
def test_an_examples_environment_alone_relays_rows(example, relays, database, broker):
    topic = broker.create_topic()
    database.execute((ROOT / "sql/outbox.sql").read_text())
    database.execute("INSERT INTO outbox (topic, key, payload) VALUES (%s, 'k', '1')", topic)
    environment = example() | {
        "OUTBOXD_POSTGRES": database.url,
        "OUTBOXD_KAFKA": broker.address,
        "OUTBOXD_HTTP_LISTEN": f"127.0.0.1:{reserve_port()}",
    }
    relay = relays.command("run", "--once", "-c", ROOT / "docker/outboxd.yaml", env=environment)
    assert relay.wait() == 0
    assert not relay.logged("warn")
    assert [(record.key, record.value) for record in broker.records(topic)] == [(b"k", b"1")]
