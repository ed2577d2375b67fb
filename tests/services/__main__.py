"""`make up` and `make down`: a pair of servers that outlives the command that started it."""

import argparse
import json
import os
import shutil
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

from . import Kafka, Postgres, running, wait_until


@dataclass
class Detached:
    """What a later process needs in order to end a server."""

    pid: int
    kill_signal: int
    directory: str

    def is_running(self) -> bool:
        # The pid may have been reused since; only our server has this directory among its arguments.
        try:
            return os.fsencode(self.directory) in Path(f"/proc/{self.pid}/cmdline").read_bytes()
        except OSError:
            return False

    def destroy(self) -> None:
        if self.is_running():
            os.kill(self.pid, self.kill_signal)
            wait_until(lambda: not self.is_running(), f"process {self.pid} to exit")
        with suppress(FileNotFoundError):
            shutil.rmtree(self.directory)


def state_file(env_file: Path) -> Path:
    return env_file.with_suffix(".json")


def detached_servers(env_file: Path) -> list[Detached]:
    state = state_file(env_file)
    return [Detached(**fields) for fields in json.loads(state.read_text())] if state.exists() else []


def start_detached(env_file: Path) -> None:
    kafka, postgres = Kafka(), Postgres()
    with running(kafka, postgres) as cleanup:
        detached = [Detached(each.pid, each.kill_signal, str(each.directory)) for each in (kafka, postgres)]
        env_file.parent.mkdir(parents=True, exist_ok=True)
        state_file(env_file).write_text(json.dumps([asdict(server) for server in detached]))
        env_file.write_text(f"OUTBOXD_POSTGRES={postgres.url}\nOUTBOXD_KAFKA={kafka.address}\n")
        cleanup.pop_all()


def up(env_file: Path) -> None:
    servers = detached_servers(env_file)
    if not (servers and env_file.exists() and all(server.is_running() for server in servers)):
        down(env_file)
        start_detached(env_file)
    print(f"PostgreSQL and Kafka are up; {env_file} holds:\n{env_file.read_text()}", end="")


def down(env_file: Path) -> None:
    for server in detached_servers(env_file):
        server.destroy()
    env_file.unlink(missing_ok=True)
    state_file(env_file).unlink(missing_ok=True)


def main() -> None:
    actions = {"up": up, "down": down}
    parser = argparse.ArgumentParser(prog="services", description=__doc__)
    parser.add_argument("action", choices=actions)
    parser.add_argument("env_file", type=Path, help="where the addresses are written")
    arguments = parser.parse_args()
    actions[arguments.action](arguments.env_file)


if __name__ == "__main__":
    main()
