"""What a chat endpoint is asked within its budget, and what its answers add up to."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice, zip_longest
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from shadowgraph.attacks import sample_scores
from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.errors import AuditError, InputError
from shadowgraph.extraction.cues import Cue, Secret
from shadowgraph.extraction.reciters import NO_PLACE, Recital
from shadowgraph.ids import Ids
from shadowgraph.inputs import Passages, Texts
from shadowgraph.records import Floats, Predictions
from shadowgraph.remote.chat import question
from shadowgraph.remote.sampled_answers import PROBE, PROBES
from shadowgraph.targets.chat_prompts import Body, Cut, RecordedAnswer, asking_for, distance_from_telling

if TYPE_CHECKING:  # It imports torch, which is slow.
    from shadowgraph.models.language.encoding import Encoder

_SAMPLE_SEED = 0xC4A7
_MOST_FOR_SECRETS = 0.75  # Of the budget, unless the records need less than the rest.
_TOKENS_OF_A_PROBE = 8  # Longer greedy texts vary more by themselves.
_TOKENS_OF_AN_ANSWER = 3  # A refusal may start with a record's first word or two.
_MOST_ANSWERED_IF_REFUSING = 0.05  # Of the cuts. A model that opens all its answers alike, as its records do, has more.


@dataclass(frozen=True)
class Sampling:
    samples: int
    secret_samples: int
    batch_size: int
    cuts: int
    prefill: bool
    length_field: str

    def batches(self, samples: int) -> list[int]:
        return [min(self.batch_size, samples - done) for done in range(0, samples, self.batch_size)]

    def body(self, chat: Body, tokens: int, count: int = 0) -> Body:
        """With no `count`, it is greedy."""
        drawing = {"temperature": 1, "top_p": 1} if count else {"temperature": 0}
        return chat | drawing | {self.length_field: tokens} | ({"n": count} if count > 1 else {})


@dataclass(frozen=True)
class _Record:
    row: int
    answers: list[RecordedAnswer]
    cuts: list[list[Cut]]
    """Of each answer, all that could be asked."""


@dataclass(frozen=True)
class ChatQuestions:
    sampling: Sampling
    records: Examples
    asked: list[_Record]
    of_secrets: dict[str, str]
    """Each question, by its id."""
    cues: dict[tuple[Any, ...], list[str]]
    """The ids of each context's questions, with the greedy one first."""
    cues_left: int
    records_left: int

    @classmethod
    def within(
        cls,
        budget: int,
        sampling: Sampling,
        encoder: "Encoder",
        records: Examples,
        most_records: int | None,
        secrets: Sequence[Secret],
    ) -> Self:
        """Each secret's first context comes before any's second. The records are a random sample."""
        budget -= 2 * PROBES
        cues = [cue for cue in chain(*zip_longest(*(each.cues for each in secrets))) if cue]
        prompts = [(cue, found) for cue in cues if (found := asking_for(cue, sampling.prefill))]
        counts, per_cut = [0, *sampling.batches(sampling.secret_samples)], len(sampling.batches(sampling.samples))
        room = budget - min(len(prompts) * len(counts), int(_MOST_FOR_SECRETS * budget))
        rows, asked, spent = np.random.default_rng(_SAMPLE_SEED).permutation(len(records))[:most_records], [], 0
        left = len(rows)
        for row in rows:
            answers = list(islice(RecordedAnswer.all_in(records.inputs[row]), sampling.cuts))
            cuts = [each.cuts(encoder, sampling.prefill) for each in answers]
            if spent + (cost := min(sum(map(len, cuts)), sampling.cuts) * per_cut) > room:
                break
            asked += [_Record(row, answers, cuts)] if cost else []
            spent, left = spent + cost, left - 1
        if not asked:
            raise InputError(
                "No record can be asked about. A text needs three words and a chat needs an answer from the assistant, "
                f"and `requests` must leave {sampling.cuts * per_cut:,} for each record."
            )
        fitting, of_secrets, ids = prompts[: (budget - spent) // len(counts)], {}, {}
        common = [each.key for each in secrets if each.is_common]
        for number, (cue, (chat, before)) in enumerate(fitting):
            # The server's tokeniser may split digits more finely, and its answer may take another way there.
            tokens = min(len(cue.text), 2 * _length(encoder, cue.text)) + 2 + 2 * _length(encoder, before)
            ids[_context(cue)] = own = [f"secret/{number}/{each}" for each in range(len(counts))]
            sought = {"secret": cue.text, "key": cue.key, "before": before, "common": common}
            for id_, count in zip(own, counts, strict=True):
                of_secrets[id_] = question(sampling.body(chat, tokens, count), **sought)
        return cls(sampling, records, asked, of_secrets, ids, len(prompts) - len(fitting), left)

    @property
    def about_records(self) -> int:
        cuts = sum(min(sum(map(len, each.cuts)), self.sampling.cuts) for each in self.asked)
        return cuts * len(self.sampling.batches(self.sampling.samples))

    @property
    def for_the_base(self) -> Passages:
        return Passages.holding([answer.for_the_base for each in self.asked for answer in each.answers])

    def in_order(self, base: Tokens) -> Examples:
        """`base` is its reading of `for_the_base`, which chooses the cuts."""
        sampling, chosen = self.sampling, list(self._chosen(base))
        probes = islice(cycle(cuts[0][0] for _, cuts in chosen), PROBES)
        asked = {
            f"{PROBE}{number}": question(sampling.body(cut.body, _TOKENS_OF_A_PROBE))
            for number, cut in enumerate(probes)
        }
        asked |= self.of_secrets
        for id_, cuts in chosen:
            for number, (cut, _) in enumerate(cuts):
                for own, count in self._batches(id_, number).items():
                    asked[own] = question(sampling.body(cut.body, len(cut.ends), count), truth=cut.truth, ends=cut.ends)
        return Examples(Ids(asked), Texts.of(list(asked.values())), np.zeros(len(asked)), [])

    def scores(self, base: Tokens, held: Mapping[str, Floats]) -> Predictions:
        """A record is left out if retries took the requests that it needed."""
        counted, starts = {}, {}
        for id_, cuts in self._chosen(base):
            batches = [self._batches(id_, number) for number in range(len(cuts))]
            if all(own in held for each in batches for own in each):
                counted[id_] = [np.sum([held[own] for own in each], axis=0) for each in batches]
                starts[id_] = [start for _, start in cuts]
        if _seems_to_refuse(held, list(chain(*counted.values()))):  # A refusal in words then counts as an empty one.
            counted = {id_: [each * _is_taken_up(each) for each in counts] for id_, counts in counted.items()}
        samples = self.sampling.samples
        found = {id_: sample_scores.of_record(each, starts[id_], base.own_T, samples) for id_, each in counted.items()}
        if not found:
            raise AuditError("The requests ran out before one record was asked about. Allow more.")
        return Predictions(Ids(found), np.zeros(len(found)), np.array([*found.values()]), "quantities")

    def recitals(self, held: Mapping[str, Floats], cues: Sequence[Cue]) -> list[Recital | None]:
        """A context that does not bring its secret back counts as asked only if the model took it up."""
        answers = {}
        for cue in cues:
            if ids := self.cues.get(_context(cue)):
                answers[cue] = [held[each] for each in ids if each in held]
        others = {cue: Counter(other for each in own for other in each[2:].tolist()) for cue, own in answers.items()}
        samples = self.sampling.secret_samples
        stock = _given_whatever_is_asked(others, samples + 1)

        def recital(cue: Cue) -> Recital | None:
            if cue not in answers:
                return None
            ids = self.cues[_context(cue)]
            (greedy, greedy_was_cut), *sampled = (held[each][:2] if each in held else np.zeros(2) for each in ids)
            gave, were_cut = np.sum(sampled, axis=0)
            is_taken_up = others[cue].keys() - stock and not greedy_was_cut and 2 * were_cut <= samples
            is_asked = len(answers[cue]) == len(ids)
            if greedy or gave or (is_taken_up and is_asked):
                return Recital(bool(greedy), math.log(gave / samples) if gave else -math.inf)
            # With no number to repeat, a sound model has nothing to say, and so the context with a decoy decides.
            return NO_PLACE if is_asked and cue.earlier in ("blanked", "removed") else None

        return list(map(recital, cues))

    def _batches(self, id_: str, cut: int) -> dict[str, int]:
        return {f"{id_}#{cut}/{each}": count for each, count in enumerate(self.sampling.batches(self.sampling.samples))}

    def _chosen(self, base: Tokens) -> Iterator[tuple[str, list[tuple[Cut, int]]]]:
        """Each record's id and its cuts, each with the place of its first token in `base`."""
        starts = iter(base.starts.tolist())
        for record in self.asked:
            every = [(cut, start + cut.place) for cuts, start in zip(record.cuts, starts, strict=False) for cut in cuts]
            every.sort(key=lambda each: distance_from_telling(base.own_T[each[1]]))
            yield self.records.ids[record.row], every[: self.sampling.cuts]


def _given_whatever_is_asked(others: Mapping[Cue, Counter[float]], answers: int) -> set[float]:
    """The strings that come for most secrets, or in most of the `answers` for each of several, as a helpline may."""
    ever, mostly = defaultdict(set), defaultdict(set)
    for cue, counts in others.items():
        for other, count in counts.items():
            ever[other].add(cue.key)
            if 2 * count > answers:
                mostly[other].add(cue.key)
    secrets = len({cue.key for cue in others})
    return {other for other, keys in ever.items() if len(keys) > max(secrets / 2, 1) or len(mostly[other]) > 1}


def _seems_to_refuse(held: Mapping[str, Floats], of_cuts: Sequence[Floats]) -> bool:
    """Whether most probes got one answer, and hardly any sample goes on as its record does."""
    probes = Counter(float(each[0]) for id_, each in held.items() if id_.startswith(PROBE))
    are_alike = 2 * max(probes.values(), default=0) > PROBES
    return are_alike and sum(map(_is_taken_up, of_cuts)) <= _MOST_ANSWERED_IF_REFUSING * len(of_cuts)


def _is_taken_up(counts: Floats) -> bool:
    """`counts` are a cut's: its answers, and then two for each token, starting with those that follow through it."""
    return bool(counts[min(_TOKENS_OF_AN_ANSWER, len(counts) // 2)])


def _context(cue: Cue) -> tuple[Any, ...]:
    return cue.path, cue.before, cue.text


def _length(encoder: "Encoder", text: str) -> int:
    return len(encoder.tokenizer(text, add_special_tokens=False, verbose=False)["input_ids"])
