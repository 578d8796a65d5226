"""Follow redirections, and the text that a command is given or prints where that is known."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from hookengine.core.shell.findings import Findings, Step
from hookengine.core.shell.syntax import Block, Redirect, Simple, Word
from hookengine.core.writes import Kind

if TYPE_CHECKING:
    from hookengine.core.shell.paths import Folder, Paths

# Gives every text that it may be, or None if there is no telling. Few commands ever ask.
Stream = Callable[[], list[str] | None]


def unknown() -> None:
    return None


def input_of(command: Simple, folder: Folder, paths: Paths, piped: Stream | None) -> Stream:
    """Return the command's standard input. `piped` is None unless a pipe leads into it."""
    joins_inputs = paths.dialect == "zsh"

    def texts() -> list[str] | None:
        given = _of_input(command)
        if not given:
            return piped() if piped else None
        if joins_inputs and (piped or len(given) > 1):
            return None
        if given[-1].operator == "<":
            return paths.content(folder, given[-1].target)
        body = given[-1].body
        return [body[0].text] if body and body[0].known else None

    return texts


def ends_by_itself(command: Simple, piped: Block | None) -> bool:
    """Tell whether its input is text or a file, or is piped from a command that only shows such."""
    if given := _of_input(command):
        _, operator, target, _ = given[-1]
        return operator.startswith("<<") or (operator == "<" and _is_a_file(target))
    source = piped.parts[-1] if piped else None
    if not isinstance(source, Simple) or not source.words:
        return False
    name, *args = source.words
    if name == Word("cat"):
        return all(map(_is_a_file, args)) if args else ends_by_itself(source, None)
    return name in (Word("echo"), Word("printf")) and not source.nested


def _is_a_file(word: Word) -> bool:
    return word.fixed and not re.search(r"\A-|(?:\A|/)(?:dev/(?!null\Z)|proc/)", word.text)


def _of_input(command: Simple) -> list[Redirect]:
    return [
        each
        for each in command.redirects
        if (int(each.descriptor[:9]) == 0 if each.descriptor else each.operator[0] == "<")
    ]


def output_of(command: Simple, folder: Folder, paths: Paths, *, is_piped: bool) -> Stream:
    own_input = input_of(command, folder, paths, unknown if is_piped else None)

    def texts() -> list[str] | None:
        if not command.words or not all(word.fixed for word in command.words):
            return None
        name, *args = (word.text for word in command.words)
        if name == "cat" and args in ([], ["-"]):
            return own_input()
        if name == "cat" and len(args) == 1 and not args[0].startswith("-"):
            return paths.content(folder, Word(args[0]))
        # Shells disagree on what echo does with a backslash.
        if name == "echo" and args and not re.search(r"\A-[neE]*(?: |\Z)|\\", " ".join(args)):
            return [" ".join(args) + "\n"]
        if name == "printf" and args[:1] in (["%s"], [r"%s\n"]):
            end = "" if args[0] == "%s" else "\n"
            return ["".join(each + end for each in args[1:])]
        if name == "printf" and args[:1] == ["--"]:
            args = args[1:]
        if name == "printf" and len(args) == 1 and not re.search(r"%|\\(?!n)", args[0]):
            return [args[0].replace(r"\n", "\n")]
        return None

    return texts


def note_redirections(
    command: Simple, folder: Folder, paths: Paths, findings: Findings, *, is_piped: bool
) -> None:
    takes_names = not command.words or command.words[0].text in ("xargs", "read")
    for descriptor, operator, target, body in command.redirects:
        if operator.startswith("<<"):
            names = [Word(each) for word in body if takes_names for each in word.text.split()]
            findings.steps += [Step.handing_on(names, folder)] if names else []
            continue
        if operator in ("<", "<>"):
            findings.steps.append(Step("<", [target], folder, after_link=paths.has_link))
        if operator in ("<", "<&") or (operator == ">&" and re.fullmatch(r"\d+-?|-", target.text)):
            if _is_unusual(descriptor, operator, target):
                findings.note_opaque(Word(f"{descriptor}{operator}"), target)
            continue
        paths.begin_command()
        is_output = operator == ">" and descriptor in ("", "1")
        text = output_of(command, folder, paths, is_piped=is_piped) if is_output else None
        for word in paths.expand([target], folder):
            paths.write(folder, word, Kind.CONTENT, keeps=operator.endswith(">>"), text=text)


def _is_unusual(descriptor: str, operator: str, target: Word) -> bool:
    if operator != "<":
        return operator == "<&" or not target.known or target.text not in ("1", "2", "-")
    # Through /dev/stdout, a file opened for reading on 1 or 2 can be written.
    network = target.text.startswith(("/dev/tcp", "/dev/udp"))
    may_be_network = not target.known and "/dev/".startswith(target.text[:5])
    is_unusual = descriptor not in ("", "0") or network or may_be_network
    return is_unusual and (not target.text.startswith("/dev/fd/") or descriptor != "")
