#!/bin/sh
# How written-by-1adedc3.tar.xz was made. Run it with that commit's lib/ on PYTHONPATH, in an empty /tmp/fixture.
set -e
python - <<'PYTHON'
import numpy as np, pandas as pd

rng = np.random.default_rng(0)
table = pd.DataFrame(rng.normal(size=(400, 3)).round(2), columns=["a", "b", "c"])
table["ward"] = rng.choice(["east", "west"], 400)
table["outcome"] = np.where(table["a"] + rng.normal(size=400) > 0, "ill", "well")
table[:200].to_csv("train.csv", index=False)
table[200:].to_csv("test.csv", index=False)
PYTHON
cat > fit.py <<'PYTHON'
import joblib
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

train = pd.read_csv("train.csv")
joblib.dump(RandomForestClassifier(10, random_state=0).fit(train[["a", "b", "c"]], train["outcome"]), "model.joblib")
PYTHON
cat > tuned.py <<'PYTHON'
import json

from sklearn.ensemble import RandomForestClassifier

with open("params.json") as file:
    forest = RandomForestClassifier(json.load(file)["trees"])
PYTHON
echo '{"trees": 5}' > params.json
python fit.py
SAME="model.joblib --trust-pickle --train train.csv --test test.csv --label outcome --group ward --shadows 4 --store store"
python -m shadowgraph check $SAME --no-what-if --name weekly --set-baseline --out checked
python -m shadowgraph sweep $SAME --try min_samples_leaf=40 --max-tpr 0.3 --out swept
python -m shadowgraph train train.csv --label outcome --ignore ward --recipe tuned.py:forest --shadows 2 --store store --out shadows
python -c 'import sklearn; print(sklearn.__version__)' > sklearn-version
rm -rf model.joblib __pycache__  # fit.py makes the model again, so that no test loads a stored pickle.
tar --owner=0 --group=0 --numeric-owner -cJf ../written-by-1adedc3.tar.xz .
