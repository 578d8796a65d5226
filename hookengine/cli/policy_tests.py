"""`hookengine test` checks the policy and the intents against a list of cases."""

from __future__ import annotations

import logging
from pathlib import Path

import click

from hookengine.cli import options
from hookengine.cli.screen import Screen, print_json
from hookengine.core.calls import Decision, ToolCall
from hookengine.core.config.policy_tests import PolicyTest
from hookengine.core.config.readers import within
from hookengine.core.config.traits import SHELL
from hookengine.core.errors import ConfigError, HandshakeError, SettingError
from hookengine.core.text import jsonable, one_line, shorten
from hookengine.engine.facade import HookEngine
from hookengine.workspace.layout import TESTS, find_root
from hookengine.workspace.yaml_file import line_of, parse_yaml, read_bytes


@click.command()
@click.argument("file", required=False, type=click.Path(dir_okay=False, path_type=Path))
@options.as_json
def test(file: Path | None, as_json: bool) -> None:
    """Check the cases in .orchestration/tests.yaml, or in FILE. Nothing is run.

    Each is judged as if the gate were enforcing. Exits with 1 if any fails.
    """
    path = file or find_root() / TESTS
    cases = _read_cases(path)
    policy = options.preview_engine().policy.model_copy(update={"enforce": True})
    logging.disable(logging.WARNING)  # Each warning has been shown once by now.
    try:
        mismatches = [
            _mismatch(
                options.preview_engine_for(case.tool or SHELL, policy=policy, mode=case.mode), case
            )
            for case, _ in cases
        ]
    finally:
        logging.disable(logging.NOTSET)
    failures = [
        {"line": line, "case": _title(case), "expect": case.expect, **mismatch}
        for (case, line), mismatch in zip(cases, mismatches, strict=True)
        if mismatch is not None
    ]
    if as_json:
        print_json({"passed": len(cases) - len(failures), "failures": failures})
    else:
        screen = Screen()
        for each in failures:
            screen.say(f"FAILED {path.name}:{each['line']}: {each['case']}", "bold red")
            screen.say(
                f"  expected {each['expect']}, got {each['code']} by the rule {each['rule']}"
            )
            if each["message"]:
                screen.say(f"  {each['message']}", "dim")
        screen.say(
            f"{len(cases) - len(failures)} passed, {len(failures)} failed",
            "red" if failures else "green",
        )
    raise click.exceptions.Exit(1 if failures else 0)


def _read_cases(path: Path) -> list[tuple[PolicyTest, int]]:
    """Return each case in the file, with its line number."""
    example = "Write a list: `- {command: git push, expect: refused}`."
    if not path.exists():
        raise ConfigError(
            "there is no such file", file=path, remedy=f"Run `hookengine init`. {example}"
        )
    data = parse_yaml(read_bytes(path), path)
    if isinstance(data, dict) and list(data) in (["tests"], ["cases"]):
        (data,) = data.values()
    if not data or not isinstance(data, list):
        raise ConfigError("this is not a list of cases", file=path, line=1, remedy=example)
    try:
        return [
            (within(at, PolicyTest.model_validate, each), line_of(data, [at]))
            for at, each in enumerate(data)
        ]
    except SettingError as error:
        line = line_of(data, error.keys)
        raise ConfigError(error.problem, file=path, line=line, remedy=error.remedy) from None


def _mismatch(engine: HookEngine, case: PolicyTest) -> dict[str, str] | None:
    """Return the decision that the case got, or None if it is the expected one."""
    try:
        if case.intent:
            engine.select_active_intent(case.intent)
    except HandshakeError as error:
        return {"code": "no intent", "rule": "intents", "message": str(error)}
    decision = engine.check(_call(engine, case))
    if _meets(decision, case.expect):
        return None
    return {"code": decision.code, "rule": decision.rule, "message": decision.message}


def _meets(decision: Decision, expected: str) -> bool:
    # A misspelt tool or argument is refused too, and would pass for the wrong reason.
    if expected == "refused":
        return not decision and decision.code not in ("unknown_tool", "invalid_arguments")
    return decision.code == ("ok" if expected == "allowed" else expected)


def _call(engine: HookEngine, case: PolicyTest) -> ToolCall:
    name = case.tool or SHELL
    entry = engine.tools.entries.get(name)
    command = {(entry and entry.command) or "command": case.command} if case.command else {}
    return ToolCall(name, jsonable(case.arguments) | command)


def _title(case: PolicyTest) -> str:
    arguments = " ".join(f"{key}={value}" for key, value in case.arguments.items())
    call = case.command or f"{case.tool} {arguments}".strip()
    return shorten(one_line(case.name or f"{call} ({case.intent or 'no intent'})"))
