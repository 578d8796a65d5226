"""Turn a word as it was written into the arguments that it stands for.

The lexer hands over a pattern: quoted characters carry a backslash, and each expansion is a
marker, which says what it may turn into. A reference before the marker says where it comes from,
so that `values` can put in something better.
"""

from __future__ import annotations

import re

from hookengine.core.limits import MAX_GLOB_EXPANSIONS, MAX_NESTING
from hookengine.core.shell.syntax import Unsupported, Word

# A command cannot hold NUL, so these cannot be forged.
ONE_VALUE = "\0q"
ANY_VALUES = "\0u"
# These two are one word, quoted or not. A number may be negative.
DIGITS = "\0d"
NUMBER = "\0s"
# These may be empty, and are written in upper case outside quotes. A count may be padded.
COUNT = "\0c"
HASHES = "\0h"
NAME = "\0w"
# What xargs or find puts in place of `{}`.
FILLED = "\0f"
REFERENCE = re.compile(r"\0r([0-9a-f]*)\0([qu])")

_SPECIAL = re.compile(r"[\\*?\[\]{},~=]")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_TOKEN = re.compile(r"\\.|\0.|[*?\[{},~]", re.DOTALL)
_SEQUENCE = re.compile(r"(-?[1-9]\d{0,8}|0)\.\.(-?[1-9]\d{0,8}|0)")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*\+?=")


def quote(text: str) -> str:
    return _SPECIAL.sub(r"\\\g<0>", text)


def unquote(pattern: str) -> str:
    return _ESCAPE.sub(r"\1", pattern) if "\\" in pattern else pattern


def reference(source: str, marker: str) -> str:
    """Encode what an expansion comes from.

    `source` is what stands inside `${}`, or `(` and a substitution's place among the nested.
    """
    return f"\0r{source.encode(errors='surrogatepass').hex()}{marker}"


def source_of(found: re.Match[str]) -> str:
    return bytes.fromhex(found[1]).decode(errors="surrogatepass")


def is_assignment(pattern: str) -> bool:
    return _ASSIGNMENT.match(pattern) is not None


def to_words(pattern: str) -> list[Word]:
    if "{" not in pattern:
        return [to_word(pattern)]
    expanded = _expand_braces(pattern)
    if len(expanded) > 1 and "" in expanded:
        # Bash drops an empty result unless it was quoted, which the pattern no longer shows.
        raise Unsupported("a brace expansion with an empty word")
    return [to_word(each) for each in expanded]


def to_word(pattern: str) -> Word:
    first_unknown = None
    is_glob = is_variable = False
    last_bracket = pattern.rfind("]")
    for token in _TOKEN.finditer(pattern):
        mark, at = token[0], token.start()
        if mark in "*?" or (mark == "[" and last_bracket > at):
            is_glob = True
        elif mark[0] == "\0":
            is_variable = True
        elif mark == "~" and (at == 0 or (pattern[at - 1] in "=:" and is_assignment(pattern))):
            is_variable, at = True, at + 1
        else:
            continue
        first_unknown = at if first_unknown is None else first_unknown
    if first_unknown is None:
        return Word(unquote(pattern))
    prefix = unquote(pattern[:first_unknown])
    if is_variable:
        splits = is_glob or re.search(r"\0[uCH]|\A\0W", pattern) is not None
        dashless = not (is_glob or re.search(r"\A[-~]|\0[^dcChH]|\0[cChH]-", pattern))
        return Word(prefix, known=False, splits=splits, pattern=pattern, dashless=dashless)
    return Word(prefix, known=False, glob=pattern)


def literal_tail(word: Word) -> str:
    """Return the text that the word surely ends with."""
    if word.known:
        return word.text
    pattern = word.pattern or word.glob or ""
    unknown = (each for each in _TOKEN.finditer(pattern) if each[0][0] in "\0*?[")
    return unquote(pattern[max((each.end() for each in unknown), default=0) :])


def filled(word: Word, marker: str, start: str = "") -> Word:
    """Return the word with some text in place of each marker. That text begins with `start`."""
    before, found, _ = word.text.partition(marker)
    if not found:
        return word
    pattern = FILLED.join(map(quote, word.text.split(marker))) if word.fixed else None
    return Word(before or start, known=False, splits=word.splits, pattern=pattern)


def _expand_braces(pattern: str) -> list[str]:
    done: list[str] = []
    todo = [pattern]
    work = 0
    while todo:
        current = todo.pop()
        work += len(current)
        if len(done) + len(todo) > MAX_GLOB_EXPANSIONS or work > 200 * MAX_GLOB_EXPANSIONS:
            raise Unsupported(f"braces with over {MAX_GLOB_EXPANSIONS:,} expansions")
        found = _first_braces(current)
        if found is None:
            done.append(current)
        else:
            start, end, choices = found
            todo += [current[:start] + choice + current[end:] for choice in reversed(choices)]
    return done


def _first_braces(pattern: str) -> tuple[int, int, list[str]] | None:
    """Find the first brace expression: where it starts and ends, and its choices."""
    cuts: list[int] = []
    depth = 0
    literal_braces = False
    for token in _TOKEN.finditer(pattern):
        mark, at = token[0], token.start()
        if mark == "{":
            cuts = cuts if depth else [at]
            depth += 1
            if depth > MAX_NESTING:
                raise Unsupported(f"nesting over {MAX_NESTING}")
        elif mark == "," and literal_braces:
            break
        elif mark == "," and depth == 1:
            cuts.append(at)
        elif mark == "}" and depth:
            depth -= 1
            if depth:
                continue
            body = pattern[cuts[0] + 1 : at]
            if len(cuts) > 1:
                ends = zip(cuts, [*cuts[1:], at], strict=True)
                return cuts[0], at + 1, [pattern[left + 1 : right] for left, right in ends]
            if sequence := _SEQUENCE.fullmatch(body):
                return cuts[0], at + 1, _count(int(sequence[1]), int(sequence[2]))
            if ".." in body or "{" in body:
                break
            literal_braces = True
    else:
        if not depth or "}" not in pattern[cuts[0] :]:
            return None
    # Bash has rules of its own for unbalanced and mixed braces.
    raise Unsupported("an unusual brace expansion")


def _count(first: int, last: int) -> list[str]:
    if abs(last - first) >= MAX_GLOB_EXPANSIONS:
        raise Unsupported(f"braces with over {MAX_GLOB_EXPANSIONS:,} expansions")
    step = 1 if last >= first else -1
    return [str(number) for number in range(first, last + step, step)]
