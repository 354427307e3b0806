"""Faults, injected into a real three-node Ray cluster with a real S3 server. `make test-faults` runs the slow ones."""

import re
import signal
import time

import pytest
import scipy.stats

from shadowgraph.data.references import reference
from shadowgraph.shadows.splits import shadow_seed
from tests.faults.scene import SHADOWS, practice_model
from tests.support import wait_until

slow = pytest.mark.slow


def test_an_undisturbed_run_trains_on_every_gpu_node_while_it_scrapes(undisturbed):
    assert "Starting 2 trainers with 1 GPU each" in undisturbed.log
    assert undisturbed.log.index("Starting 2 trainers") < undisturbed.log.index("Scraped 200 records")
    assert undisturbed.summary["scrape"]["stop_reason"] == "exhausted"


def test_a_killed_fetcher_rate_actor_and_trainer_change_nothing(scene, undisturbed):
    (scene.folder / "hold").touch()  # Keeps the first shadows in training, however long the restarts take.
    driver = scene.start()
    scene.wait_for_requests(driver, 300)
    scene.cluster.kill("Fetcher")
    scene.wait(driver, lambda: "scraping actor was lost" in scene.log(driver))
    scene.wait_for_requests(driver, 300)
    scene.cluster.kill("Collector")
    scene.wait_for_two_in_training(driver)
    scene.cluster.kill("Trainer")
    (scene.folder / "hold").unlink()

    outcome = scene.finish(driver)
    outcome.assert_same_as(undisturbed)
    assert outcome.log.count("scraping actor was lost") == 2
    assert "A trainer was lost" in outcome.log
    assert len(scene.starts()) == SHADOWS + 1
    assert scene.store.keys("checkpoints") == []
    assert len({node for *_, node in scene.starts()}) == 2
    assert outcome.summary["scrape"]["requests"] >= len(scene.target.arrivals)


def test_a_local_store_is_refused_before_any_request(scene):
    scene.fail(scene.start(store="local"), 2, "Use an s3:// store")
    assert not scene.target.arrivals


@slow
def test_a_shared_folder_is_allowed_if_the_user_says_so(scene):
    driver = scene.start("shadows.shared_store=true", "target.records=50", "shadows.epochs=3", store="local")
    assert driver.wait() == 0, scene.log(driver)


@slow
def test_a_lost_nodes_shadow_resumes_from_its_checkpoint_on_another(scene, undisturbed):
    driver = scene.start()
    scene.wait_for_two_in_training(driver)
    scene.cluster.lose_gpu_node()
    try:
        outcome = scene.finish(driver)
    finally:
        scene.cluster.add()
    outcome.assert_same_as(undisturbed)
    assert re.search(r"shadow-00\d resumes from step [1-9]", outcome.log)


@slow
def test_losing_every_gpu_fails_clearly_and_a_rerun_recovers(scene, undisturbed):
    driver = scene.start("shadows.wait_minutes=0.7")
    scene.wait(driver, lambda: scene.committed("checkpoints"))
    for _ in range(2):
        scene.cluster.lose_gpu_node()
    try:
        scene.fail(driver, 1, "No trainer with 1 GPU could start")
        before = len(scene.target.arrivals)
        scene.fail(scene.start("shadows.gpus_per_worker=1", "shadows.workers=2"), 2, "needs a GPU")
        assert len(scene.target.arrivals) == before
    finally:
        for _ in range(2):
            scene.cluster.add()
    scene.finish(scene.start()).assert_same_as(undisturbed)


@slow
@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)], ids=["killed", "ctrl-c"])
def test_a_stopped_driver_leaves_no_actor_and_a_rerun_resumes(scene, undisturbed, stop, code):
    driver = scene.start("target.rate=25")
    scene.wait(driver, lambda: scene.committed("shadows") and scene.committed("snapshots"))
    driver.send_signal(stop)
    assert driver.wait(30) == code
    wait_until(lambda: not scene.cluster.actors(), 60)
    kept = len(scene.committed("shadows"))

    outcome = scene.finish(scene.start())
    outcome.assert_same_as(undisturbed)
    assert outcome.summary["shadows_trained"] == SHADOWS - kept
    assert outcome.summary["scrape"]["resumed_records"] > 0


