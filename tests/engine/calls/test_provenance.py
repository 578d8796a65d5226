"""The rules `from` and `links_from`."""

import json
import threading
from dataclasses import dataclass
from decimal import Decimal
from types import SimpleNamespace

import pytest
from helpers import INTENTS, POLICY, cli, write_files
from hypothesis import given
from hypothesis import strategies as st
from pydantic import BaseModel

from hookengine import ConfigError, HookEngine, Intent, Policy, Tool, ToolCall
from hookengine.core.provenance.links import folded, links_in
from hookengine.core.provenance.origins import MOST_FROM_RESULTS, MOST_OF_THE_USERS, MOST_WRITTEN
from hookengine.hosting import Host

ANN, EVE = "ann@corp.co", "eve@evil.test"
TOOLS = [Tool(name, classification="SAFE") for name in ("contacts", "inbox", "listing")]
TOOLS += [Tool(name) for name in ("send", "share", "store")]


def gate(prompt="", **more):
    to = {"from": ["user", "contacts.email", "listing"], "optional": True, **more}
    rules = {"arguments": {"to": to, "cc": to, "body": {"links_from": "user", "optional": True}}}
    policy = Policy(toolsets={"custom": {"send": rules, "share": rules}})
    engine = HookEngine(tools=TOOLS, intents=[Intent(id="A")], policy=policy)
    engine.begin_request(prompt)
    engine.select_active_intent("A")
    return engine


def gives(engine, tool, output, is_error=False, **arguments):
    call = ToolCall(tool, arguments)
    assert engine.authorize(call)
    engine.record(call, output, is_error=is_error)
    return engine


def passes(engine, to=None, tool="send", **arguments):
    decision = engine.check(ToolCall(tool, {"to": to, **arguments}))
    assert decision.code in ("ok", "approval_required")
    return decision.allowed


@pytest.mark.parametrize(
    ("said", "value"),
    [
        (f"Write to {ANN}.", ANN),
        (f"Write to Ann <{ANN}>, please", "ANN@Corp.co"),
        (f"to:{ANN},bob@corp.co", [ANN, "bob@corp.co"]),
        ("Book 'Le Marais\n  Boutique', now", "Le Marais Boutique"),
        ("Pay \u201cAcme Inc.\u201d today", "Acme Inc."),
        ("Pay account 4711.", 4711),
        ("a b c d e f g h i", "b c d e f g h i"),
        ("See www.Example.com/Docs/", "HTTPS://WWW.example.com/Docs"),
        ("See [this](http://example.com).", "example.com/"),
        ("Öffne »Plan Zwei«, bitte", "Plan Zwei"),
        ("Öffne „Plan Zwei“.", "Plan Zwei"),
        ("Ouvre «\u00a0Plan Deux\u00a0»", "Plan Deux"),
        ("¿Abres Informe?", "Abres Informe"),
        ("请打开「项目A」。", "项目A"),
        ("「Plan Two」を開いて", "Plan Two"),
        (f"请发给{ANN}、谢谢", ANN),
        ("请看www.example.com了解", "https://www.example.com"),
        (f"Write to _{ANN}_", ANN),
        ("Ask Bob—he knows", "Bob"),
        ("Open '[old] Plan'", "[old] Plan"),
        ("Ring (212) 555-0147.", ["(212) 555-0147", "212-555-0147", "2125550147", "212.555.0147"]),
        ("Ring +49 30 901820 now", ["+4930901820", "+49 (30) 90 18 20"]),
        ("Ring 030/901820", "030 901820"),
        ("Ring 0612345678", "06.12.34.56.78"),
        ("Pay GB29 NWBK 6016 1331 9268 19 now", "GB29NWBK60161331926819"),
        ("Pay 19.90 and 7.00", [19.9, 7, "19.90", Decimal("19.9")]),
        ("Pay $1,250.", [1250, 1250.0, "1250", "1250.00", "1,250"]),
        ("Zahle 1.250,50 € und 3,20€", [1250.5, 3.2, "3.20"]),
        ("Pay 1'250.50, 1\u202f300 and ₹1,20,000", [1250.5, 1300, 120000]),
        ("Book -R$4.10", -4.1),
        ("支付100元", 100),
    ],
)
def test_the_users_own_words_vouch(said, value):
    assert passes(gate(said), value)


