"""Describe how programs take their options and subcommands, as far as `deny` depends on it."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from hookengine.core.command_patterns import fits_word
from hookengine.core.shell.findings import Argv, program_name
from hookengine.core.shell.syntax import Word

# Their operands are files or targets, in any order.
_NO_SUBCOMMANDS = set(
    "cat chgrp chmod chown cp curl dd find gradle gradlew just kill killall ln make mv mvn mvnw "
    "pkill pytest rake rm rmdir rsync scp tee touch wget".split()
)
_TWO_LEVELS = ("gh", "glab", "aws")
_ONE_DASH = ("find", "go", "java", "terraform", "tofu", "openssl", "ffmpeg", "xcodebuild")
# Groups of names for one option. One that ends with `=` takes a value.
_OPTIONS = {
    "rm": "r,R,recursive f,force",
    "cp": "r,R,recursive f,force",
    "mv": "f,force",
    "chmod": "R,recursive",
    "chown": "R,recursive",
    "git add": "A,all f,force u,update",
    "git branch": "d,delete f,force m,move",
    "git checkout": "f,force b= B= orphan= t,track d,detach p,patch",
    "git clean": "f,force n,dry-run e,exclude=",
    "git commit": "n,no-verify a,all m,message= F,file= C,reuse-message= c,reedit-message= "
    "t,template= author= date= trailer= fixup= squash=",
    "git merge": "m,message= F,file= s,strategy=",
    "git push": "f,force d,delete u,set-upstream o,push-option=",
    "git rebase": "i,interactive",
    "git tag": "d,delete f,force m,message= F,file=",
    "curl": "X,request= d,data= H,header= o,output= k,insecure T,upload-file= F,form=",
    "gh": "R,repo= t,title= b,body= X,method= q,jq= H,header=",
    "kubectl": "n,namespace= f,filename= A,all-namespaces",
    "npm": "g,global f,force",
    "pip": "U,upgrade e,editable= r,requirement=",
}
_TAKE_REVISIONS = ("git checkout", "git reset", "git diff", "git log", "git show")
_OF_PATHS = ("p", "-ours", "-theirs", "-pathspec-from-file")
_NO_REVISION = re.compile(r"\A[./:]|/\.|[*?\[]|/\Z")
_FILE = re.compile(r"\.(?:[A-Za-z]{2,5}|[ch])\Z")
_RUN_VERBS = set("run run-script exec execute x dlx ssh shell watch debug explore tool".split())
_NAMING_VERBS = set("install add remove uninstall update upgrade search info show list".split())
# Without a verb such as `run`, the words after these are no command.
_START_NOTHING_ELSE = set(
    "apt apt-get aws az brew cargo curl docker eslint gcloud gh glab go gsutil helm jest kubectl "
    "make man mypy npm pip pip3 podman poetry pytest ruff terraform tsc vitest wget".split()
)


@dataclass(slots=True)
class Arguments:
    """Holds a command's options, their values and its operands."""

    options: set[str] = field(default_factory=set)
    # Those of its options, where that is certain.
    values: list[Word] = field(default_factory=list)
    # Each with whether it follows an option, whose value it may be.
    operands: list[tuple[Word, bool]] = field(default_factory=list)
    may_have_more_options: bool = False


