"""A target whose answers are at hand already, as those of a sweep's candidate are. No config can name one."""

from dataclasses import dataclass, replace
from typing import Any, Self

from pydantic import PrivateAttr

from shadowgraph.data.references.reference import Reference
from shadowgraph.data.subject import Subject
from shadowgraph.records import rows_of
from shadowgraph.shadows.settings import ShadowSettings
from shadowgraph.storage.store import Store
from shadowgraph.targets.file_target import FileSettings, FileTarget
from shadowgraph.targets.target import Runner, Target, TargetAnswers


class StoredSettings(FileSettings):
    _subject: Subject = PrivateAttr()

    @classmethod
    def of(cls, subject: Subject) -> Self:
        """It may have more records than the reference, whose membership takes the place of its own."""
        settings = cls()
        settings._subject = subject
        return settings

    def open(self, shadows: ShadowSettings | None, store: Store, runner: Runner) -> Target:
        return _StoredTarget("a candidate", self._subject)

    def views_to_ask(self, shadows: ShadowSettings | None, reference: Reference) -> dict[str, Any]:
        """Its answers were made under the shadows' own settings."""
        return {}


@dataclass(frozen=True)
class _StoredTarget(FileTarget):
    subject: Subject

    def observe(self, reference: Reference) -> TargetAnswers:
        subject = self.subject.take(rows_of(reference.digests()[0], self.subject.ids_in_shadows))
        return TargetAnswers(self.location, "", replace(subject, truth=reference.membership(), reference=reference))
