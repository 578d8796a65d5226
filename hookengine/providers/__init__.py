"""These models serve `Task` through each provider's official SDK, imported when first needed."""

from hookengine.providers.anthropic import Anthropic
from hookengine.providers.gemini import Gemini
from hookengine.providers.model import Message, Model, ModelRequest, ModelResponse, Usage
from hookengine.providers.openai import OpenAIChat, OpenAIResponses

__all__ = [
    "Anthropic",
    "Gemini",
    "Message",
    "Model",
    "ModelRequest",
    "ModelResponse",
    "OpenAIChat",
    "OpenAIResponses",
    "Usage",
]
