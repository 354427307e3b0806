"""Each file against a validator of its own format."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import botocore.session
import botocore.validate
import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement

from shadowgraph.cluster.autoscaler import nodes_of
from shadowgraph.cluster.placement import Placement, place
from tests.support import ROOT

BIN = Path(sys.executable).parent
CLUSTER = yaml.safe_load((ROOT / "ray_cluster.yaml").read_text())
OBJECTS = [each for path in (ROOT / "infra/kubernetes").iterdir() for each in yaml.safe_load_all(path.read_text())]
BY_KIND = {each["kind"]: each for each in OBJECTS}


def passes(*command):
    done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_cluster_file_passes_rays_schema_with_no_unsafe_default_filled_in(monkeypatch):
    from ray.autoscaler._private.util import prepare_config, validate_config

    monkeypatch.chdir(ROOT)
    config = prepare_config(CLUSTER)
    validate_config(config)
    commands = " ".join(command for key, listed in config.items() if key.endswith("_commands") for command in listed)
    assert "0.0.0.0" not in commands
    assert "latest" not in commands
    assert config["auth_mode"] == "token"
    assert config["provider"].keys() == {"type", "region", "cache_stopped_nodes"}  # The schema misses a typo here.


def test_each_node_is_a_valid_ec2_request_with_a_role_from_the_stack():
    request = botocore.session.get_session().get_service_model("ec2").operation_model("RunInstances").input_shape
    stack = yaml.safe_load((ROOT / "infra/aws_stack.yaml").read_text())["Resources"].values()
    for node in CLUSTER["available_node_types"].values():
        botocore.validate.validate_parameters(node["node_config"] | {"MinCount": 1, "MaxCount": 1}, request)
        assert "nvidia-driver" in node["node_config"]["ImageId"]
        profile = node["node_config"]["IamInstanceProfile"]["Name"]
        assert profile in [each["Properties"].get("InstanceProfileName") for each in stack]
        assert f"role/{profile}" in (ROOT / "infra/bucket_policy.json").read_text()


def test_an_audit_asks_that_cluster_for_its_gpus_while_it_has_none():
    assert place([{"CPU": 4}], shadows=64, possible=nodes_of(CLUSTER)) == Placement(8, 0, 1, 2, several_nodes=True)


def test_each_cluster_has_a_scorer_that_only_a_job_which_asks_for_it_starts():
    from ray.autoscaler._private.kuberay.autoscaling_config import _get_custom_resources

    *_, on_kubernetes = yaml.safe_load_all((ROOT / "infra/kubernetes/cluster.yaml").read_text())
    start = on_kubernetes["spec"]["workerGroupSpecs"][-1]["rayStartParams"]
    offered = {"CPU": int(start["num-cpus"])} | _get_custom_resources({}, start, "scorer")
    assert offered == CLUSTER["available_node_types"]["scorer"]["resources"] == {"CPU": 0, "scorer": 1}


def test_every_file_pins_the_ray_that_the_tests_use():
    import ray

    assert f"FROM rayproject/ray:{ray.__version__}-" in (ROOT / "infra/Dockerfile").read_text()
    assert BY_KIND["RayCluster"]["spec"]["rayVersion"] == ray.__version__


def test_each_node_starts_from_the_projects_image_and_may_pull_it():
    stack = yaml.safe_load((ROOT / "infra/aws_stack.yaml").read_text())["Resources"]
    registry, name = CLUSTER["docker"]["image"].split("/")
    assert name.partition(":")[0] == stack["Images"]["Properties"]["RepositoryName"]
    assert f"--tag REGISTRY/{name} " in (ROOT / "infra/Dockerfile").read_text()
    assert f".{CLUSTER['provider']['region']}." in registry
    assert CLUSTER["initialization_commands"][-1].endswith(f"--password-stdin {registry}")
    assert stack["PullImages"]["Properties"]["Roles"] == [{"Ref": "HeadRole"}, {"Ref": "WorkerRole"}]


def test_the_image_and_each_node_install_the_library_of_every_kind_of_model():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    (every,) = map(Requirement, extras["all"])
    assert every.extras == extras.keys() - {"all", "dev", "docs"}
    pinned = {line.partition("==")[0] for line in (ROOT / "constraints.txt").read_text().splitlines()}
    for command in ((ROOT / "infra/Dockerfile").read_text().splitlines()[-1], *CLUSTER["setup_commands"]):
        package, *boosters = shlex.split(command.partition("constraints.txt")[2])
        assert package.endswith("[all]")
        assert {"lightgbm", "xgboost-cpu"} <= set(boosters) <= pinned


def test_the_dockerfile_passes_hadolint():
    passes(BIN / "hadolint", "infra/Dockerfile")


def test_the_stack_passes_cfn_lint_with_the_bucket_policy_in_it(tmp_path):
    stack = yaml.safe_load((ROOT / "infra/aws_stack.yaml").read_text())
    policy = json.loads((ROOT / "infra/bucket_policy.json").read_text())
    properties = {"Bucket": {"Ref": "Bucket"}, "PolicyDocument": policy}
    stack["Resources"]["Policy"] = {"Type": "AWS::S3::BucketPolicy", "Properties": properties}
    (tmp_path / "stack.json").write_text(json.dumps(stack))
    passes(BIN / "cfn-lint", tmp_path / "stack.json")


def test_kubernetes_objects_and_the_pods_within_rays_pass_kubernetes_schema():
    cluster = BY_KIND["RayCluster"]["spec"]
    templates = [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]
    templates.append(BY_KIND["RayJob"]["spec"]["submitterPodTemplate"])
    pods = [{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "pod"}, **template} for template in templates]
    for each in [*pods, *(each for each in OBJECTS if each["apiVersion"] != "ray.io/v1")]:
        kubernetes_validate.validate(each, "1.34", strict=True)


def test_the_kubernetes_schedule_never_overlaps_and_uses_the_clusters_token():
    schedule, name = BY_KIND["CronJob"]["spec"], BY_KIND["RayCluster"]["metadata"]["name"]
    assert schedule["concurrencyPolicy"] == "Forbid"
    (container,) = schedule["jobTemplate"]["spec"]["template"]["spec"]["containers"]
    environment = {each["name"]: each.get("value") or each["valueFrom"] for each in container["env"]}
    assert environment["RAY_ADDRESS"] == f"http://{name}-head-svc:8265"
    assert environment["RAY_AUTH_TOKEN"]["secretKeyRef"]["name"] == name
    assert BY_KIND["RayJob"]["spec"]["clusterSelector"] == {"ray.io/cluster": name}
    for path in re.findall(r"/opt/shadowgraph/([\w/.]+)", json.dumps(OBJECTS)):
        assert (ROOT / path).is_file()


@pytest.mark.skipif(not shutil.which("crontab"), reason="needs cron")
def test_the_crontab_passes_crons_own_check():
    passes("crontab", "-n", "infra/crontab")


def test_no_cluster_sends_rays_usage_report():
    """With statistics off, a head still posts one report unless its address is empty."""
    for commands in (CLUSTER["head_start_ray_commands"], CLUSTER["worker_start_ray_commands"]):
        assert commands[-1].startswith("RAY_USAGE_STATS_REPORT_URL= ray start")
        assert "--disable-usage-stats" in commands[-1]
    (container,) = BY_KIND["RayCluster"]["spec"]["headGroupSpec"]["template"]["spec"]["containers"]
    assert {"name": "RAY_USAGE_STATS_REPORT_URL", "value": ""} in container["env"]
    assert 'RAY_USAGE_STATS_REPORT_URL=""' in (ROOT / "infra/Dockerfile").read_text()
