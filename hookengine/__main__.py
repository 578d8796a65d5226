"""The `hookengine` command."""

import io
import sys


def main() -> None:
    # A hook runs before every tool call, so it goes past the command line's libraries.
    if sys.argv[1:] == ["hook", "claude-code"]:
        from hookengine.integrations.claude_code.hook import main as hook

        sys.exit(hook())
    from hookengine.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end in a traceback.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="hookengine")


if __name__ == "__main__":
    main()
