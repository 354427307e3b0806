"""Made-up data, and small helpers that several test modules share."""

import io
import json
import socket
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.special
from PIL import Image

from shadowgraph.data.outputs import predictions
from shadowgraph.data.outputs.tokens import Tokens
from shadowgraph.inputs import Images
from shadowgraph.practice.model import PracticeModel
from shadowgraph.records import Predictions

ROOT = Path(__file__).parent.parent
# Real datasets, which are not part of the project. CONTRIBUTING.md says what goes there.
REAL_DATA = ROOT.parent / "shared" / "data"
needs_real_data = pytest.mark.skipif(not REAL_DATA.is_dir(), reason="needs the real datasets")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def port_is_open(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.05)
    return result


def kill_with_children(process):
    for each in [*psutil.Process(process.pid).children(recursive=True), process]:
        with suppress(psutil.NoSuchProcess):
            each.kill()
    process.wait()


def most_in_any_period(times, seconds=1.0):
    times = np.sort(list(times))
    return int((np.searchsorted(times, times + seconds) - np.arange(len(times))).max())


def encode(image, kind="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, kind, **options)
    return buffer.getvalue()


def photos(count, seed=0, side=32):
    """Smooth random pictures, with a photograph's share of coarse structure."""
    rng = np.random.default_rng(seed)
    coarse = rng.integers(0, 200, (count, 6, 6, 1)) + rng.integers(0, 56, (count, 6, 6, 3))
    return [Image.fromarray(each.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC) for each in coarse]


def write_dataset(path, images, labels, ids=None):
    ids = ids or [f"photos/{row:04d}.png" for row in range(len(images))]
    cells = [{"bytes": encode(image), "path": id_} for image, id_ in zip(images, ids, strict=True)]
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table({"img": cells, "fine_label": labels}), path)
    return str(path)


def made_up_model(count, seed=0, classes=3):
    """Enough for a practice target that is only scraped."""
    rng = np.random.default_rng(seed)
    image = encode(photos(1)[0])
    probabilities = scipy.special.softmax(3 * rng.normal(size=(count, classes)), axis=1)
    return PracticeModel(
        [f"{row:010x}" for row in range(count)], Images([image] * count), probabilities, np.arange(count) % 2 == 0
    )


class World:
    """Models that agree on how hard each record is, and do better on the ones that they trained on."""

    def __init__(self, records=1500, classes=5, leak=3.0, seed=0):
        self.rng = np.random.default_rng([77, seed])
        self.ids = [f"r{row:06d}" for row in range(records)]
        self.labels = self.rng.integers(0, classes, records)
        self._true = np.arange(records), self.labels
        self._usual = 2 * self.rng.normal(size=(records, classes))
        self._usual[self._true] += 3 + 2 * self.rng.normal(size=records)
        self._leak = leak

    def half(self, share=0.5):
        return self.rng.random(len(self.ids)) < share

    def model(self, members, sharpness=1.0, noise=0.8):
        logits = self._usual + noise * self.rng.normal(size=self._usual.shape)
        logits[self._true] += self._leak * members
        return Predictions(self.ids, self.labels, (sharpness * logits).astype(np.float32), "logits")

    def shadows(self, count):
        for _ in range(count // 2):
            half = self.half()
            yield from ((self.model(members), members) for members in (half, ~half))

    def write(self, folder, shadows=4, truth=True, share=0.5):
        """Writes target.parquet and shadows/. Returns the target's members."""
        members = self.half(share)
        write_predictions(folder / "target.parquet", self.model(members), members if truth else None)
        for number, (model, split) in enumerate(self.shadows(shadows)):
            write_predictions(folder / "shadows" / f"shadow-{number:03d}.parquet", model, split)
        return members


class TokenWorld(World):
    """Fine-tunes that agree on which tokens become likelier, and gain more on those that they trained on."""

    def __init__(self, records=600, leak=0.25, seed=0):
        super().__init__(records, leak=leak, seed=seed)
        self.lengths = self.rng.integers(6, 16, records)
        self._before = -1 - self.rng.gamma(2, 2, self.lengths.sum())
        self._drift = 0.2 + 0.4 * self.rng.normal(size=len(self._before))
        self.base = self._of(self._before)

    def _of(self, own):
        own = own.clip(max=-0.01).astype(np.float32)
        return Tokens(self.lengths, own, own.clip(min=-1.5)).as_predictions(self.ids)

    def model(self, members):
        noise = 0.2 * self.rng.normal(size=len(self._before))
        return self._of(self._before + self._drift + noise + self._leak * members.repeat(self.lengths))


def as_probabilities(model):
    outputs = scipy.special.softmax(model.outputs_NC.astype(np.float64), axis=1)
    return Predictions(model.ids, model.labels, outputs, "probabilities")


def write_predictions(path, model, members=None):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(predictions.to_table(model, members), path)
    return path


def read_summary(folder):
    def refuse(constant):
        raise AssertionError(f"{constant} is not strict JSON")

    return json.loads((Path(folder) / "summary.json").read_text(), parse_constant=refuse)


def read_columns(path):
    return {name: np.array(values) for name, values in pq.read_table(path).to_pydict().items()}
