"""The `hookengine` command."""

import sys


def main() -> None:
    # A hook runs before every tool call, so it goes past the command line's libraries.
    if sys.argv[1:] == ["hook", "claude-code"]:
        from hookengine.integrations.claude_code.hook import main as hook

        sys.exit(hook())
    from hookengine.cli.app import app

    app(prog_name="hookengine")


if __name__ == "__main__":
    main()
