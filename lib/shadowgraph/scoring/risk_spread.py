"""How the risk is spread, and what the riskiest have in common."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
import scipy.stats
from numpy.typing import NDArray

from shadowgraph.data.membership.traits import EMPTY, Words
from shadowgraph.data.subject import Subject
from shadowgraph.metrics.intervals import proportion
from shadowgraph.records import Flags, Floats, Rows
from shadowgraph.scoring.by_group import in_bands
from shadowgraph.scoring.fits import ShadowFits
from shadowgraph.verdict.exposure import SMALLEST_GROUP, CommonTrait, RiskBand, RiskSpread

_FEWEST = 10  # One for each tenth.
_MOST_TRAITS, _MOST_CODES = 5, 10
_MOST_FOR_TRAITS = 100_000
_LEAST_SHARE, _LEAST_RATIO, _FALSE_CLAIMS = 0.1, 1.3, 0.01


def spread_of(
    risk: Floats,
    flagged: Flags,
    members: Flags | None,
    named: Floats | None,
    subject: Subject,
    labels: dict[str, Words],
    shadows: ShadowFits,
    of_record: Rows,
) -> RiskSpread | None:
    """The first four have an entry for each person, or each record. `of_record` gives each record's entry."""
    counted = np.arange(len(risk)) if members is None else np.flatnonzero(members)
    if len(counted) < _FEWEST:
        return None
    # Ties are shuffled, since ids may follow a group.
    counted = np.random.default_rng(0).permutation(counted)
    ranked = counted[np.argsort(-risk[counted], kind="stable")]

    def band(some: Rows) -> RiskBand:
        shares = (
            None if members is None or each is None else proportion(each[some].sum(), len(some))
            for each in (flagged, named)
        )
        return RiskBand(len(some), float(risk[some].mean()), *shares)

    tenths = np.array_split(ranked, 10)
    # A trait has to be in a tenth of the riskiest, which shows in a sample.
    ranked_sample = ranked[:: -(-len(ranked) // _MOST_FOR_TRAITS)]
    place = np.full(len(risk), -1)
    place[ranked_sample] = np.arange(len(ranked_sample))
    rows = np.flatnonzero(place[of_record] >= 0) if len(ranked_sample) < len(ranked) else np.arange(len(of_record))
    places = place[of_record[rows]] + 1
    traits = (
        (column, words, np.bincount(places[has], minlength=len(ranked_sample) + 1)[1:] > 0)
        for column, words, has in _traits(subject, labels, shadows, rows)
    )
    worst = band(ranked[: max(len(ranked) // 100, 1)])
    halves = np.array_split(ranked, 2)
    counts = ([each[half].sum() for half in halves] for each in (flagged, named) if each is not None)
    borne_out = members is None or all(safer - riskier <= np.sqrt(safer + riskier) for riskier, safer in counts)
    in_common = _in_common(traits, -(-len(ranked_sample) // 10)) if borne_out else []
    return RiskSpread(float(risk[ranked].mean()), [*map(band, tenths)], worst, in_common, borne_out)


def _in_common(traits: Iterator[tuple[str, str, Flags]], riskiest: int) -> list[CommonTrait]:
    """The clearest trait of each column. Each trait's flags are in order of risk."""
    found, tried = [], 0
    for column, words, has in traits:
        tried += 1
        trait = CommonTrait(words, float(has[:riskiest].mean()), float(has[riskiest:].mean()))
        stands_out = trait.among_riskiest >= max(_LEAST_SHARE, _LEAST_RATIO * trait.among_the_rest)
        if stands_out and has.sum() >= SMALLEST_GROUP:
            chance = scipy.stats.hypergeom.sf(has[:riskiest].sum() - 1, len(has), has.sum(), riskiest)
            found.append((trait.among_the_rest - trait.among_riskiest, chance, column, trait))
    clearest: dict[str, CommonTrait] = {}
    for _, chance, column, trait in sorted(found, key=lambda each: each[0]):
        if chance < _FALSE_CLAIMS / tried:
            clearest.setdefault(column, trait)
    return list(clearest.values())[:_MOST_TRAITS]


def _traits(
    subject: Subject, labels: dict[str, Words], shadows: ShadowFits, rows: Rows
) -> Iterator[tuple[str, str, Flags]]:
    """A column, a trait in words, and which of those records have it."""
    if subject.class_names and len(labels) == 1:
        yield (
            "",
            "they are exceptions, which a model gets wrong unless it has seen them",
            shadows.quality_out[rows] < 0.5,
        )
    else:
        fit = shadows.confidence_out[rows]
        yield "", "they are exceptions, which a model fits badly unless it has seen them", fit < np.quantile(fit, 0.25)
    columns = subject.inputs.take(rows).readable_columns(subject.column_names) if subject.inputs else {}
    grouped = {name.strip().lower() for name in subject.traits.groups}
    columns = {name: values for name, values in columns.items() if name.strip().lower() not in grouped}
    columns |= {name: values[rows] for name, values in (subject.traits.groups | labels).items()}
    for column, values in columns.items():
        codes, names = pd.factorize(_as_categories(values), sort=True)
        for code in np.flatnonzero(np.bincount(codes) >= max(SMALLEST_GROUP, _LEAST_SHARE * len(codes) / 100)):
            yield column, f"{column} is {'empty' if names[code] == EMPTY else names[code]}", codes == code


def _as_categories(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "iuf" and len(np.unique(values)) > _MOST_CODES:
        return in_bands(values.astype(np.float64))
    codes, distinct = pd.factorize(values, use_na_sentinel=False)
    return np.array([as_cell(value) for value in distinct.tolist()], dtype=object)[codes]


def as_cell(value: object) -> str:
    if value is None or value != value:
        return EMPTY
    return np.format_float_positional(value, 6, fractional=False, trim="-") if isinstance(value, float) else str(value)
