"""find, whose expression can delete, write and run."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.syntax import ANYTHING, Word
from hookengine.core.writes import Kind

_PLAIN = set(
    "( ) ! , -a -and -o -or -not -print -print0 -ls -prune -quit -true -false -empty "
    "-depth -readable -writable -executable -nouser -nogroup -xdev -mount -daystart "
    "-noleaf -follow -ignore_readdir_race -nowarn -warn --version --help".split()
)
_WITH_VALUE = re.compile(
    r"-(?:i?(?:name|lname|path|wholename|regex)|x?type|m(?:ax|in)depth|size|perm|user|group|uid"
    r"|gid|[acm](?:time|min|newer)|newer(?:[aBcm][aBcmt])?|links|inum|samefile|fstype|regextype"
    r"|printf|used)"
)
_RUNS = ("-exec", "-execdir", "-ok", "-okdir")
_WRITES = {"-fprint": 0, "-fprint0": 0, "-fls": 0, "-fprintf": 1}


def find(args: list[Word], invocation: Invocation) -> None:
    at = 0
    while at < len(args) and args[at].known and args[at].text in ("-H", "-L", "-P", "-E"):
        at += 1
    first_root = at
    while at < len(args) and not args[at].may_be_option and args[at].text[:1] not in "-(!":
        at += 1
    roots = args[first_root:at] or [Word(".")]
    follows = any(word.text in ("-L", "-follow") for word in args)
    rest = iter(args[at:])
    for word in rest:
        text = word.text if word.fixed else ""
        if text in _RUNS:
            _run(rest, invocation, elsewhere=text.endswith("dir"))
        elif text == "-delete":
            for root in [ANYTHING] if follows else roots:
                invocation.write(root, Kind.ENTRY)
        elif text in _WRITES:
            invocation.write(next(rest, ANYTHING), Kind.CONTENT)
            if _WRITES[text] and next(rest, ANYTHING).splits:
                invocation.opaque()
        elif _WITH_VALUE.fullmatch(text):
            value = next(rest, ANYTHING)
            if value.splits or (value.glob and not value.known):
                invocation.opaque()
        elif text not in _PLAIN and not (word.known and word.glob):
            # Further matches of an unquoted glob only make find stop with an error.
            invocation.opaque()


def _run(rest: Iterator[Word], invocation: Invocation, *, elsewhere: bool) -> None:
    argv: list[Word] = []
    previous = ""
    for word in rest:
        if word.fixed and (word.text == ";" or (word.text == "+" and previous == "{}")):
            if word.text == "+":
                argv.append(argv[-1])
            break
        if not word.fixed:
            # It could be the `;` that ends this command and starts another action.
            invocation.opaque()
        previous = word.text
        before, found, _ = word.text.partition("{}")
        # A found path starts with one of the roots, so never with a dash.
        argv.append(Word(before or "./", known=False) if found else word)
    invocation.run(argv, folder=ANYTHING if elsewhere else None)
