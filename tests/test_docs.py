"""The README and the docs say what the code does: their snippets are run here."""

import json
import os
import re
import shlex
import subprocess
import sys

import pytest
from click.testing import CliRunner
from fake_api import FakeApi
from helpers import REPO, cli

from hookengine import load_intents, load_policy
from hookengine.cli.app import app
from hookengine.engine.state.machine import MACHINE

PAGES = [REPO / "README.md", *sorted(REPO.glob("docs/**/*.md"))]
LIBRARIES = {
    "providers": "openai",
    "cli": "openai",
    "pydantic-ai": "pydantic_ai",
    "langchain": "langchain",
    "openai-agents": "agents",
}
every_page = pytest.mark.parametrize(
    "page", PAGES, ids=lambda page: page.relative_to(REPO).as_posix()
)


def blocks(page):
    return re.findall(r"^```(\w*)\n(.*?)^```$", page.read_text(encoding="utf-8"), re.M | re.S)


def state_diagram():
    edges = {}
    for trigger, event in MACHINE.events.items():
        for edge in (each for edges_from in event.transitions.values() for each in edges_from):
            edges.setdefault(f"{edge.source} --> {edge.dest}", []).append(trigger)
    lines = [
        f"[*] --> {MACHINE.initial}",
        *(f"{edge}: {', '.join(by)}" for edge, by in edges.items()),
    ]
    return "stateDiagram-v2\n" + "".join(f"    {line}\n" for line in lines)


def run_commands(text, root):
    for line in text.splitlines():
        # These lines install the project or start this very suite, so tox and CI run them.
        if not line.startswith(("python3 -m venv .venv &&", ".venv/bin/tox")):
            program, *arguments = shlex.split(line)
            done = cli(root, *arguments)
            assert (program, done.returncode) == ("hookengine", 0), done.stdout + done.stderr


@every_page
def test_snippets(page, root, monkeypatch):
    pytest.importorskip(LIBRARIES.get(page.stem, "hookengine"))
    assert CliRunner().invoke(app, ["init", str(root)]).exit_code == 0
    scratch, program = root.parent / "snippet.yaml", ""
    with FakeApi("One file.", "One file.") as api:
        monkeypatch.setenv("OPENAI_BASE_URL", api.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        for language, text in blocks(page):
            if language == "python":
                program += text
            elif language == "yaml":
                scratch.write_text(text)
                if "tests.yaml" in text:
                    assert cli(root, "test", scratch).returncode == 0
                    continue
                assert (load_policy if "policy.yaml" in text else load_intents)(scratch)
            elif language == "json":
                assert (
                    app.commands["mcp"]
                    .make_context("mcp", json.loads(text)["args"][1:])
                    .params["command"]
                )
            elif language == "mermaid":
                assert text == state_diagram(), (
                    f"The machine has changed. Paste this:\n{state_diagram()}"
                )
            else:
                run_commands(text, root)
        if program:
            (root / "test_page.py").write_text(program)
            runner = ["-m", "pytest"] if "def test_" in program else []
            done = subprocess.run(
                [sys.executable, *runner, "test_page.py"], cwd=root, capture_output=True, text=True
            )
            assert done.returncode == 0, done.stdout + done.stderr


@every_page
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(
        r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")
    ):
        linked = page.parent / target if target else page
        assert os.path.exists(linked), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings
            ], (target, anchor)


def test_ci_runs_the_readmes_test_command_and_each_command_is_documented():
    assert blocks(REPO / "README.md")[1][1] in (REPO / ".ci/run").read_text()
    manual = (REPO / "docs/cli.md").read_text(encoding="utf-8")
    assert [name for name in app.commands if f"`{name}" not in manual] == []
