"""This module decides what to send the model next in a turn, and what its responses lead to.

Nothing here waits for a model or a tool, so each way of running a task shares it.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from hookengine.core.calls import VERIFYING, Decision, ToolCall, ToolResult, signature
from hookengine.core.config.phases import Phase
from hookengine.core.config.traits import COMPLETION, HANDSHAKE, QUESTION
from hookengine.core.states import ExecutionState
from hookengine.core.text import encodable, listing
from hookengine.core.tools.patterns import matching
from hookengine.engine.host import InnerHost
from hookengine.providers.model import Message, ModelRequest, ModelResponse, Usage
from hookengine.task import events
from hookengine.task.events import Event, Status, TaskResult

_MOST_FAILURES = 3
_MOST_IDLE_ANSWERS = 2


@dataclass
class Memory:
    """A task keeps this from one turn to the next."""

    messages: list[Message] = field(default_factory=list)
    # This counts the model requests made so far in the present phase.
    round: int = 0
    # This is the engine's status as the model has last seen it.
    seen_status: str = ""
    # The last turn stopped for the user or on an error, so the next keeps its intent.
    interrupted: bool = False
    # These calls did not run because their approval is pending.
    waiting: list[ToolCall] = field(default_factory=list)


class Turn:
    """A turn follows the model from one user's message until it has finished or must stop."""

    def __init__(self, host: InnerHost, memory: Memory, instructions: str, max_rounds: int) -> None:
        self._host, self._engine, self._memory = host, host.engine, memory
        self._instructions, self._max_rounds = instructions, max_rounds
        self._output, self._usage = "", Usage()
        self._results: list[ToolResult] = []
        self._rounds = self._failed_verifications = 0
        # This counts the answers in a row that had no call and could not end the phase.
        self._idle_answers = 0
        # The model wants to finish its phase or its task.
        self._is_leaving = False
        self._ending: tuple[Status, str] | None = None
        self._announced_phase: Phase | None = None
        self._announced_requests = {each.id for each in self._engine.pending_approvals}
        memory.interrupted = True

    def add_user_message(self, text: str = "") -> None:
        """Add a user message, with the engine's status if the model has not seen that one."""
        memory, status = self._memory, self._engine.status()
        parts = [text, status if status != memory.seen_status else ""]
        memory.seen_status = status
        if any(parts):
            memory.messages.append(Message("user", encodable("\n\n".join(filter(None, parts)))))

    def answered_calls(self) -> ModelResponse | None:
        """Return the waiting calls that have their answer, as if the model had sent them again."""
        memory, check = self._memory, self._engine.check
        ready = [each for each in memory.waiting if check(each).code != "approval_required"]
        if memory.waiting and not ready:
            self._end("needs_user", "An approval is pending.")
        if not ready:
            return None
        self._engine.begin_round()
        return ModelResponse(calls=[ToolCall(each.name, each.arguments) for each in ready])

    def next_step(self) -> ModelRequest | TaskResult:
        if self._is_leaving and self._ending is None:
            self._leave_phase()
        engine, memory, phase, self._is_leaving = self._engine, self._memory, self._phase, False
        if self._ending is None and phase is not None and self._host.unmet():
            usable = set(matching(phase.tools or ["*"], engine.tools.host_names)) - {HANDSHAKE}
            if set(self._host.within_reach(usable)) <= {COMPLETION, QUESTION}:
                self._stop_if_stuck()
        if self._rounds >= self._max_rounds:
            self._end("max_rounds", f"The task reached its limit of {self._max_rounds} rounds.")
        if phase and phase.max_rounds and memory.round >= phase.max_rounds:
            self._end("max_rounds", f"Phase {phase.name!r} reached its {phase.max_rounds} rounds.")
        if self._ending is not None:
            status, reason = self._ending
            memory.interrupted = status in ("needs_user", "incomplete")
            return TaskResult(self._output, status, self._results, reason, self._usage)
        self._rounds += 1
        memory.round += 1
        self.add_user_message()
        engine.begin_round()
        tools = self._host.definitions()
        return ModelRequest(self._instructions, tuple(memory.messages), tools, engine)

    def new_events(self) -> Iterator[Event]:
        """Yield events for the phase and the approvals that have not been reported yet."""
        if (phase := self._phase) is not None and phase != self._announced_phase:
            self._announced_phase = phase
            yield events.PhaseEvent(phase)
        for request in self._engine.pending_approvals:
            if request.id not in self._announced_requests:
                self._announced_requests.add(request.id)
                yield events.ApprovalEvent(request)

    def add_response(self, response: ModelResponse) -> tuple[ToolCall, ...]:
        """Add a response to the history, and return the calls that are to run."""
        self._output, self._usage = response.text or self._output, self._usage + response.usage
        if response.incomplete:
            # Only its text can be replayed: the rest may be half a call, or half a thought.
            if response.text:
                self._memory.messages.append(Message("assistant", response.text))
            self._end("incomplete", f"The model's response was not complete: {response.incomplete}")
            return ()
        calls = tuple(response.calls)
        self._memory.messages.append(
            Message("assistant", response.text, calls, (), response.native)
        )
        self._is_leaving = not calls and not response.paused
        if calls:
            self._idle_answers = 0
        return calls

    def add_results(self, calls: Sequence[ToolCall], results: Sequence[ToolResult]) -> None:
        """Add the results to the history.

        Call it even after an interruption, to keep that valid.
        """
        memory = self._memory
        self._results += results
        if len(results) < len(calls):
            memory.messages.pop()
        elif calls:
            memory.messages.append(Message("tool", calls=tuple(calls), results=tuple(results)))
        for call, result in zip(calls, results, strict=False):
            memory.waiting = [each for each in memory.waiting if signature(each) != signature(call)]
            if result.decision.code == "approval_required":
                memory.waiting.append(call)
            self._follow_decision(call, result.decision)

    @property
    def _phase(self) -> Phase | None:
        """Return the current phase.

        A sub-agent's task has none, since it must not move its parent's workflow.
        """
        return self._engine.current_phase if self._host.workflow else None

    def _end(self, status: Status, reason: str = "") -> None:
        self._ending = self._ending or (status, reason)

    def _follow_decision(self, call: ToolCall, decision: Decision) -> None:
        entry = self._engine.tools.entries.get(call.name)
        if call.name == COMPLETION and decision.reply is not None:
            self._output, self._is_leaving = str(call.arguments.get("result") or self._output), True
        elif call.name == COMPLETION and decision.code == "unfinished":
            self._note_failed_verification(decision)
        elif call.name == COMPLETION and decision.rule == "requires":
            self._stop_if_stuck()
        elif decision.reply is not None and self._engine.active_intent is not None:
            self._memory.seen_status = (
                self._engine.status()
            )  # The handshake's reply has said it all.
        elif decision and entry is not None and entry.asks_the_user:
            self._output = str(call.arguments["question"])
            self._end("needs_user", "The model has a question.")

    def _leave_phase(self) -> None:
        memory, engine = self._memory, self._engine
        was_a_call = memory.messages[-1].role == "tool"
        if memory.waiting and engine.pending_approvals:
            return self._end("needs_user", "An approval is pending.")
        if was_a_call and engine.current_state is ExecutionState.REQUEST:
            return self._end("completed")  # `attempt_completion` has made the checks below.
        is_last = self._phase is None or self._phase == self._host.workflow[-1]
        unfinished = self._host.finish_phase()
        if unfinished is None:
            if is_last:
                return self._end("completed")
            memory.round = self._idle_answers = 0
            return None
        if unfinished.code == "unfinished":
            self._note_failed_verification(unfinished)
        elif not self._stop_if_stuck():
            if not was_a_call:
                self._idle_answers += 1
            if self._idle_answers >= _MOST_IDLE_ANSWERS:
                self._end("needs_user", f"The model has stopped working. {unfinished.message}")
        return self.add_user_message(unfinished.message) if self._ending is None else None

    def _note_failed_verification(self, refusal: Decision) -> None:
        self._failed_verifications += 1
        if refusal.rule != VERIFYING:
            self._end(
                "needs_user", "The work cannot be verified: this mode or phase bars commands."
            )
        elif self._failed_verifications >= _MOST_FAILURES:
            self._end("needs_user", f"Verification has failed three times. {refusal.message}")

    def _stop_if_stuck(self) -> bool:
        unmet = self._host.unmet()
        stuck = bool(unmet) and not self._host.within_reach(unmet)
        if stuck:
            name = self._phase and self._phase.name
            self._end(
                "needs_user",
                f"Phase {name!r} requires {listing(unmet)}, which the model cannot call.",
            )
        return stuck
