"""This plugin adds the `make_flow` fixture.

Nothing else of hookengine is imported until a test asks for it.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from hookengine.testing.flow import Flow


@pytest.fixture
def make_flow(tmp_path_factory: pytest.TempPathFactory) -> Callable[..., Flow]:
    """Make a hookengine `Flow` in a temporary workspace: `make_flow(intents=..., files=...)`."""
    from hookengine.testing.flow import Flow

    def make(**keywords: Any) -> Flow:
        return Flow(tmp_path_factory.mktemp("workspace"), **keywords)

    return make
