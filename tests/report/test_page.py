import shutil
from dataclasses import replace

import pytest
from playwright.sync_api import sync_playwright

from shadowgraph.audits.results import Run, render_files, summarise
from shadowgraph.data.subject import Subject
from shadowgraph.inputs import Images
from shadowgraph.records import Membership
from shadowgraph.scoring.score import score
from shadowgraph.scoring.settings import ScoreSettings
from shadowgraph.shadows.shadow_set import ShadowSet
from shadowgraph.tasks.classification import Classification
from shadowgraph.verdict.summary import RunContext
from tests.support import World, encode, photos

HOSTILE = '<script>document.title="ran"</script><img src="http://127.0.0.1:9/x">=1+1'
BROWSER = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")


@pytest.fixture(scope="module")
def scored():
    world = World(400, classes=12)
    members = world.half()
    model = replace(world.model(members), ids=[f"record-{id_}{HOSTILE}" for id_ in world.ids])
    names, images = [f"{HOSTILE}{n}" for n in range(12)], Images([encode(photo) for photo in photos(400)])
    subject = Subject(model, names, model.ids, Membership(members, members | True), images)
    return score(subject, Classification.of(subject), ShadowSet(), ScoreSettings())


def run_of(scored, summary_only=False):
    summary = summarise(
        scored, RunContext(target=HOSTILE, reproduce={"note": HOSTILE}, note=HOSTILE, owner=HOSTILE), None
    )
    return Run(summary, render_files(summary, scored, summary_only))


def test_a_summary_only_report_and_the_summary_name_no_record(scored):
    assert b"record-r0" in run_of(scored).files["report.html"]
    files = run_of(scored, summary_only=True).files
    assert b"record-r0" not in files["report.html"] + files["summary.json"] + files["summary.md"]
    assert b"image/png" not in files["report.html"]


def test_what_ifs_on_a_sample_say_so(scored):
    whole = run_of(scored)
    rows = [replace(each, leakage=replace(each.leakage, members=70)) for each in whole.summary.what_if]
    assert b"from a sample" not in whole.files["report.html"]
    assert (
        b"from a sample: 70 of its" in render_files(replace(whole.summary, what_if=rows), scored, True)["report.html"]
    )


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_in_a_browser_it_loads_nothing_runs_nothing_and_fits_any_screen(scored, tmp_path):
    path = tmp_path / "report.html"
    path.write_bytes(run_of(scored).files["report.html"])
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=BROWSER).new_context(offline=True).new_page()
        fetched = []
        page.on("request", lambda request: fetched.append(request.url))
        page.goto(path.as_uri())
        assert [url for url in fetched if not url.startswith("data:")] == [path.as_uri()]
        assert "leaks which records" in page.inner_text("h1")
        assert HOSTILE in page.inner_text(".gallery")
        assert page.locator("script").count() == 0
        assert page.evaluate("[...document.images].filter(image => image.naturalWidth > 0).length") == 2 + 24
        for width in (1280, 360):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate("document.documentElement.scrollWidth") <= width
