"""How a model was fine-tuned, from the files that transformers' Trainer leaves beside it."""

import io
import math
import pickle
import zipfile
from collections.abc import Collection, Mapping, Sequence
from typing import Any, Literal, Self, get_args

from pydantic import BaseModel, ConfigDict, Field, NonNegativeFloat, PositiveFloat, PositiveInt, ValidationError

from shadowgraph.errors import InputError, did_you_mean
from shadowgraph.models.hugging_face.folders import TRAINING_ARGUMENTS, ModelFolder
from shadowgraph.models.hugging_face.logged_rates import ROUNDING, logged_rates, peaks_that_fit
from shadowgraph.models.remedies import Tunable
from shadowgraph.progress import log

Schedule = Literal["linear", "cosine", "constant", "constant_with_warmup", "inverse_sqrt"]

TRAINER_STATE = "trainer_state.json"
_LARGEST_PICKLE = 2**20
_OPTIONS = ("learning_rate", "batch_size", "weight_decay", "warmup", "schedule", "max_length", "head_only")
_MAIN = ("epochs", "learning_rate", "batch_size")
_SAME_MEANING = (
    *("learning_rate", "weight_decay", "max_grad_norm", "label_smoothing_factor"),
    *("adam_beta1", "adam_beta2", "adam_epsilon"),
)


class Hyperparameters(BaseModel):
    """The defaults are Trainer's."""

    model_config = ConfigDict(frozen=True, strict=True, allow_inf_nan=False)

    epochs: PositiveFloat = 3
    steps: PositiveInt | None = None
    """In place of the epochs."""
    share_trained: float = Field(default=1, gt=0, le=1)
    """Of the schedule. It is less for a checkpoint, or after an early stop."""
    learning_rate: PositiveFloat = 5e-5
    batch_size: PositiveInt = 8
    """The records in a step."""
    pass_size: PositiveInt | None = None
    """The records in a forward pass, if a step has several."""
    weight_decay: NonNegativeFloat = 0
    warmup: NonNegativeFloat = 0
    """In steps or, below 1, as a share of them."""
    schedule: Schedule = "linear"
    max_grad_norm: NonNegativeFloat = 1
    label_smoothing_factor: float = Field(default=0, ge=0, le=1)
    adam_beta1: float = Field(default=0.9, ge=0, lt=1)
    adam_beta2: float = Field(default=0.999, ge=0, lt=1)
    adam_epsilon: PositiveFloat = 1e-8
    head_only: bool = False

    def overridden(
        self, options: Mapping[str, Any], epochs: Any, stop_after_epochs: int | None, others: Sequence[str] = ()
    ) -> Self:
        """`others` are the options that the caller has taken for itself."""
        if unknown := next((name for name in options if name not in _OPTIONS), None):
            advice = "Give --epochs." if "epochs" in unknown else did_you_mean(unknown, [*_OPTIONS, *others])
            raise InputError(f"Fine-tuning has no option '{unknown}'. {advice}")
        values = self.model_dump(exclude_unset=True) | dict(options)
        if epochs:
            values |= {"epochs": epochs, "steps": None, "share_trained": 1}
        if stop_after_epochs:
            if stop_after_epochs > (planned := epochs or self.epochs):
                raise InputError(f"stop_after_epochs is {stop_after_epochs}, but there are only {planned:g}.")
            values |= {"steps": None, "share_trained": stop_after_epochs / planned}
        try:
            return self.model_validate(values)
        except ValidationError as error:
            raise InputError(f"The fine-tuning's {_first_fault(error)}.") from None

    def tunable(self) -> Tunable:
        return Tunable("fine-tuning", self.model_dump(include={"epochs", *_OPTIONS}))

    def __str__(self) -> str:
        length = f"{self.steps:,} steps" if self.steps else f"{self.epochs:g} epochs"
        stop = f", stopped {self.share_trained:.0%} of the way" if self.share_trained < 1 else ""
        return (
            f"{length}{stop}, learning_rate={self.learning_rate:g}, batch_size={self.batch_size}, "
            f"weight_decay={self.weight_decay:g}, warmup={self.warmup:g}, schedule={self.schedule}"
        )

    def warn_of_guesses(self) -> None:
        """Of the main ones that neither the model's files nor the user gave."""
        if guessed := [name for name in _MAIN if name not in self.model_fields_set]:
            log.warning(
                "The model's folder doesn't give its %s, so the shadows take Trainer's defaults. If yours differed, "
                "give them, as in --epochs 5 --option learning_rate=2e-5 --option batch_size=32.",
                ", ".join(guessed),
            )


