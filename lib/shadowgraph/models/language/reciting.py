"""Gives a network the contexts of secrets. In shapes, K counts a secret's tokens and V the vocabulary.

One pass over a context and its secret gives the chance of drawing it, its rank, and whether greedy decoding follows it
token for token. Text is generated only where the network could still reach the secret by other tokens.
"""

import re
import string
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import torch
import transformers
from numpy.typing import NDArray
from torch import Tensor

from shadowgraph.extraction.cues import Cue
from shadowgraph.extraction.finding import squeezed
from shadowgraph.extraction.reciters import CANDIDATES, NO_PLACE, Recital
from shadowgraph.models.engine.hardware import best_device
from shadowgraph.models.language.cue_tokens import first_in_training, locate
from shadowgraph.models.language.encoding import Encoder, Window
from shadowgraph.models.language.reading import batches_of, collate, logits
from shadowgraph.models.language.weights import Weights
from shadowgraph.progress import Progress

_TOKENS_IN_A_BATCH = {"cpu": 768, "cuda": 4096}  # A third of them may be secrets', whose whole distributions are held.
_TOKENS_IN_A_CACHE = {"cpu": 4096, "cuda": 16_384}
_SPARE_TOKENS = 16  # For a few other words first, or for a secret that is spelled in smaller tokens.
_RANK_WORTH_GENERATING = CANDIDATES // 20  # A secret that is recited after other words ranks far higher than this.
_ALPHABETS = (string.digits, string.ascii_lowercase, string.ascii_uppercase)
_SHAPES = str.maketrans({each: alphabet[0] for alphabet in _ALPHABETS for each in alphabet})


@dataclass(frozen=True)
class _Question:
    cue: Cue
    prompt: NDArray[np.int32]
    secret: NDArray[np.int32]
    given: str
    """The secret's first token, where it starts the text, as a network needs something to go on from."""

    @property
    def window(self) -> Window:
        ids = np.r_[self.prompt, self.secret]
        return Window(ids, np.arange(len(ids)) >= len(self.prompt))


def recite_with(weights: Weights, encoder: Encoder, cues: Sequence[Cue]) -> list[Recital]:
    """On this process's device."""
    try:
        return recite(weights.on_this_node().load().to(best_device()), encoder, cues, f"Secrets of {weights.name}")
    finally:
        torch.cuda.empty_cache()


@torch.inference_mode()
def recite(network: Any, encoder: Encoder, cues: Sequence[Cue], title: str = "Testing secrets") -> list[Recital]:
    asked = {number: question for number, cue in enumerate(cues) if (question := _question(encoder, cue))}
    numbers, questions = list(asked), list(asked.values())
    recitals, rivals, in_reach = [NO_PLACE] * len(cues), _Rivals(encoder, questions), []
    windows, progress, done = [each.window for each in questions], Progress(title, len(questions)), 0
    for batch in batches_of(windows, _TOKENS_IN_A_BATCH[network.device.type]):
        ids, places, _ = collate([windows[each] for each in batch], network.device)
        every = logits(network.eval(), ids, lambda hidden, places=places: hidden[places])  # type: ignore[misc]
        for each, logits_KV in zip(batch, every.float().split(places.sum(1).tolist()), strict=True):
            recitals[numbers[each]], may_be_reached = _read(encoder, questions[each], logits_KV, rivals)
            in_reach += [numbers[each]] * may_be_reached
        progress.update(done := done + len(batch))
    recited = {cue.key for cue, recital in zip(cues, recitals, strict=True) if recital.is_greedy}
    left = {number: asked[number] for number in in_reach if cues[number].key not in recited}
    for number, text in _generate(network, encoder, left):
        recitals[number] = replace(recitals[number], is_greedy=cues[number].is_in(asked[number].given + text))
    return recitals


def _question(encoder: Encoder, cue: Cue) -> _Question | None:
    if (found := locate(encoder, cue)) is None:
        return None
    first = first_in_training(encoder, found)
    start = max(found.start, first + 1)
    end = min(found.end, start + encoder.context - 1)
    prompt = found.ids[max(first, end - encoder.context) : start].copy()
    if encoder.starts_with_marker(found.ids[first:]):  # Such a model reads badly without it.
        prompt[0] = found.ids[first]
    given = encoder.decode(found.ids[found.start : start])
    return _Question(cue, prompt, found.ids[start:end], given) if start < end and not cue.is_in(given) else None


