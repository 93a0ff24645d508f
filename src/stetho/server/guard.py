"""Refusing requests that another site makes through a user's browser, and oversized ones."""

import ipaddress
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from stetho.server.uploads import Limits

_FORM_BYTES = 4096
"""Allowed for what a form wraps around its file."""


class Guard:
    def __init__(self, app: ASGIApp, *, names: Collection[str], limits: Limits) -> None:
        self._app, self._limits = app, limits
        self._names = {"localhost", *(name.lower() for name in names)}
        self._is_open = not self._names.isdisjoint({"0.0.0.0", "::"})
        self._most = limits.megabytes * 10**6 + _FORM_BYTES

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = None if scope["type"] == "lifespan" else self._refusal(Headers(scope=scope))
        if refusal and scope["type"] == "websocket":
            await WebSocketClose(1008)(scope, receive, send)
        elif refusal:
            await JSONResponse({"detail": refusal[1]}, refusal[0])(scope, receive, send)
        else:
            await self._app(scope, self._counted(receive), send)

    def _refusal(self, headers: Headers) -> tuple[int, str] | None:
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        if not self._answers_to(host):
            return 400, "This server does not answer to that name. Start it with --allow-host NAME."
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return 403, "Pages of other sites may not use this server."
        size = headers.get("content-length", "")
        return (
            (413, self._limits.too_large) if size.isdecimal() and int(size) > self._most else None
        )

    def _answers_to(self, host: str) -> bool:
        """Another site can point a name of its own at this machine, but not a bare address."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
            return name in self._names or ipaddress.ip_address(name).is_loopback or self._is_open
        except ValueError:
            return False

    def _counted(self, receive: Receive) -> Receive:
        """A body may come without its length."""
        size = 0

        async def counted() -> Message:
            nonlocal size
            message = await receive()
            if (size := size + len(message.get("body", b""))) > self._most:
                raise HTTPException(413, self._limits.too_large)
            return message

        return counted
