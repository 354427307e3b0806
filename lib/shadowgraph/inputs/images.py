"""Images, kept as their files' bytes until a model needs pixels."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from shadowgraph import images
from shadowgraph.inputs.kind import Description, Inputs, Preview, short_digest
from shadowgraph.matching.gallery import fingerprint
from shadowgraph.matching.phash import hash_images
from shadowgraph.progress import Progress
from shadowgraph.records import Floats, Rows

_CELL = pa.struct([("bytes", pa.large_binary()), ("path", pa.string())])
_PIXELS_PER_BATCH = 2**20  # It bounds the memory that decoded images take.
_ENOUGH_FOR_A_SHAPE = 50


@dataclass(frozen=True)
class Images(Inputs):
    files: list[bytes]

    kind: ClassVar[str] = "images"
    noun: ClassVar[str] = "images"
    has_pixels: ClassVar[bool] = True
    can_be_matched: ClassVar[bool] = True

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, row: int) -> bytes:
        return self.files[row]

    def usual_shape(self) -> tuple[int, ...]:
        """The commonest among the first few will do."""
        few = self.take(np.arange(min(len(self), _ENOUGH_FOR_A_SHAPE)))
        return tuple(few.describe([str(row) for row in range(len(few))]).shape)

    def take(self, rows: Rows) -> Self:
        return type(self)([self.files[row] for row in rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls([file for part in parts for file in part.files])

    def describe(self, ids: Sequence[str]) -> Description:
        """The shape is the one that suits most of the images."""
        hashes, digests, batch = [], [], []
        sizes: Counter[tuple[int, int]] = Counter()
        bands: Counter[int] = Counter()
        pixels_held = 0
        progress = Progress("Hashing the reference", len(ids))
        for done, (id_, data) in enumerate(zip(ids, self.files, strict=True), 1):
            image = images.decode_record(id_, data)
            sizes[image.size] += 1
            bands[len(image.getbands())] += 1
            digests.append(short_digest(images.canonical_bytes(image)))
            batch.append(image)
            pixels_held += image.width * image.height
            if pixels_held >= _PIXELS_PER_BATCH or done == len(ids):
                hashes.append(hash_images(batch))
                batch, pixels_held = [], 0
                progress.update(done)
        (width, height), _ = sizes.most_common(1)[0]
        # A few transparent files among photographs must not give every model a fourth channel.
        channels = 1 if bands[1] == len(ids) else 4 if bands[4] > len(ids) / 2 else 3
        return Description(digests, [height, width, channels], np.concatenate(hashes))

    def to_columns(self) -> dict[str, pa.Array]:
        return {"image": pa.array([{"bytes": file, "path": None} for file in self.files], _CELL)}

    @classmethod
    def from_columns(cls, table: pa.Table, shape: tuple[int, ...]) -> Self:
        return cls([cell["bytes"] for cell in table["image"].to_pylist()])

    def as_array(self, shape: tuple[int, ...]) -> NDArray[np.uint8]:
        return images.decode_all(self.files, shape)

    @classmethod
    def made_up(cls, records: int, shape: tuple[int, ...]) -> Self:
        noise = np.random.default_rng(0).integers(0, 256, (records, *shape), dtype=np.uint8)
        return cls([images.to_png(images.from_pixels(pixels)) for pixels in noise])

    def rough_features(self) -> Floats:
        return fingerprint(self.files).signatures

    def preview(self, row: int) -> Preview:
        return Preview(image=self.files[row])
