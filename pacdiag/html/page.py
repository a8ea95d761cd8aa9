"""A report as one HTML page, with no script and nothing to fetch."""

import base64
import html
import io
import os
import warnings
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pacdiag._errors import InputError
from pacdiag._storage import written_atomically
from pacdiag._words import printable
from pacdiag.bounds.certificate import confidence_words
from pacdiag.report import guarantee_text, text, verdict_text
from pacdiag.report.report import Report

_HEAD = """\
<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
      content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<link rel="icon" href="data:,">
<style>
body { max-width: 66rem; margin: 0 auto; padding: 1rem; color: #1a1a1a; background: #fff;
       font: 1rem/1.5 system-ui, sans-serif; overflow-wrap: anywhere; }
h1 { margin: 0; font-size: 1.8rem; line-height: 1.2; }
h2 { margin: 1.2rem 0 0.3rem; font-size: 1.1rem; }
p, ul { max-width: 50rem; margin: 0.4rem 0; }
header { padding: 0.3rem 0 0.3rem 1rem; border-left: 0.3rem solid #0072B2; }
aside { margin: 1rem 0; padding: 0.1rem 1rem 0.5rem; background: #fdf1e3; }
main { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(26rem, 100%), 1fr));
       gap: 0.5rem 2rem; }
figure { margin: 0; break-inside: avoid; }
img { width: 100%; }
pre { padding: 0.8rem; overflow-x: auto; background: #f5f5f5; font-size: 0.85rem; }
small, footer { color: #555; }
</style>"""


def _tag(name: str, *sentences: str) -> str:
    return f"<{name}>{html.escape(printable(' '.join(sentences)))}</{name}>"


def _pre(lines: str) -> str:
    return f'<pre tabindex="0">{html.escape(lines)}</pre>'


def _list(items: Iterable[str]) -> str:
    return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"


def fragment(report: Report) -> str:
    """Return what a notebook shows: the text report, which needs no figure drawn."""
    return f"{_tag('h3', verdict_text.title(report.regime))}{_pre(str(report))}"


def page(report: Report) -> str:
    parts = [
        _HEAD,
        _tag("title", f"pacdiag. {verdict_text.title(report.regime)}"),
        "</head><body><header>",
    ]
    parts += [
        _tag("small", f"Ensemble of {text.sizes(report)}"),
        _tag("h1", verdict_text.title(report.regime)),
    ]
    parts += [*(_tag("p", sentence) for sentence in verdict_text.sentences(report)), "</header>"]
    if report.warnings:
        parts += ["<aside>", _tag("h2", "Warnings"), _list(report.warnings), "</aside>"]
    if report.certificates:
        level = confidence_words(report.certificates[0].delta)
        parts += [
            _tag("h2", "Guarantees"),
            _tag("p", f"Each holds on its own with probability at least {level}:"),
            _list(guarantee_text.headlines(report)),
            _tag("p", guarantee_text.assumption(report)),
        ]
    missing: dict[str, None] = {}
    parts += ["<main>", *_figures(report, missing), "</main>"]
    if missing:
        parts += [_tag("h2", "Figures left out"), _list(missing)]
    parts += [_tag("h2", "The full report"), _pre(str(report))]
    return "\n".join(
        [*parts, _tag("footer", f"pacdiag {report.pacdiag_version}"), "</body></html>\n"]
    )


def text_page(summary: str, labels: Mapping[str, str]) -> str:
    parts = [_HEAD, _tag("title", "pacdiag"), "</head><body>", _pre(summary)]
    parts += [_tag("h2", f"Label {name}") + _pre(report) for name, report in labels.items()]
    return "\n".join([*parts, "</body></html>\n"])


def saved(page: str, path: str | os.PathLike[str] | None) -> str:
    if path is not None:
        with written_atomically(Path(path)) as stream:
            stream.write(page.encode())
    return page


def _figures(report: Report, missing: dict[str, None]) -> Iterator[str]:
    from pacdiag.html.figures import EXHIBITS

    for title, exhibit in EXHIBITS.items():
        try:
            ax, sentence = exhibit(report)
        except InputError as reason:
            missing[str(reason)] = None
            continue
        image = f'<img alt="{html.escape(f"Plot: {title}")}" src="{_data_url(ax.figure)}">'
        yield f"<figure>{_tag('h2', title)}{image}{_tag('figcaption', sentence)}</figure>"


def _data_url(figure: Any) -> str:
    from matplotlib import rc_context

    # Text stays text, so the browser finds fonts for scripts that matplotlib has none for.
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "pacdiag"}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(stream := io.BytesIO(), format="svg", metadata={"Date": None})
    return f"data:image/svg+xml;base64,{base64.b64encode(stream.getvalue()).decode()}"
