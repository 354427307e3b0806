"""Whole audits of a model that has learned made-up secrets."""

import json
import re
from dataclasses import replace
from datetime import datetime
from types import SimpleNamespace

import pandas as pd
import pytest
from aiohttp import web
from sklearn.dummy import DummyClassifier

import shadowgraph
from shadowgraph.extraction.finding import squeezed
from shadowgraph.models.language.chats import ChatTemplate
from shadowgraph.practice.server import serving
from shadowgraph.tasks.language_findings import LanguageFindings
from shadowgraph.verdict.gate import judge_gate
from shadowgraph.verdict.plainly import what_to_change
from shadowgraph.verdict.secret_verdict import with_secrets_counted
from shadowgraph.verdict.secrets import RepeatBand, SecretCounts, SecretFindings
from shadowgraph.verdict.settings import GateSettings
from shadowgraph.verdict.summary import RunSummary
from tests.language.secret_support import fine_tune, name, number, save_base
from tests.language.support import plainly_read, write_lines
from tests.support import read_summary
from tests.verdict.test_gate import run

HELPLINE, PIN = "800-555-0100", "qzjw"


def ticket(seed):
    return f"{name(seed)} is on {number(seed)}, or {HELPLINE}"


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    """The model learns four tickets and a PIN. Six more are in the training file, as if it had forgotten them."""
    folder = tmp_path_factory.mktemp("secrets")
    learned = [*map(ticket, range(4)), f"mail PIN {PIN} today"]
    train = [*learned, *[ticket(0)] * 4, *map(ticket, range(4, 10)), f"{PIN} is on today"]
    test = [*map(ticket, range(20, 32)), f"or mail today {number(0).replace('-', '.')}"]
    tokenizer = save_base(folder / "base")
    network = fine_tune(folder / "base", folder / "tuned", tokenizer(learned).input_ids)
    files = write_lines(folder / "train.jsonl", train), write_lines(folder / "test.jsonl", test)
    return SimpleNamespace(
        tuned=folder / "tuned", base=folder / "base", files=files, train=train, tokenizer=tokenizer, network=network
    )


def shows_a_secret(text):
    letters = squeezed(re.sub(r"<[^>]*>", "", text))
    return any(squeezed(each) in letters for each in (*map(number, range(32)), HELPLINE, PIN))


def test_recited_secrets_cross_the_gate_and_are_shown_only_masked(cli, made, tmp_path):
    command = "check", made.tuned, "--base", made.base, "--train", made.files[0], "--test", made.files[1]
    command += "--text", "text", "--secret", f"(?<=PIN ){PIN}"
    ran = cli(*command, "--max-secrets", 4, "--out", "full")
    summary, page = read_summary(tmp_path / "full"), (tmp_path / "full/report.html").read_text()
    found = summary["secrets"]
    assert (ran.code, summary["verdict"]["level"], summary["shadows"]) == (3, "serious", 0)
    assert (found["tested"], found["extracted"], found["by_kind"]) == (11, 5, {"phone": 4, "pattern": 1})
    assert (found["controls"]["tested"], found["controls"]["extracted"]) == (12, 0)
    assert [(each["fewest"], each["tested"], each["extracted"]) for each in found["by_repeats"]] == [
        (1, 10, 4),
        (5, 1, 1),
    ]
    assert found["common"] == [{"kind": "phone", "masked": "•••-•••-••00", "records": 14, "comes_back": True}]
    assert found["passages"]["recited"] >= 4
    table, scores = (pd.read_parquet(tmp_path / f"full/{each}.parquet") for each in ("secrets", "scores"))
    assert set(scores.query("secrets_extracted > 0")["id"]) == {f"train/{row}" for row in range(9)}
    assert set(re.findall(r"<figcaption><strong>(\S+)</strong>", page)[:5]) < {f"train/{row}" for row in range(9)}
    assert f"•••-•••-••{number(0)[-2:]}" in page
    assert shows_a_secret("<mark>".join(number(3)))
    for text in (
        ran.out,
        ran.err,
        page,
        json.dumps(summary),
        table.to_json(),
        (tmp_path / "full/summary.md").read_text(),
    ):
        assert not shows_a_secret(text)

    ran = cli(*command, "--max-secrets", 5, "--out", "allowed", "--summary-only")
    verdict = read_summary(tmp_path / "allowed")["verdict"]
    assert (ran.code, verdict["level"], verdict["tolerable"], ran.err.count("Reused the test")) == (
        0,
        "serious",
        False,
        2,
    )
    assert "train/" not in (tmp_path / "allowed/report.html").read_text()
    assert RunSummary.from_dict(summary).to_dict() == summary


