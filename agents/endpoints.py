"""`/metrics` and `/healthz`."""

from collections.abc import Callable

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from lagrules.models.errors import ConfigError

STALL_SECONDS = 60.0


async def serve(host: str, port: int, stalled_seconds: Callable[[], float | None]) -> None:
    async def show_metrics(request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(), headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def show_health(request: web.Request) -> web.Response:
        if (seconds := stalled_seconds()) is None:
            return web.Response(status=503, text="starting\n")
        if seconds > STALL_SECONDS:
            return web.Response(status=503, text=f"stalled for {seconds:.0f} s\n")
        return web.Response(text="ok\n")

    app = web.Application()
    app.add_routes([web.get("/metrics", show_metrics), web.get("/healthz", show_health)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        await web.TCPSite(runner, host, port).start()
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}:{port}: {error.strerror}; choose another --port") from None
