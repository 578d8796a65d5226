"""This module reads the console's input line, with a status bar, history and completion."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import FileHistory

Complete = Callable[[str], Iterable[str]]


class _SlashCompleter(Completer):
    """This completes slash commands and their arguments."""

    def __init__(self, complete: Complete) -> None:
        self._complete = complete

    def get_completions(self, document: Document, event: CompleteEvent) -> Iterator[Completion]:
        word = document.get_word_before_cursor(WORD=True)
        for option in self._complete(document.text_before_cursor):
            yield Completion(option, -len(word))


def typed_lines(complete: Complete, status: Callable[[], str], history: Path) -> Iterator[str]:
    history.parent.mkdir(parents=True, exist_ok=True)
    history.touch(mode=0o600)
    session: PromptSession[str] = PromptSession(
        history=FileHistory(history),
        completer=_SlashCompleter(complete),
        complete_while_typing=False,
    )
    while True:
        try:
            # The bar is part of the prompt, so the scrollback shows each line's state.
            line = session.prompt([("reverse", f" {status()} "), ("bold", "\n> ")]).strip()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        if line:
            yield line
