import gzip
import io
import os
import pickle
import struct
import tarfile
import zlib

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from PIL import Image

from shadowgraph import images
from shadowgraph.data.references.ingest import ReferenceSettings, ingest
from shadowgraph.errors import InputError
from tests.support import REAL_DATA, encode, needs_real_data, photos

PIXELS = np.stack([np.asarray(photo) for photo in photos(4)])
LABELS = [1, 0, 2, 1]


@pytest.fixture
def load(store):
    def ingest_and_decode(path, **settings):
        reference = ingest(store, ReferenceSettings(dataset=str(path), **settings))
        examples = reference.load().examples
        return examples, examples.inputs.as_array(reference.shape()), reference.membership()

    return ingest_and_decode


def write_files(folder, files):
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
    return folder


def test_image_folders_of_mixed_kinds_with_stray_files(load, tmp_path):
    photo, exif = photos(1)[0], Image.Exif()
    exif[0x0112] = 6
    see_through = photo.convert("RGBA")
    see_through.putpixel((0, 0), (*photo.getpixel((0, 0)), 0))
    files = {
        "train/cat/plain.png": encode(photo),
        "train/cat/turned.PNG": encode(photo.transpose(Image.Transpose.ROTATE_90), exif=exif),
        "train/cat/deep/large.jpg": encode(photo.resize((90, 60)), "JPEG", quality=95),
        "train/dog/alpha.png": encode(see_through),
        "train/dog/palette.gif": encode(photo.quantize(), "GIF"),
        "test/dog/cmyk.tif": encode(photo.convert("CMYK"), "TIFF"),
        "test/dog/grey.png": encode(photo.convert("L")),
        "test/dog/grey16.png": encode(Image.fromarray(np.asarray(photo.convert("L")).astype(np.uint16) * 257)),
    }
    strays = ["train/cat/Thumbs.db", "train/cat/._plain.png", ".git/x.png", "cover.png", "labels.csv"]
    examples, pixels, _ = load(write_files(tmp_path / "data", files | dict.fromkeys(strays, b"stray")))
    assert (examples.ids, examples.class_names) == (sorted(files), ["cat", "dog"])
    for id_, label, decoded in zip(examples.ids, examples.labels, pixels, strict=True):
        expected = photo.convert("L").convert("RGB") if "grey" in id_ else photo
        assert examples.class_names[label] in id_
        assert np.abs(decoded.astype(int) - np.asarray(expected)).mean() < 4, id_


def test_numbered_folders_are_those_classes_and_a_list_reorders_them(load, tmp_path):
    folder = write_files(tmp_path / "data", {f"{n}/a.png": encode(photos(1)[0]) for n in range(11)})
    examples, *_ = load(folder)
    assert examples.labels.tolist() == [int(id_.partition("/")[0]) for id_ in examples.ids]
    alphabetical = sorted(map(str, range(11)))
    assert load(folder, classes=alphabetical)[0].labels.tolist() == list(range(11))


def test_an_image_over_the_limit_is_refused_from_its_header():
    header = b"IHDR" + struct.pack(">IIBBBBB", 9000, 9000, 8, 2, 0, 0, 0)
    small = encode(photos(1)[0])
    with pytest.raises(images.BadImageError, match="9000x9000 is over the limit"):
        images.decode(small[:12] + header + struct.pack(">I", zlib.crc32(header)) + small[33:])


def archive(path, files):
    with tarfile.open(path, "w:gz") as tar:
        for name, data in files.items():
            entry = tarfile.TarInfo(f"cifar/{name}")
            entry.size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    return path


PLANES = PIXELS.transpose(0, 3, 1, 2).reshape(4, -1)
NAMES = [b"a", b"b", b"c"]


def rows(*label_columns):
    return np.column_stack([*label_columns, PLANES]).astype(np.uint8).tobytes()


def pickled(**values):
    return pickle.dumps({name.encode(): value for name, value in values.items()}, protocol=3)


@pytest.mark.parametrize(
    ("files", "label"),
    [
        ({"data_batch_1": pickled(data=PLANES, labels=LABELS), "batches.meta": pickled(label_names=NAMES)}, None),
        ({"train": pickled(data=PLANES, fine_labels=LABELS), "meta": pickled(fine_label_names=NAMES)}, None),
        ({"data_batch_1.bin": rows(LABELS), "batches.meta.txt": b"a\nb\nc\n\n"}, None),
        ({"train.bin": rows([0] * 4, LABELS), "fine_label_names.txt": b"a\nb\nc"}, None),
        ({"train.bin": rows(LABELS, [0] * 4), "coarse_label_names.txt": b"a\nb\nc"}, "coarse_label"),
    ],
)
def test_cifar_archives(load, tmp_path, files, label):
    examples, pixels, _ = load(archive(tmp_path / "cifar.tar.gz", files), label=label)
    assert (examples.labels.tolist(), examples.class_names) == (LABELS, ["a", "b", "c"])
    np.testing.assert_array_equal(pixels, PIXELS)