def saved_hyperparameters(folder: ModelFolder) -> Hyperparameters:
    arguments, state = read_arguments(folder), folder.read_json(TRAINER_STATE)
    try:
        values = _from_state(state) | (_from_arguments(arguments) if arguments else {})
        values |= _as_logged(arguments, state)
        # A checkpoint holds its own step's weights, even if the run went back to a better one at its end.
        went_back = arguments.get("load_best_model_at_end") and not folder.path.name.startswith("checkpoint-")
        if (step := (went_back and state.get("best_global_step")) or state.get("global_step")) and state["max_steps"]:
            values["share_trained"] = min(step / state["max_steps"], 1)
        return Hyperparameters.model_validate({name: value for name, value in values.items() if value is not None})
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        fault = _first_fault(error) if isinstance(error, ValidationError) else repr(error)
        log.warning("Ignoring the settings that are saved in %s: %s.", folder.name, fault)
        return Hyperparameters()


def unknown_training(folder: ModelFolder, given: Collection[str]) -> list[str]:
    """How the target's training may differ from its shadows'. `given` names the settings that the user gave."""
    arguments, state, saved = read_arguments(folder), folder.read_json(TRAINER_STATE), saved_hyperparameters(folder)
    guessed = [name for name in _MAIN if name not in saved.model_fields_set and name not in given]
    schedule, optimiser = arguments.get("lr_scheduler_type", "linear"), arguments.get("optim", "adamw")
    has_arguments = bool(arguments and saved.model_fields_set)
    has_rates = has_arguments and bool(logged_rates(state))
    sentences = {
        f"The model's folder doesn't give its {', '.join(guessed)}, so the shadows take Trainer's defaults.": guessed,
        f"With no {TRAINING_ARGUMENTS}, the model's optimiser is unknown. The shadows' is AdamW.": not has_arguments,
        f"With no {TRAINER_STATE}, it is unknown whether the run stopped early, or had an optimiser or a schedule "
        "of its own. The shadows follow its arguments to their end. Trainer.save_state() writes that file.": (
            has_arguments and not state
        ),
        "The run logged no learning rate, so it is unknown whether it had an optimiser or a schedule of its own. The "
        "shadows follow its arguments.": has_arguments and state and not has_rates,
        "The learning rates that the run logged don't follow from its arguments, so it had an optimiser or a schedule "
        "of its own, whose other settings are unknown. The shadows use AdamW, and the logs suggest "
        f"learning_rate={saved.learning_rate:g} and schedule={saved.schedule}.": (
            has_rates and _as_logged(arguments, state)
        ),
        f"The model's schedule was {schedule}, and the shadows' is linear.": (
            schedule not in get_args(Schedule) and "schedule" not in given
        ),
        f"The model's optimiser was {optimiser}, and the shadows' is AdamW.": "adamw" not in optimiser,
        "The model trained with NEFTune's noise, and the shadows without.": arguments.get("neftune_noise_alpha"),
    }
    return [sentence for sentence, holds in sentences.items() if holds]


def _as_logged(arguments: dict[str, Any], state: dict[str, Any]) -> dict[str, Any]:
    """The rate and the schedule that the logs show, where those are not the arguments'."""
    said = _from_arguments(arguments) if arguments else {}
    if not (said.get("schedule") and said["learning_rate"] and state.get("max_steps") and logged_rates(state)):
        return {}
    schedules = [said["schedule"], *get_args(Schedule)]
    fitting = peaks_that_fit(state, schedules, said["warmup"] or 0, bool(arguments.get("fp16")))
    if any(
        name == said["schedule"] and math.isclose(peak, said["learning_rate"], rel_tol=ROUNDING)
        for name, peak in fitting
    ):
        return {}
    schedule, peak = fitting[0] if fitting else (said["schedule"], max(logged_rates(state).values()))
    return {"schedule": schedule, "learning_rate": peak}


