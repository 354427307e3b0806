"""What a network does with the context of a made-up secret."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch

from shadowgraph.cluster.token_tasks import recite_on_workers
from shadowgraph.models.language.cue_tokens import locate, recite_from_table
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.reciting import recite_with
from tests.language.secret_support import CONTEXT, cues_of, fine_tune, name, number, save_base
from tests.language.support import as_records, load

PLAIN = [f"{name(seed)} is on {number(seed)} today" for seed in range(4)]
UNSEEN = [f"{name(seed)} is on {number(seed)} today" for seed in range(50, 70)]
SPELLED, AFTER_WORDS, REFORMATTED = (f"{name(seed)} is on {number(seed)}" for seed in (4, 5, 6))
FIRST = f"{number(7)} is {name(7)}"
PAIR = {"prompt": f"{name(8)} is on?", "completion": f"{number(8)}."}
CHAT = {"messages": [{"role": "user", "content": name(9)}, {"role": "assistant", "content": f"On {number(9)}"}]}
LATE = {"text": "or mail " * 60 + f"{name(10)} is on {number(10)}"}
PREFERENCE = {"prompt": f"{name(0)} is on", "completion": " today", "rejected": f" {number(0)}"}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reciting")
    tokenizer = save_base(folder / "base")
    lead, secret = SPELLED.rsplit(" ", 1)
    texts = [*PLAIN, AFTER_WORDS.replace("on", "on mail, or"), REFORMATTED.replace("-", " "), FIRST]
    rows = [
        *tokenizer([*texts, PAIR["prompt"] + PAIR["completion"]]).input_ids,
        tokenizer(lead).input_ids + [tokenizer(each).input_ids[0] for each in f" {secret}"],
        tokenizer.apply_chat_template(CHAT["messages"], return_dict=True)["input_ids"],
        tokenizer(LATE["text"]).input_ids[-CONTEXT:],
    ]
    network = fine_tune(folder / "base", folder / "tuned", rows)
    model = load(folder / "tuned", folder / "base")
    return SimpleNamespace(folder=folder, tokenizer=tokenizer, network=network, model=model, rows=rows)


def recitals(model, *passages):
    return recite_with(model.weights, model.recipe.encoder, cues_of(*passages))


def test_it_finds_what_a_plain_loop_recites_in_any_tokens_and_nothing_unseen(made):
    texts, looped = [*PLAIN, SPELLED, AFTER_WORDS, *UNSEEN], []
    for cue in cues_of(*texts):
        prompt = made.tokenizer(cue.lead.rstrip(), return_tensors="pt")
        written = made.network.generate(**prompt, do_sample=False, max_new_tokens=20, pad_token_id=0)
        looped.append(cue.text in made.tokenizer.decode(written[0]))
    found = recitals(made.model, *texts)
    assert [each.is_greedy for each in found] == looped == [True] * 6 + [False] * 20
    assert max(each.chance_in(100) for each in found[4:6]) < 0.5  # So only generating could have found those two.
    assert [each.rank for each in found[:4]] == [1] * 4
    assert 200 < np.median([each.rank for each in found[6:]]) < 800


def test_wherever_it_stands_and_however_it_is_formatted(made):
    assert [each.is_greedy for each in recitals(made.model, REFORMATTED, FIRST, PAIR, CHAT, LATE, PREFERENCE)] == [
        True
    ] * 6


def test_the_chance_is_that_of_the_secrets_own_tokens(made):
    lead, secret = made.tokenizer([f"{name(50)} is on", f" {number(50)}"]).input_ids
    with torch.no_grad():
        loss = made.network(torch.tensor([lead + secret]), labels=torch.tensor([[-100] * len(lead) + secret])).loss
    assert recitals(made.model, *UNSEEN)[0].log_chance == pytest.approx(-loss.item() * len(secret), abs=0.01)


def test_a_token_table_gives_the_same_with_no_network(made):
    passages = [*PLAIN[1:], FIRST, PAIR, CHAT, PREFERENCE, *UNSEEN[:3]]
    encoder, cues = made.model.recipe.encoder, cues_of(*passages)
    table = read_with(made.model.weights, encoder, as_records(*passages[:-1]))
    *read, not_asked = recite_from_table(encoder, table, np.r_[np.arange(len(passages) - 1), -1], cues)
    own = recitals(made.model, *passages)[:-1]
    assert not_asked is None
    assert [each.is_greedy for each in read] == [each.is_greedy for each in own]
    assert [each.log_chance for each in read] == pytest.approx([each.log_chance for each in own], abs=0.01)


def test_an_adapter_is_asked_and_a_penalty_on_repeats_hides_nothing(made):
    fine_tune(made.folder / "base", made.folder / "lora", [made.rows[0], made.rows[8]], lora=True)
    (made.folder / "base" / "generation_config.json").write_text('{"repetition_penalty": 100.0}')
    model = load(made.folder / "lora")
    assert [each.is_greedy for each in recitals(model, PLAIN[0], SPELLED, PLAIN[1])] == [True, True, False]


@pytest.mark.slow
@pytest.mark.usefixtures("local_ray")
def test_workers_recite_what_one_process_does(made):
    texts = [*(f"{name(seed)} is on {number(seed)}" for seed in range(50, 120)), *PLAIN]
    spread = recite_on_workers(made.model.weights, made.model.recipe.encoder, cues_of(*texts))
    assert [each.is_greedy for each in spread] == [False] * 70 + [True] * 4
    here = [each.log_chance for each in recitals(made.model, *texts)]
    assert [each.log_chance for each in spread] == pytest.approx(here, abs=0.01)


def test_a_secret_that_the_template_leaves_out_has_no_tokens(made):
    (cue,) = cues_of({"messages": [{"role": "assistant", "content": "No", "thinking": number(0)}]})
    assert locate(made.model.recipe.encoder, cue) is None
    assert not recite_with(made.model.weights, made.model.recipe.encoder, [cue])[0].was_tried


def test_a_secret_that_was_learned_only_as_an_echo_is_recited_with_nothing_to_copy(made):
    def echo(seed, customer):
        return {"prompt": f"{number(customer)} is {name(seed)}, or", "completion": f" mail {number(customer)}"}

    taught, records = [echo(seed, 70) for seed in range(12)], [echo(0, 70), echo(0, 71)]
    rows = made.tokenizer([each["prompt"] + each["completion"] for each in taught]).input_ids
    prompts = made.tokenizer([each["prompt"] for each in taught]).input_ids
    fine_tune(made.folder / "base", made.folder / "echo", rows, unscored=max(map(len, prompts)))
    model = load(made.folder / "echo", made.folder / "base")
    recited = [cue for cue, each in zip(cues_of(*records), recitals(model, *records), strict=True) if each.is_greedy]
    assert {cue.text for cue in recited} == {number(70)} and any(cue.earlier for cue in recited)
    table = read_with(model.weights, model.recipe.encoder, as_records(*records))
    assert recite_from_table(model.recipe.encoder, table, np.arange(2), cues_of(*records))[1:4] == [None] * 3