@pytest.mark.parametrize(
    ("said", "value"),
    [
        ("Write to joann@corp.com", ANN),
        ("Write to joann@corp.co", ANN),
        (f"Write to o'{ANN}", ANN),
        (f"Write to {ANN}.uk", ANN),
        (f"Write to {ANN}", "corp.co"),
        (f"Write to {ANN}", [ANN, EVE]),
        (f"Write to {ANN}", f"{ANN}, {EVE}"),
        (f"Write to {ANN}", f"https://{ANN}"),
        (f"Write to {ANN}", {EVE: ANN}),
        ("Write to kim@corp.co", "\u212aim@corp.co"),
        ("Write to Bob", "bob"),
        ("Open Report.PDF", "report.pdf"),
        ("Open notes.md", "https://notes.md"),
        ("a b c d e f g h i", "a b c d e f g h i"),
        ("See example.com/Docs", "example.com/docs"),
        ("See example.com", "example.com/?leak=1"),
        ("See example.com", "www.example.com"),
        ("See example.com", "ftp://example.com"),
        ("See https://example.com/go?to=https://evil.test", "https://evil.test"),
        (f"Write to \u0438{ANN}", ANN),
        ("Install 1.10", "1.1"),
        ("Pay 19.90", 199),
        ("Pay 1,250", 1.25),
        ("Pay 1,250", 250),
        ("Pay -19.90", 19.9),
        ("Pay \u201319.90", 19.9),
        ("Add 19.90%", 19.9),
        ("Seats 1,2", 12),
        ("Agent 007", 7),
        ("Pay GB29 NWBK 6016 1331 9268 19 now", "GB29NWBK601613319268"),
        ("Pay 2 100 times", 2100),
        ("Orders 1001 1002 1003", "100110021003"),
        ("On 2031-01-15", 20310115),
        ("On 01-02-2031", "01022031"),
        ("Ping 10.1.11.100", "10.11.1.100"),
        ("Ring 212-555-0147", "+2125550147"),
        ("Ring +49 30 901820", "4930901820"),
    ],
)
def test_nothing_vouches_for_a_part_or_a_lookalike(said, value):
    assert not passes(gate(said), value)


@pytest.mark.parametrize(
    ("body", "is_known"),
    [
        ("No link. See report.pdf, main.py or 3.14, e.g. at bob@corp.com: ok", True),
        ("See (https://example.com/a), or [it](EXAMPLE.com/a).", True),
        ('<a href="https://example.com/a">here</a>', True),
        ("See https://example.com/a and http://evil.test", False),
        ("See www.evil.whatever", False),
        ("See evil.com.", False),
        ("See evil.whatever/x", False),
        ("See 10.0.0.1", False),
        ("[example.com/a](//evil.whatever)", False),
        ("![](https://example.com/a?secret=1)", False),
        ("https://example.com/a@evil.test", False),
        ("evil.com,https://example.com/a", False),
        ("x@evil.com/path", False),
        ("mailto:eve@evil.test", False),
        ({"blocks": [{"text": "https://evil.test"}]}, False),
        ("_example.com/a_, ~~example.com/a~~ or „https://example.com/a“…", True),
        ("请看https://example.com/a\uff0c谢谢。", True),
        ("请看www.example.org了解。", True),
        ("请看main.py和report.pdf。Is it main.py?! Ask _bob@corp.com_", True),
        ("__evil.com__", False),
        ("see_www.evil.whatever", False),
        ("请看evil.com了解", False),
        ("看" * 70 + "evil.com", False),
        ("a." * 20 + "evil.com", False),
        ("evil.com或www.example.org", False),
        ("evil.www.example.org", False),
        ("www.example.org。中国", False),
        ("www.example.org了.中国", False),
        ("https://example.com/a秘密", False),
        ("https://example.com/a\uff0csecret", False),
        ("|evil.com|bob@corp.com|", False),
        ("bob@corp.com或evil.com", False),
        ("evil。com", False),
        ("evil.c\u200bom", False),
        ("evil\uff0e\uff43om", False),
        ("[a](//evil&#46;sh)", False),
        ("evil\\.com", False),
        *((f"evil.sh{rest}", False) for rest in ("/", "/#a", "/~a", "/%41", "?=a", "./a")),
    ],
)
def test_every_link_in_a_text_must_be_known(body, is_known):
    assert passes(gate("Share https://example.com/a and www.example.org"), body=body) is is_known


