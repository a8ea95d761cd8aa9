"""A report as one HTML page, with no script and nothing to fetch."""

import html
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path

from pacdiag._errors import InputError
from pacdiag._storage import written_atomically
from pacdiag._words import printable
from pacdiag.bounds.certificate import confidence_words
from pacdiag.losses.base import sharing_losses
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
    """Return the whole page. Its figures take far longer than its text, and need matplotlib."""
    title = verdict_text.title(report.regime)
    parts = [
        _HEAD,
        _tag("title", f"pacdiag. {title}"),
        "</head><body><header>",
        _tag("small", f"Ensemble of {text.sizes(report)}"),
        _tag("h1", title),
        *(_tag("p", sentence) for sentence in verdict_text.sentences(report)),
        "</header>",
    ]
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
    figures, missing = _figures(report)
    parts += ["<main>", *figures, "</main>"]
    if missing:
        parts += [_tag("h2", "Figures left out"), _list(missing)]
    parts += [_tag("h2", "The full report"), _pre(str(report))]
    return "\n".join(
        [*parts, _tag("footer", f"pacdiag {report.pacdiag_version}"), "</body></html>\n"]
    )


def text_page(summary: str, labels: Mapping[str, str]) -> str:
    """Return a page without figures: a summary, and then each label's printed report."""
    parts = [_HEAD, _tag("title", "pacdiag"), "</head><body>", _pre(summary)]
    parts += [_tag("h2", f"Label {name}") + _pre(report) for name, report in labels.items()]
    return "\n".join([*parts, "</body></html>\n"])


def saved(page: str, path: str | os.PathLike[str] | None) -> str:
    """Return the page, after writing it to the path if there is one."""
    if path is not None:
        with written_atomically(Path(path)) as stream:
            stream.write(page.encode())
    return page


def _figures(report: Report) -> tuple[list[str], list[str]]:
    """Return the figures as HTML, and the distinct reasons why others cannot be drawn."""
    from pacdiag.html.figures import FIGURES
    from pacdiag.html.svg import data_url

    figures, reasons = [], []
    with nullcontext() if report._scores is None else sharing_losses(report._scores):
        for title, draw in FIGURES.items():
            try:
                ax, sentence = draw(report)
            except InputError as reason:
                reasons.append(str(reason))
                continue
            image = f'<img alt="{html.escape(f"Plot: {title}")}" src="{data_url(ax.figure)}">'
            caption = _tag("figcaption", sentence)
            figures.append(f"<figure>{_tag('h2', title)}{image}{caption}</figure>")
    return figures, list(dict.fromkeys(reasons))
