"""A user's test file. `make_flow` comes from hookengine's pytest plugin."""

from freezegun import freeze_time

from hookengine import Intent, ToolCall

SELECT = ToolCall("select_active_intent", {"intent_id": "AUTH"})


def write(path):
    return ToolCall("write_to_file", {"path": path, "content": "pass\n"})


def test_the_agent_stays_in_its_scope(make_flow):
    flow = make_flow(intents=[Intent(id="AUTH", owned_scope=["src/auth"])])
    flow.run(SELECT, write("src/auth/jwt.py"), write("setup.py"), "Done.")
    flow.assert_hidden("write_to_file", round=1)
    flow.assert_shown("write_to_file", round=2)
    flow.assert_allowed("write_to_file", path="src/auth/jwt.py")
    flow.assert_refused("write_to_file", "out_of_scope", path="setup.py")
    assert (flow.workspace / "src/auth/jwt.py").exists()


def test_the_intent_ends_after_an_hour(make_flow):
    flow = make_flow(intents=[Intent(id="AUTH", owned_scope=["src"], budget={"max_seconds": 3600})])
    with freeze_time("2026-01-01 09:00") as clock:
        flow.run(SELECT, "Ready.")
        clock.tick(3601)
        assert flow.engine.check(write("src/late.py")).code == "budget"
