"""The state machine has three states, and only a handshake unlocks it.

Invariants:
- The only edge into ACTION is the handshake, and it starts at REASONING.
- Every state has an edge to REQUEST and ACTION has one to REASONING, none with a condition.
  So locking cannot fail.

There is one `Machine` for the whole process, and conversations are never registered with it:
`add_model` would keep each alive, and grows slower with their number.
"""

from __future__ import annotations

from types import SimpleNamespace

from transitions import Machine

from hookengine.core.states import ExecutionState

REQUEST, REASONING, ACTION = ExecutionState

MACHINE = Machine(
    model=None,
    states=[state.value for state in ExecutionState],
    initial=REQUEST.value,
    auto_transitions=False,
    transitions=[
        ["begin_reasoning", REQUEST.value, REASONING.value],
        ["select_active_intent", REASONING.value, ACTION.value],
        ["revoke", ACTION.value, REASONING.value],
        ["budget", ACTION.value, REASONING.value],
        ["switch_intent", ACTION.value, REASONING.value],
        ["begin_request", "*", REQUEST.value],
        ["complete", "*", REQUEST.value],
    ],
)


def fire(trigger: str, state: ExecutionState) -> ExecutionState:
    """Return the state that `trigger` leads to. Raise if there is no such edge."""
    model = SimpleNamespace(state=state.value)
    MACHINE.events[trigger].trigger(model)
    return ExecutionState(model.state)
