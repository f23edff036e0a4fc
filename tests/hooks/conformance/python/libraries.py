"""Ordinary jobs, done with only the usual libraries. tests/live/authors/libraries.rs checks them."""

import importlib
import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from heatshield_hook import Deployment, Failure

HEADERS = {"X-Word": "sesame"}
MODULES = """argparse base64 configparser csv decimal difflib email.mime.text glob gzip hashlib
hmac ipaddress logging.handlers secrets shlex smtplib sqlite3 string tarfile tomllib uuid
xml.etree.ElementTree zipfile"""


def perform(deployment: Deployment) -> object:
    url, path = deployment.input("url", str, ""), deployment.input("path", str, "")
    match deployment.input("job", str):
        case "fetch":
            body = deployment.input("text", str, "").encode() or None
            timeout = deployment.input("timeout", int, 0) / 1000 or None
            client = CLIENTS[deployment.input("client", str)]
            return client("POST" if body else "GET", url, body, timeout)
        case "own-ca":
            import requests

            requests.get(url, verify="/etc/app/ca.pem")
        case "socket":
            socket.socket().connect(("127.0.0.1", int(url.rpartition(":")[2])))
        case "dns":
            socket.gethostbyname("localhost")
        case "files":
            return change_files(path)
        case "write":
            Path(path).write_text("")
        case "chmod":
            os.chmod(path, 0o777)
        case "sticky":
            os.chmod(path, 0o1777)
        case "temporary":
            Path(os.devnull).write_text("x")
            return os.stat(tempfile.mkstemp()[1]).st_mode & 0o777
        case "identify":
            import platform

            assert socket.gethostname() == platform.node() == os.uname().nodename
            _, unpacked, *_ = os.uname()
            assert os.uname()[1] == platform.uname().node == platform.uname()[1] == unpacked
            assert unpacked == socket.gethostname() and unpacked in repr(platform.uname())
            return [socket.gethostname(), os.getuid()]
        case "platform":
            import platform
            import sysconfig

            names = platform.platform(terse=True), sysconfig.get_platform()
            return [platform.system(), os.uname()[4], all("wasi" in name for name in names)]
        case "account":
            import grp
            import pwd

            uid, gid = pwd.getpwnam("daemon").pw_uid, grp.getgrnam("www-data").gr_gid
            assert grp.getgrgid(gid).gr_name == "www-data"
            return [str(uid), str(gid)]
        case "tree":
            return walk_tree(path)
        case "path":
            os.environ["PATH"] = f"{path}:{os.environ['PATH']}"
            return [
                subprocess.check_output(["uname"], text=True),
                raises(FileNotFoundError, lambda: subprocess.call(["true"], env={"PATH": path})),
            ]
        case "unix-socket":
            import httpx

            httpx.Client(transport=httpx.HTTPTransport(uds="app.sock"))
        case "programs":
            return run_programs()
        case "background":
            subprocess.Popen(["true"])
        case "random":
            import random

            return random.random()
        case "late":
            return import_late()
        case "data":
            return (Path(__file__).parent / path).read_text()
        case "import":
            importlib.import_module(path)
        case "zone":
            from zoneinfo import ZoneInfo

            ZoneInfo(path)
    return None


def by_urllib(method: str, url: str, body: bytes | None, timeout: float | None) -> object:
    from urllib.error import HTTPError, URLError
    from urllib.request import Request, urlopen

    try:
        reply = urlopen(Request(url, body, HEADERS, method=method), timeout=timeout)
    except HTTPError as error:
        reply = error
    except URLError as error:
        raise Failure(f"not sent: {error}") from None
    except TimeoutError:
        return "timed out"
    return [reply.status, reply.headers["X-Reply"], reply.read().decode()]


def by_http_client(method: str, url: str, body: bytes | None, timeout: float | None) -> object:
    from http.client import HTTPConnection, HTTPSConnection

    scheme, _, host, target = url.split("/", 3)
    connection = (HTTPSConnection if scheme == "https:" else HTTPConnection)(host, timeout=timeout)
    try:
        # A body in pieces is sent chunked.
        connection.request(method, "/" + target, body and iter([body[:9], body[9:]]), HEADERS)
        reply = connection.getresponse()
    except TimeoutError:
        return "timed out"
    except OSError as error:
        raise Failure(f"not sent: {error}") from None
    return [reply.status, reply.getheader("X-Reply"), reply.read().decode()]


