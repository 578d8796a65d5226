"""This module shows the model's text as Markdown while it arrives."""

from __future__ import annotations

from collections.abc import Iterable

from markdown_it import MarkdownIt
from rich.live import Live
from rich.markdown import Markdown
from rich.spinner import Spinner
from rich.text import Text

from hookengine.cli.screen import Screen
from hookengine.core.text import printable
from hookengine.providers.loops import NO_RESPONSE
from hookengine.providers.model import ModelResponse

# Without these rules, a tag or a link's definition would vanish and `&#13;` would be obeyed.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable("table").disable(["entity", "reference"])


def show_model_text(screen: Screen, text: str) -> None:
    if screen.console.is_terminal:
        screen.console.print(_markdown(text))
    else:
        screen.say(text)


def show_arriving(
    screen: Screen, pieces: Iterable[str | ModelResponse], status: str
) -> ModelResponse:
    """Show a response as it streams, and return it.

    Finished blocks are printed once, and only the last is drawn again as it grows.
    """
    console, unprinted = screen.console, ""
    response = NO_RESPONSE
    waiting = Spinner("dots", Text(status, "dim"))
    try:
        with Live(waiting, console=console, transient=True, refresh_per_second=10) as live:
            for piece in pieces:
                if not isinstance(piece, str):
                    response = piece
                    continue
                unprinted += piece
                if console.is_terminal:
                    finished, unprinted = _split(unprinted)
                    live.update(_markdown(unprinted))
                    if finished:
                        console.print(_markdown(finished), "")
            live.update("")
    finally:
        if unprinted.strip():
            show_model_text(screen, unprinted)
    return response


def _markdown(text: str) -> Markdown:
    # A link's address is written out, so that its words cannot disguise it.
    shown = Markdown("", hyperlinks=False)
    shown.parsed = _PARSER.parse(printable(text))
    for child in (each for token in shown.parsed for each in token.children or ()):
        if child.type == "softbreak":
            child.type = "hardbreak"
    return shown


def _split(text: str) -> tuple[str, str]:
    """Split the text into the blocks that no further text can change, and the rest."""
    lines = text.split("\n")
    whole_lines = _PARSER.parse("\n".join(lines[:-1]).replace("\r", " "))
    last = max((each.map[0] for each in whole_lines if each.level == 0 and each.map), default=0)
    return "\n".join(lines[:last]).strip("\n"), "\n".join(lines[last:])
