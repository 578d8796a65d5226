"""A proposal costs the same, however many the conversation has had."""

import sys

from helpers import propose

from hookengine import HookEngine, Policy


def test_the_work_for_a_proposal_does_not_grow(root):
    policy = Policy(proposals={"auto_accept": {"owned_scope": ["src/**"]}})
    engine = HookEngine(workspace=root, policy=policy)

    def functions_called(number):
        events, earlier = [], sys.getprofile()
        sys.setprofile(lambda frame, event, _: events.append(event))
        try:
            engine.begin_request()
            (result,) = engine.run([propose(f"src/part{number}/**")])
        finally:
            sys.setprofile(earlier)
        assert not result.is_error
        return events.count("call")

    counts = [functions_called(number) for number in range(40)]
    assert len(engine.intents) == 40
    # The least of a few is taken, because a garbage collection calls functions too.
    assert min(counts[-5:]) < 1.02 * min(counts[:5])
