"""The report: one HTML file that loads nothing and runs nothing."""

import base64
import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import jinja2

from shadowgraph import images
from shadowgraph.attacks.table import title_of
from shadowgraph.inputs.kind import Preview
from shadowgraph.verdict import attributes, plainly, secret_verdict
from shadowgraph.verdict.checks import percent
from shadowgraph.verdict.exposure import SMALLEST_GROUP
from shadowgraph.verdict.file_verdict import what_is_covered
from shadowgraph.verdict.findings import ClassLeakage
from shadowgraph.verdict.summary import RunSummary
from shadowgraph.verdict.tested import what_was_tested

_THUMBNAIL = 96


@dataclass(frozen=True)
class ExposedRecord:
    id: str
    person: str | None
    label: str | None
    values: str
    preview: Preview
    risk: float | None
    flagged: bool | None
    member: bool | None
    reason: str
    marked: Sequence[tuple[str, bool]] = ()
    """A language model's text, in runs, and whether each gave the record away."""


def _thumbnail(data: bytes) -> str:
    """Drawn anew, so that nothing else in the target's bytes reaches the page."""
    image = images.decode(data)
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.info.clear()
    return _png_uri(images.to_png(image))


def _png_uri(data: bytes) -> str:
    return f"data:image/png;base64,{base64.b64encode(data).decode()}"


def _leakiest_first(row: ClassLeakage) -> float:
    return -row.leakage.auc.low if row.leakage else 1.0


def render(
    run: RunSummary, charts: dict[str, str], exposed: list[ExposedRecord] | None, secrets: Sequence[dict[str, Any]] = ()
) -> str:
    """`exposed` is None in a summary-only report. `secrets` are the extracted ones' rows of secrets.parquet."""
    classes = sorted(run.by_class, key=_leakiest_first)
    if exposed is None:  # A class may be one person.
        classes = [row for row in classes if row.records >= SMALLEST_GROUP]
    groups = sorted(run.by_group, key=lambda group: -group.tpr.low)
    judged = sorted(run.class_exposure, key=lambda row: -row.tpr.found.low if row.tpr else 1.0)
    tables = {"classes": classes, "judged": judged, "groups": groups}
    return render_page("report.html", run=run, charts=charts, exposed=exposed, secrets=secrets, **tables)


def render_page(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("shadowgraph.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        percent=percent,
        attack_title=title_of,
        count="{:,}".format,
        thumbnail=_thumbnail,
        png=_png_uri,
        as_json=partial(json.dumps, indent=2, ensure_ascii=False),
    )
    environment.globals.update(attribute_in_words=attributes.in_words, plainly=plainly, secret_verdict=secret_verdict)
    environment.globals.update(what_is_covered=what_is_covered, what_was_tested=what_was_tested)
    return environment.get_template(template).render(**values)
