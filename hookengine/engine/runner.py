"""Running a model response: authorize, execute and record each call, in order."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from hookengine.core.calls import Decision, ToolCall, ToolResult, refuse
from hookengine.core.effects import Executor
from hookengine.core.entries import Entry
from hookengine.core.footprint import Kind
from hookengine.core.grants import Grant
from hookengine.core.tools import current_context
from hookengine.engine.gate import Gate, begin_reasoning
from hookengine.engine.machine import REQUEST
from hookengine.engine.results import describe_failure, drained, record
from hookengine.engine.session import Session
from hookengine.engine.tickets import Ticket
from hookengine.engine.turns import recover_patches
from hookengine.engine.waiting import off_the_loop, resolved
from hookengine.engine.watch import abandon_watch, start_watch
from hookengine.workspace.context import CallContext

Execute = Callable[[ToolCall], Any]

_CANCELLED = refuse("rejected", "cancelled", "Cancelled: this call did not run.")
_INTERRUPTED = "Cancelled while it ran. It may have done part of its work."
_UNAUTHORIZED = refuse("rejected", "unauthorized", "This call was never authorized.")


class Runner:
    def __init__(self, session: Session, gate: Gate, context: Any) -> None:
        self._session = session
        self._gate = gate
        self.context = context

    # A whole response. `results` fills as it goes, so the caller has them after a cancellation.

    def run(
        self, calls: Iterable[ToolCall], execute: Execute | None, results: list[ToolResult]
    ) -> None:
        with self._response(calls, results) as (queue, opening):
            for call in queue:
                ticket = self._gate.authorize(call, opening, _executor(execute))
                with self._answering(ticket, results) as output:
                    if _runs(ticket):
                        self._start(ticket)
                        with self._dispatching(ticket, execute) as (function, arguments, _):
                            output[0] = drained(resolved(function(*arguments)))

    async def arun(
        self, calls: Iterable[ToolCall], execute: Execute | None, results: list[ToolResult]
    ) -> None:
        with self._response(calls, results) as (queue, opening):
            for call in queue:
                ticket = await self._gate.aauthorize(call, opening, _executor(execute))
                with self._answering(ticket, results) as output:
                    if _runs(ticket):
                        await self._astart(ticket)
                        with self._dispatching(ticket, execute) as (function, arguments, stop):
                            output[0] = await off_the_loop(function, *arguments, on_cancel=stop)
                            if isinstance(output[0], Iterator):
                                output[0] = await off_the_loop(drained, output[0], on_cancel=stop)

    # The same in steps.

    def authorize(self, call: ToolCall) -> Decision:
        ticket = self._gate.authorize(call, self._open(), Executor.HOST)
        self._start(ticket)
        return ticket.decision

    async def aauthorize(self, call: ToolCall) -> Decision:
        ticket = await self._gate.aauthorize(call, self._open(), Executor.HOST)
        await self._astart(ticket)
        return ticket.decision

    def record(self, call: ToolCall, output: object, *, is_error: bool) -> ToolResult:
        ticket = self._gate.tickets.find(call) or Ticket(call, _UNAUTHORIZED)
        return self._record(ticket, output, is_error)

    def abandon_unfinished(self) -> None:
        for ticket in self._gate.tickets:
            if ticket.watch is not None:
                abandon_watch(self._session, ticket.watch)

    def call_context(self, **about_the_call: Any) -> CallContext:
        session = self._session
        return CallContext(
            session.disk.path, session.conversation.id, self.context, session.disk, **about_the_call
        )

    def _open(self) -> Grant:
        recover_patches(self._session)
        opening = self._session.open_response()
        # A call that follows `attempt_completion` in one response does not start a new request.
        if self._session.conversation.state is REQUEST and not self._session.completed:
            begin_reasoning(self._session)
        return opening

    @contextmanager
    def _response(
        self, calls: Iterable[ToolCall], results: list[ToolResult]
    ) -> Iterator[tuple[list[ToolCall], Grant]]:
        queue = list(calls)
        opening = self._open()
        try:
            yield queue, opening
        finally:
            for call in queue[len(results) :]:
                results.append(self._record(Ticket(call, _CANCELLED), _CANCELLED.message, True))
            self._session.close_response()

    @contextmanager
    def _answering(self, ticket: Ticket, results: list[ToolResult]) -> Iterator[list[object]]:
        """Whatever happens inside, the call gets exactly one result."""
        decision = ticket.decision
        output: list[object] = [decision.reply if decision else decision.message]
        failed = not decision
        try:
            yield output
        except (Exception, SystemExit) as error:
            output, failed = [describe_failure(error)], True
        except BaseException:
            output, failed = [_INTERRUPTED], True
            raise
        finally:
            results.append(self._record(ticket, output[0], failed))

    @contextmanager
    def _dispatching(
        self, ticket: Ticket, execute: Execute | None
    ) -> Iterator[tuple[Callable[..., Any], tuple[Any, ...], Callable[[], None]]]:
        """What to call, with which arguments, and how to tell it to stop."""
        case = ticket.case
        assert case is not None and case.entry is not None and case.effects is not None
        cleared = frozenset(path for _, (path, _) in case.landings if path is not None)
        shell, disk = case.effects.shell, self._session.disk
        renamed = frozenset(
            path
            for write, (path, _) in (case.landings if shell else ())
            if path and not (write.kind is Kind.CONTENT and disk.exists(path))
        )
        context = self.call_context(
            grant=case.grant,
            safe=case.effects.safe,
            cleared=cleared,
            renamed=renamed,
            opaque=shell is not None and shell.may_change_anything,
        )
        token = current_context.set(context)
        try:
            if execute is None or case.entry.is_completion:
                arguments = (case.call.name, case.effects.arguments)
                yield _caller(case.entry), arguments, context.cancelled.set
            else:
                yield execute, (case.validated,), context.cancelled.set
        finally:
            current_context.reset(token)

    def _start(self, ticket: Ticket) -> None:
        case = ticket.case
        effects = case.effects if case and ticket.decision else None
        touches_files = effects and (effects.writes or effects.reads or effects.shell)
        if case and case.entry and effects and touches_files and ticket.watch is None:
            is_ours = case.entry.is_builtin and case.executor is Executor.HANDLER
            ticket.watch = start_watch(
                self._session, case.grant, effects, case.landings, is_builtin=is_ours
            )

    async def _astart(self, ticket: Ticket) -> None:
        effects = ticket.case and ticket.case.effects
        if effects and effects.shell and effects.shell.may_change_anything:
            await off_the_loop(self._start, ticket)
        else:
            self._start(ticket)

    def _record(self, ticket: Ticket, output: object, is_error: bool) -> ToolResult:
        try:
            return record(self._session, ticket, output, is_error=is_error)
        finally:
            self._gate.tickets.remove(ticket)


def _executor(execute: Execute | None) -> Executor:
    return Executor.HANDLER if execute is None else Executor.DISPATCHER


def _runs(ticket: Ticket) -> bool:
    """The engine performs its own tools, but a host's handler for completion runs too."""
    entry = ticket.case.entry if ticket.case else None
    if not ticket.decision or entry is None:
        return False
    return ticket.decision.reply is None or (entry.is_completion and entry.tool.handler is not None)


def _caller(entry: Entry) -> Callable[..., Any]:
    call_tool = entry.toolset.call_tool
    if not inspect.iscoroutinefunction(entry.tool.handler):
        return call_tool

    async def call_on_the_loop(*arguments: Any) -> Any:
        output = call_tool(*arguments)
        return await output if inspect.isawaitable(output) else output

    return call_on_the_loop