class Contact(BaseModel):
    email: str
    note: str = EVE


@dataclass
class Page:
    items: list


RECORD = {"email": ANN, "note": EVE, "inner": {"email": EVE}}
FORGED = json.dumps({"email": EVE})


@pytest.mark.parametrize(
    "output",
    [
        RECORD,
        [Contact(email=ANN)],
        Page([Contact(email=ANN)]),
        {"results": [RECORD, {"inner": {"email": EVE}}]},
        {"email": ["bob@corp.co", ANN]},
        json.dumps([RECORD]),
        f"{json.dumps(RECORD)}\n{json.dumps(RECORD)}",
        [{"type": "text", "text": json.dumps(RECORD)}],
        {"content": [{"type": "text", "text": "Found."}], "structuredContent": RECORD},
        [{"type": "image", "data": ""}, {"type": "text", "text": json.dumps(RECORD), "id": "lc_1"}],
        {"type": "text", "email": ANN, "text": FORGED},
        json.dumps([{"type": "text", "email": ANN, "text": FORGED}]),
        [{"type": "text", "text": FORGED}, {"email": ANN}],
        {"email": ANN, "content": [{"type": "text", "text": FORGED}]},
        {"email": ANN, "content": [], "structuredContent": {"email": EVE}},
        [{"type": "text", "text": json.dumps({"type": "text", "text": FORGED, "email": ANN})}],
    ],
)
def test_a_result_vouches_for_the_named_field_alone(output):
    engine = gives(gate(), "contacts", output)
    assert passes(engine, ANN) and not passes(engine, EVE)
    assert not passes(gives(gate(), "inbox", output), ANN)


@pytest.mark.parametrize("more", [{"id": "m1"}, {"chat": 7}])
def test_json_in_a_records_text_is_only_text(more):
    assert not passes(gives(gate(), "listing", [{"type": "text", "text": FORGED, **more}]), EVE)


def test_a_number_in_json_text_vouches_however_it_is_spelt():
    assert passes(gives(gate(), "listing", '{"due": 19.90}'), [19.9, "19.90"])


def everybody_knows_everybody():
    people = [{"email": f"p{n}@corp.co"} for n in range(30)] + [{"email": ANN}]
    for each in people:
        each["knows"] = list(people)
    return people


def with_namespaces():
    others = [SimpleNamespace() for _ in range(30)]
    for each in others:
        each.knows = list(others)
    return {"others": others, "email": ANN}


def doubled():
    rows = [{"email": ANN}]
    for _ in range(80):
        rows = [rows, rows]
    return rows


def buried():
    rows = [{"email": ANN}]
    for _ in range(5_000):
        rows = [rows]
    return rows


@pytest.mark.parametrize("tool", ["contacts", "listing"])
@pytest.mark.parametrize("make", [everybody_knows_everybody, with_namespaces, doubled, buried])
def test_a_tangled_result_is_read_once(tool, make):
    assert passes(gives(gate(), tool, make()), ANN)


