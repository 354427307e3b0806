"""A fine-tuned causal language model, and the base that it is compared with."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.errors import AuditError, InputError
from shadowgraph.models.hugging_face import lineage
from shadowgraph.models.hugging_face.contents import contents_of_folder
from shadowgraph.models.hugging_face.folders import ADAPTER, ModelFolder, find_folder
from shadowgraph.models.hugging_face.hyperparameters import (
    Hyperparameters,
    read_arguments,
    saved_hyperparameters,
    unknown_training,
)
from shadowgraph.models.hugging_face.preprocessing import has_preprocessor
from shadowgraph.models.hugging_face.readings import Reading, ReadTokens
from shadowgraph.models.language.encoding import Encoder
from shadowgraph.models.language.open_questions import (
    combinations,
    saved_options,
    where_cut,
    which_base,
    which_ending,
    which_roles,
    which_tokens,
)
from shadowgraph.models.language.reading import read_with
from shadowgraph.models.language.tuning import LanguageTuning
from shadowgraph.models.language.weights import Weights, adapter_config, language_config
from shadowgraph.models.trained.model import Contents, Loading
from shadowgraph.models.trained.recorded_runs import Manifest
from shadowgraph.models.trained.transformer_models import named_base
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions


@dataclass(frozen=True)
class LanguageModel:
    """It holds no network, so that it loads one only where the tokens are read."""

    weights: Weights | None
    """None for a model behind a server."""
    recipe: LanguageTuning
    folder: ModelFolder | None
    """What is left of its training. A model behind a server may have none."""
    recorded: Manifest | None = None

    task = "language"
    expected = Expected()

    @classmethod
    def load(cls, folder: ModelFolder, loading: Loading) -> Self:
        base = _base_of(folder, loading)
        if not folder.is_adapter:
            lineage.check_architecture(language_config(folder), language_config(base), base.name)
            lineage.check_weights(folder, base)
        encoder = _encoder(folder if has_preprocessor(folder, "texts") else base, base)
        recipe = _recipe(folder, base, encoder, loading)
        if folder.is_adapter:
            return cls(replace(recipe.base, adapter=folder), recipe, folder)
        return cls(Weights(folder, recipe.base.vocabulary), recipe, folder)

    @classmethod
    def served(cls, loading: Loading, tokenizer: str | None) -> Self:
        assert loading.base
        base, folder = _find_base(loading.base, loading), _with_tokenizer(tokenizer, loading) if tokenizer else None
        return cls(None, _recipe(folder, base, _encoder(folder or base, base), loading), folder)

    def readings(self, records: Examples, read: ReadTokens) -> list[Reading]:
        texts, encoder, base = (
            [records.inputs[row] for row in range(len(records))],
            self.recipe.encoder,
            self.recipe.base,
        )
        questions = [
            which_tokens(encoder, texts),
            which_roles(encoder, texts),
            where_cut(encoder, texts, self.folder.last_cut if self.folder else {}),
        ]
        if self.weights:
            questions.append(which_ending((self.weights, base), encoder, texts, read))
        if self.weights and self.weights.adapter and base.quantised is None and not base.is_saved_quantised:
            questions.append(which_base(self.weights, encoder, texts, read, read_arguments(self.weights.adapter)))
        return combinations(*questions)

    def unknowns(self, given: Collection[str]) -> list[str]:
        if self.folder is None:
            return [
                "A server doesn't say how its model was trained, so the shadows follow the options that were given."
            ]
        return unknown_training(self.folder, given)

    def predict(self, examples: Examples) -> Predictions:
        assert self.weights
        records = [examples.inputs[row] for row in range(len(examples))]
        return read_with(self.weights, self.recipe.encoder, records).as_predictions(examples.ids)

    def contents(self) -> Contents | None:
        return contents_of_folder(self.weights.folders[-1]) if self.weights else None

    def own_recipe(self) -> LiveRecipe:
        return LiveRecipe(self.recipe, identity=self.recipe.identity())


def _recipe(folder: ModelFolder | None, base: ModelFolder, encoder: Encoder, loading: Loading) -> LanguageTuning:
    start = Weights(base, len(encoder.tokenizer))
    if folder is None:
        return LanguageTuning(start, encoder, Hyperparameters()).overridden(loading.options)
    saved, adapter = read_arguments(folder), adapter_config(folder) if folder.is_adapter else None
    encoder = replace(encoder, template=replace(encoder.template, date=folder.day_saved))
    recipe = LanguageTuning(start, encoder, saved_hyperparameters(folder), adapter, saved.get("loss_type") == "dft")
    return recipe.overridden(saved_options(saved) | dict(loading.options))


def _with_tokenizer(name: str, loading: Loading) -> ModelFolder:
    """A folder on disk need hold no weights."""
    if (path := Path(name).expanduser().absolute()).is_dir():
        return ModelFolder(name, path, "", trusts_code=loading.trust_remote_code)
    return find_folder(name, adapters=True, trusts_code=loading.trust_remote_code)


def _find_base(name: str, loading: Loading, commit: str | None = None) -> ModelFolder:
    base = find_folder(name, commit, trusts_code=loading.trust_remote_code)
    if base.is_adapter:
        raise InputError(f"{name} holds an adapter, so it is no base. {lineage.ASK_FOR_BASE}")
    return base


def _base_of(folder: ModelFolder, loading: Loading) -> ModelFolder:
    adapter = folder.read_json(ADAPTER)
    named = adapter.get("base_model_name_or_path") if adapter else named_base(folder)
    if loading.base:
        base = _find_base(loading.base, loading)
        if adapter and isinstance(named, str) and named not in ("", loading.base):
            if Path(named).is_dir() and _find_base(named, loading).digest != base.digest:
                raise InputError(f"{folder.name} is an adapter of {named}, which {base.name} is not. Leave --base out.")
            log.warning("%s names %s as its base. Make sure that %s is the same model.", folder.name, named, base.name)
        return base
    if not (named and isinstance(named, str)) or "://" in named:
        raise InputError(f"{folder.name} doesn't say what it was fine-tuned from. {lineage.ASK_FOR_BASE}")
    try:
        base = _find_base(named, loading, adapter.get("revision"))
    except AuditError as error:
        raise InputError(f"{folder.name} names {named} as its base. {error}\n{lineage.ASK_FOR_BASE}") from None
    if base.digest == folder.digest:
        raise InputError(f"{folder.name} names itself as its base. {lineage.ASK_FOR_BASE}")
    log.info("%s names %s as its base.", folder.name, named)
    return base


def _encoder(folder: ModelFolder, base: ModelFolder) -> Encoder:
    if not has_preprocessor(folder, "texts"):
        raise InputError(f"{folder.name} has no tokeniser. Save it there.")
    config = language_config(base)
    encoder = Encoder.load(folder, config)
    if folder is not base and has_preprocessor(base, "texts"):
        lineage.check_vocabulary(encoder.tokenizer, Encoder.load(base, config).tokenizer, base.name)
    return encoder
