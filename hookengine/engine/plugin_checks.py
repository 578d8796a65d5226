"""Finding a plugin's hooks, and refusing one that would not work as its author means."""

from __future__ import annotations

import inspect
import logging

import pluggy

from hookengine import hookspecs
from hookengine.core.errors import ConfigError
from hookengine.core.text import misspelling_of, suggest

logger = logging.getLogger("hookengine")

HOOK_NAMES = [name for name, value in vars(hookspecs).items() if hasattr(value, "hookengine_spec")]
_MAY_BE_ASYNC = [
    *(name for name in HOOK_NAMES if name.startswith("check_")),
    "hide_tools",
    "transform_result",
]
# A plugin that is older than these hooks may have a helper of such a name.
_ADDED_LATER = ("check_completion", "transform_result")


def is_async(implementation: pluggy.HookImpl) -> bool:
    function = implementation.function
    return any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))


def validated_hooks(source: object, name: str) -> dict[str, list[pluggy.HookImpl]]:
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
            if inspect.isasyncgenfunction(inspect.unwrap(each.function)):
                raise invalid(f"{hook} is an async generator", "Return its answer.")
            if is_async(each) and hook not in _MAY_BE_ASYNC:
                raise invalid(f"{hook} is async", "Only guards and transform_result may be.")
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
                slip = invalid(f"{attribute} would never run", f"Write {meant}, with @hookimpl.")
                if meant not in _ADDED_LATER:
                    raise slip
                logger.warning("%s If it is only a helper, rename it.", slip)
    if not hooks:
        raise invalid("it implements no hook", "Mark its functions with @hookengine.hookimpl.")
    return hooks