def _first_fault(error: ValidationError) -> str:
    fault = error.errors()[0]
    return f"{fault['loc'][0]} can't be {fault['input']!r}. {fault['msg']}"


def _from_state(state: dict[str, Any]) -> dict[str, Any]:
    return {
        "epochs": state.get("num_train_epochs") or None,
        "batch_size": state.get("train_batch_size"),
        "learning_rate": max(logged_rates(state).values(), default=None),
    }


def _from_arguments(arguments: dict[str, Any]) -> dict[str, Any]:
    each = arguments["per_device_train_batch_size"]
    devices = max(arguments.get("_n_gpu") or 1, 1) * arguments.get("num_processes", 1)
    passes = devices * arguments.get("gradient_accumulation_steps", 1)
    schedule = arguments.get("lr_scheduler_type", "linear")
    return {name: arguments.get(name) for name in _SAME_MEANING} | {
        "epochs": arguments.get("num_train_epochs"),
        "steps": max(arguments.get("max_steps", 0), 0) or None,
        "batch_size": each * passes,
        "pass_size": each if passes > 1 else None,
        "warmup": arguments.get("warmup_steps") or arguments.get("warmup_ratio"),
        "schedule": schedule if schedule in get_args(Schedule) else None,
    }


class _Inert(dict[Any, Any]):
    """Takes the place of every class and function. It only remembers what the pickle hands it."""

    arguments: tuple[Any, ...] = ()

    def __init__(self, *arguments: Any) -> None:
        self.arguments = arguments

    def __setstate__(self, state: object) -> None:
        self.update(state if isinstance(state, dict) else {})


class _InertUnpickler(pickle.Unpickler):
    """Imports nothing, and so can run nothing."""

    def find_class(self, module: str, name: str) -> type[_Inert]:
        return type("Inert", (_Inert,), {})  # A class of its own, as a pickle can set attributes on it.


def quantised_as(config: dict[str, Any]) -> str | None:
    """From a BitsAndBytesConfig, whose own state has its flags under private names."""
    asked = {name.lstrip("_") for name, value in config.items() if value}
    if "load_in_4bit" in asked:
        return str(config.get("bnb_4bit_quant_type", "fp4"))
    return "int8" if "load_in_8bit" in asked else None


def read_arguments(folder: ModelFolder) -> dict[str, Any]:
    """The plain values in training_args.bin. Empty if there is none that can be read."""
    if not (file := folder.path / TRAINING_ARGUMENTS).is_file():
        return {}
    try:
        with zipfile.ZipFile(file) as archive:
            (name,) = (name for name in archive.namelist() if name.endswith("/data.pkl"))
            with archive.open(name) as stream:
                saved = dict(_InertUnpickler(io.BytesIO(stream.read(_LARGEST_PICKLE))).load())
        saved["num_processes"] = (saved.get("distributed_state") or {}).get("num_processes", 1)
        saved["skip_prepare_dataset"] = (saved.get("dataset_kwargs") or {}).get("skip_prepare_dataset")
        saved["quantised"] = quantised_as((saved.get("model_init_kwargs") or {}).get("quantization_config") or {})
        for name in ("lr_scheduler_type", "optim"):
            if isinstance(saved.get(name), _Inert):  # A member of an enum, by its value or by its name.
                saved[name] = saved[name].arguments[-1].lower()
    except Exception as error:  # A damaged pickle can raise nearly anything.
        log.warning("Ignoring %s in %s, which can't be read: %s", TRAINING_ARGUMENTS, folder.name, error)
        return {}
    return {name: value for name, value in saved.items() if isinstance(value, bool | int | float | str)}
