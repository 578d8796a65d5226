"""The JSON Schemas of the three files, with which editors complete and check them."""

from __future__ import annotations

from importlib.resources import files

from hookengine.workspace.layout import FOLDER

NAMES = ("intents", "policy", "tests")


def schema_text(name: str) -> str:
    return (files("hookengine") / "schemas" / f"{name}.json").read_text("utf-8")


def schema_copies() -> dict[str, str]:
    """By their paths in a workspace. A copy needs no network, and no path of one machine."""
    return {f"{FOLDER}/schemas/{name}.json": schema_text(name) for name in NAMES}


def schema_line(name: str) -> str:
    """The comment that points an editor to the copy."""
    return f"# yaml-language-server: $schema=./schemas/{name}.json\n"
