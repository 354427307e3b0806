"""A folder of word lists: a dictionary, lists of non-words, and labelled blocks to test on."""

import json
import re
from collections.abc import Iterator, Sequence

import numpy as np

from shadowgraph.data.formats import table_files
from shadowgraph.data.references.source_records import Fetch, Part, Reading, SourceFile, row_ids
from shadowgraph.data.tabular import columns
from shadowgraph.errors import InputError
from shadowgraph.ids import Ids
from shadowgraph.inputs import Texts
from shadowgraph.progress import log
from shadowgraph.records import WORD_CLASSES, is_word_block

DICTIONARIES = ("words.txt", "words.txt.gz")
NON_WORDS_PER_WORD = 2

_NON_WORDS = re.compile(r"(negatives|non[-_]?words)[^/]*\.(txt|txt\.gz|parquet)", re.IGNORECASE)
_BLOCKS = re.compile(r"[^/]*blocks[^/]*\.json(\.gz)?", re.IGNORECASE)
_MOST_BYTES = 2**28


def choose(names: list[str], fetch: Fetch) -> list[str]:
    lists = [name for name in names if name in DICTIONARIES or _NON_WORDS.fullmatch(name) or _BLOCKS.fullmatch(name)]
    return lists if len(lists) > 1 and set(lists) & set(DICTIONARIES) else []


def read(files: Sequence[SourceFile], reading: Reading) -> Iterator[Part]:
    """A listed word is its own id."""
    words = dict.fromkeys(word for file in files if file.name in DICTIONARIES for word in _lines(file))
    listed = (word for file in files if _NON_WORDS.fullmatch(file.name) for word in _non_words(file))
    non_words = [word for word in dict.fromkeys(listed) if word not in words]
    if not words or not non_words:
        raise InputError("A folder of words needs words in words.txt, and others in a file such as non-words.txt.")
    if len(non_words) > (most := NON_WORDS_PER_WORD * len(words)):
        log.info("Taking %s of the %s non-words, at random.", f"{most:,}", f"{len(non_words):,}")
        non_words = np.random.default_rng(0).choice(Texts.of(sorted(non_words)).strings, most, replace=False).tolist()
    texts = [*words, *non_words]
    yield Part("The word lists", Ids(texts), Texts.of(texts), [1] * len(words) + [0] * len(non_words), WORD_CLASSES)
    yield from (_blocks(file) for file in files if _BLOCKS.fullmatch(file.name))


def _text(file: SourceFile) -> str:
    return table_files.as_text(file.data, file.name, _MOST_BYTES)


def _lines(file: SourceFile) -> Iterator[str]:
    return filter(None, map(str.strip, _text(file).lower().splitlines()))


def _non_words(file: SourceFile) -> Iterator[str]:
    if not file.name.lower().endswith(".parquet"):
        return _lines(file)
    scraped = table_files.parse_table(file.data, file.name)
    pairs = zip(columns.texts(scraped, file.name), columns.labels(scraped, "label", file.name), strict=True)
    return (text.lower() for text, label in pairs if label in (0, WORD_CLASSES[0]))


def _blocks(file: SourceFile) -> Part:
    try:
        found = json.loads(_text(file))
    except ValueError as error:
        raise InputError(f"{file.name} is not JSON: {error}") from None
    blocks = found if isinstance(found, list) else [found]
    if not blocks or not all(map(is_word_block, blocks)):
        raise InputError(f'{file.name} must hold blocks such as {{"attune": true, "inon": false}}.')
    texts, labels = [w.lower() for block in blocks for w in block], [int(v) for b in blocks for v in b.values()]
    ids = row_ids(file.name, len(texts))
    return Part(file.name, ids, Texts.of(texts), labels, WORD_CLASSES, test=np.ones(len(texts), dtype=bool))