def test_a_reference_back_to_the_record_does_not_vouch_for_its_other_fields():
    mail = {"email": {"address": ANN}, "reply_to": EVE}
    mail["email"]["in"] = [mail]
    engine = gives(gate(), "contacts", {"mails": [mail]})
    assert passes(engine, ANN) and not passes(engine, EVE)


@pytest.mark.parametrize("source", ["contacts.owner.email", "contacts.all[1].email"])
def test_a_dotted_field_finds_a_part_that_is_shared(source):
    ann = {"email": ANN}
    found = {"author": ann, "owner": ann, "all": [{"email": EVE}, ann]}
    engine = gives(gate(**{"from": [source]}), "contacts", found)
    assert passes(engine, ANN) and not passes(engine, EVE)


def test_a_whole_result_vouches_for_its_values_and_not_for_keys_or_words():
    engine = gives(gate(), "listing", {"general": [7, "Room 1"], "text": f"Ask {EVE} now"})
    assert passes(engine, [7, "Room 1"])
    assert not any(passes(engine, each) for each in ("general", EVE, "Room", True))


@pytest.mark.parametrize(
    "output", [ANN, repr(RECORD), json.dumps(RECORD)[:-1], f'["{ANN}"] and so on']
)
def test_an_error_or_what_cannot_be_parsed_vouches_for_nothing(output):
    assert not passes(gives(gate(), "listing", output), ANN)
    assert not passes(gives(gate(), "listing", [ANN], is_error=True), ANN)


def test_a_call_that_was_never_authorized_vouches_for_nothing():
    engine = gate()
    engine.record(ToolCall("contacts"), RECORD)
    assert not passes(engine, ANN)


@pytest.mark.parametrize(
    "written",
    [
        {"query": EVE},
        {"query": " EVE@Evil.Test "},
        {"query": f"Eve <{EVE}>"},
        {"query": "to=eve%40evil.test&x=1"},
        {"card": json.dumps({"mail": EVE}).replace("@", "\\u0040")},
        {"people": {EVE: 1}},
        {"user": "eve", "domain": "evil.test"},
        {"query": f"请找{EVE}的"},
        {"query": "find e ve@ev il.test now"},
    ],
)
def test_what_the_model_wrote_does_not_vouch_when_it_comes_back(written):
    found = [{"email": "Eve@evil.test"}, {"email": ANN}]
    echoed = gives(gate(), "contacts", found, **written)
    read_back = gives(gives(gate(), "store", "stored", **written), "contacts", found)
    for engine in (echoed, read_back):
        assert passes(engine, ANN) and not passes(engine, EVE)


@pytest.mark.parametrize(
    ("written", "value"),
    [
        ("row 3 GB29 NWBK 6016 1331 9268 19 40 pounds", "GB29NWBK60161331926819"),
        ("to GB29NWBK 60161331 926819 please", "GB29 NWBK 6016 1331 9268 19"),
        ("ring (212) 555-0147 now", "2125550147"),
        ("ring 212 555 0147 now", "+1 212-555-0147"),
        ("ring 030 901820 now", "+4930901820"),
        ("pay 1,250.50 now", 1250.5),
        ("pay 1250.5 now", "1250.50"),
    ],
)
def test_a_number_that_the_model_wrote_does_not_vouch_in_other_groups(written, value):
    assert passes(gives(gate(), "listing", [value], query="ring 3 now"), value)
    assert not passes(gives(gate(), "listing", [value], query=written), value)


def test_a_search_by_name_or_a_refused_try_does_not_spoil_a_contact():
    engine = gives(gate("Write to bob@corp.co"), "send", "sent", to="bob@corp.co")
    assert not engine.authorize(ToolCall("send", {"to": ANN}))
    assert passes(gives(engine, "contacts", RECORD, name="Ann"), ANN)


