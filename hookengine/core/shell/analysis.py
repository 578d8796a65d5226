"""Walk a syntax tree, following `cd`, and collect what each command does."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping
from typing import NamedTuple

from hookengine.core.config.policy import Program
from hookengine.core.limits import MAX_NESTING, MAX_PATH_LENGTH
from hookengine.core.shell import inputs, variables
from hookengine.core.shell.findings import Argv, Findings
from hookengine.core.shell.invocation import GitChange
from hookengine.core.shell.parser import parse
from hookengine.core.shell.paths import Folder, Paths, join
from hookengine.core.shell.simple_command import Setting, SimpleCommand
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
from hookengine.core.writes import Disk, Kind

# Where the shell may be. More than one place, because a `cd` may fail or be skipped.
Folders = frozenset[Folder]

_ANYWHERE: Folders = frozenset({None})
_MOST_FOLDERS = 8
_MOST_STEPS = 100_000
_CHANGE_FOLDER = {"cd", "pushd", "popd", "eval"}
_READ_AS_DASH = {"bash": [False], "dash": [True], "sh": [False, True]}
_SPECIAL_BUILTINS = (":", "export", "set", "exec", "break", "continue")
_BASH_BUILTIN = re.compile(r"builtin|pushd|popd|eval")


class Outcome(NamedTuple):
    succeeded: Folders
    failed: Folders

    @property
    def either(self) -> Folders:
        return self.succeeded | self.failed


def analyze(command: str, programs: Mapping[str, Program], disk: Disk, folder: str) -> Findings:
    first = _walk_through(command, Walker(Findings(command), programs, disk), folder)
    if not (first.paths.looked_ahead and first.findings.writes):
        return first.findings
    # Something in a loop or a pipeline looked at the disk, which a later part may change first.
    return _walk_through(
        command, Walker(Findings(command), programs, disk, first.paths), folder
    ).findings


def _walk_through(command: str, walker: Walker, folder: str) -> Walker:
    findings = walker.findings
    try:
        walker.walk(parse(command), frozenset({folder}))
    except Unsupported as error:
        findings.unreadable = f"it has {error}"
    except RecursionError:
        findings.unreadable = "it has nesting that is too deep"
    walker.paths.finish()
    if walker.exports_unknown_variable:
        findings.sets_unknown_variable = True
        findings.opaque += findings.open_to_variables
    return walker


class Walker:
    def __init__(
        self,
        findings: Findings,
        programs: Mapping[str, Program],
        disk: Disk,
        foreseen: Paths | None = None,
    ) -> None:
        self.findings = findings
        self.programs = programs
        self.paths = Paths(disk, findings, foreseen)
        self.git_changes: set[GitChange] = set()
        self.exports_unknown_variable = False
        self._disk = disk
        self._dash = False
        self._steps = 0
        self._depth = 0

    def step(self, count: int) -> None:
        self._steps += count
        if self._steps > _MOST_STEPS:
            raise Unsupported(f"over {_MOST_STEPS:,} words")

    def walk(self, node: Node, folders: Folders, piped: Node | None = None) -> Outcome:
        # Code that cannot be reached is checked all the same.
        if not folders or len(folders) > _MOST_FOLDERS:
            folders = _ANYWHERE
        if isinstance(node, Simple):
            return self._simple(node, folders, piped)
        if isinstance(node, Chain):
            return self._chain(node, folders)
        if isinstance(node, Evaluation):
            self.findings.opaque.append([[Word(node.text)]])
            self.findings.runs_inline_code = True
            return Outcome(folders, folders)
        return self._block(node, folders)

    def script(self, text: str, folders: Folders, shell: str) -> Outcome:
        """`sh` is dash on some systems and bash on others, so both readings count."""
        self._depth += 1
        self.step(len(text) // 100)
        if self._depth > MAX_NESTING:
            raise Unsupported(f"nesting over {MAX_NESTING}")
        outer = self._dash
        trees = {dash: parse(text, self._depth, dash=dash) for dash in _READ_AS_DASH[shell]}
        if trees.get(True) == trees.get(False) and not _BASH_BUILTIN.search(text):
            del trees[False]
        for self._dash, tree in trees.items():
            outcome = self.walk(tree, folders)
        self._dash = outer
        self._depth -= 1
        return outcome

    def assign(self, assignment: Word, *, exports: bool) -> None:
        """A variable of the shell's own reaches no program, unless it was exported already."""
        if not variables.is_harmless(assignment) and (
            exports
            or variables.is_read_by_the_shell(assignment)
            or self._disk.is_exported(variables.name_of(assignment))
        ):
            self.exports_unknown_variable = True

    def guess(self, argv: Argv, folder: Folder) -> None:
        """Words that an unknown program may run. It may run them anywhere, on another machine
        too, so their paths say nothing. What counts is which commands they hold.
        """
        aside = Walker(Findings(self.findings.source), self.programs, self._disk)
        aside._depth, aside._steps = self._depth + 1, self._steps
        try:
            if argv[0] == Word("eval"):
                aside._change_folder(list(argv), frozenset({folder}))
            else:
                SimpleCommand(aside, argv, Setting(folder)).analyze(guessing=True)
        except Unsupported:
            aside.findings.runs_inline_code = True
        self.step(aside._steps - self._steps)
        shown = [each for each in aside.findings.invocations if each[0].known]
        self.findings.invocations += shown
        self.findings.hazards += [each for each in aside.findings.hazards if each.discard]
        self.findings.runs_inline_code |= aside.findings.runs_inline_code
        self.findings.runs_inline_code |= len(shown) < len(aside.findings.invocations)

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
            for before, part in zip([None, *block.parts], block.parts, strict=False):
                outcome = self.walk(part, reached, before if block.kind == "concurrent" else None)
                if block.kind in ("branches", "loop"):
                    reached |= outcome.either
            if block.kind == "loop" and reached != folders and None not in folders:
                # Each pass starts where the last one ended.
                return self._block(block._replace(frame=None), _ANYWHERE)
        return Outcome(reached, reached)

    def _simple(self, command: Simple, folders: Folders, piped: Node | None = None) -> Outcome:
        self.step((1 + len(command.words) + len(command.redirects)) * len(folders))
        for nested in command.nested:
            self.walk(nested, folders)
        earlier_writes, earlier_opaque = len(self.findings.writes), len(self.findings.opaque)
        for folder in folders:
            for redirect in command.redirects:
                self._redirect(command, redirect, folder)
        outputs = self.findings.writes[earlier_writes:]
        words = command.words
        while len(words) > 1 and words[0] in (Word("builtin"), Word("command")):
            if words[1].text not in _CHANGE_FOLDER:
                break
            words = words[1:]
        if words and not (words[0].known and words[0].text in _CHANGE_FOLDER):
            outcome = self._run(command, folders, piped)
            self.findings.outputs.update(outputs if self.findings.opaque[earlier_opaque:] else ())
            return outcome
        for assignment in command.assignments:
            self.findings.opaque += [[[assignment]]] * variables.steers(assignment)
            self.assign(assignment, exports=bool(words))
        if not words:
            return Outcome(folders, folders)
        if self._dash and command.words[0].text in ("builtin", "pushd", "popd"):
            return self._run(command, folders, piped)
        outcome = self._change_folder(words, folders)
        # A redirection that fails keeps the command from running.
        return outcome._replace(failed=outcome.failed | folders) if command.redirects else outcome

    def _run(self, command: Simple, folders: Folders, piped: Node | None) -> Outcome:
        words = command.words
        for folder in folders:
            source: inputs.Stream = inputs.unknown
            if isinstance(piped, Simple) and all(
                each.operator[0] == "<" for each in piped.redirects
            ):
                source = inputs.output_of(piped, folder, self.paths)
            stdin = inputs.input_of(command, folder, self.paths, source)
            SimpleCommand(self, words, Setting(folder, command.assignments, stdin)).analyze()
        if self._dash and words[0].text in _SPECIAL_BUILTINS:
            # In a POSIX shell, an assignment before one of these outlasts it.
            for assignment in command.assignments:
                self.assign(assignment, exports=True)
        if words[0] == Word("exit") and len(words) <= 2 and not command.redirects:
            return Outcome(frozenset(), frozenset())
        hides_cd = words[0].text in ("builtin", "command") and _CHANGE_FOLDER & {
            word.text for word in words
        }
        return Outcome(_ANYWHERE, _ANYWHERE) if hides_cd else Outcome(folders, folders)

    def _change_folder(self, words: list[Word], folders: Folders) -> Outcome:
        """`eval` belongs here, because its text can change the folder too."""
        name, args = words[0].text, words[1:]
        args = args[args[:1] == [Word("--")] :]
        if name == "eval":
            if all(word.known for word in args):
                text = " ".join(word.text for word in args)
                return self.script(text, folders, "dash" if self._dash else "bash")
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

    def _redirect(self, command: Simple, redirect: Redirect, folder: Folder) -> None:
        descriptor, operator, target, _ = redirect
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
                is_output = operator == ">" and descriptor in ("", "1")
                text = inputs.output_of(command, folder, self.paths) if is_output else None
                keeps = operator.endswith(">>")
                self.paths.write(folder, word, Kind.CONTENT, keeps=keeps, text=text)
            return
        if unusual:
            self.findings.opaque.append([[Word(f"{descriptor}{operator}"), target]])
