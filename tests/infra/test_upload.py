"""What leaves the checkout when a job is submitted, as seen by a stand-in for the cluster's dashboard."""

import io
import json
import os
import shutil
import subprocess
import sys
import threading
import zipfile
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from tests.support import ROOT

NEEDED = {
    "audit.toml": 'store = "results"\n[reference]\ndataset = "noisy-digits"\n[shadows]\nrecipe = "recipe.py:mine"',
    "recipe.py": 'import layers\nfrom recipes.blocks import conv\nopen("params.json")',
    "layers.py": "",
    "params.json": "{}",
    "recipes/blocks/conv.py": 'from . import norm\nPath(__file__).parent / "tables" / "sizes.txt"',
    "recipes/blocks/norm.py": "",
    "recipes/blocks/tables/sizes.txt": "",
}
PRIVATE = [
    *("target.env", ".env", "token", "credentials.json", "secrets.toml", "scrape.parquet", "submission.csv"),
    *("results/summary.json", "models/weights.safetensors", "data/records.csv", "venv/site.py"),
    *("jobs/target.env", "jobs/configs/token.txt", "jobs/results/report.html", "recipes/target.env"),
]


@pytest.fixture
def checkout(tmp_path):
    for folder in ("lib", "jobs", "infra"):
        shutil.copytree(ROOT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ROOT.glob(".*ignore"):
        shutil.copy(file, tmp_path)
    for name, text in (NEEDED | dict.fromkeys(PRIVATE, "private")).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path


@contextmanager
def dashboard(jobs=None):
    """Yields its address, and the names of the files that it was sent. It adds each submitted job to `jobs`."""
    import ray

    uploaded = set()
    job = {"type": "SUBMISSION", "status": "SUCCEEDED", "entrypoint": "", "job_id": "1", "submission_id": "1"}

    class Dashboard(BaseHTTPRequestHandler):
        def answer(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            if self.command == "PUT":
                uploaded.update(zipfile.ZipFile(io.BytesIO(body)).namelist())
            elif self.command == "POST" and jobs is not None:
                jobs.append(json.loads(body))
            replies = {
                "GET /api/version": {"version": "4", "ray_version": ray.__version__},
                "GET /api/jobs/": [],
                "POST /api/jobs/": {"job_id": "1", "submission_id": "1"},
                "GET /api/jobs/1": job,
                "GET /api/jobs/1/logs": {"logs": ""},
            }
            reply = replies.get(f"{self.command} {self.path}")
            self.send_response(404 if reply is None and self.command == "GET" else 200)
            self.end_headers()
            self.wfile.write(json.dumps(reply).encode())

        do_GET = do_PUT = do_POST = answer

    with HTTPServer(("127.0.0.1", 0), Dashboard) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}", uploaded
        finally:
            server.shutdown()


def run(checkout, *command, **variables):
    done = subprocess.run(command, cwd=checkout, env=os.environ | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def package_of(checkout):
    return {str(path.relative_to(checkout / "lib")) for path in (checkout / "lib").rglob("*") if path.is_file()}


def test_rays_own_command_sends_the_job_and_the_whole_package_and_nothing_private(checkout):
    with dashboard() as (address, uploaded):
        submit = Path(sys.executable).with_name("ray"), "job", "submit", "--address", address, "--no-wait"
        run(checkout, *submit, "--runtime-env", "infra/runtime_env.yaml", "--", "python", "jobs/audit.py", "audit.toml")
    assert uploaded.isdisjoint(PRIVATE)
    assert uploaded >= {*NEEDED, "jobs/audit.py", "jobs/configs/weekly.toml", *package_of(checkout)}


def test_the_script_sends_what_its_config_needs_and_only_to_the_address_given(checkout):
    for name in ("members.txt", "vocabulary.txt"):
        (checkout / name).write_text("a")
    more = "--set", "score.truth=members.txt", "--send", "vocabulary.txt"
    with dashboard() as (address, uploaded), dashboard() as (other, misdirected):
        submit = sys.executable, "infra/submit.py", "audit.toml", "--address", address
        run(checkout, *submit, *more, RAY_ADDRESS=other, RAY_API_SERVER_ADDRESS=other)
    assert not misdirected
    assert uploaded == {*NEEDED, "jobs/audit.py", "members.txt", "vocabulary.txt", *package_of(checkout)}


def test_the_script_passes_set_baseline_on_to_the_audit(checkout):
    jobs = []
    with dashboard(jobs) as (address, _):
        run(checkout, sys.executable, "infra/submit.py", "--set-baseline", "audit.toml", "--address", address)
    assert [job["entrypoint"] for job in jobs] == ["python jobs/audit.py audit.toml --set-baseline"]


def test_a_model_goes_when_the_script_finds_it_named_or_rayignore_lists_it(checkout):
    models = {"tuned/config.json", "base/config.json", "model.onnx"}
    for name in models:
        (checkout / name).parent.mkdir(exist_ok=True)
        (checkout / name).write_text("{}")
    with dashboard() as (address, uploaded):
        named = "--set", "target.model=tuned", "--set", "target.base=base"
        run(checkout, sys.executable, "infra/submit.py", "audit.toml", "--address", address, *named)
    assert uploaded & models == {"tuned/config.json", "base/config.json"}
    with (checkout / ".rayignore").open("a") as rules:
        rules.write("!/model.onnx\n!/tuned\n")
    with dashboard() as (address, uploaded):
        submit = Path(sys.executable).with_name("ray"), "job", "submit", "--address", address, "--no-wait"
        run(checkout, *submit, "--runtime-env", "infra/runtime_env.yaml", "--", "python", "jobs/audit.py", "audit.toml")
    assert uploaded & models == {"tuned/config.json", "model.onnx"}
