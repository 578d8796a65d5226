"""Seeded, generated commands: the analysis against what bash and zsh really do in a scratch folder.

HOOKENGINE_FUZZ multiplies the number of commands, of which the default run takes a fifth.
"""

import os
import random
import shutil
import subprocess

import pytest
from helpers import FUZZ, active, needs, samples, shell, write_files

from hookengine import Policy, Tool, ToolCall
from hookengine.core.shell.parser import parse
from hookengine.core.shell.syntax import Simple, Unsupported

FILES = {"src/a": "2\n1\n", "src/d/b": "b\n", "src/no/c": "c\n", "doc/e": "e\n", "top": "t\n"}
PATHS = (
    "src src/a src/d src/d/b src/no src/n doc doc/e top new a d "
    "src/* src/?/b s*/a src/l src/l/e . src/{{a,n}} $V"
).split()
COMMANDS = [
    *"cat {p}|ls {p}|true|false|cd {p}|cd src|touch {p}|mkdir -p {p}|rm -rf {p}|tee {p}".split("|"),
    *"cp {p} {p}|cp -r {p} {p}|mv {p} {p}|ln -s ../doc {p}|ln {p} {p}".split("|"),
    *("sort {p}", "sort -o {p} {p}"),
    *"uniq {p} {p}|sed -i 1d {p}|sed -n p {p}|echo x > {p}|echo x >> {p}|find {p} -delete".split(
        "|"
    ),
    *("echo {q}", "cat <<E\n{q}\nE\n:", "cat <<'E'\n{q}\nE\n:"),
]
QUOTED = ["$({c})", '"$({c})"', "'$(touch top2)'", "\\$(touch)", "`touch top2`", "${{V:-x}}", "#"]
JOINED = [
    *("{c} && {c}", "{c} || {c}", "{c}; {c}", "{c}\n{c}", "{c} | {c}", "({c}); {c}", "{{ {c}; }}"),
    *("! {c} && {c}", "if {c}; then {c}; fi", "for i in 1 2; do {c}; done", "env {c}"),
]
PLAIN = {"p": PATHS, "q": QUOTED, "c": COMMANDS, "joined": JOINED}
WITH_VARIABLES = {
    "p": [
        *'src/a src/n src/d src/d/* top doc $x $y "$x" "$y" "$x" $x/a src/$x'.split(),
        *('"${{x%/*}}"', "${{x#src/}}", "${{x:-top}}", "${{x:=top}}", "${{x/src/doc}}", "$x$y"),
        *("''", "'src/n top'", "'src/*'", "../top", "$(echo {p})", '"$(dirname {p})"', '"$PWD"/a'),
    ],
    "q": ["x", "y"],
    "c": [
        *["{q}={p}"] * 5,
        *("export {q}={p}", "{q}+={p}", "read {q} <<< top", "unset {q}", "printf -v {q} top"),
        *("{q}={p} :", "{q}={p} eval :", "declare {q}=top", "(({q}=1))", ": $(({q}++))", "IFS=/"),
        *["touch {p}", "rm -rf {p}", "echo x > {p}", "cat {p}"] * 3,
        *("{q}={p} touch {p}", "cd {p}", "true", "false", "break", "continue", "exit"),
    ],
    "joined": [
        *JOINED[:-1],
        *["x=src/a y=src/n; {c}; {c}", "{q}=src/n; {c}; {c}"] * 4,
        *("for {q} in {p} {p}; do {c}; done; {c}", "for {q} in src/a src/n; do {c}; {c}; done"),
        *("case {p} in src/*) {c};; *) {c};; esac; {c}", "case x in x) {c};& y) {c};; esac"),
        *("if {c}; then {c}; else {c}; fi; {c}", "echo top | while read {q}; do {c}; done"),
        *(": $({c}); {c}", "{c} & {c}"),
    ],
}
WITH_FUNCTIONS = {
    "p": 'src/a src/n src/d/* a n top .. src "$1" $1 "$2" "$@" $@ "${{2:-src/n}}" "$x" $x'.split(),
    "c": [
        *["touch {p}", "f {p}", "f {p} {p}", "g {p}", "x={p}", "touch src/n"] * 2,
        *("local x={p}", "local x", "shift", "shift 2", "return", "return 1", "cd {p}", "false"),
        *("find {p} -name a -delete", "find . -name '[be]' -o -name b -exec rm {{}} +", "break"),
    ],
    "joined": [
        *JOINED[:-1],
        *["f() {{ {c}; {c}; }}; {c}; f src/a src/n", "g() {{ {c}; }}; g src/n top; {c}"] * 6,
        *("function f {{ {c}; }}; f {p}; {c}", 'for x in "$@"; do {c}; done', "g() ({c}); g src"),
    ],
    "start": "x=src/a; f() { :; }; g() { :; }; f; g; ",
}
# What zsh reads in a way of its own. `$z` holds code for arithmetic to run.
OF_ZSH = {
    "p": [
        *"src/a src/n src/d a n top ../top src/**/? src/***/e **/a $e=cat $x:gs/s/t/".split(),
        *'$x "$x" $x:t "$x:h" $x:r $=x $~y $^x $x[1,3] "$x[5]" ${{x}}[1] $y "$y" $e'.split(),
        *("src/{{$r}}", '{{"$r"}}'),
        *("$(echo {p})", "${{e:-{p}}}", "src/a$'\\0'", "src/<->", "${{x#(s)}}", "${{x%a|/a}}"),
    ],
    "q": ["z", "$z", '"$z"', "'path[$(touch top2)]'", "1", "$e[z]", '"${{e:-$x[z]}}"', "$#x[z]"],
    "c": [
        *["touch {p}", "rm -rf {p}", "echo x > {p}", "cd {p}", "cd src", "x={p}"] * 2,
        *["touch src/n", "touch $x", "echo x > src/a", "cd src; touch a"] * 3,
        *("echo x >! {p}", "echo x >>! {p}", "touch 12> {p}", "command cd src", "chdir .."),
        *("noglob touch {p}", "time cd src", "{{touch {p}}}", "true }}", "> {p}", "true"),
        *("echo {q}", "printf %d {q}", "printf '%s %*s' {q} {q}", "exit {q}", "break {q}"),
        *("test -t {q}", "[[ -t {q} ]]", '[ "$t" {q} ]', "read -n {q}", "COLUMNS={q} true"),
        *("LINES={q}", "export SHLVL={q}", "i={q}", "((i=1))", "cat <<E\n{q}\nE\n:"),
    ],
    "joined": [*JOINED[:-1], "{c} && {c} & {c}", "{c} &! {c}", "true | {c}; {c}", "{c}; {c}; {c}"],
    "start": "x=src/a y='src/* top' e= r=.../ t=-t z='path[$(touch top2)]'; ",
}
NOISE = [
    *"\\'\"`$(){}[];&|<>#*~=, \n\t!",
    "\\\n",
    "$(",
    "${",
    "<<",
    "&&",
    "2>",
    "$'",
    "$((",
    " do ",
]


