"""What a run did and did not test, by the kinds of attack in paragraph 55 of the EDPB's Opinion 28/2024."""

from dataclasses import dataclass
from typing import Literal

from shadowgraph.verdict.findings import Findings
from shadowgraph.verdict.stored import counted

Extent = Literal["Yes", "In part", "No"]
_ONLY_ANSWERS: tuple[Extent, str] = "No", "Only the model's answers were audited."


@dataclass(frozen=True)
class Tested:
    attack: str
    extent: Extent
    how: str


def what_was_tested(run: Findings) -> list[Tested]:
    return [
        Tested("Membership inference, from the answers", *_from_answers(run)),
        Tested("Membership inference, from the file", *_from_the_file(run)),
        Tested("Attribute inference", *_attributes(run)),
        Tested("Exfiltration: reading data out of the file", *_stored(run)),
        Tested("Regurgitation of training data", *_recited(run)),
        Tested("Model inversion", "No", "Nothing tried to make a likeness of a class or a person from the model."),
        Tested("Reconstruction", "No", "Nothing tried to rebuild a record from weights, gradients or leaves."),
    ]


def _from_answers(run: Findings) -> tuple[Extent, str]:
    if run.leading is None:
        return "No", "The records were ranked, but nothing could measure the ranking."
    count = len(run.attacks.keys() - {"file", "leaves", "columns"})
    ran = f"{count} attack{'s' * (count != 1)} ran, with {run.shadows or 'no'} shadows"
    if not run.measures_target:
        return "In part", f"{ran}. The figures are estimates from the shadows."
    return "Yes" if run.shadows else "In part", f"{ran}."


def _from_the_file(run: Findings) -> tuple[Extent, str]:
    if run.file is None:
        return _ONLY_ANSWERS
    if "file" not in run.attacks:
        what = "No attack on the leaves of its trees ran." if run.file.has_trees else ""
        return "No", what or "Attacks on weights and gradients were not tried."
    if run.leaves and run.leaves.fault:
        return "In part", run.leaves.fault
    if run.leaves and not run.leaves.has_trees:
        return "In part", "The rare columns that training saw were attacked, and nothing else in the weights."
    return "Yes", "The trees were attacked, by someone whose list holds all the members."


def _attributes(run: Findings) -> tuple[Extent, str]:
    if not (columns := ", ".join(repr(each.column) for each in run.attributes)):
        return "No", "No column was tested. For a table, name one with --sensitive."
    return "Yes", f"From the answers, for {columns}, and no other column."


def _stored(run: Findings) -> tuple[Extent, str]:
    if run.file is None:
        return _ONLY_ANSWERS
    found = f"Data of {counted(run.file.people, run.unit)} was found." if run.file.stored else "None was found."
    if run.file.unread:
        return "In part" if run.file.stored else "No", f"The audit can't see into {', '.join(run.file.unread)}."
    return "Yes", f"The file was searched for rows, entries for each record, and values of one person. {found}"


def _recited(run: Findings) -> tuple[Extent, str]:
    if (found := run.secrets) is None:
        return "No", "That is tested only for a language model that can be made to go on with a text."
    how = f"Of {found.tested:,} secrets in the training records, {found.extracted:,} came back."
    if passages := found.passages:
        how += f" Of {passages.tested:,} records, {passages.recited:,} had a passage come back word for word."
    return "In part" if found.untested or found.is_of_a_sample else "Yes", how
