"""Running the server."""

import socket
import ssl
import sys
from pathlib import Path

import uvicorn
from fastapi import FastAPI

from stetho.errors import InputError, UsageError

_LARGEST_MESSAGE = 2**22


def listen(app: FastAPI, host: str, port: int, certificate: Path | None, key: Path | None) -> None:
    if key and not certificate:
        raise UsageError("A key needs its --certificate.")
    config = uvicorn.Config(
        app,
        ssl_certfile=certificate,
        ssl_keyfile=key,
        ws_max_size=_LARGEST_MESSAGE,
        log_level="warning",
        timeout_graceful_shutdown=3,
    )
    try:
        config.load()
    except (ssl.SSLError, OSError) as error:
        raise InputError(
            f"{certificate}: this is no readable PEM certificate with its private key."
        ) from error
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        bound = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"{host}, port {port}: cannot listen here ({error.strerror}). Try another --port."
        ) from error
    name = "localhost" if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    address = f"{'https' if certificate else 'http'}://{name}:{bound.getsockname()[1]}"
    print(f"Open {address} in a browser. Ctrl-C stops the server.", file=sys.stderr, flush=True)
    uvicorn.Server(config).run([bound])
