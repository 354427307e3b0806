"""All that it takes for today's keys to find what earlier releases stored. tests/released holds it to that."""

from collections.abc import Mapping

from shadowgraph.storage.artifacts import MANIFEST, Key
from shadowgraph.storage.store import Store

ALWAYS_IN_A_DATASETS_KEY: dict[str, object] = {"label": None, "classes": None, "ignore": [], "sample": None}
"""A key leaves out the settings that have their defaults, but released keys spell these out."""

MODULES_IN_FINGERPRINTS = {
    "InputError": "shadowgraph.errors",
    "download": "shadowgraph.storage.hub",
    "Recipe": "shadowgraph.training.recipe",
}
"""Where these names lived when the built-in recipes were first hashed. Editing one would orphan their shadows."""


def has_first_release_models(
    store: Store, bare: Key, needed: Mapping[str, str], noted: Mapping[str, str] | None, reads_files: bool
) -> bool:
    """The first release's keys are `bare` of the files and libraries that a model `needed`.

    Such models are taken to match today's libraries, which are then `noted`, so the next upgrade is noticed. Nothing
    says what was in the files that they read, so those that read any are trained again.
    """
    if noted is not None:
        return needed.items() <= noted.items()
    return not reads_files and store.exists(f"{bare.folder}/{MANIFEST}")
