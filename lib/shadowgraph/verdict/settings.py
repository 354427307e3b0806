"""The limits that a gate can set."""

from typing import Self

from pydantic import field_validator, model_validator

from shadowgraph.errors import did_you_mean
from shadowgraph.settings import Settings, option


class GateSettings(Settings):
    max_auc: float | None = option(None, "A gate: exit 0 only if the AUC is shown to be lower.", ge=0.5, le=1)
    max_tpr: float | None = option(None, "A gate: the same for the TPR at the run's FPR, such as 0.05.", ge=0, le=1)
    max_group_tpr: float | None = option(None, "A gate: the same for the most exposed group's TPR.", ge=0, le=1)
    max_rise: float | None = option(
        None, "A gate: how far a figure may rise since the baseline, if beyond noise. It needs a name.", ge=0, le=1
    )
    max_attribute_gain: float | None = option(
        None, "A gate: the most that the model may add to the share of a sensitive column guessed right.", gt=0, le=1
    )
    max_secrets: int | None = option(
        None, "A gate: the most secrets that a language model may give away. Other gates allow none.", "N", ge=0
    )
    attack: str | None = option(None, "An attack that must have run, and that a limit on a rise follows.", "NAME")
    epsilon: float | None = option(None, "A gate: test this claim of differential privacy for the recipe.", ge=0)
    delta: float = option(1e-5, "The claim's delta.", ge=0, lt=1)
    canaries: int | None = option(None, "How many canaries test the claim. Default: 1,000 or more.", ge=20)

    @field_validator("attack")
    @classmethod
    def _is_known(cls, attack: str | None) -> str | None:
        from shadowgraph.attacks.table import ATTACKS  # It imports scipy, which --help should not wait for.

        if attack is not None and attack not in ATTACKS:
            raise ValueError(f"there is no attack '{attack}'. {did_you_mean(attack, ATTACKS)}")
        return attack

    @model_validator(mode="after")
    def _sets_a_limit(self) -> Self:
        if self.epsilon is None and (self.canaries or "delta" in self.model_fields_set):
            raise ValueError("delta and canaries are for testing a claim, so set its epsilon too")
        if not self.needs_shadows and {self.max_secrets, self.epsilon} == {None}:
            raise ValueError(
                "set max_auc, max_tpr, max_rise, max_group_tpr, max_attribute_gain, max_secrets or epsilon"
            )
        return self

    @property
    def needs_shadows(self) -> bool:
        """A limit on secrets can pass without them, and a claim of epsilon has canaries."""
        limits = self.max_auc, self.max_tpr, self.max_rise, self.max_group_tpr, self.max_attribute_gain
        return set(limits) != {None}
