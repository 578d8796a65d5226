"""find, whose expression can delete, write and run."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hookengine.core.footprint import Kind
from hookengine.core.shell.site import Site
from hookengine.core.shell.syntax import ANYTHING, Word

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


def find(args: list[Word], site: Site) -> None:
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
            _run(rest, site, elsewhere=text.endswith("dir"))
        elif text == "-delete":
            for root in [ANYTHING] if follows else roots:
                site.write(root, Kind.ENTRY)
        elif text in _WRITES:
            site.write(next(rest, ANYTHING), Kind.CONTENT)
            if _WRITES[text] and next(rest, ANYTHING).splits:
                site.opaque()
        elif _WITH_VALUE.fullmatch(text):
            value = next(rest, ANYTHING)
            if value.splits or (value.glob and not value.known):
                site.opaque()
        elif text not in _PLAIN and not (word.known and word.glob):
            # Further matches of an unquoted glob only make find stop with an error.
            site.opaque()


def _run(rest: Iterator[Word], site: Site, *, elsewhere: bool) -> None:
    argv: list[Word] = []
    previous = ""
    for word in rest:
        if word.fixed and (word.text == ";" or (word.text == "+" and previous == "{}")):
            if word.text == "+":
                argv.append(argv[-1])
            break
        if not word.fixed:
            # It could be the `;` that ends this command and starts another action.
            site.opaque()
        previous = word.text
        before, found, _ = word.text.partition("{}")
        # A found path starts with one of the roots, so never with a dash.
        argv.append(Word(before or "./", known=False) if found else word)
    site.run(argv, folder=ANYTHING if elsewhere else None)
