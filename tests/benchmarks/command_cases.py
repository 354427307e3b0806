"""The rows of the benchmark of every command. Each writes its files to the working folder, and says what to run."""

import tempfile
import time
from collections.abc import Callable
from contextlib import chdir, nullcontext
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from shadowgraph.practice.server import PracticeTarget, ServerSettings, serving
from tests.benchmarks import costs, kinds
from tests.benchmarks.check_models import adult, fitted, split
from tests.support import World, made_up_model

_FILES = "--train train.csv --test test.csv --out out"
_OF_A_PICKLE = f"model.joblib --trust-pickle {_FILES}"
_IN_MEMORY = "joblib.load('model.joblib'), read_csv('train.csv'), read_csv('test.csv')"
_ANY_OUTCOME = 0, 1, 3  # Of a gate.
_SMALL = 1500  # Members, in the rows that are there for a kind of model or of attack. They have 8 shadows.


@dataclass(frozen=True)
class Fits:
    """As many plain fits as the command made, spread over the cores. Its memory is that of reading the records."""

    seconds_each: float


@dataclass(frozen=True)
class Read:
    """pandas reads the files that match."""

    patterns: tuple[str, ...]


@dataclass(frozen=True)
class Case:
    size: str
    command: str
    baseline: Fits | Read | None = None
    """None is the same command at the second release."""
    python: str | None = None
    exits: tuple[int, ...] = (0,)
    until: str | None = None
    server: Callable = nullcontext
    goal: Callable[[costs.Cost, float], str] | None = None
    """From the command's cost, and the seconds of its own fits spread over the cores."""


