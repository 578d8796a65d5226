"""Take secrets out of every result, before the model reads it."""

import re

from hookengine import hookimpl

KEYS = re.compile(r"\b(?:sk-|ghp_|github_pat_|AKIA)[\w-]{16,}")


class Redacting:
    """It finds these very values, and what looks like a key. An encoded secret gets through."""

    def __init__(self, *values):
        self.values = sorted(filter(None, values), key=len, reverse=True)

    # Last, so that it also sees what other plugins have added.
    @hookimpl(trylast=True)
    def transform_result(self, result):
        text = result.content
        for value in self.values:
            text = text.replace(value, "[redacted]")
        return KEYS.sub("[redacted]", text)
