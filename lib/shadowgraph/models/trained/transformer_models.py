"""A fine-tuned Hugging Face classifier of texts or images, and the base that its shadows start from."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import torch
import yaml

from shadowgraph.data.examples import Examples
from shadowgraph.data.features.expected import Expected
from shadowgraph.errors import AuditError, InputError
from shadowgraph.inputs import KINDS
from shadowgraph.models.engine.hardware import best_device
from shadowgraph.models.hugging_face.contents import contents_of_folder
from shadowgraph.models.hugging_face.fine_tuning import FineTuning
from shadowgraph.models.hugging_face.folders import CARD, CONFIG, ModelFolder, find_folder
from shadowgraph.models.hugging_face.hyperparameters import read_arguments, saved_hyperparameters, unknown_training
from shadowgraph.models.hugging_face.library import load_classifier, load_config
from shadowgraph.models.hugging_face.lineage import ASK_FOR_BASE, check_architecture
from shadowgraph.models.hugging_face.preprocessing import Preprocessor, ask, has_preprocessor, load_preprocessor
from shadowgraph.models.hugging_face.readings import Reading, ReadTokens
from shadowgraph.models.trained.model import Contents, Loading
from shadowgraph.progress import log
from shadowgraph.provenance.source import LiveRecipe
from shadowgraph.records import Predictions

_TAKEN_BY_HEAD = {"ForSequenceClassification": "texts", "ForImageClassification": "images"}


@dataclass(frozen=True)
class TransformerModel:
    folder: ModelFolder
    network: Any
    preprocessor: Preprocessor
    base: str | None
    possible_cut: int | None
    """Where training may have cut the texts, unless the user has said where it did."""

    @classmethod
    def load(cls, folder: ModelFolder, loading: Loading) -> Self:
        config = load_config(folder)
        takes = _kind_of_input(folder, config)
        with_tools, is_text = folder, KINDS[takes].holds_text
        if not has_preprocessor(folder, takes):
            tool = "tokeniser" if is_text else "image processor"
            if not (loading.base and has_preprocessor(with_tools := find_folder(loading.base), takes)):
                raise InputError(f"{folder.name} has no {tool}. Save it there, or give a --base that has the same.")
            log.info("%s has no %s. Using that of %s.", folder.name, tool, with_tools.name)
        preprocessor = load_preprocessor(with_tools, config, takes).cut_at(loading.options.get("max_length"))
        if is_text and getattr(config, "pad_token_id", None) is None:  # A decoder takes no batch without it.
            config.pad_token_id = preprocessor.tool.pad_token_id
        network, random = load_classifier(folder, config, takes)
        if random:
            raise InputError(f"{folder.name} lacks weights that its {CONFIG} calls for, such as {min(random)}.")
        possible_cut = None if "max_length" in loading.options else with_tools.last_cut.get("max_length")
        return cls(folder, network, preprocessor, loading.base, possible_cut)

    @property
    def task(self) -> str:
        return "regression" if self.network.config.num_labels == 1 else "classification"

    @property
    def expected(self) -> Expected:
        names, takes = self.network.config.id2label, KINDS[self.preprocessor.takes]
        classes = [str(names[place]) for place in sorted(names)] if len(names) > 1 else None
        return Expected(classes=classes, texts=takes.holds_text, images=takes.has_pixels)

    def predict(self, examples: Examples) -> Predictions:
        outputs, classes = self.network.config.num_labels, len(examples.class_names)
        if outputs > 1 and not classes:
            raise InputError(f"{self.folder.name} is a classifier, so the task must be classification.")
        if outputs == 1 and classes > 2:
            raise InputError(f"{self.folder.name} gives one number for {classes:,} classes. Leave the task out.")
        try:
            self.network.to(best_device())
            return Predictions(examples.ids, examples.labels, *ask(self.network, self.preprocessor, examples))
        finally:  # The shadows' trainers need the GPU's memory.
            self.network.cpu()
            torch.cuda.empty_cache()

    def readings(self, records: Examples, read: ReadTokens) -> list[Reading]:
        texts = ([records.inputs[row]] for row in range(len(records)))
        lengths = (len(self.preprocessor.encode(text)[0]["input_ids"]) for text in texts)
        if not (cut := self.possible_cut) or not any(length > cut for length in lengths):
            return [Reading()]
        return [
            Reading({"max_length": "none"}, ("whole texts",)),
            Reading({"max_length": cut}, (f"texts cut at {cut:,} tokens",)),
        ]

    def unknowns(self, given: Collection[str]) -> list[str]:
        return unknown_training(self.folder, given)

    def contents(self) -> Contents:
        return contents_of_folder(self.folder)

    def own_recipe(self) -> LiveRecipe:
        if self.base:
            recipe = self._fine_tuning_of(self.base, is_a_guess=False)
        elif named := named_base(self.folder):
            try:
                recipe = self._fine_tuning_of(named, is_a_guess=True)
            except AuditError as error:
                raise InputError(f"{self.folder.name} names {named} as its base. {error}\n{ASK_FOR_BASE}") from None
        else:
            raise InputError(f"{self.folder.name} doesn't say what it was fine-tuned from. {ASK_FOR_BASE}")
        return LiveRecipe(recipe, identity=recipe.identity())

    def _fine_tuning_of(self, name: str, is_a_guess: bool) -> FineTuning:
        """Shadows of a base that has seen the members would all be IN, which would hide the leak."""
        base, config, advice = find_folder(name), self.network.config, "" if is_a_guess else f" {ASK_FOR_BASE}"
        check_architecture(config, load_config(base), name, advice)
        recipe = FineTuning(base, config, self.preprocessor, saved_hyperparameters(self.folder))
        start, random = recipe.untrained()
        before, after = dict(start.named_parameters()), dict(self.network.named_parameters())
        body = {each for each in before if each.startswith(f"{start.base_model_prefix}.")}
        if lacking := [each for each in body & random if "pooler" not in each and "embeddings" not in each]:
            raise InputError(f"{name} lacks weights that the target has, such as {min(lacking)}.{advice}")

        given = before.keys() - random
        same = {each for each in given if _are_copies(before[each], after[each])}
        has_a_head, settings = not (random - body), read_arguments(base)
        if has_a_head and same == given:
            raise InputError(f"{name} has the target's own weights, so shadows would inherit its members.{advice}")
        if has_a_head and (is_a_guess or (settings and settings == read_arguments(self.folder))):
            raise InputError(f"{name} looks like a checkpoint of the target, whose members it would have seen.{advice}")
        if has_a_head:
            log.warning("%s is already a classifier. If it trained on these records, the leak is understated.", name)
        frozen = frozenset(each for each in same if torch.equal(before[each], after[each]))
        return replace(recipe, frozen=frozen, freezes_whole_base=body & given <= same)


def _kind_of_input(folder: ModelFolder, config: Any) -> str:
    architecture = next(iter(config.architectures or ()), "model with no head")
    takes = next((takes for head, takes in _TAKEN_BY_HEAD.items() if head in architecture), None)
    if takes is None:
        raise InputError(
            f"{folder.name} is a {architecture}, and not a classifier of texts or images, nor a causal language "
            "model. Give the fine-tuned model, as AutoModelForSequenceClassification, AutoModelForImageClassification "
            "or AutoModelForCausalLM saves it."
        )
    if config.num_labels > 1 and config.problem_type not in (None, "single_label_classification"):
        raise InputError(f"{folder.name} predicts several labels for each record. An audit takes one.")
    return takes


def named_base(folder: ModelFolder) -> str | None:
    """From its model card, or from a config that transformers 4 wrote."""
    card = folder.path / CARD
    header = re.match(r"\s*---\n(.*?)\n---", card.read_text("utf-8", "replace") if card.is_file() else "", re.DOTALL)
    try:
        named = yaml.safe_load(header[1])["base_model"] if header else None
    except (yaml.YAMLError, KeyError, TypeError):
        named = None
    named = named[0] if isinstance(named, list) and len(named) == 1 else named
    named = named or folder.read_json(CONFIG).get("_name_or_path")
    return named if isinstance(named, str) and "://" not in named else None


def _are_copies(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Even if one was saved in half precision."""
    rounded = (
        (one.to(half), other)
        for one, other in ((first, second), (second, first))
        for half in (torch.half, torch.bfloat16)
    )
    return torch.equal(first, second) or any(torch.equal(one.float(), other) for one, other in rounded)
