"""The `hookengine` command."""

import gc
import io
import sys


def main() -> None:
    # A hook runs before every tool call, so it goes past the command line's libraries.
    if sys.argv[1:] == ["hook", "claude-code"]:
        # The process is gone in a moment. Collecting, on the way or at its end, only costs time.
        gc.disable()
        from hookengine.integrations.claude_code.hook import main as hook

        exit_code = hook()
        gc.freeze()
        sys.exit(exit_code)
    from hookengine.cli.app import app

    if isinstance(sys.stdout, io.TextIOWrapper):
        # A name that the terminal's encoding lacks must not end in a traceback.
        sys.stdout.reconfigure(errors="backslashreplace")
    app(prog_name="hookengine")


if __name__ == "__main__":
    main()
