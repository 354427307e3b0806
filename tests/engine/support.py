import numpy as np
import torch
from torch import nn

from shadowgraph.models.engine.engine import Engine
from shadowgraph.models.jobs import Job

CLASSES = 4


def pictures(count=203, side=8, seed=0):
    """Noise with a bright row that gives the class away."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(0, CLASSES, count)
    pixels = rng.integers(0, 128, (count, side, side, 3), dtype=np.uint8)
    pixels[np.arange(count), labels] += 100
    return pixels, labels


def job(seed, count=203):
    return Job(f"model {seed}", np.random.default_rng(seed).random(count) < 0.5, seed)


def dense(shape, classes):
    return nn.Sequential(nn.Flatten(), nn.Linear(int(np.prod(shape)), 32), nn.Tanh(), nn.Linear(32, classes))


def with_dropout_and_batch_norm(shape, classes):
    return nn.Sequential(
        nn.Flatten(),
        nn.Linear(int(np.prod(shape)), 32, bias=False),
        nn.BatchNorm1d(32),
        nn.Tanh(),
        nn.Dropout(0.3),
        nn.Linear(32, classes),
    )


def engine_for(recipe, device="cpu", precision="fp32", **options):
    return Engine(recipe, *pictures(), CLASSES, device=torch.device(device), precision=precision, **options)


def logits_of(engine, *jobs):
    return [trained.outputs_NC for trained in engine.train(jobs)]


def textbook_logits(recipe, job, device="cpu", epochs=None):
    """The loop that the engine must agree with, from the same first weights and order of records."""
    pixels, labels = pictures()
    inputs = torch.tensor(pixels, device=device).permute(0, 3, 1, 2).contiguous() / 255
    labels = torch.tensor(labels, device=device)
    torch.manual_seed(job.seed)
    model = recipe.build((3, 8, 8), CLASSES).to(device)
    optimizer = recipe.optimizer(model.parameters())
    members = np.flatnonzero(job.members)
    steps = -(-len(members) // recipe.batch_size) if recipe.schedule_every == "step" else 1
    schedule = recipe.schedule and recipe.schedule(optimizer, recipe.epochs * steps)
    shuffler = np.random.default_rng(job.seed)
    for _ in range(epochs or recipe.epochs):
        for rows in torch.tensor(shuffler.permutation(members)).split(recipe.batch_size):
            optimizer.zero_grad()
            recipe.loss(model(inputs[rows]), labels[rows]).backward()
            optimizer.step()
            if schedule and recipe.schedule_every == "step":
                schedule.step()
        if schedule and recipe.schedule_every == "epoch":
            schedule.step()
    return model.eval()(inputs).detach().cpu().numpy()


def relative_error(actual, expected):
    return np.linalg.norm(actual - expected) / np.linalg.norm(expected)
