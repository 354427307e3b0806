"""What a language model's files say about how training read its records, and the readings that they leave open."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from itertools import product
from operator import or_
from typing import Any

from shadowgraph.errors import InputError
from shadowgraph.models.hugging_face.readings import Reading, ReadTokens
from shadowgraph.models.language.encoding import Encoder
from shadowgraph.models.language.quantisation import Quantised
from shadowgraph.models.language.weights import Weights
from shadowgraph.records import sampled

_TRLS_USUAL_LENGTH = 1024
_ONLY_TRL_HAS = {"dataset_text_field", "assistant_only_loss", "precompute_ref_log_probs"}  # For SFT, and for DPO.
_OLD_STRATEGIES = {"ffd": "bfd", "bfd-requeue": "bfd_split"}
_RECORDS_IN_A_PROBE = 64  # Each reading has the same tokens, so a few thousand of them tell which fits better.
# Of the mean token's gain. In small trials, an end token gained 0.4 to 1 of it as a label, and else under 0.03.
_LEARNED = 0.25
_FOUR_BITS: tuple[Quantised, ...] = ("nf4", "fp4")  # Eight bits change too little to be told from none.


def saved_options(saved: dict[str, Any]) -> dict[str, Any]:
    """Those that follow from a trainer's arguments. Only TRL's say anything about tokens."""
    options = {"quantised": saved["quantised"]} if "quantised" in saved else {}
    if not saved.keys() & _ONLY_TRL_HAS or saved.get("skip_prepare_dataset"):
        return options
    length, strategy = saved.get("max_length", saved.get("max_seq_length")), saved.get("packing_strategy", "wrapped")
    options |= {"trainer": "trl", "max_length": length or "none", "truncation": saved.get("truncation_mode")}
    if saved.get("packing"):
        options |= {"packing": _OLD_STRATEGIES.get(strategy, strategy), "max_length": length or _TRLS_USUAL_LENGTH}
    if "assistant_only_loss" in saved:  # Before it had that, a collator chose the tokens, and left no trace.
        with_prompt, without = ("assistant", "answers") if saved["assistant_only_loss"] else ("all", "completions")
        options["scored"] = with_prompt if saved.get("completion_only_loss") is False else without
    return {name: value for name, value in (options | {"beta": saved.get("beta")}).items() if value}


def combinations(*questions: Sequence[Reading]) -> list[Reading]:
    """Takes the possible answers to each question, which are none where the files settle it."""
    return [reduce(or_, answers, Reading()) for answers in product(*filter(None, questions))]


def which_tokens(encoder: Encoder, records: Sequence[str]) -> list[Reading]:
    passages = [json.loads(record) for record in records]
    if not encoder.leaves_scoring_open(passages):
        return []
    found = [
        Reading({"scored": "answers"}, ("only the answers scored",)),
        Reading({"scored": "all"}, ("every token scored",)),
    ]
    chats = [each for each in passages if "messages" in each]
    if chats and "trainer" not in encoder.stated:
        by_trl = Reading({"scored": "answers", "trainer": "trl"}, ("only the answers scored, in TRL's template",))
        theirs = encoder.with_options(by_trl.options).template
        if theirs.replacement and any(theirs.ids(chat) != encoder.template.ids(chat) for chat in chats):
            found.append(by_trl)
    return found


def which_roles(encoder: Encoder, records: Sequence[str]) -> list[Reading]:
    """TRL hands ShareGPT's names to the template as they are, and many scripts rename them first."""
    renamed = [passage for passage in map(json.loads, records) if "roles" in passage]
    if "roles" in encoder.stated or not renamed:
        return []
    try:
        as_written = [*map(replace(encoder.template, roles_as_written=True).ids, renamed)]
    except InputError:  # The template would have refused them in training too.
        return []
    if not all(as_written) or as_written == [*map(encoder.template.ids, renamed)]:
        return []
    return [
        Reading({"roles": "standard"}, ("the speakers named user and assistant",)),
        Reading({"roles": "as_written"}, ("the speakers named as in the records",)),
    ]


def where_cut(encoder: Encoder, records: Sequence[str], last_cut: dict[str, Any]) -> list[Reading]:
    """`last_cut` is the truncation in tokenizer.json, which may be training's or that of any earlier use."""
    if "max_length" in encoder.stated:
        return []
    length = last_cut.get("max_length") or _TRLS_USUAL_LENGTH
    if not any(encoder.longest_side(record) > length for record in records):
        return []
    from_the_left = last_cut.get("direction") == "Left" and "truncation" not in encoder.stated
    cut = {"max_length": length} | ({"truncation": "keep_end"} if from_the_left else {})
    return [Reading({"max_length": "none"}, ("whole texts",)), Reading(cut, (f"texts cut at {length:,} tokens",))]


def which_ending(
    models: tuple[Weights, Weights], encoder: Encoder, records: Sequence[str], read: ReadTokens
) -> list[Reading]:
    """The model and its base settle this: an end token that was a label grows likelier, as the other tokens do."""
    if "trainer" in encoder.stated or any(json.loads(record).keys() & {"messages", "rejected"} for record in records):
        return []
    by_trl = Reading({"trainer": "trl"}, ("an end token after each text",))
    ending, few = encoder.with_options(by_trl.options | {"scored": "all"}), _few(records)
    few = [each for each in few if len(ending.encode(each).ids) > len(encoder.encode(each).ids)]
    if not (few := [each for each in few if ending.encode(each).scored[-1]]):
        return []
    own, base = (read(each, ending, few) for each in models)
    gain_T = own.own_T - base.own_T
    return [by_trl] if gain_T[own.starts + own.lengths - 1].mean() > _LEARNED * max(gain_T.mean(), 0) else []


def _few(records: Sequence[str]) -> list[str]:
    return [records[row] for row in sampled(len(records), _RECORDS_IN_A_PROBE)]


def which_base(
    weights: Weights, encoder: Encoder, records: Sequence[str], read: ReadTokens, saved: dict[str, Any]
) -> list[Reading]:
    """An adapter doesn't record that its base was quantised. But rounding costs any other adapter some of its fit."""
    few = _few(records)
    kinds: tuple[Quantised, ...] = ("none", *_FOUR_BITS)
    fits = {kind: float(read(replace(weights, quantised=kind), encoder, few).own_T.sum()) for kind in kinds}
    best = max(_FOUR_BITS, key=fits.__getitem__)
    # The paged optimisers came with QLoRA, and have little use without it.
    if fits[best] <= fits["none"] and "paged" not in saved.get("optim", ""):
        return []
    return [
        Reading({"quantised": "none"}, ("the base as it is saved",)),
        Reading({"quantised": best}, (f"the base quantised to {best.upper()}",)),
    ]
