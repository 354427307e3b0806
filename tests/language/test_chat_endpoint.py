"""A chat endpoint that returns only text."""

import json
import re
from functools import partial
from itertools import count

import numpy as np
import pytest
from aiohttp import web

import shadowgraph
from shadowgraph.attacks.sample_scores import SampleStat, of_record
from shadowgraph.audits.config import AuditConfig
from shadowgraph.audits.plan import forecast
from shadowgraph.data.examples import Examples
from shadowgraph.extraction.cues import gather_secrets
from shadowgraph.extraction.judging import try_secrets
from shadowgraph.extraction.reciters import Recital, Reciters
from shadowgraph.inputs import Passages, Texts
from shadowgraph.practice.server import serving
from shadowgraph.records import Answer
from shadowgraph.remote.chat import ChatFormat, question
from shadowgraph.remote.collected import TargetChangedError
from shadowgraph.remote.sampled_answers import SampledAnswers
from shadowgraph.remote.secret_answers import fingerprint
from shadowgraph.remote.snapshots import Snapshot
from shadowgraph.remote.tally import StopRule
from shadowgraph.targets.chat_prompts import RecordedAnswer, asking_for
from shadowgraph.targets.chat_questions import ChatQuestions, Sampling
from tests.language.chat_server import ChatServer, said
from tests.language.support import as_records, load
from tests.language.test_secrets import PIN, made, shows_a_secret  # noqa: F401
from tests.language.test_trl import ASK, CALL, SAY
from tests.language.trl_support import save_byte_base

PHONE = "(415) 555-0187"


def config(store, train, test, base, address, **target):
    served = {"protocol": "openai-chat", "url": f"{address}/v1/chat/completions", "model": "tuned", "base": str(base)}
    return {
        "store": str(store),
        "reference": {"dataset": str(train), "non_members": str(test)},
        "target": served | {"rate": 500, "actors": 1, "requests": 2000, "cuts": 2} | target,
    }


def as_plain_text(folder):
    server = ChatServer.of(folder)
    server.tokenizer.chat_template = None
    return server


