"""An engine's plugins, and how each kind of hook is called.

pluggy registers and validates them. The implementations are then called one by one, because
pluggy's own loop stops at the first that raises.
"""

from __future__ import annotations

import inspect
import logging
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import pluggy

from hookengine.core.approvals import Ask
from hookengine.core.calls import Decision, ToolCall, ToolResult, refuse
from hookengine.core.errors import ConfigError, HookEngineError
from hookengine.core.text import encodable, sentence
from hookengine.core.tools.catalog import as_toolsets
from hookengine.core.tools.tool import Toolset
from hookengine.engine.plugin_checks import is_async, validated_hooks
from hookengine.engine.sync_async import awaited, within

logger = logging.getLogger("hookengine")


@dataclass
class _GuardCall:
    engine: object
    hook: str
    re_entered: bool = False
    # A task that the guard has started keeps its context after the guard has ended.
    has_ended: bool = False


_running: ContextVar[tuple[_GuardCall, ...]] = ContextVar("hookengine_guards", default=())


class _Implementation(NamedTuple):
    plugin: str
    hook: pluggy.HookImpl

    def call(self, arguments: Mapping[str, Any]) -> Any:
        return self.hook.function(*(arguments[name] for name in self.hook.argnames))


class Plugin:
    """One plugin, checked, with the tools that it brings."""

    def __init__(self, source: object) -> None:
        self.source = source
        self.name: str = getattr(source, "__name__", type(source).__name__)
        self.hooks = validated_hooks(source, self.name)
        try:
            brought: list[Any] = [
                each.function() for each in self.hooks.get("register_toolsets", ())
            ]
        except Exception as error:
            raise ConfigError(f"plugin {self.name}: register_toolsets failed: {error!r}") from error
        self.toolsets: list[Toolset] = as_toolsets([each for each in brought if each is not None])


class Hooks:
    """Immutable: registering a plugin makes a new one. `timeout` is for each async hook."""

    def __init__(self, plugins: Iterable[Plugin] = (), timeout: float = 0) -> None:
        self.plugins = tuple(plugins)
        self.timeout = timeout
        self._by_hook: dict[str, list[_Implementation]] = {}
        for plugin in self.plugins:
            for hook, found in plugin.hooks.items():
                own = (_Implementation(plugin.name, each) for each in found)
                self._by_hook.setdefault(hook, []).extend(own)
        for listed in self._by_hook.values():
            listed.sort(key=lambda each: each.hook.trylast - each.hook.tryfirst)
        self.has_async = any(
            is_async(each.hook) for listed in self._by_hook.values() for each in listed
        )

    def has(self, hook: str) -> bool:
        return hook in self._by_hook

    def notify(self, hook: str, **arguments: Any) -> list[Any]:
        """Call observers or providers. One that raises is logged and passed over."""
        answers = []
        for each in self._by_hook.get(hook, ()):
            try:
                answers.append(each.call(arguments))
            except Exception:
                logger.exception("Plugin %s failed in %s", each.plugin, hook)
        return answers

    def veto(self, hook: str, **arguments: Any) -> Decision | None:
        """The first refusal. Failing that, `approval_required` with the reasons of all who ask."""
        asking: dict[str, str] = {}
        for each in self._by_hook.get(hook, ()):
            try:
                with _guarding(arguments["engine"], hook):
                    answer = self._answer(each, arguments)
            except Exception as error:
                logger.exception("Plugin %s failed in %s, which refuses", each.plugin, hook)
                answer = f"the check failed with {type(error).__name__}. Tell the user."
            if isinstance(answer, Ask) and hook in ("check_intent", "check_tool_call"):
                asking[sentence(str(answer.reason)) or f"{each.plugin} asks."] = each.plugin
            elif answer is not None:
                reason = answer.reason if isinstance(answer, Ask) else answer
                return refuse("plugin", f"plugin:{each.plugin}", f"Refused: {reason}")
        if not asking:
            return None
        return refuse(
            "approval_required", f"plugin:{next(iter(asking.values()))}", " ".join(asking)
        )

    def bars(self, engine: object, intent: object) -> Decision | None:
        """For an intent that is active already. The user was asked when it was selected."""
        veto = self.veto("check_intent", engine=engine, intent=intent)
        return None if veto is None or veto.code == "approval_required" else veto

    def hidden(self, engine: object, names: frozenset[str]) -> dict[str, str]:
        """Each hidden name with the plugin that hides it. One that raises hides all."""
        hidden: dict[str, str] = {}
        if self.has("hide_tools"):
            forbid_re_entry(engine, only_from="hide_tools")
        for each in self._by_hook.get("hide_tools", ()):
            try:
                with _guarding(engine, "hide_tools"):
                    answer = self._answer(each, {"engine": engine, "names": names})
                    chosen = [answer] if isinstance(answer, str) else answer or ()
                    hidden |= dict.fromkeys(chosen, each.plugin)
            except Exception:
                logger.exception("Plugin %s failed in hide_tools, which hides all", each.plugin)
                hidden |= dict.fromkeys(names, each.plugin)
        return hidden

    def transformed(self, engine: object, call: ToolCall, result: ToolResult) -> ToolResult:
        for each in self._by_hook.get("transform_result", ()):
            try:
                text = self._answer(each, {"engine": engine, "call": call, "result": result})
                if not isinstance(text, str | None):
                    raise TypeError(f"transform_result gave a {type(text).__name__}, and no text")
            except Exception:
                logger.exception("Plugin %s failed in transform_result", each.plugin)
                return withheld(result)
            result = result if text is None else replace(result, content=encodable(text))
        return result

    def _answer(self, implementation: _Implementation, arguments: Mapping[str, Any]) -> Any:
        answer = implementation.call(arguments)
        return awaited(within(self.timeout, answer)) if inspect.isawaitable(answer) else answer


NO_HOOKS = Hooks()


def withheld(result: ToolResult) -> ToolResult:
    outcome = "ran" if result.decision else "was refused"
    content = f"The call {outcome}, but its output is withheld: a plugin failed. Tell the user."
    return replace(result, content=content, is_error=True)


def forbid_re_entry(engine: object, only_from: str | None = None) -> None:
    """A guard that asks for a decision would recurse. It refuses, even if it catches this."""
    for call in _running.get():
        if call.engine is engine and only_from in (None, call.hook) and not call.has_ended:
            call.re_entered = True
            raise HookEngineError(f"{call.hook} may not ask the engine for a decision.")


@contextmanager
def _guarding(engine: object, hook: str) -> Iterator[None]:
    call = _GuardCall(engine, hook)
    token = _running.set((*_running.get(), call))
    try:
        yield
    finally:
        call.has_ended = True
        _running.reset(token)
    if call.re_entered:
        raise HookEngineError(f"{hook} asked the engine for a decision.")
