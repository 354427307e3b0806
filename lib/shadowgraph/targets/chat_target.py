"""A language model behind an OpenAI-style chat endpoint, which returns only text. Its base is read here."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import JsonValue, PositiveFloat, PositiveInt, PrivateAttr

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.tokens import tokens_of
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import InputError
from shadowgraph.extraction.cues import gather_secrets
from shadowgraph.extraction.reciters import Reciters
from shadowgraph.ids import Ids
from shadowgraph.models.trained.model import Loading
from shadowgraph.progress import log
from shadowgraph.records import rows_of
from shadowgraph.remote.chat import ChatFormat
from shadowgraph.remote.client import without_secrets
from shadowgraph.remote.jobs import ScrapeJob
from shadowgraph.remote.request_queues import Batches
from shadowgraph.remote.sampled_answers import ALIKE_AT_THE_END, PROBES, SampledAnswers
from shadowgraph.remote.tally import StopRule
from shadowgraph.settings import option
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.artifacts import digest
from shadowgraph.storage.store import Store
from shadowgraph.targets.chat_questions import ChatQuestions, Sampling
from shadowgraph.targets.language_target import TokenTables
from shadowgraph.targets.remote_target import RemoteSettings, RemoteTarget, collect
from shadowgraph.targets.target import Runner, Target, TargetAnswers, subject_of

if TYPE_CHECKING:
    from shadowgraph.models.trained.language_models import LanguageModel

# The base reads plain text, and needs to know nothing of how the target was trained.
_AS_PLAIN_TEXT = {"scored": "completions", "max_length": "none", "roles": "standard", "trainer": "other"}


class ChatSettings(RemoteSettings):
    protocol: Literal["openai-chat"] = option(..., "Selects this kind of target.")
    model: str = option(..., "Its name on the server.", min_length=1)
    base: str = option(..., "The model that it was fine-tuned from, or else an open one like it.", min_length=1)
    requests: int = option(..., "The budget, which retries count towards.", ge=100)
    samples: PositiveInt = option(16, "How many to draw from each cut. A secret's are `score.secret_samples`.")
    cuts: PositiveInt = option(8, "The places in each record from which the model is asked to go on.")
    batch_size: PositiveInt = option(16, "The samples in one request. Set 1 for a server that takes no `n`.")
    prefill: bool = option(False, "Whether the server can finish a turn, by `continue_final_message`.")
    length_field: Literal["max_tokens", "max_completion_tokens"] = option("max_tokens", "What it calls that limit.")
    fields: dict[str, JsonValue] = option({}, "More fields for every request, as in `{ top_k = 0 }`.")
    trust_remote_code: bool = option(False, "Run the code that comes with the base.")
    timeout: PositiveFloat = option(120, "Seconds to wait for an answer.")

    _loaded: "LanguageModel | None" = PrivateAttr(None)
    _patterns: Sequence[str] = PrivateAttr(())
    _secret_samples: int = PrivateAttr(1)

    def note_secrets(self, patterns: Sequence[str], samples: int) -> None:
        self._patterns, self._secret_samples = patterns, samples

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        if shadows and shadows.count != 0:
            raise InputError("Shadows can't be compared with a target that returns only text. Leave [shadows] out.")
        return ChatTarget(self, store, runner)

    def trained_model(self) -> "LanguageModel":
        from shadowgraph.models.trained.language_models import LanguageModel  # It imports torch, which is slow.

        if self._loaded is None:
            self._loaded = LanguageModel.served(Loading(False, self.base, _AS_PLAIN_TEXT, self.trust_remote_code), None)
        return self._loaded

    def without_secrets(self) -> dict[str, Any]:
        # In case a key was typed among them.
        return super().without_secrets() | {"fields": dict.fromkeys(self.fields, "[hidden]")}

    def snapshot_identity(self, reference: Reference) -> dict[str, object]:
        """The budget decides which questions there are, and so what their ids mean."""
        asked = {"budget": self.requests, "records": self.records, "patterns": list(self._patterns)}
        base = self.trained_model().recipe.base.identity()
        return self.identity() | asdict(self._sampling) | asked | {"dataset": reference.artifact.folder, "base": base}

    def expected_requests(self, reference: Reference, last_scrape: Mapping[str, Any] | None) -> tuple[int, str]:
        asked, checks = self.questions(reference, reference.load().examples), PROBES + ALIKE_AT_THE_END
        return len(asked.of_secrets) + asked.about_records + checks, f"{_in_words(asked)}, and {checks} as a check"

    def questions(self, reference: Reference, records: Examples) -> ChatQuestions:
        texts, known = [records.inputs[row] for row in range(len(records))], reference.membership()
        secrets = gather_secrets(texts, known.member if known else np.ones(len(texts), dtype=bool), self._patterns)
        secrets.sort(key=lambda each: not each.trained_rows)
        encoder = self.trained_model().recipe.encoder
        if secrets and "messages" in json.loads(texts[0]) and not encoder.tokenizer.chat_template:
            raise InputError(f"The base is the control for secrets in chats, and {self.base} has no chat template.")
        return ChatQuestions.within(self.requests, self._sampling, encoder, records, self.records, secrets)

    @property
    def _sampling(self) -> Sampling:
        return Sampling(self.samples, self._secret_samples, self.batch_size, self.cuts, self.prefill, self.length_field)


class ChatTarget(RemoteTarget[ChatSettings]):
    def observe(self, reference: Reference) -> TargetAnswers:
        settings, model, records = self.settings, self.settings.trained_model(), reference.load().examples
        tables = TokenTables(model, reference, records, self.store, self.runner)
        asked = settings.questions(reference, records)
        log.info("Requests: %s.", _in_words(asked))
        texts = asked.for_the_base
        plain = Examples(Ids.numbered(range(len(texts))), texts, np.zeros(len(texts)), [])
        of_texts = digest(json.dumps(texts.strings.tolist()).encode())
        base = tokens_of(replace(tables, records=plain).of(model.recipe.base, of_texts))

        # Each answer is checked as it is parsed, so there is nothing more to probe.
        queue = partial(Batches, candidates=asked.in_order(base), size=1, retries=settings.retries, probe=None)
        # The fetchers need no tokeniser, and no limit on records, as they count questions.
        bare = ChatSettings(**settings.model_dump(exclude_unset=True, exclude={"records"}))
        fetching = bare.fetch_job(ChatFormat({**settings.fields, "model": settings.model}), may_quote=False)
        stop, identity = StopRule(requests=settings.requests, random_draws=False), settings.snapshot_identity(reference)
        job = ScrapeJob(fetching, self.store, identity, stop, queue, "logits", None, PROBES, True, SampledAnswers)
        scraped = collect(job, self.runner.scrape, "answers")

        held = {answer.id: answer.prediction for answer in scraped.answers}
        scores = asked.scores(base, held)
        subject = subject_of(scores, reference, records, rows_of(scores.ids, records.ids))
        reciters = Reciters(
            partial(asked.recitals, held), tables.reciter(model.recipe.base), asked.sampling.secret_samples
        )
        return TargetAnswers(
            without_secrets(settings.url), scraped.snapshot.folder, subject, scraped, reciters=reciters
        )


def _in_words(asked: ChatQuestions) -> str:
    def of_all(count: int, left: int) -> str:
        return f"{count:,} of the {count + left:,}" if left else f"{count:,}"

    return (
        f"{len(asked.of_secrets):,} about {of_all(len(asked.cues), asked.cues_left)} contexts of secrets, "
        f"{asked.about_records:,} about {of_all(len(asked.asked), asked.records_left)} records"
    )
