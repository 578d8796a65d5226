"""Read words into a syntax tree: lists, pipelines, groups, `if`, `case`, loops and functions."""

from __future__ import annotations

import re
from itertools import pairwise

from hookengine.core.shell import zsh
from hookengine.core.shell.lexer import Heredoc, Lexer
from hookengine.core.shell.syntax import (
    ANYTHING,
    Block,
    Chain,
    Dialect,
    Evaluation,
    Function,
    Node,
    Redirect,
    Simple,
    Unsupported,
    Word,
)
from hookengine.core.shell.words import (
    NUMBER,
    ONE_VALUE,
    is_assignment,
    reference,
    to_word,
    to_words,
    unquote,
)

_RESERVED = re.compile(
    r"(?:if|then|elif|else|fi|for|while|until|do|done|case|esac|select|function|coproc|time"
    r"|in|[{}!])(?=[ \t\n;&|()<>]|\Z)"
)
_CLOSERS = ("then", "elif", "else", "fi", "do", "done", "esac", "}")
_REDIRECTION = re.compile(r"([0-9]*)(<<<|<<-|<<|<>|<&|>>|>&|>\||[<>](?!\())|(&>>?)")
# Dash takes one digit for a descriptor. To it, `&>` is a command in the background, then `>`.
_DASH_REDIRECTION = re.compile(r"([0-9]?)(<<-|<<|<>|<&|>>|>&|>\||[<>](?!\())|(?!)(.)")
# To zsh this opens a group, or assigns to an argument or to a name in another script.
_STARTS_OTHERWISE_IN_ZSH = re.compile(r"\{|[\w\x80-\U0010ffff]+(?:\+?=|\[)")
_CONDITIONAL = re.compile(r"\[\[(?=[ \t\n])")
_CONDITIONAL_BLANKS = re.compile(r"(?:\\\n)*[ \t\n](?:\\\n)*")
_CONDITIONAL_END = re.compile(r"\]\](?=[ \t\n;&|)]|\Z)")
_CONDITIONAL_OPERATOR = re.compile(r"&&|\|\|?|[()]|[<>](?!\()")
_NUMERIC_TESTS = ("-eq", "-ne", "-lt", "-le", "-gt", "-ge")
_AND_OR = re.compile(r"&&|\|\|")
_PIPE = re.compile(r"\|(?!\|)&?")
_TIME_FLAG = re.compile(r"[ \t]+-p(?=[ \t])")
_LOOP_VARIABLE = re.compile(r"([A-Za-z_][A-Za-z0-9_]*)[ \t]+in(?=[ \t\n;])")
_COUNTER = re.compile(r"\(\([ \t]*([A-Za-z_]\w*)[ \t]*=[ \t]*\d+[ \t]*;", re.ASCII)
_FUNCTION = re.compile(
    r"function[ \t]+([A-Za-z_][\w-]*)(?:[ \t]*\(\)|(?=[ \t\n]+\{))|([A-Za-z_][\w-]*)[ \t]*\(\)",
    re.ASCII,
)
_CASE_END = re.compile(r";;&?|;&")
# Bash joins continued lines before it looks for operators, keywords and descriptors.
_CONTINUED_TOKEN = re.compile(r"(?:\\\n)+[<>&|(;]")


def parse(text: str, depth: int = 0, dialect: Dialect = "bash") -> Node:
    """Parse a command. Raise `Unsupported` for whatever lies outside the subset."""
    try:
        return Parser(text, depth, dialect).commands_until("")
    except RecursionError:
        raise Unsupported("nesting that is too deep") from None


