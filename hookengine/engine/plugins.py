"""An engine's plugins, and how each kind of hook is called.

pluggy registers and validates them. The implementations are then called one by one, because
pluggy's own loop stops at the first that raises.
"""

from __future__ import annotations

import inspect
import logging
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pluggy

from hookengine import hookspecs
from hookengine.core.calls import Decision, refuse
from hookengine.core.errors import ConfigError, HookEngineError
from hookengine.core.text import misspelling_of, suggest
from hookengine.core.tools.catalog import as_toolsets
from hookengine.core.tools.tool import Toolset

logger = logging.getLogger("hookengine")

HOOK_NAMES = [name for name, value in vars(hookspecs).items() if hasattr(value, "hookengine_spec")]


@dataclass
class _GuardCall:
    engine: object
    hook: str
    re_entered: bool = False


class _Running(threading.local):
    def __init__(self) -> None:
        self.guards: list[_GuardCall] = []


_running = _Running()


class Plugin:
    """One plugin, checked, with the tools that it brings."""

    def __init__(self, source: object) -> None:
        self.source = source
        self.name: str = getattr(source, "__name__", type(source).__name__)
        self.hooks = _validate(source, self.name)
        try:
            brought = (
                self.call("register_toolsets", {}) if "register_toolsets" in self.hooks else ()
            )
        except Exception as error:
            raise ConfigError(f"plugin {self.name}: register_toolsets failed: {error!r}") from error
        self.toolsets: list[Toolset] = as_toolsets([each for each in brought if each is not None])

    def call(self, hook: str, arguments: Mapping[str, Any]) -> list[Any]:
        return [
            each.function(*(arguments[name] for name in each.argnames))
            for each in self.hooks.get(hook, ())
        ]


class Hooks:
    """Immutable: registering a plugin makes a new one."""

    def __init__(self, plugins: Iterable[Plugin] = ()) -> None:
        self.plugins = tuple(plugins)
        self._by_hook: dict[str, list[Plugin]] = {}
        for plugin in self.plugins:
            for hook in plugin.hooks:
                self._by_hook.setdefault(hook, []).append(plugin)

    def has(self, hook: str) -> bool:
        return hook in self._by_hook

    def notify(self, hook: str, **arguments: Any) -> list[Any]:
        """Call observers or providers. One that raises is logged and passed over."""
        answers = []
        for plugin in self._by_hook.get(hook, ()):
            try:
                answers += plugin.call(hook, arguments)
            except Exception:
                logger.exception("Plugin %s failed in %s", plugin.name, hook)
        return answers

    def veto(self, hook: str, **arguments: Any) -> Decision | None:
        for plugin in self._by_hook.get(hook, ()):
            try:
                with _guarding(arguments["engine"], hook):
                    reasons = [each for each in plugin.call(hook, arguments) if each is not None]
            except Exception as error:
                logger.exception("Plugin %s failed in %s, which refuses", plugin.name, hook)
                reasons = [f"the check failed with {type(error).__name__}. Tell the user."]
            if reasons:
                return refuse("plugin", f"plugin:{plugin.name}", f"Refused: {reasons[0]}")
        return None

    def hidden(self, engine: object, names: frozenset[str]) -> dict[str, str]:
        """Each hidden name with the plugin that hides it. One that raises hides all."""
        hidden: dict[str, str] = {}
        if self.has("hide_tools"):
            forbid_re_entry(engine, only_from="hide_tools")
        for plugin in self._by_hook.get("hide_tools", ()):
            chosen: list[str] = []
            try:
                with _guarding(engine, "hide_tools"):
                    for answer in plugin.call("hide_tools", {"engine": engine, "names": names}):
                        chosen += [answer] if isinstance(answer, str) else answer or ()
                    hidden |= dict.fromkeys(chosen, plugin.name)
            except Exception:
                logger.exception("Plugin %s failed in hide_tools, which hides all", plugin.name)
                hidden |= dict.fromkeys(names, plugin.name)
        return hidden


NO_HOOKS = Hooks()


def forbid_re_entry(engine: object, only_from: str | None = None) -> None:
    """A guard that asks for a decision would recurse. It refuses, even if it catches this."""
    for call in _running.guards:
        if call.engine is engine and only_from in (None, call.hook):
            call.re_entered = True
            raise HookEngineError(f"{call.hook} may not ask the engine for a decision.")


@contextmanager
def _guarding(engine: object, hook: str) -> Iterator[None]:
    call = _GuardCall(engine, hook)
    _running.guards.append(call)
    try:
        yield
    finally:
        _running.guards.pop()
    if call.re_entered:
        raise HookEngineError(f"{hook} asked the engine for a decision.")


def _validate(source: object, name: str) -> dict[str, list[pluggy.HookImpl]]:
    def invalid(problem: str, remedy: str | None = None) -> ConfigError:
        return ConfigError(f"plugin {name}: {problem}", remedy=remedy)

    if inspect.isclass(source):
        raise invalid("this is a class", f"Pass an instance: {name}().")
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    try:
        manager.register(source, name)
    except pluggy.PluginValidationError as error:
        raise invalid(str(error)) from None
    hooks = {each.name: each.get_hookimpls() for each in manager.get_hookcallers(source) or ()}
    for hook, implementations in hooks.items():
        if hook not in HOOK_NAMES:
            raise invalid(f"there is no hook {hook!r}", suggest(hook, HOOK_NAMES))
        for each in implementations:
            function = inspect.unwrap(each.function)
            if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
                raise invalid(f"{hook} is async", "Hooks are synchronous.")
            if each.wrapper or each.hookwrapper:
                raise invalid(
                    f"{hook} is a wrapper, which could mask a refusal", "Use a plain hook."
                )
            if each.kwargnames:
                raise invalid(f"{hook} gives {each.kwargnames[0]!r} a default", "Remove it.")
    for attribute in dir(source):
        member = inspect.getattr_static(source, attribute, None)
        function = getattr(member, "__func__", member)
        if attribute[0] != "_" and inspect.isfunction(function):
            marked = hasattr(function, "hookengine_impl") or hasattr(member, "hookengine_impl")
            if not marked and (meant := misspelling_of(attribute, HOOK_NAMES)):
                raise invalid(f"{attribute} would never run", f"Write {meant}, with @hookimpl.")
    if not hooks:
        raise invalid("it implements no hook", "Mark its functions with @hookengine.hookimpl.")
    return hooks
