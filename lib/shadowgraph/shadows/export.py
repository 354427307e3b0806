"""The folder of shadows' tables that `train` writes."""

from collections.abc import Collection

from shadowgraph.progress import log
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.shadows.worker import KEY_IN_METADATA, TABLE
from shadowgraph.storage import artifacts, outputs, parquet
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.storage.locations import File
from shadowgraph.storage.store import Store


class ShadowFolder:
    """Each table is written as soon as its shadow is ready, unless the folder holds those of other data or settings.

    `score` must never read a mixture, so those stay until `finish` replaces them all.
    """

    def __init__(self, out: Store, spec: ShadowSpec, inputs: Collection[str]) -> None:
        self._out, self._inputs = out, inputs
        self._waiting: dict[str, Artifact] = {}
        numbers = (name.removeprefix("shadow-").removesuffix(".parquet") for name in out.keys())
        present = {int(number) for number in numbers if number.isdecimal()}
        keys = {shadow: self._key_in(_file_name(shadow)) for shadow in sorted(present)}
        self._stale = [_file_name(shadow) for shadow, key in keys.items() if key not in (None, spec.key(shadow).digest)]

    def add(self, shadow: int, artifact: Artifact) -> None:
        """Leaves a table that is already right untouched."""
        name = _file_name(shadow)
        if self._out.exists(name) and artifacts.digest(self._out.get(name)) == artifact.checksums[TABLE]:
            return
        self._key_in(name)
        if self._stale:
            self._waiting[name] = artifact
        else:
            self._out.put(name, artifact.read(TABLE))

    def finish(self) -> None:
        if self._stale:
            tables = ((name, artifact.read(TABLE)) for name, artifact in self._waiting.items())
            outputs.swap_in(self._out, tables, remove=self._stale)
            log.info("Removed %d tables that no longer apply from %s.", len(self._stale), self._out.uri())

    def _key_in(self, name: str) -> str | None:
        """The key of the shadow in that table, which is empty if the table was cut short. Refuses a user's file."""
        key = None
        if self._out.exists(name):
            data = self._out.get(name)
            if parquet.is_cut_short(data):
                key = ""
            elif (schema := parquet.own_schema(data)) is not None and KEY_IN_METADATA in (schema.metadata or {}):
                key = schema.metadata[KEY_IN_METADATA].decode()
        outputs.refuse_overwriting(File(self._out, name), self._inputs, is_own=key is not None)
        return key


def _file_name(shadow: int) -> str:
    return f"{shadow_name(shadow)}.parquet"
