"""`hookengine.testing`, and its pytest plugin."""

import pytest
from helpers import INTENTS, select, write

from hookengine import HookEngineError, Intent


@pytest.fixture
def flow(make_flow):
    made = make_flow(intents=[Intent(id="A", owned_scope=["src"])])
    made.run(select(), write("top"), write("src/a"), "done")
    return made


@pytest.mark.parametrize(
    ("assertion", "said"),
    [
        (
            lambda f: f.assert_allowed("write_to_file", path="top"),
            "refused with out_of_scope by rule intent:A",
        ),
        (lambda f: f.assert_allowed("read_file"), "no such call"),
        (
            lambda f: f.assert_refused("write_to_file", path="src/a"),
            "It was allowed by rule intent:A",
        ),
        (lambda f: f.assert_refused("write_to_file", "mode"), "refused with mode"),
        (lambda f: f.assert_shown("write_to_file", round=1), "shown in round 1"),
        (lambda f: f.assert_hidden("write_to_file"), "to be hidden"),
        (lambda f: f.assert_hidden("write_to_fiel"), "registered"),
        (lambda f: f.assert_hidden("git_push", round=9), "a round 9"),
        (lambda f: f.assert_states("REQUEST"), "not REQUEST, REASONING, ACTION"),
    ],
)
def test_a_failed_assertion_prints_the_timeline_and_the_rule(flow, assertion, said):
    with pytest.raises(AssertionError, match=said) as caught:
        assertion(flow)
    assert "REASONING -> ACTION (select_active_intent A)" in str(caught.value)


def test_a_flow_loads_files_and_says_when_its_script_runs_out(make_flow):
    flow = make_flow(files={INTENTS: "- id: A"})
    with pytest.raises(HookEngineError, match="script has 1"):
        flow.run(select())
    assert flow.engine.active_intent.id == "A"


def test_a_run_that_does_not_use_the_plugin_loads_nothing_of_the_engine(pytester):
    pytester.makepyfile(
        """
        import sys

        def test_light():
            assert "hookengine.testing.pytest_plugin" in sys.modules
            assert not {"hookengine.core", "transitions"} & set(sys.modules)
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_the_first_use_may_be_under_a_frozen_clock(pytester):
    pytester.makepyfile(
        """
        import pytest
        from freezegun import freeze_time

        @freeze_time("2020-02-02")
        def test_frozen(make_flow):
            flow = make_flow()
            flow.run("hello")
            assert flow.transitions[0].at.year == 2020
        """
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)
