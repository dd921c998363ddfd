"""Blocks as one HTML file that needs no network and runs no script."""

import base64
from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, StrictUndefined

from ...curriculum.storage import replacing
from ...curriculum.text import printable
from .blocks import Note, Section
from .canvas import encoded
from .phrases import Shown


def write_page(path: Path, title: str, opening: Sequence[Note], sections: Sequence[Section], closing: str) -> None:
    jinja = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    jinja.filters |= {
        "data_uri": lambda figure: "data:image/svg+xml;base64," + base64.b64encode(encoded(figure, "svg")).decode(),
        "kind": lambda block: type(block).__name__,
        "printable": printable,
    }
    jinja.tests["figure"] = lambda cell: isinstance(cell, Shown)
    template = jinja.from_string(Path(__file__).with_name("report.html.jinja").read_text(encoding="utf-8"))
    with replacing(path) as file:
        file.write(template.render(title=title, opening=opening, sections=sections, closing=closing))
