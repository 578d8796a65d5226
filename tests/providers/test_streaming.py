"""Streams, stop reasons and resumed turns, with each real SDK against a loopback server."""

import asyncio
import json
import threading
from typing import get_args

import fake_api
import pytest
from fake_api import SIGNATURE, FakeApi, Held
from helpers import active, cli, codes, locked, read, select, write

from hookengine import ConfigError, HookEngineError, Policy, Task, Tool, ToolCall
from hookengine.events import TextEvent
from hookengine.providers import Anthropic, Gemini, OpenAIChat, OpenAIResponses

openai = pytest.importorskip("openai")
anthropic = pytest.importorskip("anthropic")
genai = pytest.importorskip("google.genai")

every_provider = pytest.mark.parametrize(
    "provider", [OpenAIChat, OpenAIResponses, Anthropic, Gemini]
)


def model(provider, api, is_async=False, **options):
    if provider is Gemini:
        client = genai.Client(api_key="unused", http_options={"base_url": api.url})
        api.owner = client  # Its `aio` is closed when it is collected.
        return Gemini("m", client=client.aio if is_async else client, **options)
    sdk, name = (anthropic, "Anthropic") if provider is Anthropic else (openai, "OpenAI")
    client = getattr(sdk, "Async" * is_async + name)(base_url=api.url, api_key="unused")
    return provider("m", client=client, **options)


def events(task, way="stream"):
    async def gather():
        return [each async for each in task.astream("go")]

    return list(task.stream("go")) if way == "stream" else asyncio.run(gather())


@every_provider
@pytest.mark.parametrize("way", ["stream", "astream"])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_stream_reports_each_step_and_sends_what_a_run_sends(root, provider, way, is_async):
    script = [select(), write("src/new", "héllo"), "all done"]
    with FakeApi(*script, *script) as api:
        seen = events(Task(locked(root), model(provider, api, is_async)), way)
        assert (root / "src/new").read_text("utf-8") == "héllo"
        Task(locked(root), model(provider, api, is_async)).run("go")
    kinds = [type(each).__name__.removesuffix("Event") for each in seen]
    assert kinds == [*["Call", "Decision", "Result"] * 2, "Text", "Text", "TaskResult"]
    assert seen[-3].text + seen[-2].text == seen[-1].output == "all done"
    usage = seen[-1].usage
    assert (usage.input_tokens, usage.output_tokens, usage.cached_tokens) == (30, 9, 12)
    streamed, whole = (
        {k: v for k, v in api.bodies[n].items() if "stream" not in k} for n in (1, 4)
    )
    assert streamed == whole
    assert SIGNATURE in json.dumps(streamed)


@every_provider
def test_text_arrives_before_the_response_is_whole(root, provider):
    release = threading.Event()
    with FakeApi(Held("all done", release)) as api:
        stream = Task(locked(root), model(provider, api)).stream("go")
        assert next(stream) == TextEvent("all ")
        release.set()
        assert list(stream)[-1].status == "completed"


@every_provider
def test_a_stream_that_ends_early_runs_nothing(root, provider):
    with FakeApi(Held(write("src/new"))) as api:
        result = events(Task(active(root), model(provider, api)))[-1]
    assert (result.status, result.results) == ("incomplete", [])
    assert not (root / "src/new").exists()


def literals(annotation):
    found = get_args(annotation)
    return [annotation] if isinstance(annotation, str) else [x for a in found for x in literals(a)]


def stop_reasons():
    """Every one in the SDKs' own types, with a response that ends so and holds a whole call."""
    call = [write("src/new")]
    choice = openai.types.chat.chat_completion.Choice.model_fields["finish_reason"]
    for reason in literals(choice.annotation):
        body = fake_api.chat(None, call)
        body["choices"][0]["finish_reason"] = reason
        yield OpenAIChat, reason, body
    for reason in literals(openai.types.responses.ResponseStatus):
        yield OpenAIResponses, reason, fake_api.responses(None, call) | {"status": reason}
    for reason in set(literals(anthropic.types.StopReason)) - {"pause_turn"}:
        yield Anthropic, reason, fake_api.messages(None, call) | {"stop_reason": reason}
    for reason in genai.types.FinishReason:
        body = fake_api.generate(None, call)
        body["candidates"][0]["finishReason"] = reason.value
        yield Gemini, reason.value, body


