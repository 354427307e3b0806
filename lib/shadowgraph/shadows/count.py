"""How many shadows an audit trains."""

from dataclasses import replace

from shadowgraph.shadows.spec import ShadowSpec


def with_limits(spec: ShadowSpec, **limits: float | None) -> ShadowSpec:
    """Another `count`, or other `minutes`. The splits stay as they are, so every stored shadow still counts."""
    return replace(spec, settings=spec.settings.model_copy(update=limits))


def with_count(spec: ShadowSpec, count: int) -> ShadowSpec:
    return with_limits(spec, count=count)


def with_usual_count(spec: ShadowSpec) -> ShadowSpec:
    """Unless the settings give a number or a time budget."""
    settings, training = spec.settings, spec.training
    if settings.count is not None or settings.minutes:
        return spec
    records = (spec.pool or training.reference).trainable_records
    return with_count(spec, settings.usual_count(records, training.can_use_gpu))
