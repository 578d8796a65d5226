"""The `hookengine` command starts here."""

import io
import sys


def main() -> None:
    # A hook runs before every tool call, so it goes past the command line's libraries.
    match sys.argv[1:]:
        case ["hook", "claude-code" | "codex" | "gemini-cli" as agent]:
            from hookengine.integrations.coding_agents.client import main as hook

            sys.exit(hook(agent))
    from hookengine.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end in a traceback.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="hookengine")


if __name__ == "__main__":
    main()
