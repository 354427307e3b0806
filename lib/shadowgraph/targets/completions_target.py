"""A language model behind an OpenAI-style completions endpoint. Its base is read here."""

import math
from collections import defaultdict
from collections.abc import Mapping
from functools import partial
from typing import TYPE_CHECKING, Any, Literal

import numpy as np
from pydantic import PositiveFloat, PositiveInt, PrivateAttr

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.tokens import Tokens, tokens_of
from shadowgraph.data.references.reference import Reference
from shadowgraph.errors import AuditError, InputError
from shadowgraph.extraction.reciters import Reciters
from shadowgraph.ids import Ids
from shadowgraph.inputs import Texts
from shadowgraph.models.trained.model import Loading
from shadowgraph.records import Answer, Predictions, rows_of
from shadowgraph.remote.client import without_secrets
from shadowgraph.remote.completions import NOT_GIVEN, CompletionsFormat, question
from shadowgraph.remote.jobs import ScrapeJob
from shadowgraph.remote.request_queues import Batches
from shadowgraph.remote.tally import StopRule
from shadowgraph.settings import option
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.language_target import TokenTables
from shadowgraph.targets.remote_target import RemoteSettings, RemoteTarget, collect
from shadowgraph.targets.target import Runner, Target, TargetAnswers

if TYPE_CHECKING:
    from shadowgraph.models.trained.language_models import LanguageModel

_SAMPLE_SEED = 0xC0_4B1E7E


class CompletionsSettings(RemoteSettings):
    protocol: Literal["openai"] = option(..., "Selects this kind of target.")
    model: str = option(..., "Its name on the server.", min_length=1)
    base: str = option(..., "The model that it was fine-tuned from, as a folder or a name on the hub.", min_length=1)
    tokenizer: str | None = option(None, "A folder with its own tokeniser and chat template. Default: the base's.")
    send: Literal["text", "tokens"] = option("text", "Prefer `tokens`, as a long text's window may split otherwise.")
    batch_size: PositiveInt = option(1, "The prompts in one request.")
    trust_remote_code: bool = option(False, "Run the code that comes with the base.")
    answer_tolerance: PositiveFloat = option(0.01, "Lower than usual, as two fine-tunes of one base answer much alike.")

    _loaded: "LanguageModel | None" = PrivateAttr(None)

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        target = CompletionsTarget(self, store, runner)
        self.trained_model(shadows)
        return target

    def trained_model(self, shadows: ShadowSettings | None = None) -> "LanguageModel":
        from shadowgraph.models.trained.language_models import LanguageModel  # It imports torch, which is slow.

        if self._loaded is None:
            loading = Loading(False, self.base, shadows.options if shadows else {}, self.trust_remote_code)
            self._loaded = LanguageModel.served(loading, self.tokenizer)
        return self._loaded

    def snapshot_identity(self, reference: Reference) -> dict[str, object]:
        tokens = self.trained_model().recipe.encoder.identity()
        return self.identity() | {"dataset": reference.content_digest, "records": self.records, "tokens": tokens}

    def expected_requests(self, reference: Reference, last_scrape: Mapping[str, Any] | None) -> tuple[int, str]:
        windows = len(self.questions(reference.load().examples))
        return math.ceil(
            windows / self.batch_size
        ) + 1, f"{windows:,} prompts in batches of {self.batch_size}, then a check"

    def questions(self, records: Examples) -> Examples:
        """One for each window. The records are shuffled, so that all that a budget allows is a fair sample."""
        encoder, asked = self.trained_model().recipe.encoder, {}
        for row in np.random.default_rng(_SAMPLE_SEED).permutation(len(records))[: self.records]:
            for number, window in enumerate(encoder.windows(records.inputs[row])):
                prompt = window.ids.tolist() if self.send == "tokens" else encoder.decode(window.ids)
                bare = None if self.send == "tokens" else encoder.without_markers(window.ids)
                pieces = [encoder.decode(each) for each in window.ids[:, None]]
                asked[f"{records.ids[row]}#{number}"] = question(
                    prompt, pieces, window.scored.tolist(), bare, encoder.tokenizer.bos_token
                )
        if not asked:
            raise InputError("No record has a token to score.")
        return Examples(Ids(asked), Texts.of(list(asked.values())), np.zeros(len(asked)), [])


class CompletionsTarget(RemoteTarget[CompletionsSettings]):
    def observe(self, reference: Reference) -> TargetAnswers:
        settings = self.settings
        tables = TokenTables(settings.trained_model(), reference, reference.load().examples, self.store, self.runner)
        asked = settings.questions(tables.records)
        # Each answer is checked as it is parsed, so there is nothing more to probe.
        queue = partial(Batches, candidates=asked, size=settings.batch_size, retries=settings.retries, probe=None)
        # The fetchers need no tokeniser, and no limit on records, as they count windows.
        fetching = CompletionsSettings(**settings.model_dump(exclude_unset=True, exclude={"records"})).fetch_job(
            CompletionsFormat(settings.model), may_quote=False
        )
        stop = StopRule(requests=settings.requests, random_draws=False)
        job = ScrapeJob(
            fetching, self.store, settings.snapshot_identity(reference), stop, queue, "logits", None, ragged=True
        )
        scraped = collect(job, self.runner.scrape, "answers")
        subject = tables.subject(_put_together(scraped.answers, asked.ids))
        name, reciters = without_secrets(settings.url), _reciters(tables, subject.predictions)
        return TargetAnswers(name, scraped.snapshot.folder, subject, scraped, reciters=reciters)


def _reciters(tables: TokenTables, answers: Predictions) -> Reciters:
    """The server's log-probabilities say all that is needed, so the test of secrets costs no request."""
    from shadowgraph.models.language.cue_tokens import recite_from_table  # It imports torch, which is slow.

    recipe, rows = tables.model.recipe, rows_of(tables.records.ids, answers.ids)
    return Reciters(partial(recite_from_table, recipe.encoder, tokens_of(answers), rows), tables.reciter(recipe.base))


def _put_together(answers: list[Answer], asked: Ids) -> Predictions:
    """A record is left out if the budget ended before all of its windows were answered."""
    held, windows = {answer.id: answer.prediction.reshape(2, -1) for answer in answers}, defaultdict(list)
    for id_ in asked:
        windows[id_.rpartition("#")[0]].append(id_)
    whole = {id_: np.hstack([held[each] for each in own]) for id_, own in windows.items() if held.keys() >= set(own)}
    if not whole:
        raise AuditError("The requests ran out before one record was read to its end. Allow more.")
    own, top = zip(*whole.values(), strict=True)
    return Tokens.of(own, None if any(NOT_GIVEN in each for each in top) else top).as_predictions(Ids(whole))
