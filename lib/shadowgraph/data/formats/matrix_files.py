"""A file of features, and perhaps of labels, as NumPy, SciPy or svmlight wrote it. Nothing in one is unpickled."""

import io
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import scipy.sparse
from numpy.typing import NDArray

from shadowgraph import limits
from shadowgraph.data.formats import table_files
from shadowgraph.data.references.source_records import SourceFile
from shadowgraph.errors import InputError
from shadowgraph.storage.locations import check_size

SVMLIGHT_SUFFIXES = tuple(f".{name}{packed}" for name in ("svm", "svmlight", "libsvm") for packed in ("", ".gz"))
NUMPY_SUFFIXES = (".npy", ".npz")

Arrays = dict[str, Any]
"""By their names in lower case. A file of one array calls it x."""

_BYTES_OF_AN_INDEX = 8


def is_svmlight(file: SourceFile) -> bool:
    """Published sets often have no suffix, or only .txt."""
    first_line = rb"(#.*\n)*[-+\d.e]+ +(qid:\d+ +)?\d+:[-+\d.]"
    return file.name.lower().endswith(SVMLIGHT_SUFFIXES) or bool(re.match(first_line, file.data[:4096]))


def read_numpy(file: SourceFile) -> Arrays:
    """An npy file, or an npz file of NumPy's or of SciPy's."""
    with _blamed(file, "a NumPy file of plain arrays, or a sparse matrix that SciPy saved"):
        if file.name.lower().endswith(".npy"):
            return {"x": _npy(file.data, file.name)}
        with zipfile.ZipFile(io.BytesIO(file.data)) as archive:
            check_size(sum(entry.file_size for entry in archive.infolist()), file.name)
            arrays = {
                name.removesuffix(".npy").lower(): _npy(archive.read(name), file.name) for name in archive.namelist()
            }
        if {"format", "shape", "data"} <= arrays.keys():
            check_size(_BYTES_OF_AN_INDEX * int(arrays["shape"].max()), file.name)
            limits.check_table(file.name, int(arrays["shape"][0]))
            own = {"format", "shape", "data", "indices", "indptr", "offsets", "row", "col", "coords", "_is_array"}
            return {"x": _sparse(file.data)} | {name: each for name, each in arrays.items() if name not in own}
    return {"x": next(iter(arrays.values()))} if len(arrays) == 1 else arrays


def _npy(data: bytes, name: str) -> NDArray[Any]:
    try:
        return np.lib.format.read_array(io.BytesIO(data), allow_pickle=False)
    except ValueError as error:
        if "allow_pickle" not in str(error):
            raise
    raise InputError(
        f"{name} holds Python objects, which could run code, and not plain arrays. Save numbers with `astype(float)`, "
        "text with `astype(str)`, a sparse matrix with scipy.sparse.save_npz, and a mixed table as Parquet."
    )


def _sparse(data: bytes) -> Any:
    matrix = scipy.sparse.load_npz(io.BytesIO(data))
    if hasattr(matrix, "check_format"):  # Compiled code trusts the indices, and loading checks only their number.
        matrix.check_format(full_check=True)
    if matrix.ndim != 2:
        raise ValueError("it needs rows and columns")
    return matrix.tocsr()


def read_svmlight(file: SourceFile, features: int | None) -> tuple[list[Any], NDArray[Any]]:
    """The matrices that it may stand for, and its labels. It does not say if its columns are numbered from 0 or 1."""
    from sklearn.datasets import load_svmlight_file  # It is slow to import.

    with _blamed(file, "an svmlight file with one label for each record"):
        text = table_files.as_text(file.data, file.name).encode()
        matrix, labels = load_svmlight_file(io.BytesIO(text), zero_based=True)
    readings = [matrix] if 0 in matrix.indices else [matrix[:, 1:], matrix]
    if features is None:
        return readings[:1], labels
    # Its last columns may be all zeros, and then it does not mention them.
    fitting = [each for each in readings if each.shape[1] <= features]
    padded = [
        scipy.sparse.csr_matrix((each.data, each.indices, each.indptr), (len(labels), features)) for each in fitting
    ]
    return padded or readings[:1], labels


@contextmanager
def _blamed(file: SourceFile, wanted: str) -> Iterator[None]:
    try:
        yield
    except (
        ValueError,
        TypeError,
        KeyError,
        EOFError,
        OverflowError,
        MemoryError,
        NotImplementedError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise InputError(f"{file.name} is not {wanted}: {str(error)[:200]}") from None