class Parser(Lexer):
    """Reads the commands of one text, as one shell would."""

    def commands_until(self, closer: str) -> Node:
        """Read commands up to `)`, or to the end when `closer` is empty."""
        commands = self._list()
        if closer and self.sees(closer):
            self.at += 1
        elif closer or self.at < len(self.text):
            raise self._unexpected()
        elif self.heredocs:
            raise Unsupported("a heredoc without a body")
        return commands

    def _unexpected(self) -> Unsupported:
        rest = self.text[self.at : self.at + 20]
        return Unsupported(f"the syntax at {rest!r}" if rest else "an unfinished command")

    def _reserved(self) -> str:
        found = _RESERVED.match(self.text, self.at)
        return found[0] if found and not (self.dash and found[0] == "time") else ""

    def _take(self, *keywords: str) -> str:
        keyword = self._reserved()
        if keyword not in keywords:
            raise self._unexpected()
        self.at += len(keyword)
        return keyword

    def _operator(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        found = self.match(pattern)
        if found and _CONTINUED_TOKEN.match(self.text, self.at):
            raise Unsupported("an operator split over lines")
        return found

    def _list(self) -> Chain:
        links: list[tuple[str, Node]] = []
        self.skip_lines()
        while not self._ends_list():
            command = self._and_or()
            if self.sees("&\\\n", ";\\\n;", ";\\\n&"):
                raise Unsupported("an operator split over lines")
            self._refuse_zsh_operator()
            links.append((";", self._in_background(command) if self.sees("&") else command))
            if self.sees(";", "&") and not self._ends_list():
                self.at += 1
            self.skip_lines()
        return Chain(links)

    def _in_background(self, command: Node) -> Node:
        if self.zsh and isinstance(command, Chain):
            # Of `a && b &`, zsh runs `a` in the shell itself.
            *before, (operator, last) = command.links
            return Chain([*before, (operator, Block("concurrent", [last]))])
        return Block("concurrent", [command])

    def _refuse_zsh_operator(self) -> None:
        if self.zsh and (found := zsh.OPERATORS.match(self.text, self.at)):
            raise zsh.only_in_zsh(found[0][-20:])

    def _ends_list(self) -> bool:
        return (
            self.at >= len(self.text) or self.sees(")", ";;", ";&") or self._reserved() in _CLOSERS
        )

    def _and_or(self) -> Node:
        links = [(";", self._pipeline())]
        while operator := self._operator(_AND_OR):
            self.skip_lines()
            links.append((operator[0], self._pipeline()))
        return Chain(links) if len(links) > 1 else links[0][1]

    def _pipeline(self) -> Node:
        negated = False
        while (keyword := self._reserved()) in ("!", "time"):
            self.at += len(keyword)
            # What zsh times may run in a shell of its own, so it too may leave no trace.
            negated |= keyword == "!" or self.zsh
            if keyword == "time" and not self.zsh:
                self.match(_TIME_FLAG)
            self.skip_blanks()
        commands = [self._command()]
        while self._operator(_PIPE):
            self.skip_lines()
            commands.append(self._command())
        pipeline = Block("concurrent", commands) if len(commands) > 1 else commands[0]
        return Block("negation", [pipeline]) if negated else pipeline

    def _command(self) -> Node:
        keyword = self._reserved()
        if keyword in ("", "function") and (found := self.match(_FUNCTION)):
            return self._function(found)
        is_conditional = not self.dash and _CONDITIONAL.match(self.text, self.at)
        if keyword in ("", "time") and not (self.sees("(") or is_conditional):
            return self._simple()
        frame = Simple([], [], [], [])
        with self.deeper():
            block = self._compound(keyword, frame)
        self.skip_blanks()
        while self._redirect(frame):
            self.skip_blanks()
        if self.at < len(self.text) and not self.sees("\n", ";", "&", "|", ")"):
            raise self._unexpected()
        return block._replace(frame=frame)

    def _function(self, head: re.Match[str]) -> Function:
        self.skip_lines()
        is_foreign = self.dash and (head[1] or "-" in head[2])
        if is_foreign or not (self._reserved() == "{" or self.sees("(")):
            raise Unsupported(f"the function {head[0][:40]!r}")
        return Function(head[1] or head[2], self._command())

    def _compound(self, keyword: str, frame: Simple) -> Block:
        if self.sees("(\\\n") or (self.dash and self.sees("((")):
            raise Unsupported("(( arithmetic ))")
        if self.sees("(("):
            return Block("branches", [self.arithmetic()])
        if self.sees("("):
            self.at += 1
            return Block("subshell", [self.commands_until(")")])
        if self.match(_CONDITIONAL):
            return Block("branches", self._conditional(frame))
        self._take("{", "if", "case", "for", "while", "until")
        if keyword == "{":
            return Block("group", [self._list_until("}")])
        if keyword in ("if", "case"):
            return Block("branches", self._branches() if keyword == "if" else self._cases(frame))
        loop = self._for(frame) if keyword == "for" else Block("loop", [self._list()])
        self._take("do")
        loop.parts.append(self._list_until("done"))
        return loop

    def _conditional(self, frame: Simple) -> list[Node]:
        """Read the inside of `[[ ]]`, where `&&`, `<` and a quoted `]]` are part of the test."""
        start, depth, words = self.at - 2, 0, []
        while True:
            before = self.at
            while self.match(_CONDITIONAL_BLANKS):
                if self.heredocs and "\n" in self.text[before : self.at]:
                    raise Unsupported("a test over several lines on a heredoc's first line")
            if self.at > before and not depth and self.match(_CONDITIONAL_END):
                break
            before = self.at
            if operator := self.match(_CONDITIONAL_OPERATOR):
                depth += {"(": 1, ")": -1}.get(operator[0], 0)
            elif self.sees("#") or (pattern := self.word(frame.nested)) is None:
                raise self._unexpected()
            elif self.text[before : self.at].replace("\\\n", "") == "]]":
                raise Unsupported("a ]] that may or may not end its test")
            elif self.zsh and pattern == "=" and self.sees("("):
                raise zsh.only_in_zsh("=(")
            else:
                words.append(to_word(pattern))
        operands = _evaluated(words)
        operands += [word for test, word in pairwise(words) if self.zsh and test.text == "-t"]
        return [Evaluation(self.text[start : self.at], operands, frame.nested)] if operands else []

    def _list_until(self, keyword: str) -> Node:
        commands = self._list()
        self._take(keyword)
        return commands

    def _branches(self) -> list[Node]:
        parts: list[Node] = []
        keyword = "elif"
        while keyword == "elif":
            parts += [self._list_until("then"), self._list()]
            keyword = self._take("elif", "else", "fi")
        return [*parts, self._list_until("fi")] if keyword == "else" else parts

    def _cases(self, frame: Simple) -> list[Node]:
        parts: list[Node] = []
        self._case_word(frame)
        self.skip_lines()
        self._take("in")
        self.skip_lines()
        while self._reserved() != "esac":
            self.skip("(")
            self._case_word(frame)
            while self.sees("|"):
                self.at += 1
                self._case_word(frame)
            if not self.sees(")"):
                raise self._unexpected()
            self.at += 1
            parts.append(self._list())
            if not self._operator(_CASE_END):
                break
            self.skip_lines()
        self._take("esac")
        # A later pattern is expanded after an earlier branch has run, if that one falls through.
        return [*parts, Simple([], [], [], frame.nested)] if frame.nested else parts

    def _case_word(self, frame: Simple) -> None:
        self.skip_blanks()
        start = self.at
        if self.word(frame.nested) is None or "\\\n" in self.text[start : self.at]:
            raise self._unexpected()
        self.skip_blanks()

    def _for(self, frame: Simple) -> Block:
        self.skip_blanks()
        if not self.dash and (counter := _COUNTER.match(self.text, self.at)):
            frame.assignments.append(to_word(f"{counter[1]}={NUMBER}"))
            loop = Block("loop", [self.arithmetic()])
        elif variable := self.match(_LOOP_VARIABLE):
            frame.assignments.append(ANYTHING._replace(text=f"{variable[1]}="))
            items: list[Word] = []
            self.skip_blanks()
            while (pattern := self.word(frame.nested)) is not None:
                items += self._loop_items(pattern)
                self.skip_blanks()
            loop = Block("loop", [], items=items)
        else:
            raise Unsupported("a for loop that is not `for name in words`")
        self.skip_blanks()
        self.skip(";")
        self.skip_lines()
        return loop

    def _loop_items(self, pattern: str) -> list[Word]:
        try:
            return self._expand(pattern)
        except Unsupported:
            return [ANYTHING]

    def _simple(self) -> Simple:
        command = Simple([], [], [], [])
        while True:
            self.skip_blanks()
            if self._redirect(command):
                continue
            start = self.at
            pattern = self.word(command.nested)
            if pattern is None:
                break
            self._add_word(command, pattern, self.text[start : self.at])
        if self.sees("(") or not (command.words or command.assignments or command.redirects):
            raise self._unexpected()
        return command

    def _add_word(self, command: Simple, pattern: str, source: str) -> None:
        joined = source.replace("\\\n", "")
        if self.sees("<", ">") and re.fullmatch(r"[0-9]+|\{.*\}", joined):
            raise Unsupported(f"the file descriptor {joined!r}")
        if any(each.operator.startswith("&") for each in command.redirects):
            # A plain `sh` reads `&>` as "in the background", and these words as a new command.
            raise Unsupported("words after &>")
        if not command.words:
            if joined != source and _RESERVED.fullmatch(joined):
                raise Unsupported("a keyword split over lines")
            if re.match(r"[A-Za-z_][A-Za-z0-9_]*\[", joined):
                raise Unsupported("an array")
            if self.zsh and _STARTS_OTHERWISE_IN_ZSH.match(joined) and not is_assignment(joined):
                raise zsh.only_in_zsh(joined[:20])
            if is_assignment(joined) and not (self.dash and re.match(r"\w+\+=", joined)):
                if re.match(r"\w+=~(?:/|\Z)", source):
                    pattern = pattern.replace("~", reference("~", ONE_VALUE), 1)
                command.assignments.append(to_word(pattern))
                return
        command.words.extend(self._expand(pattern))

    def _expand(self, pattern: str) -> list[Word]:
        return [to_word(pattern)] if self.dash else to_words(pattern)

    def _redirect(self, command: Simple) -> bool:
        self._refuse_zsh_operator()
        found = self._operator(_DASH_REDIRECTION if self.dash else _REDIRECTION)
        if found is None:
            return False
        if self.zsh and len(found[1] or "") > 1:
            # It takes these digits for an argument.
            raise zsh.only_in_zsh(found[0][-20:])
        operator = found[2] or found[3]
        self.skip_blanks()
        start = self.at
        pattern = self.word(command.nested)
        if pattern is None:
            raise self._unexpected()
        body: list[Word] = []
        if operator in ("<<", "<<-"):
            source = self.text[start : self.at]
            if re.search(r"[$`\n(]|\A~", source):
                raise Unsupported(f"the heredoc delimiter {source!r}")
            expands = not re.search(r"['\"\\]", source)
            self.heredocs.append(
                Heredoc(unquote(pattern), expands, operator == "<<-", command.nested, body)
            )
            targets = [Word("")]
        elif operator == "<<<":
            targets, body = [Word("")], [to_word(f"{pattern}\n")]
        else:
            targets = self._expand(pattern)
            if self.dash and targets[0].glob:  # Dash expands no glob here.
                targets = [Word(unquote(pattern))]
        target = targets[0] if len(targets) == 1 else ANYTHING
        command.redirects.append(Redirect(found[1] or "", operator, target, body))
        return True


def _evaluated(words: list[Word]) -> list[Word]:
    """Return the words that a `[[ ]]` test takes for arithmetic or for a variable's name."""
    if any(word.text in ("-v", "-R") for word in words):
        return [ANYTHING]
    return [
        other
        for pair in pairwise(words)
        for one, other in (pair, pair[::-1])
        if one.text in _NUMERIC_TESTS
    ]
