"""The proxy, as a process, in front of real servers."""

import asyncio
import sys
from pathlib import Path

import pytest
from helpers import INTENTS, POLICY, cli, commit_all, git, ledger, needs, python_for, write_files
from hosts import UPSTREAM, Played

pytest.importorskip("mcp")
from hosts.with_mcp import connect, handshake, list_all
from mcp import types

both_revisions = pytest.mark.parametrize(
    ("mode", "revision"), [("auto", "2026-07-28"), ("legacy", "2025-11-25")]
)


def session(project, scenario, *arguments, **client):
    async def run():
        async with connect(
            project, *(arguments or ("--", *python_for("mcp"), UPSTREAM)), **client
        ) as connected:
            await scenario(connected)

    asyncio.run(run())


async def passes(client, name, handle=None, **arguments):
    return not (await client.call_tool(name, arguments | (handle or {}))).is_error


@both_revisions
def test_the_list_is_fixed_and_paged_and_the_rest_is_passed_on(project, mode, revision):
    write_files(project, {POLICY: "toolsets: {mcp: {ship: {mode: manual}}}"})

    async def scenario(client):
        before = await list_all(client)
        await handshake(client)
        assert (client.protocol_version, await list_all(client)) == (revision, before)
        assert len({each.name for each in before} - {"ship"}) == len(before) == 126
        assert "intent_handle" in before[1].input_schema["properties"]
        assert [each.name for each in (await client.list_prompts()).prompts] == ["greet"]

    session(project, scenario, "--", *python_for("mcp"), UPSTREAM, 120, mode=mode)


def test_the_list_follows_the_files(project):
    changed = asyncio.Event()

    async def note_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def scenario(client):
        async def listed():
            return {each.name: each for each in await list_all(client)}

        write_files(project, {POLICY: "toolsets: {mcp: {ship: {mode: manual}}}"})
        assert not await passes(client, "pay")
        await asyncio.wait_for(changed.wait(), 30)
        assert "ship" not in await listed()
        write_files(project, {POLICY: "proposals: true"})
        assert {"ship", "propose_intent"} <= set(await listed())
        write_files(project, {INTENTS: "- {id: LATER}"})
        assert "LATER" in (await listed())["select_active_intent"].description

    session(project, scenario, mode="legacy", message_handler=note_message)


def test_a_handle_is_stripped_and_dead_after_revocation(project):
    intents = (project / INTENTS).read_text()

    async def scenario(client):
        a, b = await handshake(client, "A"), await handshake(client, "B")
        assert await passes(client, "save", a, path="src/1")
        for handle in (None, b, {"intent_handle": "A"}, {"intent_handle": [1]}):
            assert not await passes(client, "save", handle, path="src/no")
        (project / INTENTS).write_text("- {id: A, status: done}")
        assert not await passes(client, "save", a, path="src/no")
        (project / INTENTS).write_text(intents)
        assert not await passes(client, "save", a, path="src/no")
        assert not await passes(client, "save", b, path="docs/no")
        assert await handshake(client, "A") != a

    session(project, scenario)
    played = Played()
    played.read_log(project.parent / "ran.jsonl")
    assert played.ran == [["save", {"path": "src/1"}]]


def test_budgets_hold_across_live_handles(project):
    write_files(project, {INTENTS: "- {id: A, budget: {max_calls: 3}}"})

    async def scenario(client):
        handles = [await handshake(client) for _ in range(3)]
        assert (
            sum(await asyncio.gather(*(passes(client, "pay", each) for each in handles * 3))) == 3
        )

    session(project, scenario)


@pytest.mark.parametrize("trusted", [False, True])
def test_hints_and_names_count_only_from_a_trusted_server(project, trusted):
    write_files(project, {POLICY: f"mcp: {{mcp: {{trust: {trusted}}}}}"})

    async def scenario(client):
        assert [await passes(client, name) for name in ("look", "read_file", "save")] == [
            trusted,
            trusted,
            False,
        ]

    session(project, scenario)


@both_revisions
def test_an_upstream_crash_gives_an_error_result(project, mode, revision):
    async def scenario(client):
        handle = await handshake(client)
        for name in ("crash", "pay"):
            assert "server failed" in (await client.call_tool(name, handle)).content[0].text

    session(project, scenario, mode=mode)


@pytest.mark.parametrize("command", [["no-such-server"], [sys.executable, "-c", "pass"]])
def test_a_server_that_does_not_start_is_a_clear_error(project, command):
    done = cli(project, "mcp", "--", *command)
    assert (done.returncode, "did not start" in done.stderr, "Traceback" in done.stderr) == (
        2,
        True,
        False,
    )


