"""Walk a syntax tree, following `cd`, and collect what each command does."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from hookengine.core.footprint import Disk, Kind
from hookengine.core.limits import MAX_NESTING, MAX_PATH_LENGTH
from hookengine.core.policy import Program
from hookengine.core.shell.findings import Findings
from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.parser import parse
from hookengine.core.shell.paths import Folder, Paths, join
from hookengine.core.shell.programs import steers
from hookengine.core.shell.syntax import (
    ANYTHING,
    Block,
    Chain,
    Evaluation,
    Node,
    Redirect,
    Simple,
    Unsupported,
    Word,
)

# Where the shell may be. More than one place, because a `cd` may fail or be skipped.
Folders = frozenset[Folder]

_ANYWHERE: Folders = frozenset({None})
_MOST_FOLDERS = 8
_MOST_STEPS = 100_000
_CHANGE_FOLDER = {"cd", "pushd", "popd", "eval"}


class Outcome(NamedTuple):
    succeeded: Folders
    failed: Folders

    @property
    def either(self) -> Folders:
        return self.succeeded | self.failed


def analyze(command: str, programs: Mapping[str, Program], disk: Disk, folder: str) -> Findings:
    findings = Findings(command)
    walker = Walker(findings, programs, Paths(disk, findings))
    try:
        walker.walk(parse(command), frozenset({folder}))
    except Unsupported as error:
        findings.unreadable = f"it has {error}"
    except RecursionError:
        findings.unreadable = "it has nesting that is too deep"
    walker.paths.finish()
    return findings


class Walker:
    def __init__(self, findings: Findings, programs: Mapping[str, Program], paths: Paths) -> None:
        self.findings = findings
        self.programs = programs
        self.paths = paths
        self._steps = 0
        self._depth = 0

    def step(self, count: int) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise Unsupported(f"over {_MOST_STEPS:,} words")

    def walk(self, node: Node, folders: Folders) -> Outcome:
        # Code that cannot be reached is checked all the same.
        if not folders or len(folders) > _MOST_FOLDERS:
            folders = _ANYWHERE
        if isinstance(node, Simple):
            return self._simple(node, folders)
        if isinstance(node, Chain):
            return self._chain(node, folders)
        if isinstance(node, Evaluation):
            self.findings.opaque.append([[Word(node.text)]])
            self.findings.runs_inline_code = True
            return Outcome(folders, folders)
        return self._block(node, folders)

    def script(self, text: str, folders: Folders) -> Outcome:
        self._depth += 1
        self.step(len(text) // 100)
        if self._depth > MAX_NESTING:
            raise Unsupported(f"nesting over {MAX_NESTING}")
        outcome = self.walk(parse(text, self._depth), folders)
        self._depth -= 1
        return outcome

    def _chain(self, chain: Chain, folders: Folders) -> Outcome:
        outcome = Outcome(folders, frozenset())
        for operator, node in chain.links:
            if operator == "&&":
                following = self.walk(node, outcome.succeeded or outcome.failed)
                outcome = Outcome(following.succeeded, following.failed | outcome.failed)
            elif operator == "||":
                following = self.walk(node, outcome.failed or folders | outcome.succeeded)
                outcome = Outcome(following.succeeded | outcome.succeeded, following.failed)
            else:
                outcome = self.walk(node, outcome.either or folders)
        return outcome

    def _block(self, block: Block, folders: Folders) -> Outcome:
        if block.frame is not None:
            self._simple(block.frame, folders)
        if block.kind in ("group", "negation"):
            outcome = self.walk(block.parts[0], folders)
            either = outcome.either | folders
            return outcome if block.kind == "group" else Outcome(either, either)
        reached = folders
        with self.paths.unordered(block.kind in ("loop", "concurrent")):
            for part in block.parts:
                outcome = self.walk(part, reached)
                if block.kind in ("branches", "loop"):
                    reached |= outcome.either
            if block.kind == "loop" and reached != folders and None not in folders:
                # Each pass starts where the last one ended.
                return self._block(block._replace(frame=None), _ANYWHERE)
        return Outcome(reached, reached)

    def _simple(self, command: Simple, folders: Folders) -> Outcome:
        self.step((1 + len(command.words) + len(command.redirects)) * len(folders))
        for nested in command.nested:
            self.walk(nested, folders)
        for folder in folders:
            for redirect in command.redirects:
                self._redirect(redirect, folder)
        steering = [each for each in command.assignments if steers(each)]
        if not command.words:
            self.findings.opaque += [[[each]] for each in steering]
            return Outcome(folders, folders)
        words = command.words
        while len(words) > 1 and words[0] in (Word("builtin"), Word("command")):
            if words[1].text not in _CHANGE_FOLDER:
                break
            words = words[1:]
        if words[0].known and words[0].text in _CHANGE_FOLDER:
            self.findings.opaque += [[[each]] for each in steering]
            outcome = self._shell_builtin(words, folders)
            # A redirection that fails keeps the command from running.
            return (
                outcome._replace(failed=outcome.failed | folders) if command.redirects else outcome
            )
        for folder in folders:
            Invocation(self, words, folder, steering, []).analyze()
        if words[0] == Word("exit") and len(words) <= 2 and not command.redirects:
            return Outcome(frozenset(), frozenset())
        hides_cd = words[0].text in ("builtin", "command") and _CHANGE_FOLDER & {
            word.text for word in words
        }
        return Outcome(_ANYWHERE, _ANYWHERE) if hides_cd else Outcome(folders, folders)

    def _shell_builtin(self, words: list[Word], folders: Folders) -> Outcome:
        name, args = words[0].text, words[1:]
        args = args[args[:1] == [Word("--")] :]
        if name == "eval":
            if all(word.known for word in args):
                return self.script(" ".join(word.text for word in args), folders)
            self.findings.opaque.append([words])
            self.findings.invocations.append([ANYTHING])
            return Outcome(folders, folders)
        if name == "popd" or len(args) != 1 or not args[0].known or args[0].text[:1] in "-+":
            return Outcome(_ANYWHERE, _ANYWHERE)
        reached: set[Folder] = set()
        stayed: set[Folder] = set()
        for folder in folders:
            path = join(folder, args[0].text)
            if path is None or len(path) > MAX_PATH_LENGTH:
                reached.add(None)
                stayed.add(folder)
                continue
            # Bash takes `..` off the text first, and follows links only if that leads nowhere.
            logical = posixpath.normpath(path)
            reached.add("" if logical == "." else logical)
            if not (self.paths.is_folder(logical) and self.paths.is_folder(path)):
                reached.add(path if ".." in path else logical)
                stayed.add(folder)
        return Outcome(frozenset(reached), frozenset(stayed))

    def _redirect(self, redirect: Redirect, folder: Folder) -> None:
        descriptor, operator, target = redirect
        duplicates = operator in (">&", "<&") and re.fullmatch(r"\d+-?|-", target.text)
        if operator.startswith("<<"):
            return
        if operator == "<":
            # Through /dev/stdout, a file opened for reading on 1 or 2 can be written.
            network = target.text.startswith(("/dev/tcp", "/dev/udp"))
            may_be_network = not target.known and "/dev/".startswith(target.text[:5])
            unusual = descriptor not in ("", "0") or network or may_be_network
            unusual &= not target.text.startswith("/dev/fd/") or descriptor != ""
        elif duplicates or operator == "<&":
            unusual = operator == "<&" or not target.known or target.text not in ("1", "2", "-")
        else:
            self.paths.begin_command()
            for word in self.paths.expand([target], folder):
                self.paths.write(folder, word, Kind.CONTENT, keeps=operator.endswith(">>"))
            return
        if unusual:
            self.findings.opaque.append([[Word(f"{descriptor}{operator}"), target]])
