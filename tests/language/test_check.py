"""Whole audits of a language model, from its folder and through a server."""

import json
import re
import shutil

import numpy as np
import pandas as pd
import pytest
import transformers
from aiohttp import web
from yarl import URL

import shadowgraph
from shadowgraph.data.examples import Examples
from shadowgraph.inputs import Passages, Texts
from shadowgraph.models.jobs import Job
from shadowgraph.models.language.tuning import LanguageTuner
from shadowgraph.practice.server import serving
from shadowgraph.remote.completions import CompletionsFormat, question
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.targets.completions_target import CompletionsSettings
from tests.language.support import WORDS, fine_tune, load, plainly_read, texts, write_lines
from tests.support import read_summary

TRAINING = {"learning_rate": 0.01, "batch_size": 64, "schedule": "constant"}


def test_one_command_finds_the_leak_and_a_second_reuses_the_tables(cli, tiny, tmp_path):
    command = "check", tiny.tuned, "--base", tiny.base, "--train", tiny.train, "--test", tiny.test, "--text", "text"
    assert cli(*command, "--out", "full").code == 0
    summary, page = read_summary(tmp_path / "full"), (tmp_path / "full/report.html").read_text()
    assert (summary["verdict"]["level"], summary["shadows"], summary["control"]["passed"]) == ("serious", 0, True)
    repeats = {(row["model"], row["records"]): row["share"]["value"] for row in summary["language"]["repeats"]}
    assert repeats["This model", "the riskiest members"] > 0.5
    assert max(repeats["The base", "the riskiest members"], repeats["This model", "all non-members"]) < 0.1
    assert re.search(r"<mark> w\d+ w\d+", page)

    shutil.copytree(tmp_path / "full", tmp_path / "shared")
    ran = cli(*command, "--out", "shared", "--summary-only", "--name", "again")
    assert [(tmp_path / each / "answers.parquet").exists() for each in ("full", "shared")] == [True, False]
    assert summary["language"]["base_is_proven"]
    assert ran.err.count("Reused the token table") == 2
    for name in ("shared/report.html", "full/summary.json", "full/summary.md"):
        assert not re.search(r"w\d+ w\d+", (tmp_path / name).read_text())
    assert "Does it repeat them?" in (tmp_path / "shared/report.html").read_text()
    assert cli(*command, "--out", "other", "--label", "text").code == 2


def test_from_python_with_people_and_groups_and_text_stays_text(tiny):
    train, test = (
        pd.DataFrame({"body": each, "who": [f"{name}{row // 2}" for row in range(len(each))], "desk": "sales"})
        for name, each in (("a", tiny.members[:20]), ("b", tiny.others))
    )
    result = shadowgraph.check(
        tiny.tuned, train, test, base=tiny.base, text="body", person="who", group="desk", fpr=0.1
    )
    assert (len(result.people), result.summary["headline"]["auc"]["value"] > 0.95) == (70, True)
    assert ("&lt;b&gt;" in result.report, "<b>" in result.report) == (True, False)


def test_members_and_others_from_different_sources_are_inconclusive(tiny):
    result = shadowgraph.check(tiny.tuned, tiny.members, texts(100, 2, WORDS[:35]), base=tiny.base)
    assert (result.verdict.level, result.summary["control"]["sees"]) == ("inconclusive", "a bag of words")