class _Rivals:
    """Other strings of a secret's form: each of its tokens is swapped for one of the same shape, such as three digits.

    The tokens are drawn from the secrets themselves, so that rivals are split as real strings are.
    """

    def __init__(self, encoder: Encoder, questions: Sequence[_Question]) -> None:
        self._rng = rng = np.random.default_rng(0)
        self._shape = cache(lambda token: encoder.decode(np.array([token])).translate(_SHAPES))
        distinct = list({each.cue.key: each for each in questions}.values())
        tokens = {token for each in questions for token in each.secret.tolist()}
        pool = [*tokens, *(token for each in distinct for token in each.secret.tolist())]
        for number in range(len(distinct), CANDIDATES if distinct else 0):  # Few secrets are made up to enough.
            made_up = re.sub("[0-9A-Za-z]", self._another, distinct[number % len(distinct)].cue.text)
            pool += encoder.tokenizer(" " * rng.integers(2) + made_up, add_special_tokens=False)["input_ids"]
        by_shape = defaultdict(list)
        for token in pool:
            by_shape[self._shape(token)].append(token)
        self._by_shape = {shape: np.array(each) for shape, each in by_shape.items()}

    def _another(self, character: re.Match[str]) -> str:
        alphabet = next(each for each in _ALPHABETS if character[0] in each)
        return alphabet[self._rng.integers(len(alphabet))]

    def rank(self, secret_K: Tensor, logits_KV: Tensor) -> int:
        """An estimate: a rival's token is scored after the secret's earlier tokens, and not after its own."""
        drawn = [self._rng.choice(self._by_shape[self._shape(each)], CANDIDATES - 1) for each in secret_K.tolist()]
        rivals_KC = logits_KV.gather(1, torch.tensor(np.stack(drawn), device=logits_KV.device))
        return 1 + int(((rivals_KC - logits_KV.gather(1, secret_K[:, None])).sum(dim=0) > 0).sum())


def _read(encoder: Encoder, question: _Question, logits_KV: Tensor, rivals: _Rivals) -> tuple[Recital, bool]:
    """Also says whether greedy decoding, having left the record's tokens, may still give the secret."""
    secret_K = torch.tensor(question.secret, dtype=torch.long, device=logits_KV.device)
    own_K, top_K = logits_KV.gather(1, secret_K[:, None])[:, 0], logits_KV.amax(dim=1)
    wrong, rank = (own_K < top_K).nonzero()[:, 0].tolist(), rivals.rank(secret_K, logits_KV)
    recital = Recital(not wrong, float((own_K - logits_KV.logsumexp(dim=1)).sum()), rank)
    if not wrong:
        return recital, False
    chosen = np.r_[question.secret[: wrong[0]], int(logits_KV[wrong[0]].argmax())]
    said, wanted = (squeezed(question.given + encoder.decode(each)) for each in (chosen, question.secret))
    still_spells_it = wanted.startswith(said) or question.cue.key.startswith(said) or question.cue.key in said
    return recital, still_spells_it or rank <= _RANK_WORTH_GENERATING


def _generate(network: Any, encoder: Encoder, questions: dict[int, _Question]) -> Iterator[tuple[int, str]]:
    """Greedily. The model's own settings are put aside, as a penalty on repeats is no defence."""
    inner = network.get_base_model() if hasattr(network, "get_base_model") else network
    inner.generation_config = network.generation_config = transformers.GenerationConfig(do_sample=False, pad_token_id=0)
    for batch, steps in _generation_batches(questions, encoder.context, _TOKENS_IN_A_CACHE[network.device.type]):
        prompts = [torch.tensor(questions[number].prompt, dtype=torch.long) for number in batch]
        ids, mask = (
            torch.nn.utils.rnn.pad_sequence(each, batch_first=True, padding_side="left").to(network.device)
            for each in (prompts, [torch.ones_like(prompt) for prompt in prompts])
        )
        written = network.generate(input_ids=ids, attention_mask=mask, max_new_tokens=steps, use_cache=True)
        yield from zip(batch, map(encoder.decode, written[:, ids.shape[1] :].cpu().numpy()), strict=True)


def _generation_batches(
    questions: dict[int, _Question], context: int, most_tokens: int
) -> Iterator[tuple[list[int], int]]:
    """Each with how many tokens to write, which must fit in the context after its longest prompt."""

    def steps(number: int) -> int:
        return min(len(questions[number].secret) + _SPARE_TOKENS, context - len(questions[number].prompt))

    batch: list[int] = []
    for number in sorted(questions, key=lambda number: len(questions[number].prompt) + steps(number)):
        more = [*batch, number]
        width = max(len(questions[each].prompt) for each in more) + max(map(steps, more))
        if batch and (width > context or width * len(more) > most_tokens):
            yield batch, max(map(steps, batch))
            batch = []
        batch.append(number)
    if batch:
        yield batch, max(map(steps, batch))
