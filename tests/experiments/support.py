"""Made-up data in the shapes of the real datasets."""

import gzip
import json

import numpy as np
from PIL import Image, ImageDraw

ACCESSORIES = {"Wild Hair": (4, 1, 19, 6), "Earring": (3, 13, 5, 15), "Pipe": (16, 17, 22, 19)}


def write_punks(folder, count=200):
    """Boxes for heads. The hair is black, so only the alpha channel shows it."""
    rng, sheet = np.random.default_rng(0), Image.new("RGBA", (240, 24 * count // 10))
    lines = ["id, type, count, accessories"]
    for number in range(count):
        tile, kind = Image.new("RGBA", (24, 24)), rng.choice(["Male", "Female", "Ape"])
        worn = [name for name in ACCESSORIES if rng.random() < 0.3]
        shade = int(rng.integers(150, 256))
        colour = {"Male": (shade, 40, 40), "Female": (40, shade, 40), "Ape": (40, 40, shade)}[kind]
        ImageDraw.Draw(tile).rectangle((7, 7, 15, 23), colour)
        tile.putpixel((11, 11), (number % 256, number // 256, 0))
        for name in worn:
            ImageDraw.Draw(tile).rectangle(ACCESSORIES[name], "black" if name == "Wild Hair" else "white")
        sheet.paste(tile, (24 * (number % 10), 24 * (number // 10)))
        lines.append(f"{number}, {kind}, {len(worn)}, {' / '.join(worn)}")
    folder.mkdir()
    sheet.save(folder / "punks.png")
    (folder / "punks.csv").write_text("\r\n".join(lines))
    return folder


def spellings(count, real, seed=0):
    """Real words alternate consonants and vowels."""
    rng = np.random.default_rng([seed, real])
    letters = ("bdfgklmnprst", "aeiou") if real else ("bdfgklmnprstae",) * 2
    made = ("".join(rng.choice(list(letters[at % 2])) for at in range(rng.integers(5, 11))) for _ in range(2 * count))
    return list(dict.fromkeys(made))[:count]


def write_words(folder, words=600, non_words=900):
    real, others = spellings(words, True), spellings(non_words + 50, False)
    folder.mkdir()
    (folder / "words.txt.gz").write_bytes(gzip.compress("\n".join(word.title() for word in real).encode()))
    (folder / "negatives_api.txt").write_text("\n".join(others[50:]))
    block = dict.fromkeys(real[:50], True) | dict.fromkeys(others[:50], False)
    (folder / "api_blocks.json").write_text(json.dumps([block]))
    return folder
