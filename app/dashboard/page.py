"""The one HTML page, with its styles, scripts and perhaps its data inside, so that it needs no other file."""

from base64 import b64encode
from hashlib import sha256
from importlib.resources import files
from string import Template

import msgspec

# They are joined into one module, in this order.
_SCRIPTS = (
    *("words", "elements", "names", "colours", "address", "group"),
    *("paint", "marks", "diagram", "gestures"),
    *("heading", "alerts", "picked", "rules", "leads", "survey", "activity"),
    *("timeline", "network", "liveness", "main"),
)


def page(report: object = None) -> str:
    """The page that shows `report`, or else the one that asks the server."""
    library = f"/*\n{_static('vendor/d3.LICENSE')}*/\n{_static('vendor/d3.min.js')}"
    script = "\n".join(_static(f"{name}.js") for name in _SCRIPTS)
    style = _static("page.css") + _static("timeline.css") + _static("network.css")
    policy = (
        f"default-src 'none'; script-src {_digest(library)} {_digest(script)}; style-src {_digest(style)}; "
        "img-src data:; connect-src 'self'; base-uri 'none'"
    )
    # With no "<" left in it, no name in the data can end the element that holds it.
    data = msgspec.json.encode(report).decode().replace("<", "\\u003c")
    template = Template(_static("page.html"))
    return template.substitute(policy=policy, style=style, report=data, library=library, script=script)


def _static(name: str) -> str:
    return files("lagrules.dashboard").joinpath("static", name).read_text("utf-8")


def _digest(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"
