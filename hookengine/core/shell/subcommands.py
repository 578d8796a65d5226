"""List the other names under which a program takes a subcommand."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from itertools import product

from hookengine.core.command_patterns import fits_word
from hookengine.core.shell.code_text import MOST_WORDS
from hookengine.core.shell.findings import Argv, program_name
from hookengine.core.shell.launchers import OF_A_MANAGER
from hookengine.core.shell.syntax import Word

# Each group has the names of one subcommand.
_ALIASES = {
    "npm": "install,i,add,in,ins,inst,insta,instal,isnt,isnta,isntal,isntall,install-test,it "
    "ci,clean-install,install-clean,isntall-clean,ic,install-ci-test,clean-install-test,cit,sit "
    "uninstall,remove,rm,r,un,unlink run,run-script,rum,urn test,t,tst exec,x link,ln "
    "update,u,up,upgrade,udpate version,verison init,create,innit config,c owner,author "
    "dist-tag,dist-tags adduser,add-user rebuild,rb dedupe,ddp view,v,info,show ls,list org,ogr "
    "search,s,se,find explain,why",
    "pnpm": "install,i remove,rm,uninstall,un run,run-script test,t,tst update,up,upgrade link,ln",
    "yarn": "upgrade,up",
    "bun": "install,i add,a remove,rm,uninstall create,c",
    "cargo": "build,b check,c doc,d test,t run,r remove,rm",
    "gh": "create,new list,ls checkout,co delete,remove extension,extensions,ext",
    "git": "add,stage",
    "helm": "uninstall,delete,del,un",
    "brew": "uninstall,remove,rm",
    "docker": "rm,remove",
}
# npm takes the start of a name for the whole, unless that is a name itself.
_WHOLE_IN_NPM = {"help", "star", "set", *re.split("[ ,]", _ALIASES["npm"])}
# Longer names of a subcommand, each with its short one.
_LONG_NAMES = {
    "docker": {
        "image rm": "rmi",
        "image remove": "rmi",
        "image ls": "images",
        "container ls": "ps",
        "buildx build": "build",
        "builder build": "build",
        **{f"image {each}": each for each in "build import load pull push save tag".split()},
        **{
            f"container {each}": each
            for each in "commit cp create exec kill remove restart rm run start stop".split()
        },
    },
}
# These say where or how often the subcommand after them runs. `*` is any one word.
_BEFORE_A_SUBCOMMAND = {
    "yarn": ("workspace *", "workspaces foreach", "workspaces", "global"),
    "pnpm": ("recursive", "multi", "m"),
    "cargo": ("hack", "watch", "workspaces", "ws"),
}
_PLUGINS = re.compile(r"(docker|podman)-(compose|buildx)|(cargo)-([\w-]+)")
_MANAGERS = ("npm", "pnpm", "yarn", "bun")


def is_alias(program: str, typed: str, wanted: str) -> bool:
    wanted = wanted.removesuffix(":*")
    groups = (each.split(",") for each in _ALIASES.get(program, "").split())
    names = next((each for each in groups if wanted in each), [wanted])
    if program in ("gradle", "gradlew"):
        return typed.endswith(f":{wanted}")  # The same task, in one of the projects.
    if program != "npm":
        return typed in names
    typed = re.sub("[A-Z]", lambda letter: f"-{letter[0].lower()}", typed)
    is_start = len(typed) > 1 and typed not in _WHOLE_IN_NPM
    return typed in names or (is_start and any(each.startswith(typed) for each in names))


@lru_cache(maxsize=4096)
def has_other_forms(program: str) -> bool:
    name = program_name(program)
    return name in _LONG_NAMES or name in _BEFORE_A_SUBCOMMAND or name in (*_MANAGERS, "podman")


def short_form(argv: Argv) -> Argv:
    """Return a command's short form.

    That of `docker image push` is `docker push`, and that of `docker-compose` is `docker compose`.
    """
    name = program_name(argv[0].text) if argv[0].known else ""
    if plugin := _PLUGINS.fullmatch(name):
        name, verb = filter(None, plugin.groups())
        argv = [Word(name), Word(verb), *argv[1:]]
    return _replaced(argv, _LONG_NAMES.get(name, {}))


def inner_form(argv: Argv) -> Argv:
    """Return the command inside another, as `yarn workspace web publish` runs `yarn publish`."""
    starts = _BEFORE_A_SUBCOMMAND.get(program_name(argv[0].text), ())
    return _replaced(argv, dict.fromkeys(starts, ""))


def script_runs(argv: Argv) -> list[Argv]:
    """List the commands that run the same script, as `yarn deploy` and `npm run deploy` do."""
    name, args = program_name(argv[0].text), argv[1:]
    scripts = []
    for at in _places_of_subcommand(args) if name in _MANAGERS else ():
        verb = args[at].text
        if is_alias("npm", verb, "run"):
            scripts.append(args[at + 1 :])
        elif args[at].known and _is_script(name, verb):
            scripts.append(args[at:])
    forms: list[Argv] = []
    for script, manager in product(scripts, _MANAGERS):
        forms.append([Word(manager), Word("run"), *script])
        if script and script[0].known and _is_script(manager, script[0].text):
            forms.append([Word(manager), *script])
    return forms


def _is_script(manager: str, verb: str) -> bool:
    """Tell whether the manager takes this for a script's name, with no `run` before it."""
    if manager == "npm":
        return verb in ("test", "start", "stop", "restart")
    return verb not in OF_A_MANAGER or (verb == "deploy" and manager != "pnpm")


def _replaced(argv: Argv, subcommands: Mapping[str, str]) -> Argv:
    program, args = argv[0], argv[1:]
    for at, long in product(_places_of_subcommand(args) if subcommands else (), subcommands):
        wanted = long.split()
        typed = [word.text for word in args[at : at + len(wanted)] if not word.splits]
        if len(typed) == len(wanted) and all(map(fits_word, typed, wanted)):
            short = map(Word, subcommands[long].split())
            return [program, *args[:at], *short, *args[at + len(wanted) :]]
    return argv


def _places_of_subcommand(args: Argv) -> list[int]:
    """List where the subcommand may stand. A word after an option may be that one's value."""
    places = []
    for at, word in enumerate(args[:MOST_WORDS]):
        if word.text[:1] not in ("-", "+"):
            places.append(at)
            if not (at and args[at - 1].text[:1] == "-" and "=" not in args[at - 1].text):
                break
    return places