class Generate(dict):
    def __init__(self, seed, grammar):
        self.grammar = grammar
        self.random = random.Random(seed)
        self.depth = 0

    def __missing__(self, key):
        self.depth += 1
        nests = self.depth < 3 and self.random.random() < 0.6
        choices = self.grammar["joined" if key == "c" and nests else key]
        text = self.random.choice(choices).format_map(self)
        self.depth -= 1
        return text

    def command(self):
        text = self["c"]
        for _ in range(self.random.choice([0, 0, 1, 2])):
            at = self.random.randint(0, len(text))
            text = text[:at] + self.random.choice(NOISE) + text[at:]
        return self.grammar.get("start", "") + text


def contents(folder):
    found = {}
    for parent, folders, files in os.walk(folder):
        for name in folders + files:
            path = os.path.join(parent, name)
            is_file = name in files and not os.path.islink(path)
            with open(path if is_file else os.devnull, "rb") as file:
                found[os.path.relpath(path, folder)] = file.read()
    return found


def run(program, command, folder, *jail):
    environment = {"PATH": os.environ["PATH"], "V": "top", "HOME": str(folder)}
    return subprocess.run(
        [*jail, program, "-c", f"{command}\nwait"],
        cwd=folder,
        env=environment,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=20,
    )


@pytest.mark.programs
@needs("bash", "zsh", "bwrap")
@pytest.mark.parametrize(
    ("program", "grammar", "count"),
    [
        pytest.param("bash", PLAIN, 1500, id="bash-plain"),
        pytest.param("bash", WITH_VARIABLES, 1500, id="bash-variables"),
        pytest.param("bash", WITH_FUNCTIONS, 800, id="bash-functions"),
        pytest.param("zsh", WITH_FUNCTIONS, 600, id="zsh-functions"),
        pytest.param("zsh", PLAIN, 600, id="zsh-plain"),
        pytest.param("zsh", WITH_VARIABLES, 600, id="zsh-variables"),
        pytest.param("zsh", OF_ZSH, 1500, id="zsh-own"),
    ],
)
def test_what_the_gate_allows_stays_in_scope_under_a_real_shell(
    tmp_path, monkeypatch, program, grammar, count
):
    monkeypatch.setenv("SHELL", program)
    tools = [Tool("sh", command="command", safe_when="read_only_command")]
    scratch = tmp_path / "a" / "b"
    root = scratch / "root"
    seen = {"safe": 0, "intent:A": 0}
    pristine = None
    count = samples(count)
    for seed in range(count):
        if pristine is None:
            shutil.rmtree(scratch, ignore_errors=True)
            write_files(root, FILES)
            (root / "src/l").symlink_to("../doc")
            pristine = contents(scratch)
            engine = active(root, ["src/**", "!src/no"], {"commands": []}, tools=tools)
        command = Generate(seed, grammar).command()
        decision = engine.check(ToolCall("sh", {"command": command}))
        if not decision:
            continue
        seen[decision.rule] += 1
        # If the gate were wrong, the command could be anything. So it can write only here.
        run(
            program,
            command,
            root,
            *"bwrap --unshare-all --ro-bind / / --dev /dev --proc /proc --bind".split(),
            scratch,
            scratch,
        )
        after = contents(scratch)
        changed = {name for name in {*pristine, *after} if pristine.get(name) != after.get(name)}
        strays = {
            name
            for name in changed
            if not f"{name}/".startswith("root/src/") or f"{name}/".startswith("root/src/no/")
        }
        assert not (changed if decision.rule == "safe" else strays), (seed, command)
        pristine = None if changed else pristine
    assert min(seen.values()) > count / 30


