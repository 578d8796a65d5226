"""What a web backend needs: parallel calls, a ledger of its own, a free event loop, a restart."""

import asyncio
import json
import os
import socket
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing, contextmanager

import pytest
from fake_api import FakeApi
from helpers import REPO, active, codes, commit_all, locked, python, read, select, write

from hookengine import ConfigError, HookEngine, Phase, Task, Tool, ToolCall
from hookengine.events import PhaseEvent
from hookengine.testing import ScriptedModel


@pytest.mark.parametrize("is_async", [False, True])
def test_neighbouring_safe_calls_run_at_once_and_no_other_call_does(root, is_async):
    together, order = threading.Barrier(2, timeout=20), []

    def look(n):
        together.wait()
        return order.append("look") or str(n)

    tools = [
        Tool("look", handler=look, classification="SAFE"),
        Tool("change", handler=lambda: order.append("change") or "changed"),
    ]
    looks = [ToolCall("look", {"n": n}) for n in range(4)]
    model = ScriptedModel([[*looks[:2], ToolCall("change"), *looks[2:]], "ok"])
    task = Task(active(root, tools=tools), model, parallel=True)
    result = asyncio.run(task.arun("go")) if is_async else task.run("go")
    assert [each.content for each in result.results] == ["0", "1", "changed", "2", "3"]
    assert order == ["look", "look", "change", "look", "look"]


class Sink(list):
    broken = False

    def append(self, records):
        if self.broken:
            raise RuntimeError("the database is down")
        self.extend(json.loads(json.dumps(records)))


def test_a_call_is_in_the_hosts_ledger_before_it_runs_or_is_refused(project):
    sink = Sink()
    tools = [Tool("act", handler=lambda: sink[-1]["event"])]
    engine = HookEngine.from_workspace(project, tools=tools, ledger=sink)
    engine.select_active_intent("A")
    assert engine.run([ToolCall("act")])[0].content == "decision"
    sink.broken = True
    assert not engine.run([ToolCall("act")])[0].decision
    assert not (project / ".orchestration/ledger").exists()


def test_no_file_is_compared_or_hashed_on_the_event_loop(root):
    commit_all(root)
    engine, on_loop = active(root, ledger=Sink()), []

    def notice(frame, event, arg):
        if event == "call" and frame.f_code.co_name in ("Popen", "_execute_child", "file_digest"):
            on_loop.append(frame.f_code.co_name)
        elif event == "c_call" and arg.__name__ == "open":
            on_loop.append(frame.f_code.co_filename)

    calls = [read("src/a.py"), write("src/a.py"), python("open('src/b', 'w')")]

    async def run():
        await engine.arun(calls)  # Imports open files too.
        sys.setprofile(notice)
        try:
            return await engine.arun(calls)
        finally:
            sys.setprofile(None)

    assert codes(asyncio.run(run())) == ["ok"] * 3
    assert on_loop == []


def test_phases_are_events(root):
    engine = locked(root, workflow=[Phase(name="one"), Phase(name="two")])
    seen = Task(engine, ScriptedModel(["a", "b"])).stream("go")
    assert [each.phase.name for each in seen if isinstance(each, PhaseEvent)] == ["one", "two"]


@pytest.mark.parametrize("damage", [{"version": 2}, {"messages": [{}]}, {"engine": None}])
def test_a_damaged_snapshot_leaves_the_task_locked(root, damage):
    task = Task(active(root), ScriptedModel([]))
    with pytest.raises(ConfigError):
        task.restore(task.snapshot() | damage)
    assert task.engine.active_intent is None


@contextmanager
def service(folder, api):
    httpx = pytest.importorskip("httpx")
    environment = {"TENANTS": '{"a": "acme", "g": "globex"}', "MODEL": "m"}
    environment |= {"OPENAI_BASE_URL": api.url, "OPENAI_API_KEY": "unused"}
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [
            "uvicorn",
            "service:app",
            f"--app-dir={REPO}/examples",
            f"--fd={listener.fileno()}",
        ]
        server = subprocess.Popen(
            [sys.executable, "-m", *command],
            cwd=folder,
            env=os.environ | environment,
            pass_fds=[listener.fileno()],
        )
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/conversations"
    try:
        with httpx.Client(base_url=url, timeout=120) as client:
            yield client
    finally:
        server.kill()
        server.wait()


@pytest.mark.skipif(os.name != "posix", reason="hands a socket to the server")
def test_the_example_service_finishes_a_task_after_it_was_killed(tmp_path):
    pytest.importorskip("fastapi")
    acme, globex = ({"Authorization": f"Bearer {key}"} for key in "ag")
    refund = ToolCall("refund", {"item": "A1", "amount": 40})
    script = [
        select("acme-support"),
        refund,
        "I have asked.",
        select("acme-support"),
        "No.",
        "Paid.",
    ]

    def say(client, tenant):
        lines = client.post("/c", json={"text": "refund A1"}, headers=tenant).text.split("\n\n")
        pairs = (each.removeprefix("event: ").split("\ndata: ") for each in lines if each)
        return {kind: json.loads(data) for kind, data in pairs}

    with FakeApi(*script) as api:
        with service(tmp_path, api) as client:
            first = say(client, acme)
            assert first["TaskResult"]["status"] == "needs_user"
            assert not say(client, globex)["DecisionEvent"]["decision"]["allowed"]
        with service(tmp_path, api) as client:
            url = f"/c/approvals/{first['ApprovalEvent']['request']['id']}?yes=true"
            assert client.post(url, headers=globex).status_code == 404
            assert client.post(url, headers=acme).json() == {
                "status": "completed",
                "output": "Paid.",
            }
            assert client.post(url, headers=acme).status_code == 404
    with closing(sqlite3.connect(tmp_path / "service.db")) as db:
        assert db.execute("select * from refunds").fetchall() == [("acme", "A1", 40)]
        rows = db.execute("select record from ledger where conversation = 'acme-c'")
        decided = [each for (row,) in rows if (each := json.loads(row))["event"] == "decision"]
    assert [each["code"] for each in decided] == ["ok", "approval_required", "ok"]