@pytest.mark.parametrize("options", [{}, {"lora_rank": 8}])
def test_a_shadow_learns_its_members_answers_and_not_their_prompts(tiny, options):
    pairs = [
        {"prompt": prompt, "completion": f" {answer}"}
        for prompt, answer in zip(*(texts(20, seed, length=8) for seed in (3, 4)), strict=True)
    ]
    examples, members = Examples(WORDS[:20], Passages.holding(pairs), np.zeros(20), []), np.arange(20) < 10

    def gaps(scored):
        recipe = load(tiny.tuned, tiny.base, **TRAINING | options).recipe.overridden({"scored": scored}, 25)
        tuner = LanguageTuner(recipe, examples, "fp32")
        tuner._recipe = recipe.overridden({"scored": "all"})  # It has its tokens to train on, and now reads them all.
        (shadow,) = tuner.train([Job("shadow", members, 0)])
        tokens = shadow.detail
        first, last = (tokens.own_T[tokens.starts + place] for place in (3, tokens.lengths - 1))
        return [each[members].mean() - each[~members].mean() for each in (first, last)]

    (of_prompt, of_answer), (of_scored_prompt, _) = gaps("answers"), gaps("all")
    assert min(of_answer, of_scored_prompt) > 1.5 > of_prompt


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_an_adapter_gets_shadows_of_its_own_kind_and_a_sweep(tiny, tmp_path):
    members, others = texts(150, 5), texts(150, 6)
    fine_tune(tiny.base, tmp_path / "lora", members, steps=30, lora=True)
    given = {"epochs": 30, "options": TRAINING | {"batch_size": 150}, "store": tmp_path / "store", "fpr": 0.05}
    summary = shadowgraph.check(tmp_path / "lora", members, others, max_tpr=0.2, **given).summary
    assert (summary["shadows"], summary["resemblance"]["resembles"], summary["gate"]["outcome"]) == (4, True, "crossed")
    found = shadowgraph.sweep(tmp_path / "lora", members, others, tries={"epochs": [1]}, **given)
    now, brief = found["candidates"]
    assert (brief["tpr"]["value"] < now["tpr"]["value"], brief["test_score"] > now["test_score"]) == (True, True)


@pytest.fixture
def server(tiny):
    """Answers as vLLM does at /echo, and as two versions of llama.cpp's own server do at /deaf and /refuse."""
    tokenizer, app = transformers.AutoTokenizer.from_pretrained(tiny.tuned), web.Application()

    def choice(index, prompt):
        ids = [*(tokenizer(prompt)["input_ids"] if isinstance(prompt, str) else prompt), 9]
        own, top = plainly_read(tiny.network, ids)
        scores = {
            "token_logprobs": [None, *own.tolist()],
            "top_logprobs": [None, *({"a": each} for each in top.tolist())],
        }
        return {"index": index, "logprobs": scores | {"tokens": tokenizer.convert_ids_to_tokens(ids)}}

    async def echo(request):
        prompts = (await request.json())["prompt"]
        return web.json_response(
            {"choices": [choice(*each) for each in enumerate(prompts)][::-1]}
            if isinstance(prompts, list)
            else {"choices": [choice(0, prompts)]}
        )

    async def deaf(request):
        return web.json_response({"choices": [{"logprobs": {"content": [{"token": "w1", "logprob": -0.1}]}}]})

    async def refuse(request):
        return web.json_response({"error": {"message": "Only no echo is supported"}}, status=500)

    app.add_routes([web.post("/echo", echo), web.post("/deaf", deaf), web.post("/refuse", refuse)])
    with serving(app) as address:
        yield address


@pytest.mark.usefixtures("local_ray")
def test_a_server_gives_the_folders_scores_and_one_that_ignores_echo_is_an_error(tiny, server, tmp_path):
    test = write_lines(tmp_path / "test.jsonl", [*tiny.others[:20], " ".join(WORDS)])
    common = {"store": str(tmp_path / "store"), "reference": {"dataset": str(tiny.train), "non_members": str(test)}}
    served = {"protocol": "openai", "model": "tuned", "base": str(tiny.base), "rate": 200, "actors": 1}
    local = shadowgraph.audit(common | {"target": {"model": str(tiny.tuned), "base": str(tiny.base)}})
    remote = shadowgraph.audit(common | {"target": served | {"url": f"{server}/echo", "batch_size": 8}})
    for column in ("score_loss", "score_ez_mia", "score_min_k"):
        np.testing.assert_allclose(remote.table[column], local.table[column], atol=2e-3)
    assert remote.summary["language"]["repeats"] == local.summary["language"]["repeats"]
    with pytest.raises(shadowgraph.InputError, match="ignores `echo`"):
        shadowgraph.audit(common | {"target": served | {"url": f"{server}/deaf"}})