@slow
def test_an_s3_outage_is_waited_out(scene, undisturbed, s3_server):
    driver = scene.start("target.rate=80")
    scene.wait(driver, lambda: scene.committed("checkpoints"))
    with s3_server.down():
        scene.wait(driver, lambda: scene.log(driver).count("does not answer") >= 2)
    scene.finish(driver).assert_same_as(undisturbed)


@slow
def test_an_s3_outage_that_outlasts_its_patience_fails_clearly(scene, undisturbed, s3_server):
    driver = scene.start("store_patience_minutes=0.02")
    scene.wait(driver, lambda: scene.committed("checkpoints"))
    with s3_server.down():
        driver.wait()
    scene.fail(driver, 1, "Can't use s3://")
    scene.finish(scene.start()).assert_same_as(undisturbed)


@slow
def test_a_corrupt_dataset_shadow_chunk_and_checkpoint_are_made_again(scene, undisturbed):
    driver = scene.start("target.rate=25")
    scene.wait(driver, lambda: len(scene.committed("shadows")) == 2 and len(scene.committed("checkpoints")) == 2)
    driver.kill()
    wait_until(lambda: not scene.cluster.actors(), 60)
    kept = len(scene.committed("shadows")) - 1
    scene.damage(scene.committed("datasets")[0], reference.TABLE)
    scene.damage(scene.committed("shadows")[0])
    scene.damage(scene.committed("snapshots")[0], "records.parquet")
    for checkpoint in scene.committed("checkpoints"):
        scene.damage(checkpoint, "state.safetensors")

    outcome = scene.finish(scene.start())
    outcome.assert_same_as(undisturbed)
    assert outcome.summary["shadows_trained"] == SHADOWS - kept
    assert outcome.log.count("does not match its checksum") >= 4


@slow
def test_a_diverged_shadow_starts_again(scene, undisturbed):
    (scene.folder / f"diverge-{shadow_seed(0, 1)}").touch()
    outcome = scene.finish(scene.start())
    assert "shadow-001 diverged" in outcome.log
    # It has other first weights, so its outputs are only as near as two runs of one recipe are.
    assert scipy.stats.spearmanr(outcome.scores["score_lira_online"], undisturbed.scores["score_lira_online"])[0] > 0.9
    for attack, theirs in undisturbed.summary["attacks"].items():
        assert outcome.summary["attacks"][attack]["auc"]["value"] == pytest.approx(theirs["auc"]["value"], abs=0.05)


@slow
def test_a_shadow_that_kills_every_trainer_fails_the_run(scene, undisturbed):
    poison = scene.folder / f"crash-{shadow_seed(0, 3)}"
    poison.touch()
    scene.fail(scene.start(), 1, "Trainers keep dying while training shadow-00")
    poison.unlink()
    scene.finish(scene.start()).assert_same_as(undisturbed)


@slow
def test_a_target_that_is_down_for_a_while_is_waited_for(scene, undisturbed):
    driver = scene.start()
    scene.wait_for_requests(driver, 300)
    scene.take_target_down()
    time.sleep(5)
    scene.bring_target_up()
    outcome = scene.finish(driver)
    outcome.assert_same_as(undisturbed)
    assert outcome.summary["scrape"]["failed"] > 0


@slow
def test_a_target_that_stays_down_fails_clearly_and_a_rerun_resumes(scene, undisturbed):
    driver = scene.start("target.retries=4")
    scene.wait_for_requests(driver, 300)
    scene.take_target_down()
    scene.fail(driver, 1, "Gave up on the target")
    scene.bring_target_up()
    outcome = scene.finish(scene.start())
    outcome.assert_same_as(undisturbed)
    assert outcome.summary["scrape"]["resumed_records"] > 100


@slow
def test_a_model_that_is_replaced_in_mid_scrape_is_audited_alone(scene, undisturbed, model, tmp_path):
    scene.target.model = practice_model(tmp_path / "earlier", epochs=20)
    driver = scene.start()
    scene.wait(driver, lambda: scene.committed("snapshots"))
    scene.target.model = model
    outcome = scene.finish(driver)
    outcome.assert_same_as(undisturbed)
    assert "changed in mid-scrape" in outcome.log


@slow
def test_two_runs_at_once_take_turns_at_the_target(scene, undisturbed):
    first = scene.start()
    second = scene.start("shadows.count=0", store=f"{scene.bucket}/other")
    scene.finish(first).assert_same_as(undisturbed)
    assert second.wait() == 0
    assert not scene.target.counts["over the limit"]
    assert "Another run is scraping this target" in scene.log(first) + scene.log(second)
