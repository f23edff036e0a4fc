"""Makes an HAProxy backend of the servers that a JSON inventory lists.

HAProxy must read the directory too: start it with ``-f /etc/haproxy/conf.d``.
"""

import os
import re
from dataclasses import dataclass
from ipaddress import IPv4Address
from pathlib import Path
from typing import Literal

import jinja2
import requests

from heatshield_hook import Deployment, Failure, Outputs, files, services

TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"), trim_blocks=True
)


@dataclass
class Inputs:
    """The host has checked these against hook.toml, and filled in the defaults."""

    backend: str
    url: str
    token: str | None
    port: int
    balance: Literal["roundrobin", "leastconn", "source"]
    group: str


def apply(deployment: Deployment) -> Outputs:
    inputs = deployment.inputs_as(Inputs)
    if not re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,63}", inputs.backend):
        raise Failure("the input `backend` must be of a-z, 0-9, `_` and `-`")
    if not 0 < inputs.port < 65536:
        raise Failure("the input `port` must be from 1 to 65535")
    file = Path(os.environ["HEAT_HAPROXY_DIR"], f"{inputs.backend}.cfg")

    servers = []
    if deployment.action == "DELETE":
        file.unlink(missing_ok=True)
    else:
        servers = fetch(inputs)
        content = TEMPLATES.get_template("backend.cfg").render(inputs=inputs, servers=servers)
        files.write(file, content, 0o640, user="root", group=inputs.group)
    services.reload("haproxy.service")
    return {"servers": [str(address) for address in servers]}


def fetch(inputs: Inputs) -> list[IPv4Address]:
    """Parses each address, so that the inventory cannot write HAProxy's config."""
    headers = {"Authorization": f"Bearer {inputs.token}"} if inputs.token else {}
    try:
        reply = requests.get(inputs.url, headers=headers, timeout=30)
    except requests.RequestException as error:
        # Its text may repeat the URL or the token.
        raise Failure(f"failed to reach the inventory: {type(error).__name__}") from None
    if not reply.ok:
        raise Failure(f"the inventory answered {reply.status_code} {reply.reason}")
    try:
        addresses = sorted(IPv4Address(server["address"]) for server in reply.json())
    except (KeyError, TypeError, ValueError):
        raise Failure('the inventory is not a list such as [{"address": "10.0.0.5"}]') from None
    if not addresses:
        # An inventory that has lost its data must not take the service down.
        raise Failure("the inventory lists no servers, so the backend stays as it is")
    return addresses
