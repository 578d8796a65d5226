"""`Host`: an engine's controls for the code that embeds it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any, TypeVar

from hookengine.core.approvals import ApprovalRequest
from hookengine.core.calls import Decision, ToolCall, ToolResult
from hookengine.core.errors import ConfigError
from hookengine.core.text import listed
from hookengine.core.tools.catalog import ToolsLike
from hookengine.engine import shown
from hookengine.engine.calls import open_calls
from hookengine.engine.facade import HookEngine, Relative
from hookengine.engine.parts import Parts
from hookengine.engine.state import (
    approvals,
    configuring,
    responses,
    restoring,
    starting,
)
from hookengine.engine.sync_async import adrive, aside, drive

T = TypeVar("T")


class Host(Parts):
    """What an adapter needs beyond the engine's own methods. It holds no state but `engine`."""

    def __init__(self, engine: HookEngine) -> None:
        self.engine = engine
        self._use_those_of(engine)

    # Tools.

    def set_tools(self, tools: ToolsLike) -> None:
        """Replace the tools in mid-run. The intent, the budget and the plugins' tools stay."""
        self._only_on_parent("set_tools")
        configuring.set_tools(self._session, tools)

    def names_to_send(self, *, stable: bool = False) -> frozenset[str]:
        """The tools for the next model request. With `stable`, all that may ever be shown.

        `stable` raises `ConfigError` for a hosted DESTRUCTIVE tool, which nothing could then stop.
        """
        if not stable:
            return shown.shown(self._session).names
        entries = [each for each in self.engine.tools.entries.values() if not each.manual]
        for entry in entries if self.engine.policy.enforce else ():
            entry.check_stable_delivery()
        return frozenset(entry.name for entry in entries)

    def protect(self, paths: Iterable[str]) -> None:
        """Keep the model off the host's own files and folders, whatever the intent."""
        self._session.disk.guard(listed(paths))

    # Approvals, for a host that pauses.

    def question(self, call: ToolCall) -> ApprovalRequest | None:
        """What the user must approve before `authorize` passes this call. It is now pending.

        None if the call needs no approval, has its answer, will be refused anyway, or if the
        engine has an approver to ask.
        """
        return self._runner.gate.question(call)

    def answer(
        self, request_id: str, approved: bool, *, reason: str | None = None, by: str | None = None
    ) -> None:
        """Like `resolve_approval`, but a request that has its answer already is passed over."""
        approvals.resolve(
            self._session, request_id, "approved" if approved is True else "rejected", reason, by
        )

    def leave_to_host(self, request_id: str) -> None:
        """Let the call pass, because the host's own prompt decides, and only after `authorize`."""
        approvals.resolve(self._session, request_id, "left_to_host")

    # Responses and calls.

    def end_response(self) -> None:
        """The model's response is over, so a handshake in it counts from the next call on."""
        responses.end_response(self._session)

    def begin_call(self, call: ToolCall) -> None:
        """Before each call, for a host that sees neither turns nor responses.

        It ends the response and reads the files again. Bad files lock, and do not raise. A
        rejection stands only while the same call is repeated.
        """
        self._only_on_parent("begin_call")
        approvals.forget_rejections(self._session, unless_repeating=call)
        responses.end_response(self._session)
        with suppress(ConfigError):  # Nothing is granted then, and the handshake says why.
            configuring.read_files(self._session, trusting=True)

    def hand_over(self, call: ToolCall) -> dict[str, Any] | None:
        """Give up an authorized call, as JSON data for `take_over`. None if there is no such call.

        A snapshot carries open calls too, but not the state of a whole workspace, as this does.
        """
        return open_calls.hand_over(self._session, self._runner.gate.tickets, call)

    def take_over(self, data: Mapping[str, Any]) -> None:
        """Take on a call that another process authorized, so that `record` can finish it."""
        open_calls.take_over(self._session, data)

    # Other engines.

    def sibling(self, agent: str | None = None) -> HookEngine:
        """A locked engine that selects an intent of its own, on the same budgets and approvals.

        With a name it is another `agent`, which has seen other files and is named in the ledger.
        Restoring its snapshot into a new sibling never hands back what has been spent.
        """
        self._only_on_parent("sibling")
        return Relative(self.engine, lambda engine, other: starting.sibling(engine, other, agent))

    def share_budgets(self, other: HookEngine) -> None:
        """Draw on the other engine's budgets from now on. For an agent that another has started."""
        starting.share_budgets(self._session, self._session_of(other))

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Like the engine's, for an engine that no user can reach to `reload()`.

        Whether the files are trusted is then read from the disk, where `hookengine reload` works.
        """
        restoring.restore(self._session, snapshot, trust_from_disk=True)

    # For a host with its own loop.

    def finish_phase(self) -> Decision | None:
        """The model has answered without a call. Returns why it must go on, if it must.

        This moves to the next phase. In the last one, or without a workflow, it asks the
        `check_completion` guards and runs the `verify_commands` that are owed.
        """
        return drive(self._runner.finish_phase())

    # Async code.

    async def aside(self, function: Callable[..., T], *arguments: Any) -> T:
        """Call a function that uses the engine's sync methods, from async code.

        Async hooks are then awaited on this event loop, and neither a ledger store nor
        `verify_commands` block it.
        """
        session = self._session
        if session.may_wait or session.conversation.unverified:
            return await aside(function, *arguments)
        return function(*arguments)

    async def record(self, call: ToolCall, output: object, *, is_error: bool = False) -> ToolResult:
        """The engine's `record`, for async code. Files are compared off the event loop."""
        return await adrive(self._runner.record(call, output, is_error=is_error))

    @property
    def transforms_results(self) -> bool:
        """Whether a plugin may replace a tool's output."""
        return self._session.hooks.has("transform_result")
