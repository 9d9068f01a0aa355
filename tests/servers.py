"""PostgreSQL and MariaDB on loopback, each started once for a run of the tests."""

import contextlib
import os
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest


def unavailable(reason):
    """CI installs all that the tests need, so there a skip would hide a fault."""
    (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(reason)


def _program(name, package):
    folders = [
        os.environ["PATH"],
        "/usr/sbin",
        *map(str, Path("/usr/lib/postgresql").glob("*/bin")),
    ]
    found = shutil.which(name, path=os.pathsep.join(folders))
    return found or unavailable(f"there is no {name}; install the package {package}")


def _postgres(folder, port):
    import pg8000

    initdb = Path(_program("initdb", "postgresql"))
    setup = [initdb, "-D", folder, "-U", "tests", "-A", "trust", "-E", "UTF8", "--no-locale", "-N"]
    serve = [
        initdb.with_name("postgres"),
        "-D",
        folder,
        "-h",
        "127.0.0.1",
        "-p",
        port,
        "-k",
        "",
        "-F",
    ]
    return setup, serve, lambda: pg8000.connect("tests", "127.0.0.1", "postgres", int(port))


def _mysql(folder, port):
    import pymysql

    serve = [_program("mariadbd", "mariadb-server-core"), "--no-defaults", f"--datadir={folder}"]
    serve += ["--bind-address=127.0.0.1", f"--port={port}", f"--socket={folder}/socket"]
    serve += ["--skip-grant-tables", "--skip-innodb", "--default-storage-engine=Aria"]
    serve += ["--character-set-server=utf8mb4"]
    return (
        ["mkdir", f"{folder}/tests"],
        serve,
        lambda: pymysql.connect(host="127.0.0.1", port=int(port), user="tests", database="tests"),
    )


@contextlib.contextmanager
def server(dialect):
    """Gives a connection."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = str(free.getsockname()[1])
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as log:
        setup, serve, connect = {"postgres": _postgres, "mysql": _mysql}[dialect](folder, port)
        # Neither runs as root.
        user = "nobody" if os.getuid() == 0 else None
        if user:
            shutil.chown(folder, user)
        options = {"user": user, "cwd": folder, "stdout": log, "stderr": log}
        subprocess.run(setup, check=True, **options)
        with subprocess.Popen(serve, **options) as process:
            try:
                with contextlib.closing(_first_connection(connect, process, log)) as connection:
                    yield connection
            finally:
                process.terminate()


def _first_connection(connect, process, log):
    for _ in range(1200):
        with contextlib.suppress(Exception):
            return connect()
        if process.poll() is not None:
            break
        time.sleep(0.05)
    log.seek(0)
    pytest.fail(f"The server did not start:\n{log.read()}")