def _census(data, members):
    """A fifth more rows follow the members. Past Adult's own, people come again with another sampling weight."""
    table = pd.concat([adult(data, name) for name in ("train", "test")]).sample(frac=1, random_state=0)
    rows = np.arange(members * 5 // 4)
    table = table.iloc[rows % len(table)].reset_index(drop=True)
    return table.assign(fnlwgt=table.fnlwgt + 1000 * (rows // 48_842))


def _numbers(records):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(records, 20)).round(4)
    labels = inputs @ rng.normal(0, 0.3, 20) + rng.logistic(size=records) > 0
    return pd.DataFrame(inputs).add_prefix("x").assign(income=labels.astype(int))


def _encoded(data, members, encode=kinds.as_numbers):
    table = _census(data, members)
    return encode(table.drop(columns="income")).assign(income=(table.income == ">50K").astype(int))


def _written(table, fit):
    """The first four fifths are the members. Returns what `fit` makes of them, the size, and the baseline."""
    members = len(table) * 4 // 5
    table[:members].to_csv("train.csv", index=False)
    table[members:].to_csv("test.csv", index=False)
    fit(table[:200])  # So that no import is timed as fitting.
    started = time.process_time()
    model = fit(table[:members])
    return model, f"{len(table):,} rows", Fits(time.process_time() - started)


def _on_income(estimator):
    return lambda train: estimator.fit(train.drop(columns="income"), train.income)


def _pickled(table, fit, options, keywords=None, command="check"):
    model, size, fits = _written(table, fit)
    joblib.dump(model, "model.joblib")
    python = keywords and f"shadowgraph.{command}({_IN_MEMORY}, {keywords}, out='out')"
    return Case(size, f"{command} {_OF_A_PICKLE} {options}", fits, python)


def _forest(train):
    return fitted("adult", "forest", train, 0)


def check_forest(data, scale):
    """Its answers. Ten times the rows are fitted with as few shadows as a gate takes."""
    table = pd.concat(split(data, "adult", 0)) if scale == 1 else _census(data, 8000 * scale)
    if scale > 1:
        return _pickled(table, _forest, "--label income --release answers --shadows 4")
    case = _pickled(table, _forest, "--label income --release answers", "'income', release='answers'")
    return replace(case, goal=lambda cost, fits: f"{cost.seconds / fits:.2f} times its own fits' {fits:.1f} s, for 1.6")


def check_logistic(data, scale):
    case = _pickled(_numbers(10_000 * scale), _on_income(LogisticRegression()), "--label income", "'income'")
    goal = (lambda cost, _: f"{cost.processor_seconds:.1f} CPU s, for 20") if scale == 10 else None
    return replace(case, goal=goal, python=case.python if scale <= 10 else None)


def check_kind(kind, data, scale):
    """Trees are audited as files, so their leaves are attacked too."""
    fit, encode = kinds.KINDS[kind]
    (model, *_), size, fits = _written(
        _encoded(data, _SMALL * scale, encode), lambda train: fit(train.drop(columns="income"), train.income.to_numpy())
    )
    return Case(size, f"check {model() if kind == 'mlflow' else model} {_FILES} --label income --shadows 8", fits)


def check_torch(data, scale):
    """A network that `fit` trained, with the config that it wrote."""
    _encoded(data, _SMALL * scale).to_csv("all.csv", index=False)
    costs.of_shadowgraph("fit", "all.csv", "--label", "income", "--recipe", "dense", "--epochs", 2, "--out", "model")
    command = "audit model/audit.toml --store shadowgraph-store --out out"
    return Case(f"{_SMALL * scale * 5 // 4:,} rows", command, Read(("all.csv",)))


def check_onnx(data, scale):
    """It has no recipe, so the stock learner that is most like it is searched for."""
    from skl2onnx import to_onnx

    forest = RandomForestClassifier(20, min_samples_leaf=5, random_state=0)
    model, size, fits = _written(_encoded(data, _SMALL * scale), _on_income(forest))
    graph = to_onnx(model, np.zeros((1, model.n_features_in_), np.float32), options={"zipmap": False})
    Path("model.onnx").write_bytes(graph.SerializeToString())
    return Case(size, f"check model.onnx {_FILES} --label income --shadows 8", fits)


def check_labels(data, scale):
    """Three labels at once."""
    table, labels = _numbers(_SMALL * scale * 5 // 4), ["income", "x0", "x1"]
    table = table.assign(**(table[labels[1:]] + table.x2.to_numpy()[:, None] > 0).astype(int))
    forest = RandomForestClassifier(20, random_state=0)
    options = " ".join(f"--label {each}" for each in labels) + " --release answers --shadows 8"
    return _pickled(table, lambda train: forest.fit(train.drop(columns=labels), train[labels]), options)


def check_losses(data, scale):
    """A model that has only a loss for each record."""
    Path("recipe.py").write_text(
        "from shadowgraph import LossRecipe\nfrom sklearn.mixture import GaussianMixture\nrecipe = LossRecipe("
        "lambda rows, seed: GaussianMixture(5, random_state=seed).fit(rows), lambda model, rows: "
        "-model.score_samples(rows))"
    )
    table = _numbers(_SMALL * scale * 5 // 4).drop(columns="income")
    return _pickled(table, GaussianMixture(5, random_state=0).fit, "--recipe recipe.py:recipe --shadows 8")


def check_words(data, scale):
    """A vocabulary, which is attacked as a part of the file."""
    table = pd.read_csv(data / "banking77/train.csv.gz").drop_duplicates("text")
    table = table.sample(min(500 * scale, len(table)), random_state=0)
    model = make_pipeline(TfidfVectorizer(), LogisticRegression())
    return _pickled(table, lambda train: model.fit(train.text, train.category), "--label category --shadows 8")


def check_attribute(data, scale):
    return _pickled(
        _census(data, 500 * scale), _forest, "--label income --release answers --shadows 8 --sensitive marital_status"
    )


def check_claim(data, scale):
    table, model = _numbers(_SMALL * scale * 5 // 4), LogisticRegression()
    return replace(_pickled(table, _on_income(model), "--label income --shadows 8 --epsilon 1"), exits=_ANY_OUTCOME)


def check_language(data, scale):
    """A tiny fine-tune, against its base, with the test of secrets."""
    from tests.language.support import fine_tune, save_base, texts, write_lines

    members = texts(200 * scale, 0)
    fine_tune(save_base(Path("base")), Path("tuned"), members, steps=3)
    write_lines(Path("train.jsonl"), members)
    write_lines(Path("test.jsonl"), texts(200 * scale, 1))
    options = "--base base --train train.jsonl --test test.jsonl --text text --out out"
    return Case(f"{400 * scale:,} texts", f"check tuned {options}")


def sweep(data, scale):
    forest = _on_income(RandomForestClassifier(20, random_state=0))
    options = "--label income --release answers --shadows 8 --try min_samples_leaf=5,50"
    keywords = "'income', release='answers', shadows=8, tries={'min_samples_leaf': [5, 50]}" if scale == 1 else None
    case = _pickled(_encoded(data, _SMALL * scale), forest, options, keywords, "sweep")
    return replace(case, goal=lambda cost, _: f"Ray started {cost.log.count('Starting Ray')} times, for at most 1")


def audit(data, scale):
    size = _pickled(_numbers(2000 * scale), _on_income(LogisticRegression()), "").size
    Path("audit.toml").write_text(
        '[reference]\ndataset = "train.csv"\nnon_members = "test.csv"\nlabel = "income"\n'
        '[target]\nmodel = "model.joblib"\ntrust_pickle = true\n[shadows]\ncount = 4\n'
    )
    return Case(size, "audit audit.toml", Read(("*.csv",)), "shadowgraph.audit('audit.toml')")


def plan(data, scale):
    return replace(audit(data, scale), command="plan audit.toml", python=None)


@cache
def _files_of_a_run(data):
    """And its id."""
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        costs.of_shadowgraph(*audit(data, 1).command.split(), "--store", "store")
        (run,) = Path("store/runs").iterdir()
        return {name: (run / name).read_text() for name in ("summary.json", "report.html")}, run.name


def of_past_runs(command, data, scale):
    """A year of weekly runs."""
    files, first = _files_of_a_run(data)
    for number in range(52 * scale):
        (run := Path("store/runs", f"{first[:-4]}{number:04x}")).mkdir(parents=True)
        for name, text in files.items():
            (run / name).write_text(text.replace(first, run.name))
    return Case(f"{52 * scale} runs", command, Read(("store/runs/*/summary.json",)))


def score(data, scale):
    World(5000 * scale, classes=10).write(Path())
    python = "shadowgraph.score('target.parquet', 'shadows').save('out')"
    command = "score target.parquet --shadows shadows --out out"
    return Case(f"{5000 * scale:,} rows of 10 classes", command, Read(("**/*.parquet",)), python)


def risk(data, scale):
    return replace(score(data, scale), command="risk shadows --out risk.parquet", python=None)


def _images(data, count, classes=100):
    table = pa.concat_tables(map(pq.read_table, sorted(data.glob("cifar100/train-*.parquet"))))[:count]
    labels = {"fine_label": table["fine_label"].to_numpy() % classes, "coarse_label": table["coarse_label"].to_numpy()}
    pq.write_table(pa.table({"img": table["img"], **labels}), "images.parquet")
    return f"{min(count, len(table)):,} images"


def on_images(command, count, data, scale, **more):
    return Case(_images(data, count * scale), command, **more)


def match(data, scale):
    size, images = _images(data, 2000 * scale), pq.read_table("images.parquet")["img"].combine_chunks()
    pq.write_table(pa.table({"id": images.field("path"), "image": images.field("bytes")}), "queries.parquet")
    return Case(size, "match queries.parquet --reference images.parquet --out matches.parquet", Read(("*.parquet",)))


def train(data, scale):
    _encoded(data, 2000 * scale).to_csv("all.csv", index=False)
    python = "rows = read_csv('all.csv'); shadowgraph.train_shadows('dense', labels=rows.pop('income'), inputs=rows, "
    command = "train all.csv --label income --recipe dense --epochs 2 --shadows 4 --out out"
    return Case(f"{2500 * scale:,} rows", command, python=python + "epochs=2)" if scale == 1 else None)


def invert(data, scale):
    _images(data, 2000, classes=10 * scale)
    by_the_baseline = costs.release(costs.SECOND_RELEASE, "..")  # Both can read what it writes.
    costs.of_shadowgraph("fit", *_BRIEFLY.split(), "--out", "model", env=by_the_baseline)
    return Case(f"{10 * scale} classes", "invert model --steps 50 --out out")


def _practice_server(records, **settings):
    return lambda: serving(PracticeTarget(made_up_model(records), ServerSettings(**settings), draw_seed=0).app())


def scrape(data, scale):
    command = f"scrape {{address}}/api/me/prediction --rate 2000 --records {300 * scale} --out scrape.parquet"
    return Case(f"{300 * scale:,} records", command, server=_practice_server(3000 * scale, rate=2000))


def submit(data, scale):
    Path("ids.csv").write_text(",".join(made_up_model(1000 * scale).ids))
    server = _practice_server(2000 * scale, submission_ids=1000 * scale)
    return Case(f"{1000 * scale:,} ids", "submit ids.csv --to {address}/api/me/submission", server=server)


def demo(data, scale):
    """It has one size."""
    return Case("1,000 images", "demo --out out") if scale == 1 else None


_BRIEFLY = "images.parquet --recipe two-layer --epochs 1"
CASES = {
    "check-forest": check_forest,
    "check-logistic": check_logistic,
    **{f"check-{kind}": partial(check_kind, kind) for kind in ("catboost", "mlflow", "keras")},
    "check-torch": check_torch,
    "check-onnx": check_onnx,
    "check-labels": check_labels,
    "check-losses": check_losses,
    "check-words": check_words,
    "check-attribute": check_attribute,
    "check-claim": check_claim,
    "check-language": check_language,
    "sweep": sweep,
    "demo": demo,
    "audit": audit,
    "plan": plan,
    "history": partial(of_past_runs, "history store"),
    "baseline": partial(of_past_runs, "baseline store"),
    "prune": partial(of_past_runs, "prune store --keep 10"),
    "serve": partial(on_images, f"serve {_BRIEFLY} --port 0", 1000, until="The judge is at", exits=(143,)),
    "ingest": partial(on_images, "ingest images.parquet", 2000, baseline=Read(("images.parquet",))),
    "scrape": scrape,
    "match": match,
    "train": train,
    "score": score,
    "risk": risk,
    "submit": submit,
    "fit": partial(on_images, f"fit {_BRIEFLY} --out out", 1000),
    "invert": invert,
    "buckets": partial(on_images, f"buckets {_BRIEFLY} --attribute coarse_label --out out", 500),
}