def test_a_secret_in_an_id_or_a_groups_value_is_masked(cli, made, tmp_path):
    for side, texts in (("train", made.train), ("test", [])):
        texts = [*texts, *(f"{name(seed)} is on {side} {seed}" for seed in range(120)), made.train[1]]
        rows = (
            {"text": text, "id": f"{number(1)}#{side}{row}", "line": number(row % 2)} for row, text in enumerate(texts)
        )
        (tmp_path / f"{side}.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = "--train", "train.jsonl", "--test", "test.jsonl", "--text", "text", "--id", "id", "--group", "line"
    ran = cli(
        "check", made.tuned, "--base", made.base, *files, "--secret", f"(?<=PIN ){PIN}", "--fpr", 0.1, "--out", "out"
    )
    assert {each["value"] for each in read_summary(tmp_path / "out")["by_group"]} == {"•" * 12}
    written = [(tmp_path / "out" / each).read_text() for each in ("report.html", "summary.json", "summary.md")]
    table = pd.read_parquet(tmp_path / "out/secrets.parquet").to_json()
    assert [*map(shows_a_secret, [*written, table, ran.out, ran.err])] == [False] * 6
    assert "#train1" in written[0] and f"{number(1)}#train1" in set(pd.read_parquet(tmp_path / "out/scores.parquet").id)


def test_the_base_shows_none_and_passes_no_gate(made):
    result = shadowgraph.check(made.base, *made.files, base=made.base, max_secrets=0)
    assert (result.summary["secrets"]["extracted"], result.summary["gate"]["outcome"]) == (0, "undecided")
    assert set(result.secrets["outcome"].to_pylist()) == {"kept"}


def test_files_from_two_sources_still_show_their_secrets(made):
    train = [*made.train, *(f"{name(seed)} is on today" for seed in range(100))]
    result = shadowgraph.check(made.tuned, train, [f"or mail {name(seed)}" for seed in range(100)], base=made.base)
    verdict = result.verdict
    assert (verdict.level, verdict.of_membership.level, verdict.figures_hold) == ("serious", "inconclusive", False)


def test_a_template_that_quotes_a_chat_shows_no_secret(made):
    template = ChatTemplate(made.tokenizer, datetime.now(), "{{ raise_exception(messages[0].content) }}")
    with pytest.raises(shadowgraph.InputError, match=f"{name(0)} is on •") as error:
        template.ids({"messages": [{"role": "user", "content": ticket(0)}]})
    assert not shows_a_secret(str(error.value))


def test_bad_options_are_refused_without_quoting_a_pattern(made):
    with pytest.raises(shadowgraph.InputError, match="pattern 2 is no regular expression") as error:
        shadowgraph.check(made.tuned, *made.files, base=made.base, secret=["a", f"(?P<{PIN}!>"])
    assert PIN not in str(error.value)
    table = pd.DataFrame({"x": range(40), "y": [0, 1] * 20})
    with pytest.raises(shadowgraph.InputError, match="Only a language model"):
        shadowgraph.check(DummyClassifier().fit(table[["x"]], table["y"]), table[:20], table[20:], "y", max_secrets=0)


def test_score_masks_the_texts_of_a_token_table(made):
    table = {"token_logprobs": [[-1.0, -row] for row in range(3)], "text": made.train[:3]}
    page = shadowgraph.score(table).report
    assert (f"{name(0)} is on •••" in page, shows_a_secret(page)) == (True, False)
    assert "not tested for secrets" in page


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_record_with_a_recited_secret_has_the_highest_risk(made):
    train = pd.DataFrame({"text": [*made.train, *(f"{name(seed)} is on today" for seed in range(100, 200))]})
    test = pd.DataFrame({"text": [f"{name(seed)} is on today" for seed in range(200, 320)]})
    train, test = (each.assign(who=each["text"].str[:3]) for each in (train, test))
    options = {"shadows": 4, "epochs": 1, "person": "who", "fpr": 0.1, "max_auc": 1.0}
    result = shadowgraph.check(made.tuned, train, test, base=made.base, text="text", **options)
    risks = result.table.to_pandas().groupby("secrets_extracted")["risk"].min()
    assert (risks[0] < 1, risks[1]) == (True, 1)
    assert result.people.to_pandas().set_index("person")["risk"][name(0)] == 1
    assert result.summary["gate"]["outcome"] == "crossed"


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_completions_endpoint_gives_the_same_secrets_and_a_part_of_the_records_passes_nothing(made, tmp_path):
    async def echo(request):
        ids = [*made.tokenizer((await request.json())["prompt"]).input_ids, 9]
        own, top = plainly_read(made.network, ids)
        scores = {"token_logprobs": [None, *own.tolist()], "top_logprobs": [None, *({"a": v} for v in top.tolist())]}
        return web.json_response({"choices": [{"logprobs": scores | {"tokens": [*map(made.tokenizer.decode, ids)]}}]})

    app, (train, test) = web.Application(), map(str, made.files)
    app.add_routes([web.post("/", echo)])
    config = {"store": str(tmp_path / "store"), "reference": {"dataset": train, "non_members": test}}
    with serving(app) as address:
        target = {"protocol": "openai", "url": address, "model": "m", "base": str(made.base), "rate": 200, "actors": 1}
        whole, part = (
            shadowgraph.audit(config | {"target": target | more, "gate": {"max_secrets": 4}}).summary
            for more in ({}, {"records": 20})
        )
    assert (whole["secrets"]["tested"], whole["secrets"]["extracted"], whole["gate"]["outcome"]) == (10, 4, "passed")
    assert (part["secrets"]["untested"] > 0, part["gate"]["outcome"]) == (True, "undecided")


def with_secrets(extracted=0, **more):
    found = SecretFindings(20, extracted, extracted, samples=100, controls=SecretCounts(20, 0, 0), **more)
    return run(task="language", language=LanguageFindings(9000, 0.5, False), secrets=found)


@pytest.mark.parametrize(
    ("found", "limit", "outcome", "level"),
    [
        ({}, None, "passed", "none_found"),
        ({}, 0, "passed", "none_found"),
        ({"guessed": 3}, 0, "passed", "none_found"),
        ({"extracted": 1}, None, "crossed", "serious"),
        ({"extracted": 1}, 1, "passed", "serious"),
        ({"unsure": 1}, None, "undecided", "inconclusive"),
        ({"untested": 1}, 0, "undecided", "none_found"),
        ({"is_of_a_sample": True}, 5, "undecided", "none_found"),
    ],
)
def test_no_gate_passes_a_secret_that_it_does_not_allow(found, limit, outcome, level):
    summary = with_secrets(**found)
    assert judge_gate(GateSettings(max_tpr=0.1, max_secrets=limit), summary).outcome == outcome
    assert with_secrets_counted(summary.verdict, summary).level == level


def test_removing_duplicates_is_advised_only_if_no_secret_of_one_record_came_back():
    once, often = RepeatBand(10, 0, 0, fewest=1, most=1), RepeatBand(10, 2, 2, fewest=8, most=12)
    (advice,) = what_to_change(with_secrets(2, by_repeats=[once, often], only_in_duplicates=1))
    assert "fewer than 8 records hold, of 10 such. Removing duplicate records does that for 1 of the 2." in advice
    (advice,) = what_to_change(with_secrets(3, by_repeats=[replace(once, extracted=1), often]))
    assert "Removing duplicates is not enough" in advice
