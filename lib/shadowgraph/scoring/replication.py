"""Sets the target beside its replicas."""

import numpy as np

from shadowgraph.data.subject import Subject
from shadowgraph.metrics.replicas import Compared, Replication
from shadowgraph.parallel import Starmap
from shadowgraph.records import Floats
from shadowgraph.scoring.aligning import for_aligning, read_joined
from shadowgraph.scoring.dealing import block_size
from shadowgraph.scoring.fits import Fits
from shadowgraph.shadows.shadow_set import ShadowSet, TableSource
from shadowgraph.tasks import Task


def compare_with_replicas(
    subject: Subject, task: Task, fits: Fits, replicas: ShadowSet, starmap: Starmap
) -> Replication | None:
    shadows, truth = fits.shadows, subject.truth
    if not (shadows and truth):
        return None
    bare = for_aligning(subject)
    # Two with the same outputs count as one, as two shadows do.
    read = dict(starmap(_fits_of, [(bare, task, source) for source in replicas.tables]))
    models = [fits, *read.values()]

    def compared(each: list[Floats], shadows_HN: Floats) -> Compared:
        models_MN = np.stack(each, dtype=shadows_HN.dtype)  # Rounded as the target's are.
        return Compared(models_MN.astype(np.float64), shadows_HN.astype(np.float64))

    outputs = fit = compared([each.confidence for each in models], shadows.confidence_HN)
    if shadows.modelled_HN is not None:
        outputs = compared([each.modelled for each in models if each.modelled is not None], shadows.modelled_HN)
    return Replication.of(outputs, fit, truth.member, truth.known & ~truth.member, shadows.members_HN)


def _fits_of(subject: Subject, task: Task, source: TableSource) -> tuple[str, Fits]:
    read = read_joined(subject, task, None, source)
    count = len(read.rows)
    step = block_size(subject.predictions) if task.is_scored_in_blocks else count
    parts = [Fits.of_one(task.signals(read.take(slice(at, at + step)).model)) for at in range(0, count, step)]
    modelled = [each.modelled for each in parts if each.modelled is not None]
    return read.table.digest, Fits(
        np.hstack([each.confidence for each in parts]), np.hstack(modelled) if modelled else None
    )
