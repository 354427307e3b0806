"""A callback for transformers' Trainer and TRL's trainers, which leaves a folder for `shadowgraph check`."""

import copy
import json
import os
from datetime import datetime
from pathlib import Path
from typing import Any

import torch

from shadowgraph.errors import InputError, in_brief, optional_library
from shadowgraph.models.hugging_face.folders import TRAINING_ARGUMENTS
from shadowgraph.models.hugging_face.hyperparameters import TRAINER_STATE, quantised_as
from shadowgraph.models.language.encoding import OPTIONS, Encoder
from shadowgraph.models.language.open_questions import saved_options
from shadowgraph.models.recording import seen
from shadowgraph.models.recording.matching import UNEXPLAINED, Options, Sides, find_reading
from shadowgraph.models.recording.split import Split
from shadowgraph.models.trained.recorded_runs import BASE, LEFT_OUT, MANIFEST, MODEL, TEST, TRAIN, Manifest
from shadowgraph.progress import log
from shadowgraph.storage.local import LocalStore
from shadowgraph.storage.privacy import GIT_IGNORE, is_for_a_group

transformers: Any = optional_library("transformers", "AuditCallback", "'shadowgraph[hf]'")


class AuditCallback(transformers.TrainerCallback):
    """Records one fine-tuning of a causal language model. Train on its `train_dataset`, and then check its `folder`.

    :param dataset: A `datasets.Dataset` or a list, of texts, prompts with completions, chats or preference pairs.
    :param folder: It gets the records and a copy of the model. Default: the trainer's `output_dir`, with `-audit`
        added to its name.
    :param held_out: The share of the records that training does not get.
    :param canaries: How many to make. Each is planted by its own coin. Default: a twentieth of the records, from 60
        to 1,000.
    :param text: The column of texts, as for `check`.
    :param person: Rows with one value in this column are held out together.
    :param seed: Decides the sides and the canaries.
    """

    def __init__(
        self,
        dataset: Any,
        folder: str | os.PathLike[str] | None = None,
        *,
        held_out: float = 0.1,
        canaries: int | None = None,
        text: str | None = None,
        person: str | None = None,
        seed: int = 0,
    ) -> None:
        if "://" in str(folder):
            raise InputError("The callback's folder must be a path on this machine.")
        self._split = Split.draw(dataset, held_out, canaries, text, person, seed)
        self._train_dataset, self._text, self._person = self._split.to_train_on(dataset), text, person
        self.folder = Path(folder).expanduser().resolve() if folder else None
        self._began = datetime.now()  # A template that prints the date is applied just after this.
        self._was_taken = self._has_trained = self._lacked_labels = False
        self._batches: list[dict[str, torch.Tensor]] = []
        self._lessons: set[str | None] = {None}
        self._unwritten: list[seen.Sighting] = []
        self._hook: Any = None

    @property
    def train_dataset(self) -> Any:
        """The records that are not held out, with the canaries among them."""
        self._was_taken = True
        return self._train_dataset

    def on_train_begin(self, args: Any, state: Any, control: Any, model: Any, processing_class: Any, **_: Any) -> None:
        if not self._was_taken:
            raise InputError("Train on the callback's train_dataset, or the model will see the held-out records.")
        if not model.can_generate() or model.config.is_encoder_decoder or hasattr(args, "desirable_weight"):
            raise InputError("AuditCallback records a causal language model's supervised fine-tuning, or its DPO.")
        published = Path(args.output_dir).resolve()
        self.folder = self.folder or published.parent / f"{published.name}-audit"
        if self.folder.is_relative_to(published):
            raise InputError(
                f"{self.folder} will hold training records, and would be published with the model in {published}. "
                "Give the callback a folder outside it."
            )
        self._store = LocalStore(self.folder, is_for_a_group(self.folder))
        self._first_step = state.global_step + 1
        if state.is_world_process_zero:
            tokenizer = processing_class or transformers.AutoTokenizer.from_pretrained(model.name_or_path)
            self._encoder = Encoder.of(tokenizer, model.config, self._began)
            self._manifest = self._resumed(state.global_step) if state.global_step else self._started(model, published)
            self._manifest.write(self._store)
        self._batches, self._unwritten, self._lessons, self._has_trained = [], [], {None}, True
        if self._hook:
            self._hook.remove()
        self._hook = model.register_forward_pre_hook(torch.compiler.disable(self._keep), with_kwargs=True)

    def on_step_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        for batch in self._batches:
            self._lacked_labels |= "labels" not in batch
            for text in seen.texts_in({name: each.cpu().numpy() for name, each in batch.items()}):
                if (lesson := seen.lesson(text)) not in self._lessons:
                    self._lessons.add(lesson)
                    self._unwritten.append((state.global_step, text))
        if state.global_step == self._first_step:
            self._check_first_step(args, state)
        self._batches = []

    def on_save(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        # Every process takes part, and only the first needs the folder.
        gathered = optional_library("accelerate.utils", "Trainer", "accelerate").gather_object(self._unwritten)
        if state.is_world_process_zero and (gathered or state.global_step not in seen.steps_written(self._store)):
            seen.write(self._store, state.global_step, gathered)
        self._unwritten = []

    def on_train_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        self._hook.remove()
        try:
            self.on_save(args, state, control)
            if state.is_world_process_zero:
                self._finish(args, state, model)
        except Exception as error:  # The user has yet to save the model, and must not lose it.
            log.error("The run can't be audited from %s. %s", self.folder, in_brief(error))

    def _keep(self, model: Any, positional: tuple[Any, ...], named: dict[str, Any]) -> None:
        """Evaluation teaches nothing, and nor does a pass of DPO's reference."""
        given = dict(zip(["input_ids"], positional, strict=False)) | named
        if model.training and torch.is_grad_enabled() and given.get("input_ids") is not None:
            tensors = {name: given[name] for name in seen.INPUTS if torch.is_tensor(given.get(name))}
            self._batches.append({name: each.detach().clone() for name, each in tensors.items() if each.ndim == 2})

    def _check_first_step(self, args: Any, state: Any) -> None:
        if not self._batches:
            raise InputError("The trainer gives the model no input_ids, so the callback can't record what it sees.")
        said, texts = _said_by(args), [text for _, text in self._unwritten]
        records = [*self._split.records, *self._split.canaries]
        is_checked = state.is_world_process_zero and texts and said.get("packing") != "wrapped"
        if is_checked and not find_reading(self._encoder, said, texts, records):
            log.warning("No audit of this run will pass. Over %s", UNEXPLAINED.format(share=0.5))

    def _started(self, model: Any, published: Path) -> Manifest:
        store, split = self._store, self._split
        if self._has_trained:  # The model goes on from the last call of train(), and its steps start again.
            earlier = [(0, text) for _, text in [*seen.read(store), *self._unwritten]]
            seen.forget(store, seen.steps_written(store))
            seen.write(store, 0, earlier)
            return self._manifest.model_copy(update={"is_finished": False})
        if not store.exists(MANIFEST) and set(store.keys()) - {GIT_IGNORE}:
            raise InputError(f"{self.folder} holds other files. Give the callback a folder of its own.")
        name, path = model.name_or_path, Path(model.name_or_path).resolve()
        # Training may overwrite or remove a model that is in one of these.
        needs_a_copy = not name or (path.is_dir() and any(map(path.is_relative_to, (published, store.root))))
        if needs_a_copy and (hasattr(model, "peft_config") or _is_sharded(model)):
            raise InputError(f"The audit needs the base as it is now. Load it from a folder outside {published}.")
        store.protect()
        seen.forget(store, seen.steps_written(store))
        store.clear(BASE)
        if needs_a_copy:
            self._save(model, BASE)
        return Manifest(
            split=split.digest,
            base=None if needs_a_copy else str(path) if path.is_dir() else name,
            canaries=split.canaries,
            coins=split.coins.tolist(),
            date=self._began.isoformat(),
            text=self._text,
            person=self._person,
        )

    def _resumed(self, step: int) -> Manifest:
        earlier = Manifest.in_folder(self._store)
        if earlier is None or earlier.split != self._split.digest:
            raise InputError(
                f"{self.folder} has no record of a run with these records and settings, so the checkpoint may have "
                "seen the held-out ones. Resume with the same dataset, callback and folder, or start afresh."
            )
        written = seen.steps_written(self._store)
        seen.forget(self._store, [each for each in written if each > step])  # The checkpoint never saw those.
        return earlier.model_copy(update={"is_finished": False, "has_gap": earlier.has_gap or step not in written})

    def _finish(self, args: Any, state: Any, model: Any) -> None:
        store, known, is_sharded = self._store, self._manifest, _is_sharded(model)
        store.clear(MODEL)
        if not is_sharded:
            self._save(model, MODEL)
            arguments = copy.copy(args)
            arguments.hub_token = None
            torch.save(arguments, store.root / MODEL / TRAINING_ARGUMENTS)
            state.save_to_json(store.root / MODEL / TRAINER_STATE)
        went_back = args.load_best_model_at_end and state.best_model_checkpoint
        last = state.best_global_step if went_back else state.global_step
        texts = [text for step, text in seen.read(store) if step <= last]
        said, epochs = _said_by(args) | {"date": known.date}, state.epoch * last / state.global_step
        sides = Sides.of(self._split, self._encoder, said, texts, epochs, known.has_gap)
        neither = ~(sides.members | sides.non_members)
        for name, chosen in {TRAIN: sides.members, TEST: sides.non_members, LEFT_OUT: neither}.items():
            rows = (row for row, is_chosen in zip(self._split.rows, chosen, strict=True) if is_chosen)
            store.put(name, "".join(json.dumps(row, default=str) + "\n" for row in rows).encode())
        options = sides.options | {"quantised": _quantisation_of(model)}
        if self._lacked_labels:  # As with label smoothing, which takes them for itself.
            options = {name: value for name, value in options.items() if name != "scored"}
        found = {"options": options, "notes": sides.notes, "doubts": sides.doubts, "is_finished": True}
        known.model_copy(update=found | {"model": str(Path(args.output_dir).resolve()) if is_sharded else None}).write(
            store
        )
        first = "Call trainer.save_model(), as no one process has the whole model. " * is_sharded
        log.warning("%sAudit with `shadowgraph check %s`. That folder holds training records.", first, self.folder)

    def _save(self, model: Any, name: str) -> None:
        model.save_pretrained(self._store.root / name)
        self._encoder.tokenizer.save_pretrained(self._store.root / name)


def _said_by(args: Any) -> Options:
    """How the trainer's arguments say that it reads the records."""
    skips = (getattr(args, "dataset_kwargs", None) or {}).get("skip_prepare_dataset")
    options = saved_options(vars(args) | {"skip_prepare_dataset": skips})
    return {name: value for name, value in options.items() if name in OPTIONS}


def _quantisation_of(model: Any) -> str:
    config = getattr(model.config, "quantization_config", None) or {}
    return quantised_as(config if isinstance(config, dict) else config.to_dict()) or "none"


def _is_sharded(model: Any) -> bool:
    integrations = transformers.integrations
    return bool(
        integrations.is_deepspeed_zero3_enabled() or any(map(integrations.is_fsdp_managed_module, model.modules()))
    )
