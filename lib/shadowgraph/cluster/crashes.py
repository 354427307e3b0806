"""When a run gives up on trainers that die."""

from shadowgraph.errors import AuditError

MOST_CRASHES = 3  # On live nodes. The cause is then likely to stay, as a lack of memory does.


def keep_dying(shadows: str, loss: BaseException) -> AuditError:
    """`shadows` names those that the last one held, and is empty if it had not started."""
    work = f"training {shadows}" if shadows else "starting"
    return AuditError(f"Trainers keep dying while {work}, perhaps for lack of memory. Run again to resume.\n{loss}")