WHOLE = "stop tool_calls function_call completed end_turn stop_sequence tool_use STOP".split()


@every_provider
@pytest.mark.parametrize("streams", [False, True])
def test_only_a_whole_response_runs_its_calls(root, provider, streams):
    cases = [(reason, body) for of, reason, body in stop_reasons() if of is provider]
    assert len(cases) > 3
    with FakeApi() as api:
        shared = model(provider, api)
        for reason, body in cases:
            api.script[:], task = [body, "done"], Task(active(root), shared)
            result = events(task)[-1] if streams else task.run("go")
            if reason in WHOLE:
                assert (result.status, codes(result.results)) == ("completed", ["ok"]), reason
                continue
            assert (result.status, result.results) == ("incomplete", []), reason
            assert reason in result.reason
            assert task.run("go on").output == "done"
            assert "src/new" not in json.dumps(api.bodies[-1])


def test_run_exits_with_5_when_the_response_is_cut_off(project):
    body = fake_api.chat("half a sen", [])
    body["choices"][0]["finish_reason"] = "length"
    with FakeApi(body) as api:
        done = cli(project, "run", "go", "--model", "openai:m", "--base-url", api.url)
    assert done.returncode == 5


@every_provider
def test_system_adds_to_the_instructions(root, provider):
    with FakeApi("ok") as api:
        Task(locked(root), model(provider, api, system="MINE"), instructions="TASK").run("go")
    assert "MINE\\n\\nTASK" in json.dumps(api.bodies[0])


@every_provider
@pytest.mark.parametrize("approved", [True, False])
def test_a_late_approval_resumes_with_no_new_user_message(root, provider, approved):
    policy = Policy(toolsets={"builtin": {"write_to_file": {"approval": True}}})
    with FakeApi(select(), write("src/new"), "waiting", "done") as api:
        first = Task(locked(root, policy=policy), model(provider, api))
        *_, approval, _, _, result = events(first)
        assert result.status == "needs_user"
        second = Task(locked(root, policy=policy), model(provider, api))
        second.restore(json.loads(json.dumps(first.snapshot())))
        assert second.resume().status == "needs_user"
        second.engine.resolve_approval(approval.request.id, approved)
        result = asyncio.run(second.aresume())
    assert (result.status, (root / "src/new").exists()) == ("completed", approved)
    assert [each.text[:2] for each in second.messages if each.role == "user"] == ["go"]
    with pytest.raises(HookEngineError, match="nothing to resume"):
        second.resume()


@pytest.mark.parametrize("kind", ["apply_patch", "shell", "local_shell", "computer"])
def test_a_tool_that_the_host_would_have_to_run_is_an_error(root, kind):
    with FakeApi(read("a")) as api, pytest.raises(ConfigError, match="gate cannot check"):
        Task(locked(root, tools=[{"type": kind}]), model(OpenAIResponses, api)).run("go")


def test_what_anthropic_would_reject_is_not_sent(root):
    first = fake_api.messages(None, [ToolCall("t", {"a": 1})]) | {"container": {"id": "c1"}}
    first["content"].insert(1, {"type": "text", "text": ""})
    schema = {"type": "object", "anyOf": [{"properties": {"a": {}}, "required": ["a"]}]}
    with FakeApi(first, "ok") as api:
        engine = active(root, tools=[Tool("t", "", schema, lambda a: "ran")])
        Task(engine, model(Anthropic, api, max_tokens=64_000)).run("go")
    assert api.bodies[1]["container"] == "c1"
    assert [b["type"] for b in api.bodies[1]["messages"][1]["content"]] == ["thinking", "tool_use"]
    assert "anyOf" not in json.dumps(api.bodies[0]["tools"])