class Usage(NamedTuple):
    """Describes how one program takes its options and subcommands."""

    command: str
    # How many of its first operands are subcommands.
    levels: int
    synonyms: list[set[str]]
    valued: set[str]

    def read(self, args: Argv, *, is_entry: bool = False) -> Arguments:
        found, rest, follows_option = Arguments(), iter(args), False
        for word in rest:
            if (
                word == Word("--")
                and self.command.startswith(("git ", "rm"))
                and not follows_option
            ):
                found.operands += [(each, False) for each in rest]
            elif word.text[:1] == "-" and word.text not in ("-", "--"):
                name, value = self._read_option(word, found, is_entry=is_entry)
                takes_next = value is None and name in self.valued
                value = next(rest, None) if takes_next else value
                found.values += [] if value is None else [value]
                found.may_have_more_options |= bool(value and value.splits and not value.dashless)
                follows_option = value is None and not self._is_flag(name)
            elif word.text[:1] == "+" and self.command == "cargo" and not word.splits:
                found.options.add(word.text)  # It chooses a toolchain.
            elif word != Word("--"):
                is_file_glob = word.glob is not None and re.search(r"[./]", word.glob)
                found.may_have_more_options |= word.may_be_option and not is_file_glob
                found.operands.append((word, follows_option and word.text not in _RUN_VERBS))
                follows_option &= is_entry
                if self.command == "git push" and word.text[:1] in ("+", ":") and not is_entry:
                    found.options.add("f" if word.text[0] == "+" else "d")
        if self.command == "git branch" and "D" in found.options:
            found.options = found.options - {"D"} | {"d", "f"}
        return found

    def has(self, typed: set[str], wanted: str) -> bool:
        names = next(
            (group for group in self.synonyms if any(fits_word(name, wanted) for name in group)),
            set(),
        )
        # Most programs take the start of a long option for the whole.
        return any(
            fits_word(each, name) or (each.startswith("-") and name.startswith(each))
            for each in typed
            for name in (wanted, *names)
        )

    def _is_flag(self, name: str) -> bool:
        return any(name in group for group in self.synonyms)

    def _read_option(
        self, word: Word, found: Arguments, *, is_entry: bool
    ) -> tuple[str, Word | None]:
        """Return the last option in the word, and the value that is attached to it."""
        name, equals, value = word.text.partition("=")
        found.may_have_more_options |= not word.known and (word.splits or not equals)
        if name.startswith("--") or self.command in _ONE_DASH:
            name = "-" + name.lstrip("-")
            found.options.add(name)
            return name, word._replace(text=value) if equals else None
        for at, letter in enumerate(word.text[1:], 2):
            if not letter.isalnum():
                return "", None if is_entry else word._replace(text=word.text[at - 1 :].lstrip("="))
            found.options.add(letter)
            if letter in self.valued and word.text[at:]:
                return letter, word._replace(text=word.text[at:].lstrip("="))
        return word.text[-1], None


def usage_of(program: str, words: Sequence[str]) -> Usage:
    """Look a program's usage up. `words` are those that follow the program in an entry."""
    command = f"git {words[0].removesuffix(':*')}" if program == "git" and words else program
    groups = _OPTIONS.get(command, "").split()
    # Inside this module a long option has one dash, and a letter has none.
    synonyms = [
        {name if len(name) == 1 else f"-{name}" for name in group.rstrip("=").split(",")}
        for group in groups
    ]
    valued = {
        name
        for group, names in zip(groups, synonyms, strict=True)
        for name in names
        if group.endswith("=")
    }
    levels = 0 if program in _NO_SUBCOMMANDS else 2 if program in _TWO_LEVELS else 1
    return Usage(command, levels, synonyms, valued)


def may_name_paths(usage: Usage, args: Argv, *, guessing: bool) -> bool:
    """Tell whether git is given paths, for an entry that ends in `--`.

    `args` start with the verb.
    """
    if Word("--") in args or usage.command not in _TAKE_REVISIONS:
        return True
    typed = usage.read(args[1:])
    if any(usage.has(typed.options, each) for each in ("b", "B", "-orphan", "-track")):
        return False
    if any(usage.has(typed.options, each) for each in _OF_PATHS) or len(typed.operands) > 1:
        return True
    return (guessing and typed.may_have_more_options) or any(
        _NO_REVISION.search(word.text) or (guessing and (not word.fixed or _FILE.search(word.text)))
        for word, _ in typed.operands
    )


def may_start_what_follows(before: Argv) -> bool:
    """Tell whether these words may run the next. `uv run curl` does, and `apt install curl` not."""
    words = [word.text for word in before[1:]]
    if "--" in words or not _RUN_VERBS.isdisjoint(words):
        return True
    names_only = not _NAMING_VERBS.isdisjoint(words[:2])
    programs = {program_name(before[0].text)}
    if words[:1] == ["-m"]:
        programs.update(words[1:2])
    return not names_only and programs.isdisjoint(_START_NOTHING_ELSE)
