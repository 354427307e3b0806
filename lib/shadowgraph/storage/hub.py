"""Files from the Hugging Face hub, kept in its client's own cache."""

import os

from shadowgraph.errors import AuditError
from shadowgraph.progress import log


def download(repo: str, name: str, advice: str, kind: str = "model", revision: str | None = None) -> str:
    """Returns the local path. `advice` says how to do without the hub."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    from huggingface_hub import hf_hub_download

    log.info("Fetching %s from %s on the Hugging Face hub.", name, repo)
    try:
        return hf_hub_download(repo, name, repo_type=kind, revision=revision)
    except Exception as error:  # The hub's client raises its HTTP library's errors as well as its own.
        raise AuditError(f"Can't download {repo}: {error}\n{advice}") from None
