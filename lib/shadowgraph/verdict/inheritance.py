"""What the shadows start with and don't learn. If that saw the members, a shadow has seen the records it left out."""

from dataclasses import dataclass

from shadowgraph.metrics.intervals import Estimate

# Half the way to the usual ceiling on an AUC. About 500 records on each side can show it.
_MOST_AUC = 0.55
_FROM_NOTHING = "give a recipe that fits every part anew, through all the stages that the model had"


@dataclass(frozen=True)
class Inheritance:
    what: str
    is_a_named_base: bool = False
    """Whether it is a published model, or the user's --base. Naming it says that it came before the records."""
    auc: Estimate | None = None
    """How well the shadows that left a record out tell whether the target trained on it. It takes non-members."""
    saw_members: bool = False
    """Whether they do that better than chance, on average or in the tail."""

    @property
    def fault(self) -> str | None:
        if self.is_a_named_base:
            return None
        keeps = f"Every shadow starts with {self.what}."
        if self.auc is None:
            return (
                f"{keeps} If that part was fitted to the training records, those that a shadow left out are no "
                "strangers to it, and a leak has nothing to show against. Give test records from the same source as "
                f"the training records, which can show that it wasn't. Or {_FROM_NOTHING}."
            )
        found = f"AUC {self.auc.value:.2f}, 95% interval {self.auc.low:.2f} to {self.auc.high:.2f}"
        if self.saw_members:
            return (
                f"{keeps} That part has seen the training records: even shadows that left them out fit them better "
                f"than the test records ({found}). So the attacks that use shadows are blind. To settle it, "
                f"{_FROM_NOTHING}."
            )
        if self.auc.high > _MOST_AUC:
            return (
                f"{keeps} The records are too few to show that this part never saw the training records ({found}). "
                f"Give more test records, or {_FROM_NOTHING}."
            )
        return None

    @property
    def assumed(self) -> str | None:
        """What a pass rests on."""
        if self.fault:
            return None
        why = "That was taken on trust" if self.is_a_named_base else "The test records bear that out"
        return f"The shadows start with {self.what}, so this holds only if that part never saw the records. {why}."


@dataclass(frozen=True)
class Foresight:
    """Test scores which show that shadows know the records that they left out, though nothing was seen to be kept."""

    left_out: float
    from_nothing: float
    """The best stock learner's, on training records that it left out."""
    test: float
    test_from_nothing: float

    def __str__(self) -> str:
        return (
            "The shadows seem to know the records that they left out. They score as well on those as on their own, "
            f"{self.left_out:.2f}, where models that start from nothing reach {self.from_nothing:.2f}. On the test "
            f"records most of that lead is gone: {self.test:.2f} against {self.test_from_nothing:.2f}. So the recipe "
            "may load or hold something that was fitted to the training records. Give test records from the same "
            f"source as the training records, or {_FROM_NOTHING}."
        )
