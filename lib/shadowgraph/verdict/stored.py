"""What a model's file was found to hold, and the words for it. None of it has a record's value."""

from dataclasses import dataclass, field
from typing import Literal

What = Literal["rows", "values", "words", "per_record", "of_chosen"]

_UNLESS_NEEDED = "If predicting does not need it, delete it before saving the model."
_IN_WORDS: dict[What, tuple[str, str]] = {
    "rows": (
        "Rows of the data",
        f"{_UNLESS_NEEDED} Otherwise use a model or a step that keeps no rows, such as a linear model, or an imputer "
        "of medians.",
    ),
    "values": (
        "Values that belong to one person",
        "Drop the column, or merge its rare values before the model gets them. An encoder's min_frequency is not "
        "enough, as it still lists them all.",
    ),
    "words": (
        "Words that belong to one person",
        "Keep only words that many people use, with a min_df of 5 or more, or remove names and numbers from the texts.",
    ),
    "per_record": ("An entry for each record, such as its label or a prediction", _UNLESS_NEEDED),
    "of_chosen": ("An entry for each of some records, such as its weight", "It goes with a model that keeps no rows."),
}
OR_ANSWERS = 'If others get only its answers, give --release answers (in a config, release = "answers").'
_MOST_NAMED = 3


@dataclass(frozen=True)
class Stored:
    what: What
    where: str
    """A class and its attribute, or a file's name."""
    people: int
    column: str | None = None
    is_a_file: bool = False
    """Whether it is a file in the model's folder, and no part of the model."""

    @property
    def title(self) -> str:
        return _IN_WORDS[self.what][0]

    @property
    def remedy(self) -> str:
        return "Take that file out of the model's folder." if self.is_a_file else _IN_WORDS[self.what][1]


@dataclass(frozen=True)
class FileFindings:
    stored: list[Stored] = field(default_factory=list)
    people: int = 0
    """Whose data is stored anywhere in it. Where no column names people, each record counts as one."""
    non_members: int = 0
    """Those of them who are not in the training file."""
    unread: list[str] = field(default_factory=list)
    """The places that could not be seen into."""
    has_trees: bool = False
    unread_files: list[str] = field(default_factory=list)
    """Those of the unread places that are other files of its folder."""

    def in_words(self, unit: str) -> str:
        """For a file that stores something."""
        first = [
            f"{each.title[0].lower()}{each.title[1:]} in {each.where} ({counted(each.people, unit)})"
            for each in self.stored[:_MOST_NAMED]
        ]
        more = f"; and {others} more in the report" if (others := len(self.stored) - len(first)) else ""
        outside = f" That includes {counted(self.non_members, unit)} from outside the training file."
        found = f"It holds {'; '.join(first)}{more}.{outside * bool(self.non_members)}"
        return f"{found} {self.stored[0].remedy} {self.in_brief(unit)}"

    def in_brief(self, unit: str) -> str:
        return f"In all, the file holds data of {counted(self.people, unit)}. {OR_ANSWERS}"

    def why_unread(self) -> str | None:
        places = ", ".join(self.unread[:_MOST_NAMED])
        why = f"The audit can't see into {places}, so it can't tell what the file gives away. {OR_ANSWERS}"
        if self.unread != self.unread_files or not self.unread:
            return why if self.unread else None
        names, others = ", ".join(self.unread_files[:_MOST_NAMED]), len(self.unread_files) - _MOST_NAMED
        return (
            f"The audit can't search {names}{f' and {others} more' if others > 0 else ''}, which the model's folder "
            f"holds too. Audit and release a copy of the folder with only what the model needs. {OR_ANSWERS}"
        )


def counted(count: int, unit: str) -> str:
    return f"{count:,} {unit}" if count != 1 else f"1 {'person' if unit == 'people' else 'record'}"
