#!/bin/sh
# How written-by-77d88fa.tar.xz was made. Run it with that commit's lib/ on PYTHONPATH, in an empty /tmp/fixture.
set -e
python - <<'PYTHON'
import json, pathlib
import numpy as np, pyarrow as pa, pyarrow.parquet as pq
from PIL import Image
from sklearn.ensemble import RandomForestClassifier

rng = np.random.default_rng(0)
labels = np.arange(240) % 3
pixels = rng.integers(0, 200, (240, 4, 4), dtype=np.uint8)
pixels[np.arange(240), labels] += 50
ids = [f"{label}/{row}.png" for row, label in enumerate(labels)]
for id_, image in zip(ids, pixels):
    pathlib.Path("images", id_).parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(image).save(f"images/{id_}")
rows, member = pixels.reshape(240, -1) / 255, rng.random(240) < 0.5
outputs = RandomForestClassifier(20, random_state=0).fit(rows[member], labels[member]).predict_proba(rows)
pq.write_table(pa.table({"id": ids, "label": labels, "prediction": outputs.tolist(), "member": member}), "target.parquet")
pathlib.Path("params.json").write_text(json.dumps({"trees": 5}))
PYTHON
cat > forest.py <<'PYTHON'
from sklearn.ensemble import RandomForestClassifier

forest = RandomForestClassifier(20)
PYTHON
cat > tuned.py <<'PYTHON'
import json

from sklearn.ensemble import RandomForestClassifier

with open("params.json") as file:
    forest = RandomForestClassifier(json.load(file)["trees"])
PYTHON
cat > audit.toml <<'TOML'
name = "weekly"
store = "store"

[reference]
dataset = "images"

[target]
predictions = "target.parquet"

[shadows]
recipe = "forest.py:forest"
count = 4

[score]
what_if = false
TOML
python -m shadowgraph audit audit.toml
python -m shadowgraph audit audit.toml --set gate.max_auc=0.999 --set gate.max_rise=0.5
python -m shadowgraph train images --recipe two-layer --epochs 20 --shadows 2 --out shadows
python -m shadowgraph train images --recipe two-layer --epochs 20 --shadows 2 --store store --out /tmp/fixture/discarded
python -m shadowgraph train images --recipe tuned.py:forest --shadows 2 --store store --out /tmp/fixture/discarded
python -m shadowgraph fit images --recipe two-layer --out fitted
python -c 'from shadowgraph.recipes.source import BUILT_IN, find_recipe; import json
print(json.dumps({name: find_recipe(name).fingerprint() for name in BUILT_IN}, indent=1))' > fingerprints.json
rm -rf discarded __pycache__
tar --owner=0 --group=0 --numeric-owner -cJf ../written-by-77d88fa.tar.xz .
