"""One simple command: look its program up, and take its rule's reports."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from hookengine.core.footprint import Kind
from hookengine.core.limits import MAX_NESTING, MAX_PATH_LENGTH
from hookengine.core.policy import Program
from hookengine.core.shell.findings import Argv, Findings, program_name
from hookengine.core.shell.git import git_invocations
from hookengine.core.shell.paths import Folder, Paths, join
from hookengine.core.shell.programs import READ_ONLY, RULES, SHOW_FILES, rule_from_policy, steers
from hookengine.core.shell.site import Rule
from hookengine.core.shell.syntax import ANYTHING, Unsupported, Word

_SYSTEM_FOLDERS = re.compile(r"\A(?:/usr|/usr/local|/opt/homebrew)?/bin/(?=[^/]+\Z)")


class Walk(Protocol):
    findings: Findings
    programs: Mapping[str, Program]
    paths: Paths

    def step(self, count: int) -> None: ...

    def script(self, text: str, folders: frozenset[Folder]) -> object: ...


class Invocation:
    """One program with its arguments, in one folder: the `Site` that its rule reports to."""

    def __init__(
        self, walker: Walk, argv: Argv, folder: Folder, env: list[Word], outer: list[Argv]
    ) -> None:
        self._walker = walker
        self._findings = walker.findings
        self._paths = walker.paths
        self._argv = list(argv)
        self._folder = folder
        self._env = env
        self._outer = outer
        self._is_opaque = False

    def analyze(self) -> None:
        program, args = self._argv[0], self._argv[1:]
        name = _SYSTEM_FOLDERS.sub("", program.text) if program.known else ""
        name = re.sub(r"^(python3|pip3)\.\d+$", r"\1", name)
        self._findings.programs.append(name)
        rule = rule_from_policy([Word(name), *args], self._walker.programs)
        if self._env:
            self.opaque()
        if rule is None and name in SHOW_FILES:
            for word in args:
                self.read(word)
        elif rule is not None or name not in READ_ONLY:
            self._apply(rule or RULES.get(name), name, args)
        self._findings.invocations += invocations_of(self._argv)

    def _apply(self, rule: Rule | None, name: str, args: list[Word]) -> None:
        if rule is None:
            self.opaque()
            # Under another path or letter case it may still be the program of that name.
            rule = RULES.get(program_name(name))
        if rule is not None:
            self._paths.begin_command()
            expanded = self._paths.expand(args, self._folder)
            self._walker.step(len(expanded))
            rule(expanded, self)
        if self._is_opaque and program_name(name) != "git":
            self._note_what_it_may_wrap(args)

    def _note_what_it_may_wrap(self, args: list[Word]) -> None:
        """An unknown program may run its arguments, as `uv run git push` does."""
        for index, word in enumerate(args[:50]):
            if word.known:
                self._findings.invocations += invocations_of(args[index : index + 50])

    def opaque(self, also_known_as: Sequence[Word] | None = None) -> None:
        if self._is_opaque:
            return
        self._is_opaque = True
        program, args = self._argv[0], self._argv[1:]
        forms: list[Argv] = [self._argv]
        if _SYSTEM_FOLDERS.match(program.text):
            forms.append([program._replace(text=posixpath.basename(program.text)), *args])
        elif "/" in program.text and self._folder != "":
            # `./run.sh` is another program in another folder.
            path = join(self._folder, program.text)
            forms = [
                [Word(posixpath.join(".", posixpath.normpath(path))) if path else ANYTHING, *args]
            ]
        forms += [also_known_as] if also_known_as else []
        self._findings.opaque.append([*self._outer, *([*self._env, *each] for each in forms)])

    def unknown_target(self, reason: str) -> None:
        self._findings.unknown_target = reason

    def write(
        self, target: Word, kind: Kind, *, source: Word | None = None, keeps: bool = False
    ) -> None:
        self._paths.write(self._folder, target, kind, source=source, keeps=keeps)

    def link(self) -> None:
        self._paths.note_link()

    def read(self, file: Word) -> None:
        path = join(self._folder, file.text)
        if file.known and path and file.text[:1] != "-" and len(path) <= MAX_PATH_LENGTH:
            self._findings.reads.append(path)

    def is_folder(self, path: Word) -> bool | None:
        return self._paths.is_folder(join(self._folder, path.text))

    def runs_inline_code(self) -> None:
        self._findings.runs_inline_code = True

    def run(
        self, argv: Sequence[Word], *, folder: Word | None = None, env: Sequence[Word] = ()
    ) -> None:
        if not argv:
            return
        self._walker.step(len(argv))
        if len(self._outer) >= MAX_NESTING:
            raise Unsupported(f"nesting over {MAX_NESTING}")
        place = self._folder
        if folder is not None:
            place = join(place, folder.text) if folder.known else None
        outer = [*self._outer, [*self._env, *self._argv]]
        steering = [*self._env, *filter(steers, env)]
        Invocation(self._walker, argv, place, steering, outer).analyze()

    def run_script(self, script: Word) -> None:
        if script.fixed:
            self._walker.script(script.text, frozenset({self._folder}))
        else:
            self.opaque()
            self._findings.invocations.append([ANYTHING])


def invocations_of(argv: list[Word]) -> list[Argv]:
    is_git = argv[0].known and program_name(argv[0].text) == "git"
    return [*git_invocations(argv[1:])] if is_git else [argv]