def test_no_pickle_runs_its_code(load, tmp_path):
    class MakesAFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(InputError, match="may not run code"):
        load(archive(tmp_path / "cifar.tar.gz", {"train": pickled(data=MakesAFolder())}))
    np.savez(tmp_path / "data.npz", x=np.array([MakesAFolder()]), y=[0])
    with pytest.raises(InputError, match="plain arrays"):
        load(tmp_path / "data.npz")
    assert not (tmp_path / "ran").exists()


def test_idx_files(load, tmp_path):
    pictures = b"\0\0\x08\x03" + struct.pack(">III", 4, 32, 32) + PIXELS[..., 0].tobytes()
    labels = b"\0\0\x08\x01" + struct.pack(">I", 4) + bytes(LABELS)
    files = {"train-images-idx3-ubyte.gz": gzip.compress(pictures), "train-labels-idx1-ubyte": labels}
    examples, pixels, _ = load(write_files(tmp_path / "data", files))
    assert (examples.ids[0], examples.labels.tolist()) == ("train/0", LABELS)
    np.testing.assert_array_equal(pixels, PIXELS[..., :1])
    with pytest.raises(InputError, match="not a whole IDX file"):
        load(write_files(tmp_path / "data", {"train-labels-idx1-ubyte": labels[:-1]}))


@pytest.mark.parametrize(
    ("arrays", "expected"),
    [
        ({"X": PIXELS, "y": LABELS}, PIXELS),
        ({"images": PIXELS.transpose(0, 3, 1, 2), "labels": np.array(LABELS)[:, None]}, PIXELS),
        ({"x_test": PIXELS[:1], "y_test": LABELS[:1], "x_train": PIXELS[1:], "y_train": LABELS[1:]}, PIXELS),
        ({"x": PIXELS / 7, "y": ["b", "a", "c", "b"]}, PIXELS / 7),
    ],
)
def test_npz_files(load, tmp_path, arrays, expected):
    np.savez(tmp_path / "data.npz", **arrays)
    examples, inputs, _ = load(tmp_path / "data.npz")
    assert examples.labels.tolist() == LABELS
    np.testing.assert_array_equal(inputs, expected)


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_numeric_tables_id_label_and_member_are_never_features(load, tmp_path, suffix):
    path = tmp_path / f"data.{suffix}"
    if suffix == "csv":
        path.write_text(";ID;Age;Member;Outcome;Dose;Town\n0;02;41;1E+00;well;1,5;Oslo\n1;01;70;;sick;0,25;\n")
    else:
        columns = {"id": ["02", "01"], "features": [[41, 1.5], [70, 0.25]], "member": [True, None]}
        pq.write_table(pa.table(columns | {"outcome": ["well", "sick"]}), path)
    examples, inputs, membership = load(path, label="Outcome", ignore="town")
    assert (examples.ids, examples.labels.tolist(), inputs.tolist()) == (["01", "02"], [0, 1], [[70, 0.25], [41, 1.5]])
    assert (membership.member.tolist(), membership.known.tolist()) == ([False, True], [False, True])


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.csv": b"label,x\n0,inf\n"}, "missing or infinite"),
        ({"a.csv": b"label,x,y\n0,1,2\n", "b.csv": b"label,y,x,z\n1,1,2,3\n"}, "other columns"),
        ({"a.csv": b"label,x,y\n0,1,2\n", "b.csv": b"label,x\n1,1\n"}, "b.csv has no column 'y'"),
        ({"one.png": b"", "two.png": b""}, "a folder of images for each class"),
        ({"notes.docx": b""}, "holds no file that ends in"),
    ],
)
def test_a_faulty_folder_is_refused_with_its_cause(load, tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load(write_files(tmp_path / "data", files))


@needs_real_data
def test_real_mnist(load, tmp_path):
    files = {path.name: path.read_bytes() for path in (REAL_DATA / "mnist").glob("t10k-*")}
    examples, pixels, _ = load(write_files(tmp_path / "data", files))
    assert (pixels.shape, examples.ids[0], examples.labels[0]) == ((10_000, 28, 28, 1), "t10k/0", 7)