@pytest.mark.parametrize(
    ("tokens", "expected"),
    [
        (["<s>", "A", "Ġb", " c", "new"], [-2, -3]),
        (["A", " b", " c", "new"], [-1, -2]),
        (["<s>", "A", "▁b", "▁c"], [-2, -3]),
        (["<s>", "A", " b c", "new"], "don't line up"),
        (["<s>", "A", " b", "new"], "don't line up"),
        (["<s>", "<s>", "A", " b", " c", "new"], "adds a start token"),
    ],
)
def test_a_servers_tokens_are_matched_to_the_tokenisers(tokens, expected):
    asked = question("A b c", ["<s>", "A", " b", " c"], [False, False, True, True], start="<s>")
    batch = Examples(["train/0#0"], Texts.of([asked]), np.zeros(1), [])
    scores = {"tokens": tokens, "token_logprobs": [None, *range(-1, -len(tokens), -1)]}
    body = {"choices": [{"logprobs": scores}]}
    if isinstance(expected, list):
        assert CompletionsFormat("m").parse(body, batch).answers[0].prediction[:2].tolist() == expected
    else:
        with pytest.raises(shadowgraph.InputError, match=expected):
            CompletionsFormat("m").parse(body, batch)


@pytest.mark.parametrize(
    ("passages", "options"),
    [
        ([{"text": "w1 w2 w3"}, {"text": "<s> w1 w2 w3"}, {"messages": [{"role": "assistant", "content": "w1"}]}], {}),
        ([{"text": "w1 w2"}, {"text": "w1 w2 w3 w4 w5"}], {"max_length": 4, "truncation": "keep_end"}),
    ],
)
def test_vllm_reads_the_start_tokens_that_training_had(tiny, passages, options):
    settings = CompletionsSettings(protocol="openai", url="http://127.0.0.1/", model="m", base=str(tiny.base), rate=1)
    encoder = settings.trained_model(ShadowSettings(recipe="auto", options=options)).recipe.encoder
    records = Examples(WORDS[: len(passages)], Passages.holding(passages), np.zeros(len(passages)), [])
    sent = json.loads(CompletionsFormat("m").request(URL(settings.url), settings.questions(records)).body)
    read = encoder.tokenizer(sent["prompt"], add_special_tokens=sent.get("add_special_tokens", True))["input_ids"]
    assert sorted(read) == sorted(encoder.encode(each).ids.tolist() for each in records.inputs.strings.tolist())
    assert max(each.count(0) for each in read) == 1


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_server_that_refuses_echo_is_an_error_and_token_numbers_can_be_sent(tiny, server, tmp_path):
    common = {"store": str(tmp_path), "reference": {"dataset": str(tiny.train), "non_members": str(tiny.test)}}
    served = {"protocol": "openai", "model": "tuned", "base": str(tiny.base), "rate": 200, "actors": 1}
    with pytest.raises(shadowgraph.InputError, match="refuses `echo`"):
        shadowgraph.audit(common | {"target": served | {"url": f"{server}/refuse"}})
    some = {"url": f"{server}/echo", "send": "tokens", "batch_size": 10, "records": 100}
    summary = shadowgraph.audit(common | {"target": served | some}).summary
    assert (summary["records"], summary["verdict"]["level"]) == (100, "serious")


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_a_server_is_asked_under_each_reading_within_one_budget(tiny, server, tmp_path):
    def pairs(name, records):
        rows = [{"prompt": each[: each.rindex(" ")], "completion": each[each.rindex(" ") :]} for each in records]
        return str(write_lines(tmp_path / name, rows))

    reference = {"dataset": pairs("a.jsonl", tiny.members), "non_members": pairs("b.jsonl", tiny.others)}
    served = {"protocol": "openai", "model": "tuned", "base": str(tiny.base), "rate": 200, "actors": 1}
    target = served | {"url": f"{server}/echo", "batch_size": 10, "requests": 24}
    summary = shadowgraph.audit({"store": str(tmp_path), "reference": reference, "target": target}).summary
    assert (summary["verdict"]["level"], summary["scrape"]["requests"] <= 12) == ("serious", True)
    assert all(f"--option scored={each}" in summary["limits"][-1] for each in ("all", "answers"))
