"""What a model's files leave open about its training."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import Any, Protocol, Self, runtime_checkable

from shadowgraph.data.examples import Examples
from shadowgraph.data.outputs.tokens import Tokens

ReadTokens = Callable[[Any, Any, list[str]], Tokens]
"""From a language model's weights, its encoder and some records, wherever there is room to read them."""


@dataclass(frozen=True)
class Reading:
    """One way in which training may have read the records."""

    options: dict[str, Any] = field(default_factory=dict)
    """As a user would give them, who knew it to be the true one."""
    words: tuple[str, ...] = ()

    def __or__(self, other: Self) -> Self:
        return type(self)(self.options | other.options, self.words + other.words)

    def __str__(self) -> str:
        options = " ".join(f"--option {name}={value}" for name, value in self.options.items())
        return f"{' and '.join(self.words)} ({options})"


@runtime_checkable
class FineTuned(Protocol):
    """A `TrainedModel` whose training is known only as far as its folder tells."""

    def readings(self, records: Examples, read: ReadTokens) -> list[Reading]:
        """All that its files and the user's options allow, and so at least one."""

    def unknowns(self, given: Collection[str]) -> list[str]:
        """A sentence on each way in which its shadows may train otherwise. `given` names the user's own settings."""
