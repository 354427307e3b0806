"""What a fitted model is known to take. It settles how the user's files are read."""

from collections.abc import Callable
from dataclasses import dataclass, field

from shadowgraph.data.examples import Examples
from shadowgraph.inputs import Inputs


@dataclass(frozen=True)
class TreeShape:
    """What a file shows of its trees, where it does not say how they were trained."""

    is_boosted: bool
    rounds: int
    """For a forest, its number of trees."""
    depth: int | None
    leaves: int | None
    """For each tree. These two are None if the trees show no limit."""


@dataclass(frozen=True)
class Expected:
    columns: list[str] | None = None
    """Its feature names, in its order."""
    feature_count: int | None = None
    """For a model without names, which gets the training file's other columns in their order."""
    classes: list[str] | None = None
    """As text, in the order of its outputs."""
    categories: dict[str, list[object]] = field(default_factory=dict)
    """The values that it knows in some columns, in its order. Without names, a column is '0', '1' and so on."""
    possible_categories: dict[str, list[object]] = field(default_factory=dict)
    """The same, from after steps that may have changed a column. They count if most of its cells are among them."""
    category_columns: list[str] = field(default_factory=list)
    """Those that had pandas' category type. A fitted model may take them as text, though a new fit would not."""
    text_columns: list[str] = field(default_factory=list)
    """Those that it takes as they are spelt, without remembering their values."""
    misreads_zeros: Callable[[Inputs], bool] | None = None
    """Whether it takes these records' zeros for numbers where its `fit` took them for missing, or the reverse."""
    texts: bool = False
    """Whether it takes one raw string for each record."""
    images: bool = False
    trees: TreeShape | None = None
    loss: Callable[[Examples], float] | None = None
    """Its mean loss on some records. Raises if it can't take them."""
