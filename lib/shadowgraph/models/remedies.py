"""The settings that decide how much each family of model remembers."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from shadowgraph.errors import InputError, did_you_mean

Values = Callable[[Any], list[Any]]
"""From a setting's present value to some that remember less."""


@dataclass(frozen=True)
class Tunable:
    family: str | None
    current: dict[str, Any]
    """Each setting's value, by every name that it answers to."""
    spelled: Mapping[str, str] = field(default_factory=dict)
    """A setting's full name, where it has a short one."""
    wrapped: str = ""
    """The start of the full names that pass through a wrapper of the recipe's, which the user's model lacks."""

    def as_the_user_has_it(self, name: str) -> str:
        path, outer = self.spelled.get(name, name), self.wrapped.removesuffix("estimator__")
        return outer + path.removeprefix(self.wrapped) if path.startswith(self.wrapped) else path

    def check(self, name: str) -> None:
        if name not in self.current:
            raise InputError(f"This model has no setting '{name}'. {did_you_mean(name, self.current)}")

    def worth_trying(self, for_the_file: bool = False) -> list[dict[str, Any]]:
        """Each changes one setting, which comes last, beside any that this family needs for it to help."""
        if self.family is None:
            return []
        family = FAMILIES[self.family]
        first, known = self._unlike_now(family.first), family.settings | (family.for_the_file if for_the_file else {})
        others = [
            first | {each: 1 for each in _SWITCHES.get(name, ()) if self.current.get(each) == 0} | {name: value}
            for name, values in known.items()
            if name in self.current
            for value in values(self.current[name])
        ]
        return [first, *others] if first else others

    def storing_less(self, stored: Collection[str]) -> dict[str, Any]:
        """The settings that keep these kinds of thing out of the model's file, for each part that has them."""
        found: dict[str, Any] = {}
        for wanted in (_STORING_LESS[each] for each in stored if each in _STORING_LESS):
            first, *_ = wanted
            paths = {self.spelled.get(name, name) for name in self.current if name.rpartition("__")[2] == first}
            for prefix in sorted(path.removesuffix(first) for path in paths):
                if all(prefix + name in self.current for name in wanted):
                    found |= {prefix + name: value for name, value in wanted.items()}
        short = {path: name for name, path in self.spelled.items()}
        # An encoder's `drop` is named only to tell a one-hot encoder from an ordinal one.
        return self._unlike_now({short.get(path, path): v for path, v in found.items() if v is not _AS_IT_IS})

    def _unlike_now(self, settings: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in settings.items() if self.current.get(name, value) != value}


@dataclass(frozen=True)
class Family:
    advice: str
    settings: dict[str, Values]
    first: dict[str, Any] = field(default_factory=dict)
    for_the_file: dict[str, Values] = field(default_factory=dict)
    """Its leaves give away more than its answers, so these go further."""


_AS_IT_IS = object()
_SWITCHES = {"subsample": ("subsample_freq",)}  # LightGBM takes no sample while this is 0.
# By what a file was found to store. Ten rows are seldom one person's.
_STORING_LESS: dict[str, dict[str, Any]] = {
    "values": {"min_frequency": 10, "handle_unknown": "infrequent_if_exist", "drop": _AS_IT_IS},
    "words": {"min_df": 10},
    "per_record": {"oob_score": False},
}


def _number(value: Any, usual: float) -> float:
    """A library may leave its default as None, or mark "no limit" by a number under 0."""
    return value if isinstance(value, int | float) and value >= 0 else usual


def _above(*values: float, usual: float = 0) -> Values:
    return lambda now: [each for each in values if each > _number(now, usual)] or [3 * now, 10 * now]


def _below(*values: float, usual: float = float("inf")) -> Values:
    return lambda now: [each for each in values if each < _number(now, usual)]


def _divided(*by: int, usual: float = 0) -> Values:
    def values(now: Any) -> list[Any]:
        now = _number(now, usual)
        return [float(f"{now / each:.3g}") for each in by if now]

    return values


def _fewer(*by: int, usual: int = 0) -> Values:
    return lambda now: list(dict.fromkeys(int(n // each) for each in by if (n := _number(now, usual)) >= each))


FAMILIES = {
    "trees": Family(
        "Decision trees remember a record by giving it a leaf of its own. Require more records in each leaf "
        "(min_samples_leaf), or limit the trees' depth.",
        {"min_samples_leaf": _above(5, 10, 20, 50), "max_depth": _below(14, 10, 6)},
        for_the_file={
            "min_samples_leaf": _above(10, 25, 50, 100, 200),
            "max_depth": _below(8, 6, 4, 3),
            "max_samples": _below(0.3, 0.1),
        },
    ),
    "boosting": Family(
        "Boosting spends its later rounds on the records that it still gets wrong. Use fewer rounds and smaller "
        "trees, and require more records in each leaf.",
        {
            **dict.fromkeys(("n_estimators", "max_iter"), _fewer(2, 4, usual=100)),
            **dict.fromkeys(("min_samples_leaf", "min_child_samples"), _above(50, 150)),
            **dict.fromkeys(("num_leaves", "max_leaf_nodes"), _below(15, 7)),
            "max_depth": _below(4, 2),
            **dict.fromkeys(("reg_lambda", "l2_regularization"), _above(10.0, 100.0)),
        },
        for_the_file={
            **dict.fromkeys(("min_samples_leaf", "min_child_samples"), _above(50, 150, 400)),
            "subsample": _below(0.8, 0.5, 0.25),
            "max_ctr_complexity": _below(1),
        },
    ),
    "neighbours": Family(
        "A nearest-neighbour model answers from the training records themselves. Use more neighbours, and weigh them "
        "equally. Its file holds those records, so never share the file.",
        {"n_neighbors": _above(15, 35, 75)},
        first={"weights": "uniform"},  # Weighted by distance, a member is its own answer.
    ),
    "kernel": Family(
        "A kernel model bends around single records when its penalty is weak or its kernel is narrow. Lower C or "
        "gamma. Its file holds training records, so never share the file.",
        {"C": _divided(3, 10, 30), "gamma": _divided(3, 10), "alpha": _above(1.0, 10.0)},
    ),
    "linear": Family(
        "A linear model remembers a record through features that few others have. Strengthen its penalty, and drop "
        "rare features.",
        {"C": _divided(3, 10, 100), "alpha": _above(0.01, 1.0, 100.0)},
    ),
    "network": Family(
        "A network remembers more the longer it trains. Stop earlier, and add weight decay or augmentation. Training "
        "with differential privacy (DP-SGD) is the only remedy with a guarantee.",
        {
            **dict.fromkeys(("epochs", "max_iter"), _fewer(2, 4, 8)),
            "weight_decay": _above(0.001, 0.01),
            "alpha": _above(0.1, 1.0, 10.0),
        },
    ),
    "fine-tuning": Family(
        "A fine-tuned model remembers more with each pass over its data. Use fewer epochs or a lower learning rate, "
        "and remove repeated records. Training with differential privacy is the only remedy with a guarantee.",
        {"epochs": _fewer(2, 3), "learning_rate": _divided(3, 10)},
    ),
}
