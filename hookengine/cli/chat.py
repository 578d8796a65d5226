"""`hookengine chat`: the console."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Any

import click
from rich.status import Status
from rich.text import Text

from hookengine.cli import options
from hookengine.cli.approving import show_request
from hookengine.cli.saved_chat import resume_chat, save_chat
from hookengine.cli.screen import NOT_ENFORCING, Narrator, Screen
from hookengine.core.approvals import ApprovalRequest
from hookengine.core.errors import HookEngineError
from hookengine.core.text import printable, shorten
from hookengine.engine.sync_async import awaited
from hookengine.hookspecs import hookimpl
from hookengine.hosting import Host
from hookengine.providers.model import Model, ModelRequest, ModelResponse
from hookengine.slash import SlashCommands
from hookengine.task import Task
from hookengine.workspace.disk import Workspace
from hookengine.workspace.layout import STATE, find_root
from hookengine.workspace.tools.builtins import builtin_tools

_NO_MODEL = "There is no model. Start with --model provider:name, or type /help."


@click.command()
@click.option("--model", envvar="HOOKENGINE_MODEL", help=options.MODEL_HELP)
@options.base_url
@options.delivery
@click.option("--mode", help="The mode to work in.  [default: code]")
@options.workflow
@click.option("--resume", is_flag=True, help="Go on with the last conversation.")
def chat(
    model: str | None,
    base_url: str | None,
    delivery: str | None,
    mode: str | None,
    workflow: str | None,
    resume: bool,
) -> None:
    """Talk to a model through the gate. Without one, slash commands still work."""
    provider = None if model is None else options.open_model(model, base_url, delivery)
    console = Chat(provider, mode=mode or "code", workflow=workflow)
    if resume:
        console.resume(mode)
    console.loop()


class Chat:
    """Stands between `Task` and the model, to show what the model says as it says it."""

    def __init__(self, model: Model | None, **engine: Any) -> None:
        self._model = model
        self._screen = Screen()
        self._root = find_root()
        plugins = [Narrator(self._screen), self]
        self._engine = options.open_engine(
            tools=builtin_tools(ask=True), plugins=plugins, approver=self._approve, **engine
        )
        self._task = Task(self._engine, self)
        self._commands = SlashCommands(self._engine)
        self._commands.add("quit", self._quit, "leave")
        self._said = ""
        self._running = True

    def resume(self, mode: str | None) -> None:
        self._task.messages = resume_chat(self._root, self._engine)
        if mode is not None:
            self._engine.set_mode(mode)
        self._screen.say(f"Resumed conversation {self._engine.conversation_id}.", "dim")

    def loop(self) -> None:
        hint = "/help lists the commands. Ctrl-C stops a turn; /quit leaves."
        self._screen.say(hint if self._model else _NO_MODEL, "dim")
        if not self._engine.policy.enforce:
            self._screen.say(NOT_ENFORCING, "yellow")
        for line in self._lines():
            try:
                self._handle(line)
            except KeyboardInterrupt:
                self._screen.say("\nStopped.", "yellow")
            except Exception as error:  # A provider's error must not end the conversation.
                kind = "" if isinstance(error, HookEngineError) else f"{type(error).__name__}: "
                self._screen.say(f"Error: {kind}{error}", "red")
            if not self._running:
                return
            self._save()

    def respond(self, request: ModelRequest) -> ModelResponse:
        if self._model is None:
            raise HookEngineError(_NO_MODEL)
        with Status(Text(self._status(), "dim"), console=self._screen.console):
            response = awaited(self._model.respond(request))
        if response.text:
            self._said = response.text
            self._screen.say(response.text)
        return response

    @hookimpl
    def on_decision(self) -> None:
        # Before the call runs, so that a crash does not hand spent budget back.
        self._save()

    def _handle(self, line: str) -> None:
        reply = self._commands.run(line)
        if reply is not None:
            self._screen.say(reply.text.rstrip("\n"), "red" if reply.is_error else "")
        elif self._model is None:
            self._screen.say(_NO_MODEL, "yellow")
        else:
            self._said = ""
            result = self._task.run(line, keep_intent=True if self._engine.active_intent else None)
            if result.output != self._said:
                self._screen.say(result.output)
            if result.reason:
                self._screen.say(f"Stopped ({result.status}): {result.reason}", "yellow")

    def _status(self) -> str:
        engine = self._engine
        intent, phase = engine.active_intent, engine.current_phase
        parts = [engine.current_state.value, shorten(intent.id, 20) if intent else "no intent"]
        parts += [] if engine.policy.enforce else ["NOT ENFORCING"]
        if phase is not None:
            workflow = Host(engine).workflow
            parts.append(
                f"Phase {workflow.index(phase) + 1}/{len(workflow)} {shorten(phase.name, 12)}"
            )
        limit = (phase and phase.max_rounds) or self._task.max_rounds
        parts += [
            f"Round {max(self._task.round, 1)}/{limit}",
            f"{len(engine.allowed_tools())} tools",
        ]
        return printable(" | ".join(parts))

    def _lines(self) -> Iterator[str]:
        if not sys.stdin.isatty():
            yield from filter(None, (line.strip() for line in sys.stdin))
            return
        from hookengine.cli.prompt import typed_lines

        yield from typed_lines(self._commands, self._status, self._root / STATE / "history")

    def _approve(self, request: ApprovalRequest) -> bool | str:
        show_request(self._screen, request, Workspace(self._root))
        try:
            answer = input("Approve? [y/N] or say why not: ").strip()
        except EOFError:
            return False
        return answer.lower() in ("y", "yes") or ("" if answer.lower() in ("n", "no") else answer)

    def _save(self) -> None:
        try:
            save_chat(self._root, self._engine, self._task.messages)
        except OSError as error:
            self._screen.say(f"Warning: this conversation cannot be saved: {error}", "yellow")

    def _quit(self, rest: str) -> str:
        self._running = False
        return "Bye."
