"""This package tests agent flows offline, with a scripted model, a recorder and a `Flow`."""

from typing import TYPE_CHECKING

from hookengine._lazy import lazy_names

if TYPE_CHECKING:
    from hookengine.testing.flow import Flow
    from hookengine.testing.recorder import Recorder
    from hookengine.testing.scripted import ScriptedModel
else:
    __getattr__, __dir__ = lazy_names(
        __name__,
        {
            ".flow": "Flow",
            ".recorder": "Recorder",
            ".scripted": "ScriptedModel",
        },
    )

__all__ = ["Flow", "Recorder", "ScriptedModel"]