def by_requests(method: str, url: str, body: bytes | None, timeout: float | None) -> object:
    import requests

    try:
        reply = requests.request(method, url, data=body, headers=HEADERS, timeout=timeout)
    except requests.Timeout:
        return "timed out"
    except requests.ConnectionError as error:
        raise Failure(f"not sent: {error}") from None
    return [reply.status_code, reply.headers["X-Reply"], reply.content.decode()]


def by_httpx(method: str, url: str, body: bytes | None, timeout: float | None) -> object:
    import httpx

    try:
        with httpx.Client(headers=HEADERS, timeout=timeout, follow_redirects=True) as client:
            reply = client.request(method, url, content=body)
    except httpx.TimeoutException:
        return "timed out"
    except httpx.ConnectError as error:
        raise Failure(f"not sent: {error}") from None
    return [reply.status_code, reply.headers["X-Reply"], reply.text]


CLIENTS = {
    "urllib": by_urllib,
    "http.client": by_http_client,
    "requests": by_requests,
    "httpx": by_httpx,
}


def raises(kind: type[Exception], function: object, *arguments: object) -> bool:
    assert callable(function)
    with suppress(kind):
        function(*arguments)
        return False
    return True


def change_files(directory: str) -> object:
    os.chdir(directory)
    Path("private").mkdir(0o700)
    Path("private/secret").touch(0o400)
    os.write(os.open("old", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), b"new")
    Path("tool").touch()
    Path("link").symlink_to("tool")
    Path("link").chmod(0o775)
    shutil.chown("tool", "daemon", 4321)
    with tempfile.NamedTemporaryFile(dir=".", delete=False) as draft:
        os.fchmod(draft.fileno(), 0o640)
        os.chown(draft.name, -1, 4321)
    os.replace(draft.name, "swapped")
    shutil.copytree("tree", "copy")
    shutil.copytree("tree", "gone")
    shutil.rmtree("gone")
    assert os.access("copy/run", os.X_OK) and not os.access("old", os.X_OK)
    assert [str(found) for found in Path("copy").rglob("*")] == ["copy/run"]
    return [
        Path("old").stat().st_mode & 0o777,
        raises(FileExistsError, Path("old").touch, 0o600, False),
        raises(FileNotFoundError, os.chmod, "absent", 0o600),
    ]


def walk_tree(granted: str) -> object:
    import tarfile

    os.makedirs(os.getcwd(), exist_ok=True)
    os.makedirs(granted, exist_ok=True)
    os.chdir(granted)
    link = Path("app/current/c")
    link.chmod(0o640)
    os.chown(link, -1, 4321)
    os.mkdir("app/sub", 0o750)
    Path("app/current/../new").touch(0o600)
    assert os.path.exists("app/releases/new") and not os.path.exists("app/new")
    with tarfile.open("packed.tar", "w") as packed:
        packed.addfile(tarfile.TarInfo("shared/c"))
    with tarfile.open("packed.tar") as packed:
        packed.extractall(f"{granted}/unpacked", filter="data")
    shutil.copytree("unpacked/shared", f"{granted}/unpacked", dirs_exist_ok=True)
    assert os.path.exists("unpacked/c")
    return str(link.resolve(strict=True))


def run_programs() -> object:
    os.environ["WORD"] = "é"
    line = 'echo "$(cat) $WORD $PWD"; echo err >&2; exit 3'
    done = subprocess.run(
        line, shell=True, input="in", cwd="/", capture_output=True, text=True, check=False
    )
    subprocess.check_call(["echo", "shown"])
    return [
        done.returncode,
        done.stdout,
        done.stderr,
        raises(subprocess.TimeoutExpired, lambda: subprocess.call(["sleep", "600"], timeout=0.05)),
        raises(FileNotFoundError, subprocess.check_output, ["no-such-program"]),
        (shutil.which("sh") or "").endswith("/sh"),
    ]


def import_late() -> object:
    import asyncio
    from datetime import date
    from importlib import metadata, resources

    for name in MODULES.split():
        importlib.import_module(name)
    return [
        b"\x80".decode("cp1252"),
        "日本".encode("shift_jis").hex(),
        "bücher.example".encode("idna").decode(),
        date.strptime("2 May 2026", "%d %B %Y").isoformat(),
        asyncio.run(asyncio.sleep(0.01, metadata.version("requests"))),
        "BEGIN CERTIFICATE" in (resources.files("certifi") / "cacert.pem").read_text(),
    ]
