"""What the scripts of the world put between words, and around them."""

from __future__ import annotations

import unicodedata

# For a character class: the letters of Thai, Lao, Burmese, Khmer, Japanese, Chinese and Korean.
# These stand next to a foreign word with no blank.
UNSPACED = (
    "\u0e01-\u0e3a\u0e40-\u0eff\u1000-\u109f\u1780-\u17d3\u3005-\u3007\u3041-\u30fa\u30fc-\u30ff"
    "\u3400-\u9fff\uac00-\ud7a3\uf900-\ufaff\uff66-\uff9f\U00020000-\U0003ffff"
)


def is_foreign_mark(character: str) -> bool:
    """Punctuation beyond ASCII, which is part of no address, link or number."""
    return not character.isascii() and unicodedata.category(character).startswith("P")
