"""Pages in headless Chromium."""

from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

from tests.programs import program

_PATIENCE_MS = 120_000


@contextmanager
def opened(url):
    """The page at `url`. Its scripts must raise no error, break no policy and ask for nothing from elsewhere."""
    chromium = program("chromium", "chromium-browser", "google-chrome")
    expect.set_options(timeout=_PATIENCE_MS)
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=chromium) as browser:
        page, faults = browser.new_page(viewport={"width": 1440, "height": 1000}), []
        page.set_default_timeout(_PATIENCE_MS)
        page.on("pageerror", faults.append)
        page.on("console", lambda m: m.type == "error" and "net::ERR" not in m.text and faults.append(m.text))
        page.on("request", lambda r: r.url.startswith((url.partition("#")[0], "data:")) or faults.append(r.url))
        page.goto(url)
        yield page
        assert faults == []


def colours(page, row):
    """The diagram's pixels from left to right, as "#rrggbbaa", in the row of the sensor with this index."""
    script = """(canvas, row) =>
        [...canvas.getContext("2d").getImageData(0, canvas.height - 1 - row, canvas.width, 1).data]"""
    data = bytes(page.locator("#diagram canvas").evaluate(script, row))
    return [f"#{data[start : start + 4].hex()}" for start in range(0, len(data), 4)]
