"""`hookengine tools` shows when each tool is hidden, and why."""

from __future__ import annotations

import click

from hookengine.cli import options
from hookengine.cli.screen import Screen, print_json
from hookengine.core.calls import Code
from hookengine.core.states import ExecutionState
from hookengine.core.tools.entries import Entry
from hookengine.engine.host import InnerHost

_LEGEND = {
    "handshake_required": ("locked", "needs an intent"),
    "manual_only": ("manual", "only the user can run it"),
    "intent_tools": ("intent", "the intent does not list it"),
    "mode": ("mode", "not in the mode"),
    "phase": ("phase", "not in the phase"),
    "plugin": ("plugin", "hidden by a plugin"),
}


@click.command()
@options.mode
@options.workflow
@click.option("--intent", metavar="ID", help="Show ACTION under this intent.")
@options.as_json
def tools(mode: str, workflow: str | None, intent: str | None, as_json: bool) -> None:
    """Show when each tool is hidden, and why."""
    engine = options.preview_engine(mode=mode, workflow=workflow)
    host, entries = InnerHost(engine), engine.tools.entries
    active = None if intent is None else engine.select_active_intent(intent).intent
    phases = host.workflow or (None,)
    hidden = {
        (state, phase and phase.name): host.why_hidden(state, phase, active)
        for state in ExecutionState
        for phase in phases
    }
    if as_json:
        print_json(
            [
                {
                    "name": name,
                    "classification": "SAFE" if entry.safe else "DESTRUCTIVE",
                    "group": entry.group,
                    "manual": entry.manual,
                    "views": [
                        {
                            "state": state,
                            "phase": phase,
                            "shown": name not in why,
                            "reason": why.get(name),
                        }
                        for (state, phase), why in hidden.items()
                    ],
                }
                for name, entry in entries.items()
            ]
        )
        return
    screen = Screen()

    def show(title: str, columns: dict[str, dict[str, Code]]) -> None:
        rows = (
            [(name, "bold"), _kind(entry), *(_cell(why.get(name)) for why in columns.values())]
            for name, entry in entries.items()
        )
        screen.table(["tool", "kind", *columns], rows, title)
        screen.say()

    if workflow is None:
        show(f"Mode {mode}", {state: why for (state, _), why in hidden.items()})
    for title, state in (
        (("REQUEST and REASONING", "REQUEST"), ("ACTION", "ACTION")) if workflow else ()
    ):
        show(title, {str(phase): why for (each, phase), why in hidden.items() if each == state})
    for code in dict.fromkeys(code for why in hidden.values() for code in why.values()):
        screen.row((_LEGEND[code][0], "yellow"), (_LEGEND[code][1], "dim"), indent=0)


def _kind(entry: Entry) -> tuple[str, str]:
    return ("SAFE" if entry.safe else "by call" if entry.can_be_safe else "DESTRUCTIVE"), "dim"


def _cell(code: str | None) -> tuple[str, str]:
    return ("shown", "green") if code is None else (_LEGEND[code][0], "yellow")