@needs("mcp-server-filesystem")
@pytest.mark.parametrize("preset", [["--preset", "filesystem"], []])
def test_the_reference_filesystem_server(project, preset):
    async def scenario(client):
        assert await passes(client, "read_text_file", path="README.md") == bool(preset)
        assert not await passes(client, "write_file", path="src/b", content="x")
        handle = await handshake(client)
        assert await passes(client, "write_file", handle, path="src/b", content="x")
        assert not await passes(client, "move_file", handle, source="src/b", destination="b")
        assert not await passes(
            client, "move_file", handle, source="README.md", destination="src/r"
        )
        assert await passes(client, "create_directory", handle, path=str(project / "src/d"))
        assert await passes(client, "move_file", handle, source="src/b", destination="src/d/c")

    # Its own first folder is not the workspace, so a relative path would land elsewhere.
    session(project, scenario, *preset, "--", "mcp-server-filesystem", project.parent)
    assert (project / "src/d/c").read_text() == "x"


def test_the_reference_git_server(project, tmp_path):
    pytest.importorskip("mcp_server_git")
    commit_all(project)
    commit_all(write_files(tmp_path / "other", {"src/x": ""}))
    write_files(project, {"src/b": "", "docs/src/b": "", "top": ""})

    async def scenario(client):
        here = {"repo_path": str(project)}
        assert await passes(client, "git_status", **here)
        assert not await passes(client, "git_commit", message="early", **here)
        handle = await handshake(client)
        for files in (["src/b", "top"], ["."]):
            assert not await passes(client, "git_add", handle, files=files, **here)
        assert not await passes(
            client, "git_add", handle, files=["src/b"], repo_path=str(project / "docs")
        )
        assert not await passes(client, "git_reset", handle, repo_path=str(tmp_path / "other"))
        assert await passes(client, "git_add", handle, files=["src/b"], **here)
        assert await passes(client, "git_commit", handle, message="gated", **here)

    session(project, scenario, "--preset", "git", "--", *python_for("mcp"), "-m", "mcp_server_git")
    assert git(project, "show", "--name-only", "--format=%s").split() == ["gated", "src/b"]


LIVELY = Path(UPSTREAM).with_name("lively.py")


@both_revisions
@pytest.mark.parametrize("server", ["old", "new"])
def test_a_server_behaves_as_it_does_directly(project, mode, revision, server):
    progress, asked, changed = [], [], asyncio.Event()

    async def note_progress(*values):
        progress.append(values)

    async def answer(context, params):
        asked.append(params.message)
        return types.ElicitResult(action="accept", content={"n": "the second"})

    async def note_message(message):
        if isinstance(message, types.ToolListChangedNotification):
            changed.set()

    async def scenario(client):
        async def said(name, **more):
            return (await client.call_tool(name, handle, **more)).content[0].text

        handle = await handshake(client)
        assert "src/**" in handle["intent_context"]
        assert await said("slow", progress_callback=note_progress) == "slow"
        assert await said("meta", meta={"x/tenant": "seven"}) == "seven"
        assert await said("ask") == "the second"
        if mode == "legacy":
            await said("grow")
            await asyncio.wait_for(changed.wait(), 30)
        else:
            async with client.listen(tools_list_changed=True) as events:
                await said("grow")
                await asyncio.wait_for(anext(aiter(events)), 30)
        assert "grown" in [each.name for each in await list_all(client)]
        assert (await passes(client, "grown"), await said("grown")) == (False, "grown")
        completed = await client.complete(
            types.PromptReference(name="p"), {"name": "a", "value": "b"}
        )
        assert completed.completion.values == ["b!"]

    callbacks = {"elicitation_callback": answer, "message_handler": note_message}
    session(project, scenario, "--", *python_for("mcp"), LIVELY, server, mode=mode, **callbacks)
    assert (progress, asked) == ([(1, 2, "half")], ["Which?"])
    passed = [each["tool"] for each in ledger(project) if each.get("allowed")]
    assert passed.count("ask") == 1


@both_revisions
def test_a_server_learns_that_the_client_cannot_ask(project, mode, revision):
    async def scenario(client):
        result = await client.call_tool("ask", await handshake(client))
        assert result.content[0].text == "cannot ask"

    session(project, scenario, "--", *python_for("mcp"), LIVELY, mode=mode)
