"""One simple command: look its program up, and take its rule's reports."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from hookengine.core.config.policy import Program
from hookengine.core.limits import MAX_NESTING, MAX_PATH_LENGTH
from hookengine.core.shell import variables
from hookengine.core.shell.findings import Argv, Findings, Hazard, program_name
from hookengine.core.shell.git import git_invocations
from hookengine.core.shell.inputs import Stream, unknown
from hookengine.core.shell.invocation import GitChange, Rule
from hookengine.core.shell.paths import Folder, Paths, join
from hookengine.core.shell.programs import (
    ALWAYS_READ_ONLY,
    RULES,
    RUNS_TEXT,
    SHOW_FILES,
    rule_from_policy,
)
from hookengine.core.shell.shell_builtins import SHELL_BUILTINS
from hookengine.core.shell.syntax import ANYTHING, Unsupported, Word
from hookengine.core.shell.wrappers import scripts_among
from hookengine.core.writes import Discard, Kind

_SYSTEM_FOLDERS = re.compile(r"\A(?:/usr|/usr/local|/opt/homebrew)?/bin/(?=[^/]+\Z)")
_LONGEST_WRAPPED = 50


class Walk(Protocol):
    findings: Findings
    programs: Mapping[str, Program]
    paths: Paths
    git_changes: set[GitChange]

    def step(self, count: int) -> None: ...

    def script(self, text: str, folders: frozenset[Folder], shell: str) -> object: ...

    def assign(self, assignment: Word, *, exports: bool) -> None: ...

    def guess(self, argv: Argv, folder: Folder) -> None: ...


class Setting(NamedTuple):
    """What a command inherits from the wrappers around it."""

    folder: Folder
    env: Sequence[Word] = ()
    stdin: Stream = unknown
    outer: Sequence[Argv] = ()


class SimpleCommand:
    """One program with its arguments, in one folder: the `Invocation` that its rule reports to."""

    def __init__(self, walker: Walk, argv: Argv, setting: Setting) -> None:
        self._walker = walker
        self._findings = walker.findings
        self._paths = walker.paths
        self._argv = list(argv)
        self._setting = setting
        self._folder = setting.folder
        self._steering = [
            each for each in setting.env if "=" in each.text and variables.steers(each)
        ]
        self._short_form: Argv | None = None
        self._is_plain = not self._steering
        self._is_opaque = False
        # It writes or runs something that is then judged by itself.
        self._acts = False

    def analyze(self, *, guessing: bool = False) -> None:
        program, args = self._argv[0], self._argv[1:]
        name = _SYSTEM_FOLDERS.sub("", program.text) if program.fixed else ""
        name = re.sub(r"^(python3|pip3)\.\d+$", r"\1", name)
        self._findings.programs.append(name)
        rule = rule_from_policy([Word(name), *args], self._walker.programs)
        is_inert = rule is None and (name in ALWAYS_READ_ONLY or name in SHOW_FILES)
        if not is_inert:
            self._apply(rule or RULES.get(name), name, args)
        for word in args if is_inert and name in SHOW_FILES else ():
            self.read(word)
        self._is_opaque |= bool(self._steering)
        unvetted = not all(map(variables.is_harmless, self._setting.env))
        self._findings.sets_unknown_variable |= unvetted
        trusts_variables = not (is_inert or self._acts or name in SHELL_BUILTINS)
        if self._is_opaque or (trusts_variables and unvetted):
            self._findings.opaque.append(self._forms())
        elif trusts_variables:
            self._findings.open_to_variables.append(self._forms())
        self._findings.invocations += invocations_of(self._argv)
        if self._is_opaque and not (is_inert or guessing or _as_git(self._argv)):
            self._note_what_it_may_wrap(args)

    def _apply(self, rule: Rule | None, name: str, args: list[Word]) -> None:
        if rule is None:
            self.opaque()
            # Under another path or letter case it may still be the program of that name.
            rule = RULES.get(program_name(name))
            if (as_git := _as_git(self._argv)) is not None:
                rule, args = RULES["git"], as_git
        if rule is not None:
            self._paths.begin_command()
            expanded = self._paths.expand(args, self._folder)
            self._walker.step(len(expanded))
            rule(expanded, self)

    def _note_what_it_may_wrap(self, args: list[Word]) -> None:
        """An unknown program may run its arguments, as `uv run git push` does."""
        for index, word in enumerate(args):
            if word.known:
                argv = args[index : index + _LONGEST_WRAPPED]
                self._findings.invocations += invocations_of(argv)
                name = re.sub(r"[.\d]+$", "", program_name(word.text))
                if not self._acts and (name in RUNS_TEXT or _as_git(argv) is not None):
                    self._walker.guess(argv, self._folder)
        for script in () if self._acts else scripts_among(self._argv):
            self._walker.guess([Word("eval"), script], self._folder)

    def _forms(self) -> list[Argv]:
        """Every spelling that an entry of `commands` may name it by."""
        program, args = self._argv[0], self._argv[1:]
        forms: list[Argv] = [self._argv]
        if _SYSTEM_FOLDERS.match(program.text):
            forms.append([program._replace(text=posixpath.basename(program.text)), *args])
        elif "/" in program.text and self._setting.folder != "":
            # `./run.sh` is another program in another folder.
            path = join(self._setting.folder, program.text)
            forms = [
                [Word(posixpath.join(".", posixpath.normpath(path))) if path else ANYTHING, *args]
            ]
        is_on_path = "/" not in _SYSTEM_FOLDERS.sub("", program.text)
        if (
            self._short_form
            and self._is_plain
            and is_on_path
            and program.text == program.text.lower()
        ):
            forms.append(self._short_form)
        return [*self._setting.outer, *([*self._steering, *each] for each in forms)]

    # Reports.

    def opaque(self) -> None:
        self._is_opaque = True

    def known_as(self, argv: Sequence[Word], *, plainly: bool) -> None:
        self._short_form = argv
        self._is_plain &= plainly

    def change_folder(self, folder: Word) -> None:
        self._folder = join(self._folder, folder.text) if folder.fixed else None

    def write(
        self,
        target: Word,
        kind: Kind,
        *,
        source: Word | None = None,
        keeps: bool = False,
        edits: bool = False,
    ) -> None:
        self._acts |= self._paths.write(
            self._folder, target, kind, source=source, keeps=keeps, edits=edits
        )

    def unknown_target(self, reason: str) -> None:
        self._findings.unknown_target = reason

    def unnamed_writes(self, reason: str) -> None:
        self._findings.hazards.append(Hazard(self._names(), unknown=reason))

    def discard(self, discard: Discard | None) -> None:
        if discard is None or not self._is_plain or self._folder is None:
            self.unnamed_writes("there is no telling which uncommitted work git would throw away")
        elif (
            "index" in self._walker.git_changes
            or self._paths.may_write_name(".gitignore")
            or not self.in_trusted_repository()
        ):
            self.unnamed_writes("git cannot be asked beforehand what it would throw away by then")
        else:
            asked = discard._replace(folder=self._folder)
            self._findings.hazards.append(Hazard(self._names(), discard=asked))

    def _names(self) -> Argv:
        return self._short_form or [Word(program_name(self._argv[0].text)), *self._argv[1:]]

    def note_git(self, change: GitChange) -> None:
        self._walker.git_changes.add(change)

    def link(self) -> None:
        self._paths.note_link()

    def read(self, file: Word) -> None:
        path = join(self._folder, file.text)
        if file.known and path and file.text[:1] != "-" and len(path) <= MAX_PATH_LENGTH:
            self._findings.reads.append(path)

    def assign(self, assignment: Word, *, exports: bool) -> None:
        if variables.steers(assignment):
            self.opaque()
        self._walker.assign(assignment, exports=exports)

    def runs_inline_code(self) -> None:
        self._findings.runs_inline_code = True

    def run(
        self, argv: Sequence[Word], *, folder: Word | None = None, env: Sequence[Word] = ()
    ) -> None:
        if not argv:
            return
        self._acts = True
        self._walker.step(len(argv))
        if len(self._setting.outer) >= MAX_NESTING:
            raise Unsupported(f"nesting over {MAX_NESTING}")
        if folder is not None:
            self.change_folder(folder)
        outer = [*self._setting.outer, [*self._steering, *self._argv]]
        setting = Setting(self._folder, [*self._setting.env, *env], self._setting.stdin, outer)
        SimpleCommand(self._walker, argv, setting).analyze()

    def run_script(self, script: Word, shell: str) -> None:
        if not script.fixed:
            self.opaque()
            self._findings.invocations.append([ANYTHING])
            return
        self._acts = True
        if Word("PATH") in self._setting.env:
            self.opaque()  # Without PATH, bash also looks for programs in the present folder.
        for assignment in self._setting.env:
            self._walker.assign(assignment, exports=True)
        self._walker.script(script.text, frozenset({self._folder}), shell)

    # Questions.

    def is_folder(self, path: Word) -> bool | None:
        return self._paths.is_folder(join(self._folder, path.text))

    def exists(self, path: Word) -> bool:
        return self._paths.exists(join(self._folder, path.text))

    def content(self, file: Word) -> list[str] | None:
        return self._paths.content(self._folder, file)

    def input(self) -> list[str] | None:
        return self._setting.stdin()

    def may_find(self, names: Sequence[str]) -> bool:
        return self._paths.may_find(self._folder, names)

    def in_trusted_repository(self) -> bool:
        repository = self._paths.repository(self._folder)
        return repository is not None and repository.trusted

    def repository_prefix(self) -> str | None:
        repository = self._paths.repository(self._folder)
        return repository.prefix if repository else None

    def has_noted_git(self, change: GitChange) -> bool:
        return change in self._walker.git_changes


def invocations_of(argv: list[Word]) -> list[Argv]:
    as_git = _as_git(argv)
    if as_git is None:
        return [argv]
    return [*git_invocations(as_git), *([argv] if as_git != argv[1:] else [])]


def _as_git(argv: list[Word]) -> list[Word] | None:
    """Git's arguments, if this is git. Each subcommand is also a program, such as `git-push`."""
    program, dash, verb = program_name(argv[0].text).partition("-")
    if not argv[0].known or program != "git":
        return None
    return [Word(verb), *argv[1:]] if dash else argv[1:]