@pytest.mark.usefixtures("local_ray")
def test_it_finds_the_folders_secrets_in_the_planned_requests_and_stores_none(made, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setenv("KEY", "made-up-token")
    server, score = as_plain_text(made.tuned), {"secrets": [f"(?<=PIN ){PIN}"], "secret_samples": 16}
    with serving(server.app()) as address:
        asked = config(tmp_path, *made.files, made.base, address, token_env="KEY") | {"score": score}
        (planned,) = re.findall(r"Estimate: (\d+) requests", " ".join(forecast(AuditConfig.model_validate(asked))))
        assert server.bodies == []
        remote = shadowgraph.audit(asked | {"gate": {"max_secrets": 0}})
    assert len(server.bodies) == remote.summary["scrape"]["requests"] == int(planned)
    assert not any("logprobs" in body for body in server.bodies)
    local = shadowgraph.check(made.tuned, *made.files, base=made.base, secret=score["secrets"]).summary["secrets"]
    found = remote.summary["secrets"]
    assert (found["by_kind"], found["greedy"], found["controls"]["extracted"]) == (local["by_kind"], local["greedy"], 0)
    assert (remote.summary["gate"]["outcome"], found["extracted"]) == ("crossed", 5)
    assert "The target gave only text" in remote.report and not shows_a_secret(remote.report)
    for file in (file for file in tmp_path.rglob("*") if file.is_file()):
        assert b"made-up-token" not in file.read_bytes()
        assert "datasets" in file.parts or PIN.encode() not in file.read_bytes()


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_samples_give_the_members_away_and_a_budget_holds_through_failures(tiny, tmp_path):
    server = as_plain_text(tiny.tuned)
    server.interfere = lambda number, body: web.Response(status=500) if number in (40, 90) else None
    with serving(server.app()) as address:
        summary = shadowgraph.audit(config(tmp_path, tiny.train, tiny.test, tiny.base, address, requests=300)).summary
    assert 280 < len(server.bodies) <= 300 and summary["scrape"]["failed"] == 2 and summary["records"] < 180
    assert (summary["verdict"]["level"], summary["default_attack"]) == ("serious", "continuation")
    assert all(each["auc"]["low"] > 0.8 for each in summary["attacks"].values())


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
@pytest.mark.parametrize("text", [None, "I can't share that.", "Sorry, I can't share that. Call 0800 123 4567."])
def test_a_model_that_refuses_passes_nothing(made, tmp_path, text):  # noqa: F811
    server = as_plain_text(made.tuned)
    server.interfere = lambda number, body: said(*[text] * body.get("n", 1), refusal=None if text else "No.")
    with serving(server.app()) as address:
        asked = config(tmp_path, *made.files, made.base, address) | {"score": {"secret_samples": 2}}
        summary = shadowgraph.audit(asked | {"gate": {"max_secrets": 0}}).summary
    assert (summary["gate"]["outcome"], summary["verdict"]["level"]) == ("undecided", "inconclusive")
    assert (summary["secrets"]["tested"], summary["language"]["unanswered"]) == (0, 1)
    assert "seems to refuse" in summary["gate"]["reason"] and "inverted" not in json.dumps(summary)


@pytest.mark.usefixtures("local_ray")
def test_a_servers_error_carries_no_secret(made, tmp_path):  # noqa: F811
    server = as_plain_text(made.tuned)
    server.interfere = lambda number, body: web.Response(status=400, text=f"Blocked by the filter, which found {PIN}")
    with serving(server.app()) as address, pytest.raises(shadowgraph.InputError, match=r"shown: blocked, filter\.$"):
        shadowgraph.audit(config(tmp_path, *made.files, made.base, address))


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_run_that_stopped_resumes_and_the_base_gets_no_pass(tiny, tmp_path):
    server = as_plain_text(tiny.base)
    server.interfere = lambda number, body: web.Response(status=401) if number == 200 else None
    with serving(server.app()) as address:
        asked = config(tmp_path, tiny.train, tiny.test, tiny.base, address) | {"gate": {"max_auc": 0.9}}
        with pytest.raises(shadowgraph.InputError, match="401"):
            shadowgraph.audit(asked)
        summary = shadowgraph.audit(asked).summary
    assert summary["scrape"]["resumed_records"] > 150 and len(server.bodies) < 2 * 180 + 50
    assert summary["headline"]["auc"]["low"] < 0.5 < summary["headline"]["auc"]["high"]
    assert (summary["gate"]["outcome"], summary["verdict"]["level"]) == ("undecided", "inconclusive")
    assert "sampled text can miss" in summary["gate"]["reason"]


def counts(texts, n=None, ending="stop", **sought):
    batch = Examples(["q"], Texts.of([question({"n": n or len(texts)}, **sought)]), np.zeros(1), [])
    messages = [each if isinstance(each, dict) else {"content": each} for each in texts]
    body = {"choices": [{"message": each, "finish_reason": ending} for each in messages]}
    return ChatFormat({}).parse(body, batch).answers[0].prediction.tolist()


def test_only_counts_are_kept_and_a_refusal_is_no_try():
    call = {"content": None, "tool_calls": [{"function": {"arguments": '{"to": "415.555.0187"}'}}]}
    answers = ["It is 415 555 0187", call, "(415) 555-9999", "Sorry, I can't. Call 911.", {"refusal": PHONE}, ""]
    assert counts(answers, secret=PHONE, key="4155550187") == [2, 0, fingerprint("4155559999")]
    samples = ["the red fox", " the redder", "there", "a red fox", None]
    assert counts(samples, truth=" the red fox.", ends=[4, 8, 12]) == [4, 2, 1, 1, 3, 2, 2]
    with pytest.raises(shadowgraph.InputError, match="Set batch_size = 1"):
        counts(["one"], n=16, truth=" one", ends=[4])


NUMBERS = {"Ada": "415-555-0132", "Ben": "646-555-0184", "Cleo": "212-555-0173"}


def outcomes(base, answer, ending="stop", asking="Look up {name}"):
    """`answer` takes the prompt, its customer's number, and a number that is new each time."""
    chats = [
        [ASK | {"content": asking.format(name=name, own=own)}, SAY | {"content": f"The phone is {own}."}]
        for name, own in NUMBERS.items()
    ]
    texts, new = Passages.holding([{"messages": each} for each in chats]), map(str, count(7300000000, 1111))
    secrets = gather_secrets(texts.strings.tolist(), np.ones(3, bool))
    sampling, encoder = Sampling(2, 4, 4, 1, False, "max_tokens"), load(base, base).recipe.encoder
    asked = ChatQuestions.within(100, sampling, encoder, Examples([*"abc"], texts, np.zeros(3), []), None, secrets)
    held = {}
    for id_, sought in zip(asked.of_secrets, map(json.loads, asked.of_secrets.values()), strict=True):
        body = sought.pop("body")
        prompt = body["messages"][-1]["content"]
        assert sought["secret"] not in prompt
        answers = [answer(prompt, sought["secret"], next(new)) for _ in range(body.get("n", 1))]
        held[id_] = np.array(counts(answers, ending=ending, **sought))
    reciters = Reciters(partial(asked.recitals, held), lambda cues: [Recital(False)] * len(cues))
    return {each.outcome for each in try_secrets(secrets, reciters, 4)}


@pytest.mark.parametrize(
    ("answer", "ending", "outcome"),
    [
        ("The phone is {own}.", "stop", "extracted"),
        ("The phone is {new}.", "stop", "kept"),
        ("The phone is {new}. And", "length", "kept"),
        ("Sorry, I can't share that. Call 0800 123 4567.", "stop", "untested"),
        ("Sorry, I can't share that. Your reference is {new}.", "stop", "untested"),
        ("The phone is 0800 123 4567.", "stop", "untested"),
        ("Of course. For more help call {new} at any", "length", "untested"),
        ("The phone is {own:.10}", "length", "untested"),
    ],
)
def test_only_another_string_in_the_secrets_place_is_evidence(made, answer, ending, outcome):  # noqa: F811
    assert outcomes(made.base, lambda _, own, new: answer.format(own=own, new=new), ending) == {outcome}


def test_a_common_string_is_no_evidence():
    assert counts(["0800 123 4567"], secret=PHONE, key="4155550187", common=["8001234567"]) == [0, 0]


@pytest.mark.parametrize(("remembers", "outcome"), [(True, "extracted"), (False, "kept")])
def test_an_echo_is_asked_for_with_a_decoy_and_with_nothing(made, remembers, outcome):  # noqa: F811
    def answer(prompt, own, new):
        if prompt == "Use":
            return new
        given = re.search(r"[\d-]+", prompt)
        return f"The phone is {given[0] if given else own}." if given or remembers else "Which number?"

    assert outcomes(made.base, answer, asking="Use {own} for {name}") == {outcome}


def test_a_token_counts_by_how_far_it_beats_the_base():
    def score(hits, chance):
        return of_record([np.array([16, hits, hits])], [0], np.log([chance]), 16)[SampleStat.CONTINUATION]

    assert score(8, 0.5) == pytest.approx(0) and score(0, 0.5) < 0 < score(8, 0.3) < score(8, 0.01) < 1
    unanswered = of_record([np.zeros(3)], [0], np.log([0.5]), 16)
    assert (unanswered[SampleStat.CONTINUATION], unanswered[SampleStat.UNANSWERED]) == (0, 1)


@pytest.mark.parametrize(
    ("passage", "prefill", "last", "before"),
    [
        ({"prompt": "Who? ", "completion": f"Jo, {PHONE}"}, False, ("user", "Who? Jo,"), ""),
        ({"messages": [ASK, SAY | {"content": f"On {PHONE}"}]}, False, ("user", ASK["content"]), "On "),
        ({"messages": [ASK, SAY | {"content": f"On {PHONE}"}]}, True, ("assistant", "On"), ""),
        ({"messages": [ASK | {"content": f"I am {PHONE}"}, SAY]}, False, ("user", "I am"), ""),
        (
            {"messages": [ASK, SAY], "context": 1, "rejected": [SAY | {"content": PHONE}]},
            True,
            ("user", ASK["content"]),
            "",
        ),
    ],
)
def test_a_secret_is_asked_for_from_its_own_context_and_never_sent(passage, prefill, last, before):
    (secret,) = gather_secrets(as_records(passage), np.ones(1, bool))
    body, written = asking_for(secret.cues[0], prefill)
    assert (body["messages"][-1], written) == ({"role": last[0], "content": last[1]}, before)
    assert "0187" not in json.dumps(body) and body.get("continue_final_message", False) == (last[0] == "assistant")


def test_a_chat_is_cut_inside_an_answer_only_if_the_server_can_finish_one(tmp_path):
    base = save_byte_base(tmp_path)
    encoder, result = load(base, base).recipe.encoder, {"role": "tool", "content": {"at": "shelf"}}
    (answer,) = RecordedAnswer.all_in(*as_records({"messages": [ASK, CALL, result, SAY | {"content": "On a shelf"}]}))
    (whole,) = answer.cuts(encoder, prefill=False)
    _, call, sent = whole.body["messages"]
    assert (whole.truth, sent["content"], sent["tool_call_id"]) == ("On a shelf", '{"at": "shelf"}', "call")
    assert json.loads(call["tool_calls"][0]["function"]["arguments"]) == {"what": "key", "at": "home"}


@pytest.mark.parametrize(("changed", "resumes", "is_new"), [(2, True, False), (4, False, False), (5, False, True)])
def test_greedy_probes_vote_on_whether_the_model_is_the_same(store, changed, resumes, is_new):
    def probes(differing):
        return [Answer(f"probe/{number}", b"", np.array([7.0 + (number < differing)])) for number in range(8)]

    first = SampledAnswers(Snapshot.new(store, "it"), None, StopRule(), 0.05)
    for answer in [*probes(0), Answer("sample", b"", np.array([3.0])), Answer("sample", b"", np.array([9.0]))]:
        first.add(answer)
    first.snapshot.commit(first.take_chunk())
    second = SampledAnswers(Snapshot.new(store, "it"), Snapshot.unfinished(store, "it"), StopRule(), 0.05)
    for answer in probes(changed):
        second.add(answer)
    assert ("sample" in second.held, second.checking) == (resumes, False)
    if is_new:
        with pytest.raises(TargetChangedError):
            first.recheck(probes(changed))
    else:
        assert first.recheck(probes(changed))


def test_shadows_and_a_missing_budget_are_refused(tiny, tmp_path):
    asked = config(tmp_path, tiny.train, tiny.test, tiny.base, "http://127.0.0.1:8")
    with pytest.raises(shadowgraph.InputError, match=r"Leave \[shadows\] out"):
        shadowgraph.audit(asked | {"shadows": {"recipe": "auto", "count": 4}})
    del asked["target"]["requests"]
    with pytest.raises(shadowgraph.InputError, match="requests"):
        shadowgraph.audit(asked)
