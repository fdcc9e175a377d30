"""Writes the document as HTML, through the templates, in Jinja's sandbox."""

import base64
import re
import traceback
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any, Literal

import jinja2
from jinja2.runtime import Context
from jinja2.sandbox import ImmutableSandboxedEnvironment
from markupsafe import Markup, escape
from pydantic import BaseModel

from reportgen.core import numbers
from reportgen.core.errors import InputError
from reportgen.present import pdf, style
from reportgen.present.blocks import MARKDOWN, Block, Prose, kind_of
from reportgen.present.csv import csv_link, csv_name
from reportgen.present.document import BlockTree
from reportgen.present.text import CONTROLS, Break, Code, Link, Mark, Name, Run, Small, Strong, Text
from reportgen.review.caveats import TITLES
from reportgen.schema import store

_BUILT_IN = "builtin"
_TAGS = {Run: "span", Name: "bdi", Strong: "strong", Small: "small", Code: "code", Link: "a"}


class _Sandbox(ImmutableSandboxedEnvironment):
    def is_safe_attribute(self, obj: Any, attr: str, value: Any) -> bool:
        # Pydantic's own methods can read files and unpickle.
        if isinstance(obj, BaseModel) and hasattr(BaseModel, attr):
            return False
        return super().is_safe_attribute(obj, attr, value)

    def join_path(self, template: str, parent: str) -> str:
        """A user's template that extends its own name means the built-in one."""
        return f"{_BUILT_IN}/{template}" if template == parent else template


@jinja2.pass_context
def _markdown(context: Context, text: str) -> Markup:
    return Markup(MARKDOWN.renderer.render(Prose(text).tokens(context.get("level", 2)), MARKDOWN.options, {}))


def _inline(text: Text) -> str:
    if isinstance(text, str):
        return escape(text)
    if isinstance(text, Mark):
        return text.svg
    if isinstance(text, Break):
        return "<br>"
    if not isinstance(text, Run):
        return "".join(map(_inline, text))
    attributes = f' class="{escape(text.role)}"' if text.role else ""
    if isinstance(text, Link):
        attributes += f' href="#{escape(text.to)}"'
    tag = _TAGS[type(text)]
    return f"<{tag}{attributes}>{_inline(text.text)}</{tag}>"


@jinja2.pass_context
def _draw(context: Context, blocks: Iterable[Block], level: int | None = None) -> Markup:
    """Each block through the partial of its kind. `level` is that of the headings among them."""
    variables = context.get_all() | {"level": level or context.get("level", 2)}
    partial_of = context.environment.get_template
    drawn = (partial_of(f"blocks/{kind_of(block).lower()}.html").render(variables, block=block) for block in blocks)
    return Markup("".join(f"{html.rstrip()}\n" for html in drawn))


def _environment(templates: Path | None) -> _Sandbox:
    built_in = jinja2.PackageLoader("reportgen.templates", ".")
    own = [jinja2.FileSystemLoader(templates)] if templates else []
    loader = jinja2.ChoiceLoader([jinja2.PrefixLoader({_BUILT_IN: built_in}), *own, built_in])
    environment = _Sandbox(
        loader=loader, autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.auto_reload = False
    plain_filters = numbers.number, numbers.aligned, numbers.percent, numbers.counted, numbers.listing
    environment.filters |= {function.__name__: function for function in (*plain_filters, csv_link, csv_name)}
    environment.filters |= {"markdown": _markdown, "draw": _draw, "inline": lambda text: Markup(_inline(text))}
    return environment


# Compiled once. A user's templates may be edited between two builds in one process.
_built_in_environment = cache(lambda: _environment(None))


def _font_faces(medium: str) -> Markup:
    if medium == "pdf":
        faces = [(family, weight, url) for url, (family, weight, _) in pdf.fonts().items()]
    else:
        faces = []
        for name, weight in style.FONT_WEIGHTS.items():
            content = base64.b64encode(style.font_file(name, "ttf.woff2").read_bytes()).decode()
            faces.append(("Report", weight, f"data:font/woff2;base64,{content}"))
    rule = '@font-face {{ font-family: "{}"; font-weight: {}; src: url({}); }}'
    return Markup("\n".join(rule.format(*face) for face in faces))


def fill(document: BlockTree, stored: bytes, medium: Literal["html", "pdf"], templates: Path | None) -> str:
    """`stored` is results.json, which the HTML carries as a link and the PDF as an attachment."""
    link = store.DATA_URL + base64.b64encode(stored).decode() if medium == "html" else None
    page = document.outline
    context = {"document": document, "page": page, "results": page.results, "say": page.say, "titles": TITLES}
    try:
        environment = _environment(templates) if templates else _built_in_environment()
        text = environment.get_template("report.html").render(context, results_link=link, fonts=_font_faces(medium))
        if link:
            store.embedded_json(text.encode())  # raises unless the page carries its results
    except Exception as error:
        if templates is None:
            raise
        raise InputError(_failure(error, templates)) from error
    return CONTROLS.sub("\ufffd", text)


def _failure(error: Exception, templates: Path) -> str:
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if templates in Path(frame.filename).parents]
    place = f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""
    cause = f"{type(error).__name__}: {re.sub(r'reportgen[a-z_.]+', '', str(error))}"
    if isinstance(error, store.NoResultsError):
        cause = 'the page does not carry the results. Start report.html with {% extends "builtin/report.html" %}.'
    return f"The templates in {templates} failed{place}: {cause}"
