"""What a redirection reads or writes."""

from __future__ import annotations

import re

from hookengine.core.shell import inputs
from hookengine.core.shell.findings import Findings, Step
from hookengine.core.shell.paths import Folder, Paths
from hookengine.core.shell.syntax import Simple, Word
from hookengine.core.writes import Kind


def note_redirections(
    command: Simple, folder: Folder, paths: Paths, findings: Findings, *, is_piped: bool
) -> None:
    takes_names = not command.words or command.words[0].text in ("xargs", "read")
    for descriptor, operator, target, body in command.redirects:
        if operator.startswith("<<"):
            # It is as if `echo` had piped these words in.
            names = [Word(each) for word in body if takes_names for each in word.text.split()]
            findings.steps += [Step("echo", names, folder, is_captured=True)] if names else []
            continue
        if operator in ("<", "<>"):
            findings.steps.append(Step("<", [target], folder, after_link=paths.has_link))
        if operator in ("<", "<&") or (operator == ">&" and re.fullmatch(r"\d+-?|-", target.text)):
            if _is_unusual(descriptor, operator, target):
                findings.note_opaque(Word(f"{descriptor}{operator}"), target)
            continue
        paths.begin_command()
        is_output = operator == ">" and descriptor in ("", "1")
        text = inputs.output_of(command, folder, paths, is_piped=is_piped) if is_output else None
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
