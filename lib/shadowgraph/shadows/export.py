"""The folder of shadows' tables that `train` writes."""

from shadowgraph.errors import InputError
from shadowgraph.progress import log
from shadowgraph.shadows.spec import ShadowSpec, shadow_name
from shadowgraph.shadows.worker import KEY_IN_METADATA, TABLE
from shadowgraph.storage import artifacts, parquet
from shadowgraph.storage.artifacts import Artifact
from shadowgraph.storage.store import Store


def export(out: Store, shadow: int, artifact: Artifact) -> None:
    """Leaves a table that is already right untouched."""
    name = f"{shadow_name(shadow)}.parquet"
    if not out.exists(name) or artifacts.digest(out.get(name)) != artifact.checksums[TABLE]:
        out.put(name, artifact.read(TABLE))


def withdraw_stale(out: Store, spec: ShadowSpec) -> None:
    """Removes exported tables of other data or settings, so that `score` never reads a mixture.

    They stay in the store that they were exported from.
    """
    stale = []
    for name in out.keys():
        number = name.removeprefix("shadow-").removesuffix(".parquet")
        if not (number.isdecimal() and name == f"{shadow_name(int(number))}.parquet"):
            continue
        try:
            metadata = parquet.from_bytes(out.get(name), name, columns=[]).schema.metadata or {}
        except InputError:  # Half-written.
            stale.append(name)
            continue
        if KEY_IN_METADATA not in metadata:
            raise InputError(f"{out.uri(name)} was not written by this command. Choose another folder.")
        if metadata[KEY_IN_METADATA].decode() != spec.key(int(number)).digest:
            stale.append(name)
    for name in stale:
        out.delete(name)
    if stale:
        log.info("Removed %d tables that no longer apply from %s.", len(stale), out.uri())
