"""The prompt loop."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, Literal

from hookengine.core.calls import VERIFYING, Decision, ToolCall, ToolResult
from hookengine.core.config.phases import Phase
from hookengine.core.config.traits import COMPLETION, HANDSHAKE, QUESTION
from hookengine.core.errors import ConfigError
from hookengine.core.states import ExecutionState
from hookengine.core.text import encodable, listing
from hookengine.core.tools.patterns import matching
from hookengine.engine.facade import HookEngine
from hookengine.engine.sync_async import awaited, off_the_loop
from hookengine.hosting import Host
from hookengine.providers.model import Message, Model, ModelRequest, ModelResponse

Status = Literal["completed", "max_rounds", "needs_user"]

_MOST_FAILURES = 3
_MOST_IDLE_ANSWERS = 2


@dataclass(frozen=True)
class TaskResult:
    """`reason` tells the user why a task that is not completed stopped."""

    output: str
    status: Status
    results: list[ToolResult]
    reason: str = ""


@dataclass
class _Turn:
    output: str = ""
    results: list[ToolResult] = field(default_factory=list)
    rounds: int = 0
    # The model wants to finish its phase or its task.
    is_leaving: bool = False
    # Answers in a row that had no call and could not end the phase.
    idle_answers: int = 0
    failed_verifications: int = 0
    ended: TaskResult | None = None

    def end(self, status: Status, reason: str = "") -> None:
        self.ended = TaskResult(self.output, status, self.results, reason)


class Task:
    """Lets a model work through an engine. Each `run` is one user turn of one conversation.

    `max_rounds` bounds the model requests of a turn. `instructions` join the system prompt.
    `execute` is the host's own dispatcher, as in `HookEngine.run`. An error from the model
    is raised, and leaves `messages` valid, so the next `run` goes on from there.
    """

    def __init__(
        self,
        engine: HookEngine,
        model: Model,
        *,
        max_rounds: int = 50,
        instructions: str = "",
        execute: Callable[[ToolCall], Any] | None = None,
    ) -> None:
        if max_rounds < 1:
            raise ConfigError("max_rounds must be at least 1")
        self.engine = engine
        self.model = model
        self.max_rounds = max_rounds
        self.messages: list[Message] = []
        # The model requests made so far in the present phase.
        self.round = 0
        self._instructions = f"{instructions}\n\n{engine.instructions()}".lstrip()
        self._execute = execute
        self._host = Host(engine)
        self._told = ""
        self._interrupted = False

    def run(
        self,
        prompt: str,
        *,
        keep_intent: bool | None = None,
        intent_ids: Iterable[str] | None = None,
    ) -> TaskResult:
        """`keep_intent` and `intent_ids` go to `begin_request`.

        By default the turn starts locked, unless the host has just set it up itself (with a
        handshake or `begin_request`), or the last one stopped for the user or on an error.
        """
        turn = self._begin(prompt, keep_intent, intent_ids)
        while isinstance(request := self._next_step(turn), ModelRequest):
            with self._awaiting_model():
                response = awaited(self.model.respond(request))
            with self._answering(turn, response) as keep:
                self.engine.run(response.calls, execute=self._execute, on_result=keep)
        return self._finish(request)

    async def arun(
        self,
        prompt: str,
        *,
        keep_intent: bool | None = None,
        intent_ids: Iterable[str] | None = None,
    ) -> TaskResult:
        """Like `run`, for async code."""
        aside = self._host.aside
        turn = await aside(self._begin, prompt, keep_intent, intent_ids)
        respond = getattr(self.model, "arespond", None) or self.model.respond
        while isinstance(request := await aside(self._next_step, turn), ModelRequest):
            with self._awaiting_model():
                response = await off_the_loop(respond, request)
            with self._answering(turn, response) as keep:
                await self.engine.arun(response.calls, execute=self._execute, on_result=keep)
        return self._finish(request)

    def _begin(
        self, prompt: str, keep_intent: bool | None, intent_ids: Iterable[str] | None
    ) -> _Turn:
        goes_on = self._host.is_prepared or self._interrupted
        if intent_ids is None and (goes_on or keep_intent):
            intent_ids = self._host.intent_ids
        keep_intent = goes_on if keep_intent is None else keep_intent
        self.engine.begin_request(prompt, intent_ids=intent_ids, keep_intent=keep_intent)
        self._interrupted, self.round, self._told = True, 0, ""
        self._say(prompt)
        return _Turn()

    def _finish(self, result: TaskResult) -> TaskResult:
        self._interrupted = result.status == "needs_user"
        return result

    @property
    def _phase(self) -> Phase | None:
        """A sub-agent's task does not move its parent's workflow."""
        return self.engine.current_phase if self._host.workflow else None

    def _say(self, text: str = "") -> None:
        """Add a user message, with the engine's status if the model has not seen that one."""
        status = self.engine.status()
        parts = [text, status if status != self._told else ""]
        self._told = status
        if any(parts):
            self.messages.append(Message("user", encodable("\n\n".join(filter(None, parts)))))

    def _next_step(self, turn: _Turn) -> ModelRequest | TaskResult:
        if turn.is_leaving and turn.ended is None:
            self._leave_phase(turn)
        engine, phase, turn.is_leaving = self.engine, self._phase, False
        if turn.ended is None and phase is not None and self._host.unmet():
            usable = [
                name
                for name in matching(phase.tools or ["*"], engine.tools.host_names)
                if name != HANDSHAKE
            ]
            if set(self._host.within_reach(usable)) <= {COMPLETION, QUESTION}:
                self._stop_if_stuck(turn)
        if turn.ended is None and turn.rounds >= self.max_rounds:
            turn.end("max_rounds", f"The task reached its limit of {self.max_rounds} rounds.")
        if turn.ended is None and phase and phase.max_rounds and self.round >= phase.max_rounds:
            turn.end("max_rounds", f"Phase {phase.name!r} reached its {phase.max_rounds} rounds.")
        if turn.ended is not None:
            return turn.ended
        turn.rounds += 1
        self.round += 1
        self._say()
        engine.begin_round()
        tools = self._host.definitions()
        return ModelRequest(self._instructions, tuple(self.messages), tools, engine)

    @contextmanager
    def _awaiting_model(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._host.end_response()
            raise

    @contextmanager
    def _answering(
        self, turn: _Turn, response: ModelResponse
    ) -> Iterator[Callable[[ToolResult], None]]:
        calls = tuple(response.calls)
        results: list[ToolResult] = []
        self.messages.append(Message("assistant", response.text, calls, native=response.native))
        turn.output = response.text or turn.output
        try:
            yield results.append
        finally:
            turn.results += results
            if calls:
                self.messages.append(Message("tool", calls=calls, results=tuple(results)))
        turn.is_leaving = not calls and not response.paused
        turn.idle_answers *= not calls
        for call, result in zip(calls, results, strict=True):
            self._take_in(turn, call, result)

    def _take_in(self, turn: _Turn, call: ToolCall, result: ToolResult) -> None:
        decision, entry = result.decision, self.engine.tools.entries.get(call.name)
        if call.name == COMPLETION and decision.reply is not None:
            turn.output, turn.is_leaving = str(call.arguments.get("result") or turn.output), True
        elif call.name == COMPLETION and decision.code == "unfinished":
            self._note_failed_verification(turn, decision)
        elif call.name == COMPLETION and decision.rule == "requires":
            self._stop_if_stuck(turn)
        elif decision.reply is not None and self.engine.active_intent is not None:
            self._told = self.engine.status()  # The handshake's reply has said it all.
        elif decision and entry is not None and entry.asks_the_user:
            turn.output = str(call.arguments["question"])
            turn.end("needs_user", "The model has a question.")

    def _leave_phase(self, turn: _Turn) -> None:
        asked = any(each.decision.code == "approval_required" for each in turn.results)
        if asked and self.engine.pending_approvals:
            return turn.end("needs_user", "An approval is pending.")
        if self.messages[-1].role == "tool" and self.engine.current_state is ExecutionState.REQUEST:
            return turn.end("completed")  # `attempt_completion` has met all that follows.
        is_last = self._phase is None or self._phase == self._host.workflow[-1]
        unfinished = self._host.finish_phase()
        if unfinished is None:
            if is_last:
                return turn.end("completed")
            self.round = turn.idle_answers = 0
            return None
        if unfinished.code == "unfinished":
            self._note_failed_verification(turn, unfinished)
        elif not self._stop_if_stuck(turn):
            turn.idle_answers += self.messages[-1].role == "assistant"
            if turn.idle_answers >= _MOST_IDLE_ANSWERS:
                turn.end("needs_user", f"The model has stopped working. {unfinished.message}")
        return self._say(unfinished.message) if turn.ended is None else None

    def _note_failed_verification(self, turn: _Turn, refusal: Decision) -> None:
        turn.failed_verifications += 1
        if refusal.rule != VERIFYING:
            turn.end("needs_user", "The work cannot be verified: this mode or phase bars commands.")
        elif turn.failed_verifications >= _MOST_FAILURES:
            turn.end("needs_user", f"Verification has failed three times. {refusal.message}")

    def _stop_if_stuck(self, turn: _Turn) -> bool:
        unmet = self._host.unmet()
        stuck = bool(unmet) and not self._host.within_reach(unmet)
        if stuck:
            phase = self._phase and self._phase.name
            turn.end(
                "needs_user",
                f"Phase {phase!r} requires {listing(unmet)}, which the model cannot call.",
            )
        return stuck
