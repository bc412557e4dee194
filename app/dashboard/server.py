"""The web server: one page and a few questions, all read-only."""

from contextlib import suppress
from ipaddress import ip_address

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from lagrules.agents import clock
from lagrules.dashboard.feed import Feed
from lagrules.dashboard.page import page


def application(feed: Feed, host: str, note: str = "") -> web.Application:
    html = page()

    @web.middleware
    async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
        # A web site can point its own name at 127.0.0.1, and its pages could then read this one.
        if _is_loopback(host) and not _is_loopback(request.url.host or ""):
            raise web.HTTPForbidden(text="This dashboard answers only to localhost; see --host.")
        response = await handler(request)
        response.headers.update({"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"})
        return response

    async def index(request: web.Request) -> web.Response:
        return web.Response(text=html, content_type="text/html")

    async def view(request: web.Request) -> web.Response:
        query = request.query
        try:
            after = int(query["after"]) if query.get("after") else None
        except ValueError:
            raise web.HTTPBadRequest(text="after must be the number of a tick") from None
        with feed.lock:
            feed.board.review(feed.link, clock.now_ms())
            return _json({"note": note, **feed.board.view(query.get("section", ""), query.get("seen", ""), after)})

    async def outcomes(request: web.Request) -> web.Response:
        board = feed.board.groups.get(request.query.get("section", ""))
        with feed.lock:
            return _json(board and board.outcomes(request.query.get("rule", "")))

    async def sensors(request: web.Request) -> web.Response:
        network = feed.board.networks.get(request.query.get("section", ""))
        return _json(network.find(request.query.get("text", "")) if network else [])

    app = web.Application(middlewares=[guard])
    for path, handler in {"/": index, "/api/view": view, "/api/outcomes": outcomes, "/api/sensors": sensors}.items():
        app.router.add_get(path, handler)
    return app


def _json(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"
