"""Report the writes of programs that apply a patch."""

from __future__ import annotations

import posixpath
from collections.abc import Iterable, Sequence

from hookengine.core.patches.model import FilePatch, PatchError
from hookengine.core.patches.reading import parse_patch, without_folders
from hookengine.core.shell.invocation import Invocation
from hookengine.core.shell.options import Parsed, Syntax
from hookengine.core.shell.syntax import Word
from hookengine.core.writes import Kind

_GIT_APPLY = Syntax(
    "3NqRvzp:C:",
    "check stat numstat summary apply cached index 3way reverse/R reject verbose quiet recount "
    "intent-to-add whitespace= ignore-whitespace ignore-space-change unidiff-zero allow-empty "
    "inaccurate-eof include= exclude= directory= unsafe-paths binary ours theirs union",
)
_PATCH = Syntax(
    "bEflNRstuvp:i:d:o:r:F:",
    "strip/p input/i directory/d output/o reject-file/r fuzz/F backup/b reverse/R forward force "
    "batch silent quiet unified verbose dry-run binary ignore-whitespace remove-empty-files "
    "no-backup-if-mismatch backup-if-mismatch merge? version/v help/v",
)
_UNREADABLE = "its patch cannot be read beforehand"


def apply_patch(args: list[Word], invocation: Invocation) -> None:
    """Report the writes of Codex's `apply_patch`, which models also type into the shell."""
    literal = [word.text for word in args] if all(word.fixed for word in args) else None
    patches = _read(literal if args else invocation.input(), invocation)
    if patches is None:
        invocation.opaque()
        return invocation.unnamed_writes(_UNREADABLE)
    for patch in patches:
        if patch.spelled:  # It takes no unified diff, so this is some other program.
            invocation.opaque()
        _write(patch, patch.written, invocation)
    return None


def git_apply(args: list[Word], invocation: Invocation) -> None:
    parsed = _GIT_APPLY.parse(args)
    only_reports = parsed and parsed.has("check", "stat", "numstat", "summary")
    if parsed and (parsed.has("cached") or (only_reports and not parsed.has("apply"))):
        return None
    patches = _read_all(parsed.operands or [Word("-")], invocation) if parsed else None
    counts, prefix = _strip_counts(parsed), invocation.repository_prefix()
    if parsed is None or patches is None or counts is None or prefix is None:
        return invocation.unnamed_writes(_UNREADABLE)
    # After a name without any folder, git takes none off the others either.
    guesses_none = any("/" not in name for patch in patches for name in patch.spelled)
    folder = (parsed.values("directory") or [Word("")])[-1]
    for patch in patches:
        names = _names(
            patch, counts or ([1, 0] if guesses_none else [1]), invocation, reverse=parsed.has("R")
        )
        if prefix:
            # In a subfolder, a name may also start at the top. Those outside it are skipped.
            below = (name for count in counts or (0, 1) for name in without_folders(patch, count))
            inside = [each.removeprefix(prefix) for each in below if each.startswith(prefix)]
            names = inside if inside and patch.generated else [*inside, *names]
        _write(
            patch, (posixpath.join(folder.text, name) for name in names), invocation, folder.fixed
        )
    return None


def patch(args: list[Word], invocation: Invocation) -> None:
    invocation.opaque()
    parsed = _PATCH.parse(args)
    if parsed is None or any(word.glob for word in parsed.operands):
        return invocation.unnamed_writes(
            "it has an option or an argument that cannot be worked out"
        )
    if parsed.has("dry-run", "v"):
        return None
    piped = invocation.input()
    for folder in parsed.values("d"):
        invocation.change_folder(folder)
    for output in parsed.values("o", "r"):
        if output != Word("-"):
            invocation.write(output, Kind.CONTENT)
    source = [*parsed.values("i"), *parsed.operands[1:]]
    patches = _read_all(source, invocation) if source else _read(piped, invocation)
    counts = _strip_counts(parsed)
    suffixes = ["", ".orig"] if parsed.has("b") else [""]
    for target in [] if parsed.has("o") else parsed.operands[:1]:
        for suffix in suffixes:
            invocation.write(target._replace(text=target.text + suffix), Kind.ENTRY, edits=True)
    if patches is None or counts is None:
        return (
            None if parsed.operands or parsed.has("o") else invocation.unnamed_writes(_UNREADABLE)
        )
    for each in patches:
        is_move = None not in (each.old, each.new) and each.old != each.new
        if is_move or not (parsed.operands or parsed.has("o")):
            # Without -p, GNU's takes off every folder and BSD's none. Either may reverse it.
            names = _names(each, counts or [0, 1_000], invocation, reverse=True)
            _write(each, (name + suffix for name in names for suffix in suffixes), invocation)
    return None


def _read_all(files: Sequence[Word], invocation: Invocation) -> list[FilePatch] | None:
    texts: list[str] = []
    for file in files:
        found = invocation.input() if file == Word("-") else invocation.content(file)
        if found is None:
            return None
        texts += found
    return _read(texts, invocation)


def _read(texts: Sequence[str] | None, invocation: Invocation) -> list[FilePatch] | None:
    try:
        each_read = (
            parse_patch(text, lambda name: invocation.exists(Word(name))) for text in texts or ()
        )
        return None if texts is None else [each for patches in each_read for each in patches]
    except PatchError:
        return None


def _strip_counts(parsed: Parsed | None) -> list[int] | None:
    counts = parsed.values("p")[-1:] if parsed else []
    known = all(each.known and each.text.isdecimal() and len(each.text) < 5 for each in counts)
    return [int(each.text) for each in counts] if known else None


def _names(
    patch: FilePatch, counts: Sequence[int], invocation: Invocation, *, reverse: bool
) -> list[str]:
    """Return the files that a patch writes. A reading that needs a missing file writes nothing."""
    needs_file = patch.has_lines(" ") or (
        patch.has_lines("-") and (patch.has_lines("+") or not reverse)
    )
    readings = [without_folders(patch, count) or patch.written for count in counts]
    possible = [each for each in readings if any(invocation.exists(Word(name)) for name in each)]
    if patch.copy and not reverse:
        return [each[-1] for each in readings]
    return [name for each in (possible if needs_file and possible else readings) for name in each]


def _write(
    patch: FilePatch, names: Iterable[str], invocation: Invocation, known: bool = True
) -> None:
    for name in names:
        invocation.write(Word(name, known), Kind.ENTRY, edits=None not in (patch.old, patch.new))