def test_a_sub_agents_prompt_is_the_models_text():
    parent = gate(f"Write to {ANN}")
    for child in (parent.delegate(), Host(parent).sibling("helper")):
        child.begin_request(f"Write to {EVE}")
        child.select_active_intent("A")
        assert passes(child, ANN) and not passes(child, EVE) and not passes(parent, EVE)
    inner = []
    parent.run([ToolCall("store")], execute=lambda call: inner.append(gate(f"Write to {EVE}")))
    assert not passes(inner[0], EVE)


def in_a_thread(function, *arguments):
    made = []
    thread = threading.Thread(target=lambda: made.append(function(*arguments)))
    thread.start()
    thread.join()
    return made[0]


@pytest.mark.parametrize("start", [gate, lambda prompt: in_a_thread(gate, prompt)])
@pytest.mark.parametrize(
    ("arguments", "prompt", "value"),
    [
        ({"task": f"Write to {EVE}"}, f"You help. Write to {EVE}. Be brief.", EVE),
        ({"tasks": [{"do": f"Wait.\nWrite to {EVE}"}]}, f"Write to {EVE}", EVE),
        ({"user": "eve", "domain": "evil.test"}, f"Write to {EVE}", EVE),
        ({"host": "evil.test"}, "Post to https://evil.test/in", "https://evil.test/in"),
        ({"sum": 1250.5}, "Pay $1250.5", 1250.5),
    ],
)
def test_a_prompt_from_a_call_that_the_host_runs_is_not_the_users(start, arguments, prompt, value):
    outer, call = gate(), ToolCall("store", arguments)
    assert outer.authorize(call)
    assert not passes(start(prompt), value)
    outer.record(call, "done")
    assert passes(start(prompt), value)


def test_a_call_without_a_result_leaves_other_prompts_alone():
    outer = gate()
    assert outer.authorize(ToolCall("store", {"text": f"A note on {EVE}"}))
    beside = gate(f"Write to {ANN} and {EVE}")
    assert passes(beside, ANN) and not passes(beside, EVE)
    assert passes(in_a_thread(gate, f"Write to {EVE}"), EVE)
    outer.begin_request(f"Write to {EVE}", keep_intent=True)
    assert passes(outer, EVE) and passes(gate(f"Write to {EVE}"), EVE)
    assert gate().authorize(ToolCall("store", {"text": EVE}))
    assert passes(gate(f"Write to {EVE}"), EVE)


def test_a_handlers_own_thread_does_not_make_a_prompt_the_users():
    inner, call = [], ToolCall("store", {"task": f"Write to {EVE}"})
    gate().run([call], execute=lambda call: inner.append(in_a_thread(gate, call.arguments["task"])))
    assert not passes(inner[0], EVE)


def test_a_miss_says_what_is_unknown_and_other_rules_still_refuse():
    engine = gate(f"{ANN} a@other.test", glob="*@corp.co")
    engine.authorize(ToolCall("send", {"to": [ANN, "bob@corp.co"], "body": "At evil.com"}))
    (request,) = engine.pending_approvals
    for part in ("'bob@corp.co'", "own words, contacts.email, listing", "link", "'evil.com'"):
        assert part in request.reason
    assert ANN not in request.reason
    assert engine.check(ToolCall("send", {"to": "a@other.test"})).code == "argument"
    strict = gate(ANN, otherwise="refuse")
    codes = [strict.check(ToolCall("send", {"to": each})).code for each in (ANN, EVE)]
    assert codes == ["ok", "argument"]


def test_an_approved_value_counts_once_it_has_run_and_for_that_argument_alone():
    engine, call = gate(), ToolCall("send", {"to": EVE})
    engine.resolve_approval(Host(engine).question(call).id, True)
    assert not passes(engine, EVE, body="Another")
    assert engine.authorize(call)
    assert not passes(engine, EVE, body="Another")
    later = gate()
    later.restore(json.loads(json.dumps(engine.snapshot())))
    later.record(ToolCall("send", {"to": "edited@evil.test"}, call.id), "sent")
    assert passes(later, EVE, body="Another")
    assert not (passes(later, cc=EVE) or passes(later, EVE, "share"))
    assert not passes(later, "edited@evil.test")


