"""Input beyond these sizes is refused instead of processed."""

MAX_FILE_BYTES = 8 * 1024 * 1024
MAX_NESTING = 50
MAX_GLOB_EXPANSIONS = 1_000
MAX_PATH_LENGTH = 4_096
MAX_COMMAND_LENGTH = 1024 * 1024
