"""`HookEngine`, the public face of one conversation."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Self

from hookengine.core import prompts
from hookengine.core.calls import Decision, ToolCall, ToolResult
from hookengine.core.catalog import Catalog, ToolsLike
from hookengine.core.errors import ConfigError, HookEngineError
from hookengine.core.intents import Intent, index_intents
from hookengine.core.phases import Phase, read_workflow
from hookengine.core.policy import Policy, find_mode, find_workflow
from hookengine.core.prompts import IntentContext
from hookengine.core.settings import as_globs, as_names, section
from hookengine.core.states import ExecutionState
from hookengine.core.text import listed
from hookengine.engine import phasing
from hookengine.engine.approvals import ApprovalRequest, Approver
from hookengine.engine.baselines import Baselines
from hookengine.engine.conversation import Conversation, Delegation
from hookengine.engine.gate import Gate, begin_reasoning, note_approval
from hookengine.engine.hooks import Plugin
from hookengine.engine.manual import run_manual
from hookengine.engine.offer import Round, offer, shown
from hookengine.engine.runner import Execute, Runner
from hookengine.engine.selection import selectable
from hookengine.engine.session import Session
from hookengine.engine.setup import Sources, first_setup, with_plugin
from hookengine.engine.snapshot import restore_snapshot, take_snapshot
from hookengine.engine.turns import Turns
from hookengine.workspace.disk import Workspace
from hookengine.workspace.layout import FOLDER

Intents = Iterable[Intent | Mapping[str, Any]]


class HookEngine:
    """The gate for one conversation. It is safe across threads and tasks.

    Made directly, it writes no file of its own; see `from_workspace` for one that does.
    """

    # Set on the instance by `from_workspace`, before `__init__` runs.
    _files: Sources | None = None
    # Observers of a parent's transitions are handed the parent, so a child keeps it alive.
    _parent: HookEngine | None = None
    _last_allowed: frozenset[str] = frozenset()

    def __init__(
        self,
        *,
        intents: Intents = (),
        tools: ToolsLike | None = None,
        policy: Policy | None = None,
        mode: str = "code",
        workflow: str | Sequence[Phase | Mapping[str, Any]] | None = None,
        workspace: str | os.PathLike[str] = ".",
        plugins: Iterable[object] = (),
        approver: Approver | None = None,
        headless: bool = False,
        allow_manual: Iterable[str] = (),
        conversation_id: str | None = None,
        context: Any = None,
    ) -> None:
        disk, sources = Workspace(workspace), self._files or Sources()
        allowed = frozenset(as_names(listed(allow_manual)))
        policy = None if policy is None else section(Policy)(policy)
        setup = first_setup(tools, policy, index_intents(intents), plugins, allowed, disk, sources)
        conversation = Conversation(str(conversation_id or os.urandom(16).hex()), mode)
        if isinstance(workflow, str):
            conversation.workflow = find_workflow(setup.catalog.policy, workflow)
            conversation.workflow_name = workflow
        elif workflow:
            conversation.workflow = read_workflow(list(workflow))
        conversation.phase = next(iter(conversation.workflow), None)
        session = Session(self, conversation, setup, disk, keeps_files=self._files is not None)
        self._assemble(session, approver, context, Turns(session, sources, headless=headless))
        self._turns.check(setup, conversation.workflow)
        if allowed:
            session.note({"event": "opt_in", "tools": sorted(allowed)})

    @classmethod
    def from_workspace(cls, path: str | os.PathLike[str] = ".", **same: Any) -> Self:
        """Load `.orchestration/` in `path`, and keep a ledger there.

        Takes the constructor's keywords. `intents=` and `policy=` stand in for their files.
        """
        sources = Sources(policy=same.get("policy") is None, intents="intents" not in same)
        if sources.intents and not os.path.isdir(os.path.join(path, FOLDER)):
            remedy = "Run `hookengine init` there."
            raise ConfigError(f"there is no {FOLDER}/ in {os.path.abspath(path)}", remedy=remedy)
        engine = cls.__new__(cls)
        engine._files = sources
        cls.__init__(engine, workspace=path, **same)
        return engine

    def _assemble(
        self, session: Session, approver: Approver | None, context: Any, turns: Turns
    ) -> None:
        self._session = session
        self._gate = Gate(session, approver)
        self._runner = Runner(session, self._gate, context)
        self._turns = turns

    def __repr__(self) -> str:
        conversation = self._session.conversation
        return f"<HookEngine {conversation.state} intent={conversation.stance.intent_id!r}>"

    # Where things stand.

    @property
    def current_state(self) -> ExecutionState:
        self._session.settled()
        return self._session.conversation.state

    @property
    def is_handshake_active(self) -> bool:
        """True outside ACTION."""
        return not self._session.settled().unlocked

    @property
    def active_intent(self) -> Intent | None:
        return self._session.settled().intent

    @property
    def current_phase(self) -> Phase | None:
        return self._session.phase

    @property
    def mode(self) -> str:
        return self._session.conversation.mode

    @property
    def tools(self) -> Catalog:
        """Pass it as another engine's `tools=` to share the compiled catalog."""
        return self._session.setup.catalog

    @property
    def policy(self) -> Policy:
        return self.tools.policy

    @property
    def conversation_id(self) -> str:
        return self._session.conversation.id

    @property
    def context(self) -> Any:
        return self._runner.context

    # What the model is shown.

    def allowed_tools(self) -> frozenset[str]:
        """The names that the model may call now."""
        return shown(self._session).names

    def llm_tools(self) -> list[dict[str, Any]]:
        """`build_native_tools` for the present moment, after plugins."""
        return offer(self._session).definitions()

    def get_manual_only_tools(self) -> set[str]:
        return set(self.tools.manual)

    def instructions(self) -> str:
        """Text for the system prompt. It never changes, so it does not break a prompt cache."""
        return prompts.INSTRUCTIONS

    def status(self) -> str:
        """The selectable intents, the active intent and the phase: text to append."""
        session = self._session
        grant = session.settled()
        choices = [] if grant.unlocked else selectable(session)
        return prompts.status(grant, choices, session.root.conversation.workflow, session.phase)

    # The state machine.

    def begin_request(
        self,
        prompt: str = "",
        *,
        intent_ids: Iterable[str] | None = None,
        keep_intent: bool = False,
    ) -> None:
        """Start a user's turn, at the first phase, and read the files again.

        `intent_ids` limits what may be selected. `keep_intent` keeps the intent and the phase,
        if the intent would still be granted. The prompt is not stored. A bad file raises
        `ConfigError`, after locking.
        """
        self._runner.abandon_unfinished()
        self._turns.begin_request(intent_ids, keep_intent=keep_intent)

    def begin_reasoning(self) -> None:
        """REQUEST to REASONING. Does nothing in another state."""
        begin_reasoning(self._session)

    def select_active_intent(self, intent_id: str) -> IntentContext:
        """The handshake. Raises `HandshakeError`, and an active intent then stays active."""
        return self._gate.select(intent_id)

    def revoke(self) -> None:
        """Leave ACTION and drop all open approvals. Always succeeds."""
        session = self._session
        with session.changing() as conversation:
            session.lock()
            session.round += 1
            if session.parent is None:
                conversation.approvals.pending.clear()
                conversation.approvals.granted.clear()

    def complete(self) -> None:
        """Drop the intent and go back to REQUEST. Always succeeds."""
        with self._session.changing():
            self._session.move("complete")
            self._session.round += 1

    # Calls.

    def check(self, call: ToolCall) -> Decision:
        """A dry run: changes nothing, asks nobody, fires no observer."""
        return self._gate.check(call)

    def run(self, calls: Iterable[ToolCall], *, execute: Execute | None = None) -> list[ToolResult]:
        """Authorize, execute and record one model response, and give a result for each call.

        `execute(call)` is the host's own dispatcher, used in place of handlers.
        """
        results: list[ToolResult] = []
        self._runner.run(calls, execute, results)
        return results

    async def arun(
        self, calls: Iterable[ToolCall], *, execute: Execute | None = None
    ) -> list[ToolResult]:
        """Like `run`. Handlers that are not async run in a thread."""
        results: list[ToolResult] = []
        await self._runner.arun(calls, execute, results)
        return results

    def begin_round(self) -> Round:
        """Mark a model request. A handshake in the last response counts from here."""
        self._session.open_response(anew=True)
        before, self._last_allowed = self._last_allowed, offer(self._session).names
        return Round(self._last_allowed, self._last_allowed - before, before - self._last_allowed)

    def authorize(self, call: ToolCall) -> Decision:
        """Decide, ask, journal and charge. If `reply` is set, the engine has run the call."""
        return self._runner.authorize(call)

    async def aauthorize(self, call: ToolCall) -> Decision:
        return await self._runner.aauthorize(call)

    def record(self, call: ToolCall, output: object, *, is_error: bool = False) -> ToolResult:
        """Report what came of an authorized call. Send the result's `content` to the model."""
        return self._runner.record(call, output, is_error=is_error)

    def run_manual(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> ToolResult:
        """The user's own call of any tool. Never pass it text that a model wrote."""
        return run_manual(self._session, ToolCall(name, arguments), self._runner.call_context())

    @property
    def pending_approvals(self) -> list[ApprovalRequest]:
        return list(self._session.conversation.approvals.pending.values())

    def resolve_approval(self, request_id: str, approved: bool) -> None:
        """Answer a pending request. Once approved, the same call passes once."""
        if not isinstance(approved, bool):
            raise HookEngineError(f"approved must be True or False, not {approved!r}.")
        with self._session.changing() as conversation:
            request = conversation.approvals.resolve(request_id, approved)
            note_approval(self._session, request, "approved" if approved else "rejected")

    # For the host alone.

    def next_phase(self) -> Phase:
        """Raises `HookEngineError` if `requires` or a guard refuses, or there is no next phase."""
        return phasing.next_phase(self._session)

    def set_phase(self, name: str) -> Phase:
        """Go back to a phase, or on to one if no `requires` is skipped."""
        return phasing.set_phase(self._session, name)

    def set_mode(self, name: str) -> None:
        find_mode(self.policy, name)
        with self._session.changing() as conversation:
            conversation.mode = name
            self._session.regrant()
            self._session.note({"event": "mode", "mode": name})

    def set_intents(self, intents: Intents) -> None:
        """Replace the intents. From here on the intents file is not read."""
        self._only_on_parent("set_intents")
        by_id = index_intents(intents)
        with self._session.changing():
            self._turns.adopt(self._session.setup._replace(intents=by_id))
            self._turns.sources = self._turns.sources._replace(intents=False)

    def register(self, plugin: object) -> None:
        session = self._session
        if any(each.source is plugin for each in session.hooks.plugins):
            return
        checked = Plugin(plugin)
        if session.parent is None:
            self._turns.change(lambda setup: with_plugin(setup, checked))
            return
        if checked.toolsets:
            self._only_on_parent("A plugin with tools")
        with session.changing():
            session.own_plugins += (checked,)
            session.regrant()

    def reload(self) -> None:
        """Read the files again, and trust them even if a model's command has changed them."""
        self._only_on_parent("reload")
        self._turns.reload()
        self._session.note({"event": "reload"})

    def delegate(
        self, *, owned_scope: Iterable[str] | None = None, tools: Iterable[str] | None = None
    ) -> HookEngine:
        """In ACTION: an engine for a sub-agent, which can only narrow this one's grant.

        `tools` lists DESTRUCTIVE tools, as in an intent. The child draws on the same budget,
        and locks for good when this engine leaves ACTION.
        """
        parent = self._session
        scope = None if owned_scope is None else as_globs(listed(owned_scope))
        names = None if tools is None else as_names(listed(tools))
        with parent.changing() as shared:
            intent = parent.settled().intent
            if intent is None:
                raise HookEngineError("delegate() needs an active intent. Select one first.")
            conversation = shared.sharing_accounts()
            conversation.state, conversation.intent = shared.state, intent
            conversation.baselines = Baselines(parent=shared.baselines)
            conversation.delegations = (*shared.delegations, Delegation(intent.id, scope, names))
            child = self._relative(conversation, Sources(), parent=parent)
            child._session.activation, child._parent = object(), self
        return child

    def snapshot(self) -> dict[str, Any]:
        """The conversation as JSON data. `revision` grows whenever the rest has changed."""
        return take_snapshot(self._session)

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        """Go on from a snapshot, which is trusted input.

        It comes back in REASONING if its intent would no longer be granted as it was. A
        damaged or newer snapshot raises `ConfigError` and leaves the engine locked.
        """
        restore_snapshot(self._session, snapshot, self._turns.check)

    def _sibling(self) -> HookEngine:
        """A locked engine that selects an intent of its own, but draws on the same budgets."""
        conversation = self._session.conversation.sharing_accounts()
        return self._relative(conversation, self._turns.sources, sibling=self._session)

    def _relative(self, conversation: Conversation, sources: Sources, **kin: Session) -> HookEngine:
        own, engine = self._session, HookEngine.__new__(HookEngine)
        session = Session(
            engine, conversation, own.setup, own.disk, keeps_files=own.keeps_files, **kin
        )
        turns = Turns(session, sources, headless=False)
        engine._assemble(session, self._gate.approver, self.context, turns)
        return engine

    def _only_on_parent(self, what: str) -> None:
        if self._session.parent is not None:
            raise HookEngineError(f"{what} could widen a sub-agent's grant. Use its parent.")
