"""Follows each walk-through as a reader would: saves its titled blocks as files, and runs its shell blocks."""

import os
import re
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

import shadowgraph
from shadowgraph.audits.config import load_config, read_toml
from shadowgraph.experiments.buckets import BucketSettings
from shadowgraph.experiments.fitted import FitSettings
from shadowgraph.models.training import check_recipe
from shadowgraph.provenance.source import BUILT_IN
from tests.support import ROOT, free_port, kill_with_children, port_is_open, read_summary, wait_until

BLOCK = re.compile(r'^```(\w+)(?: title="([^"]+)")?\n(.*?)^```', re.MULTILINE | re.DOTALL)


def follow(page, folder, bin_folder=Path(sys.executable).parent):
    port = free_port()
    text = (ROOT / "docs" / page).read_text().replace("5001", str(port))
    environment = os.environ | {"PATH": f"{bin_folder}:{os.environ['PATH']}", "MLFLOW_DISABLE_TELEMETRY": "true"}
    with ExitStack() as stack:
        for language, title, body in BLOCK.findall(text):
            if language == "sh" and title:
                server = subprocess.Popen(["bash", "-ec", body], cwd=folder, env=environment)
                stack.callback(kill_with_children, server)
                wait_until(lambda: port_is_open(port))
            elif language == "sh":
                subprocess.run(["bash", "-ec", body], cwd=folder, env=environment, check=True)
            elif title:
                (folder / title).write_text(body)


SLOW_PAGES = [
    pytest.param(page, marks=pytest.mark.slow) for page in ("predictions-file.md", "own-recipe.md", "python.md")
]


@pytest.mark.parametrize("page", ["served-model.md", "getting-started.md", *SLOW_PAGES])
def test_walk_through(page, tmp_path):
    follow(page, tmp_path)
    summary = read_summary(tmp_path / "results")
    assert (summary["basis"], summary["records"] >= 1797) == ("true_membership", True)
    assert summary["shadows"] >= 4
    assert summary["resemblance"]["target_member_accuracy"] > 0.98
    if page != "own-recipe.md":  # That model leaks little, so its verdict varies from run to run.
        assert summary["verdict"]["level"] == "serious"


@pytest.mark.slow
def test_the_walk_through_of_a_language_model(tmp_path):
    follow("language-models.md", tmp_path)
    alone, backed = (read_summary(tmp_path / name) for name in ("results", "with-shadows"))
    assert [(each["verdict"]["level"], each["shadows"]) for each in (alone, backed)] == [("serious", 0), ("serious", 4)]
    assert backed["resemblance"]["resembles"]


@pytest.mark.slow
def test_the_examples_of_several_labels_and_of_a_loss(tmp_path):
    blocks = BLOCK.findall((ROOT / "docs/other-tasks.md").read_text())
    (tmp_path / "examples.py").write_text("\n".join(body for language, _, body in blocks if language == "python"))
    printed = subprocess.run([sys.executable, "examples.py"], cwd=tmp_path, check=True, capture_output=True, text=True)
    assert printed.stdout.count("This model leaks") == 2


def test_the_shipped_configs_load():
    recipes = set()
    for path in (ROOT / "jobs/configs").glob("*.toml"):
        values = read_toml(str(path))
        if "attributes" in values:
            recipes.update(BucketSettings(**values).recipes)
        else:
            settings = load_config(str(path)).shadows if "target" in values else FitSettings(**values)
            check_recipe(settings)
            recipes.add(settings.recipe)
    assert recipes == set(BUILT_IN)


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *(ROOT / "docs").glob("*.md")]:
        for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            linked = page.parent / link if link else page
            assert linked.exists(), f"{page.name}: {link}"
            if anchor:
                headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
                anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
                assert anchor in anchors, f"{page.name}: {link}#{anchor}"


def test_the_site_builds_with_the_api_and_loads_nothing_from_other_hosts(tmp_path):
    # A page that the index leaves out is a warning too.
    build = [sys.executable, "-m", "sphinx", "--quiet", "--fail-on-warning", ROOT / "docs", tmp_path]
    subprocess.run(build, check=True)
    reference = (tmp_path / "api.html").read_text()
    assert [name for name in shadowgraph.__all__ if f'id="shadowgraph.{name}"' not in reference] == ["__version__"]
    assert "quick shadows" in (tmp_path / "searchindex.js").read_text().lower()
    for page in tmp_path.glob("*.html"):
        assert not re.search(r'<(script|link|img)[^>]*(src|href)="(https?:)?//', page.read_text()), page.name
