"""The one table of attacks. Scoring runs each whose needs are met, and the report lists them in this order."""

from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter

from shadowgraph.attacks import on_file, published
from shadowgraph.attacks.adapters import against_shadows, alone, tuned_rmia_offline
from shadowgraph.attacks.held_out import Observations, Scores
from shadowgraph.attacks.learned import learned
from shadowgraph.attacks.quantile import quantile
from shadowgraph.attacks.sample_scores import SampleStat
from shadowgraph.attacks.shadow_network import shadow_network
from shadowgraph.attacks.signals import Stat, TokenStat
from shadowgraph.records import has_both_sides

_FEWEST_RECORDS_TO_LEARN = 4  # Two for each of the halves that a fit is crossed over.
_FEWEST_NON_MEMBERS_TO_LEARN = 90


def signed_errors(seen: Observations) -> bool:
    return seen.target.modelled != Stat.CONFIDENCE


def probabilities(seen: Observations) -> bool:
    return seen.target.classes is not None and seen.target.classes.log_p_NC is not None


def samples(seen: Observations) -> bool:
    return seen.target.are_of_samples


def a_loss(seen: Observations) -> bool:
    return not samples(seen)


def tokens(seen: Observations) -> bool:
    return seen.target.tokens is not None


def base_model(seen: Observations) -> bool:
    return seen.target.tokens is not None and seen.target.tokens.base is not None


def known_non_members(seen: Observations) -> bool:
    return seen.non_members is not None and seen.non_members.flags.sum() >= _FEWEST_NON_MEMBERS_TO_LEARN


def out_shadows(seen: Observations) -> bool:
    return seen.sums is not None and bool(seen.sums.outside.count.any())


def in_shadows(seen: Observations) -> bool:
    return seen.sums is not None and bool(seen.sums.inside.count.any())


def read_file(seen: Observations) -> bool:
    """Attacks on the file run after those on the answers."""
    return seen.file is not None and seen.file.is_read and seen.answers is not None


def trees(seen: Observations) -> bool:
    return seen.file is not None and seen.file.has_trees


def no_trees(seen: Observations) -> bool:
    return not trees(seen)


def known_splits(seen: Observations) -> bool:
    """Members and non-members to learn from."""
    enough = len(seen.target) >= _FEWEST_RECORDS_TO_LEARN
    return enough and seen.held_out is not None and has_both_sides(seen.held_out.members_HN)


@dataclass(frozen=True)
class Attack:
    name: str
    title: str
    needs: tuple[Callable[[Observations], bool], ...]
    run: Callable[[Observations], Scores | None]
    head_start: float = 1.0
    """Multiplies its strength when the default is chosen."""
    adds_up: bool = False
    """Whether its scores are log-likelihood ratios, whose sum is the evidence of several records."""

    def can_run(self, seen: Observations) -> bool:
        return all(need(seen) for need in self.needs)


_TABLE = (
    Attack("loss", "Loss", (a_loss,), alone(published.loss)),
    Attack("continuation", "Continuation", (samples,), alone(itemgetter(SampleStat.CONTINUATION))),
    Attack("coverage", "Coverage", (samples,), alone(itemgetter(SampleStat.COVERAGE))),
    Attack("modified_entropy", "Modified entropy", (probabilities,), alone(published.modified_entropy)),
    Attack("min_k", "Min-K%", (tokens,), alone(itemgetter(TokenStat.HARDEST))),
    Attack("reference", "Reference ratio", (base_model,), alone(itemgetter(TokenStat.GAIN))),
    Attack("windows", "Windows", (base_model,), alone(itemgetter(TokenStat.WINDOWS))),
    Attack("ez_mia", "EZ-MIA", (base_model,), alone(itemgetter(TokenStat.RISE_OVER_FALL))),
    Attack("quantile", "Quantile", (known_non_members,), quantile),
    Attack("shadow_network", "Shadow network", (probabilities, known_splits), shadow_network, adds_up=True),
    Attack(
        "lira_online", "LiRA online", (out_shadows, in_shadows), against_shadows(published.lira_online), adds_up=True
    ),
    Attack(
        "lira_student",
        "LiRA with Student's t",
        (signed_errors, out_shadows, in_shadows),
        against_shadows(published.lira_student),
        adds_up=True,
    ),
    Attack("lira_offline", "LiRA offline", (out_shadows,), against_shadows(published.lira_offline)),
    Attack("rmia_online", "RMIA online", (out_shadows, in_shadows), against_shadows(published.rmia_online)),
    Attack("rmia_offline", "RMIA offline", (out_shadows,), tuned_rmia_offline),
    # It copes best with a target unlike the shadows, which held-out shadows can't show.
    Attack("learned", "Learned", (known_splits,), learned, head_start=1.05, adds_up=True),
    # Never the default, as a threshold that shadows set for it would not hold for a file of other records.
    Attack("leaves", "Leaves alone", (read_file, trees), on_file.leaves, head_start=0, adds_up=True),
    Attack("columns", "Seen columns alone", (read_file, no_trees), on_file.leaves, head_start=0),
    # It knows all that the best of the others does.
    Attack("file", "File and answers", (read_file,), on_file.leaves_and_answers, head_start=1.15),
)
ATTACKS = {attack.name: attack for attack in _TABLE}


def title_of(name: str) -> str:
    """An older or newer run may name an attack that is not in this table."""
    return ATTACKS[name].title if name in ATTACKS else name
