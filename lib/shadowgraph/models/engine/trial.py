"""A throwaway model takes one step, to find the fastest way that a recipe can run, or that it can't."""

from dataclasses import replace

import numpy as np
import torch

from shadowgraph.errors import AuditError, InputError
from shadowgraph.models.engine.learner import Learner, Workload
from shadowgraph.models.engine.probabilities import gives_probabilities
from shadowgraph.models.jobs import Job
from shadowgraph.progress import log


def trial_job(work: Workload) -> Job:
    return Job("trial", np.ones(len(work.labels), dtype=bool), seed=0)


def fastest_that_runs(work: Workload) -> Workload:
    """Many models call `.view` on a feature map, which channels-last refuses; a few can't run in bf16."""
    for dtype in dict.fromkeys((work.dtype, torch.float32)):
        for memory_format in dict.fromkeys((work.memory_format, torch.contiguous_format)):
            candidate = replace(work, dtype=dtype, memory_format=memory_format)
            try:
                candidate = _tried(candidate)
            except AuditError:
                raise
            except Exception as error:  # A recipe is the user's code, and may raise anything.
                failure = error
                continue
            if dtype != work.dtype:
                log.info("This recipe does not run in bf16, so it trains in fp32.")
            return candidate
    raise InputError(
        f"The recipe fails on inputs of shape {work.input_shape} with {work.outputs} outputs: "
        f"{type(failure).__name__}: {failure}"
    )


def _tried(work: Workload) -> Workload:
    """Takes one step, and returns the workload with what the step showed about its outputs."""
    learner = Learner(work, trial_job(work))
    rows = next(learner.batches())
    with torch.no_grad(), work.autocast():
        shape = tuple(learner.model(work.inputs(rows)).shape)
    if (shape if len(shape) > 1 else (*shape, 1)) not in [(len(rows), each) for each in work.head.widths(work.outputs)]:
        raise InputError(
            f"The recipe's model gives outputs of shape {shape} for {len(rows)} records; "
            f"it must give {work.head.wanted.format(work.outputs)}."
        )
    if not work.head.is_on_a_scale and gives_probabilities(learner.model, work.inputs(rows)):
        # bf16 rounds a probability above 0.998 to 1, and the leak is in such digits.
        learner.work = work = replace(work, gives_probabilities=True, dtype=torch.float32)
    learner.model.train()
    if work.recipe.train is None:
        learner.step(rows)
    return work