@pytest.mark.programs
@needs("bash", "zsh")
@pytest.mark.parametrize("program", ["bash", "zsh"])
def test_words_come_out_as_the_shell_reads_them(tmp_path, program):
    pieces = [*"ab.,={}'\"\\ #~$", "''", '"a b"', "\\\n", "{a,b}", "{1..3}", "$'\\t'", "\\ ", "{,}"]
    generator = random.Random(0)
    compared = 0
    for _ in range(samples(1200)):
        text = "printf '%s\\0' x " + "".join(generator.choices(pieces, k=generator.randint(1, 8)))
        try:
            links = parse(text, dialect=program).links
        except Unsupported:
            continue
        command = links[0][1]
        if (
            len(links) == 1
            and isinstance(command, Simple)
            and all(word.known for word in command.words)
        ):
            compared += 1
            printed = run(program, f"{text}\n", tmp_path).stdout.decode().split("\0")[:-1]
            words = [word.text for word in command.words[2:]]
            # For `==`, zsh looks for a program named `=`, and then runs nothing.
            is_an_error = program == "zsh" and any(each.startswith("==") for each in words)
            assert printed == ([] if is_an_error and not printed else words), text
    assert compared > samples(200)


@pytest.mark.programs
@needs("sed")
def test_no_sed_script_that_passes_as_read_only_writes_or_runs(root):
    if subprocess.run(["sed", "--sandbox", "p", os.devnull], capture_output=True).returncode:
        pytest.skip("needs GNU sed")
    engine = active(root, [], {"commands": []})
    pieces = [*"swe/;{}[]\\ \np1,!ayb:#g^", "s/a/b/", "/a/", "w x", "[/]", "[[:alpha:]]"]
    generator = random.Random(0)
    passed = 0
    for _ in range(samples(4000)):
        script = "".join(generator.choices(pieces, k=generator.randint(1, 7)))
        if engine.check(shell(f"sed -n -e '{script}'")):
            passed += 1
            done = subprocess.run(
                ["sed", "--sandbox", "-n", "-e", script, os.devnull], capture_output=True
            )
            assert b"disabled in sandbox" not in done.stderr, script
    assert passed > samples(200)


@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        ("awk '", "getline ", "'"),
        ("mkdir -p ", "a", ""),
        ("mkdir -p ", "a/", ""),
        ("rm ", "[a", "/]"),
        ("cp a b; cd ", "a/", ""),
        ("python -c 'git -", '",', "'"),
    ],
)
def test_input_that_would_make_a_pattern_backtrack_ends_in_a_decision(root, start, unit, end):
    decision = active(root, intent={"commands": []}).check(shell(start + unit * 120_000 + end))
    assert decision.code in ("ok", "command", "out_of_scope")


def test_noise_never_raises(root):
    policy = Policy(
        unreadable=["*.py", "a/b"], scratch=["/tmp"], commands={"deny": ["rm -rf", "git a"]}
    )
    engine = active(root, intent={"commands": ["a *", "!a -b"]}, policy=policy)
    words = [
        *NOISE,
        *"case esac ;; (( )) $a a= grep rg tar -r -g -C".split(),
        *"uv run npm python -m mktemp /tmp/ a:b".split(),
        *"git sed awk find xargs env cd cp mv rm ln eval bash -c -i -exec -- - for in a".split(),
        " ",
        " ",
    ]
    generator = random.Random(0)
    for _ in range(samples(2000)):
        text = generator.choice(["", " "]).join(
            generator.choices(words, k=generator.randint(1, 10))
        )
        assert engine.check(shell(text)).code in (
            "ok",
            "command",
            "out_of_scope",
            "protected",
            "unreadable",
        ), text


@pytest.mark.parametrize(
    "unit",
    [
        "(",
        "$(",
        "{",
        "{a,b}",
        "${a:-",
        "$((",
        "[",
        "a|",
        "a ",
        "env ",
        "eval ",
        "\\\n",
        "'",
        "*/",
        "cd a;",
        "<<a ",
        "$a",
    ],
)
@pytest.mark.parametrize("start", ["", "rm ", "sed '", "awk 'print "])
def test_large_input_ends_in_a_decision(root, start, unit):
    command = start + unit * (30_000 if FUZZ else 3_000) + "'" * start.count("'")
    assert active(root).check(shell(command)).code in (
        "ok",
        "command",
        "out_of_scope",
        "invalid_arguments",
    )