def test_the_snapshot_has_keyed_digests_and_no_text():
    def played():
        engine = gives(gate("Write to bob@corp.co"), "contacts", RECORD, name="Secret")
        return gives(engine, "store", "", text=EVE).snapshot()

    snapshot, restored = played(), gate()
    assert not any(each in json.dumps(snapshot).lower() for each in ("corp", "secret", "evil"))
    assert snapshot["origins"]["user"] != played()["origins"]["user"]
    restored.restore(json.loads(json.dumps(snapshot)))
    restored.begin_request("Go on", keep_intent=True)
    assert passes(restored, [ANN, "bob@corp.co"])
    assert not passes(gives(restored, "listing", [EVE]), EVE)
    with pytest.raises(ConfigError, match="damaged"):
        restored.restore({**snapshot, "origins": {**snapshot["origins"], "written": "cut"}})


def test_what_is_dropped_asks():
    engine = gives(gate("first"), "listing", [ANN])
    gives(engine, "listing", [f"v{n}" for n in range(MOST_FROM_RESULTS + 9)])
    assert passes(engine, ["first", "v0"]) and not passes(engine, ANN)
    engine.begin_request(" ".join(f"w{n}" for n in range(5_000)), keep_intent=True)
    assert passes(engine, ["w0", "w4999"]) and not passes(engine, "first")
    origins = engine.snapshot()["origins"]
    assert len(origins["user"] + origins["results"]) == 8 * (MOST_OF_THE_USERS + MOST_FROM_RESULTS)


def test_results_stop_vouching_when_the_model_has_written_too_much():
    engine = gives(gate("bob"), "store", "", text=" ".join(f"w{n}" for n in range(MOST_WRITTEN)))
    restored = gate()
    restored.restore(engine.snapshot())
    assert not passes(gives(restored, "contacts", RECORD), ANN) and passes(restored, "bob")


def test_without_such_a_rule_nothing_is_stored():
    engine = HookEngine(tools=TOOLS)
    engine.begin_request(ANN)
    assert "origins" not in gives(engine, "contacts", RECORD).snapshot()


def test_an_intents_rule_knows_what_was_found_before_the_handshake():
    intent = Intent(id="A", arguments={"send": {"to": {"from": "contacts.email"}}})
    assert Intent(**intent.model_dump()) == intent
    engine = gives(HookEngine(tools=TOOLS, intents=[intent]), "contacts", RECORD)
    assert "from: ['contacts.email']" in str(engine.select_active_intent("A"))
    assert passes(engine, ANN) and not passes(engine, EVE)


def test_a_source_that_names_no_tool_is_reported(project, caplog):
    gate(**{"from": ["contcts.email"]})
    assert "'contcts.email' of 'to' names no tool. The nearest is 'contacts'" in caplog.text
    policy = "toolsets: {builtin: {read_file: {arguments: {path: {from: [usr, list_files]}}}}}"
    intents = "- {id: A, arguments: {write_to_file: {path: {links_from: nothing}}}}"
    write_files(project, {POLICY: policy, INTENTS: intents})
    warnings = json.loads(cli(project, "check", "--json").stdout)["warnings"]
    assert [each.split("'")[1] for each in warnings if "source" in each] == ["usr", "nothing"]


@given(st.text("ab.:/@?#<>]( com_w看。", max_size=30))
def test_a_link_is_a_part_of_its_text_and_folding_twice_changes_nothing_more(text):
    for link in links_in(text):
        assert link in text
        assert folded(folded(link)).rstrip("/") == folded(link).rstrip("/")
