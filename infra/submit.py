#!/usr/bin/env python3
"""Submits an audit to a Ray cluster, waits for it, and exits as the audit did.

    infra/submit.py CONFIG.toml --store s3://bucket/store

`ray job submit` exits 1 for a crossed gate as for a crash, and 0 for a stopped job. This exits 3, 1 and 1.
Arguments that are not its own go to `shadowgraph audit`. Relative paths start at the root of the checkout.
Of the checkout, only the package and the files that this audit names are sent.
"""

import argparse
import logging
import os
import shlex
import signal
import sys
import tempfile
import time
from pathlib import Path

import tenacity
import yaml
from job_files import needed_files
from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobStatus, JobSubmissionClient

ROOT = Path(__file__).resolve().parent.parent
POLL_SECONDS = 2
LINES_AFTER_A_FAILURE = 40
TAG = "shadowgraph.config"
ADDRESS_VARIABLES = ("RAY_API_SERVER_ADDRESS", "RAY_ADDRESS")


def parse() -> tuple[argparse.Namespace, list[str]]:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("config", metavar="CONFIG.toml", help="In the checkout, on the head node, or in S3.")
    # They are taken out of the environment, where Ray's client would prefer them to --address.
    addresses = [os.environ.pop(name, "") for name in ADDRESS_VARIABLES]
    parser.add_argument("--address", default=next(filter(None, addresses), "http://127.0.0.1:8265"))
    parser.add_argument("--send", action="append", default=[], metavar="PATH", help="Also send this file or folder.")
    parser.add_argument("--env", action="append", default=[], metavar="NAME", help="Pass this variable to the job.")
    parser.add_argument("--quiet", action="store_true", help="Print nothing unless it fails or the gate is crossed.")
    own, passed_on = parser.parse_known_args()
    if unset := [name for name in own.env if name not in os.environ]:
        # Without the name, in case a secret was typed in its place.
        parser.error(f"--env must name variables that are set, and {len(unset)} of them are not")
    for path in own.send:
        if os.path.normpath(path).split("/")[0] in ("", ".", "..") or not (ROOT / path).exists():
            parser.error(f"--send takes the relative path of a file or folder within {ROOT}, and {path} is not one")
    return own, passed_on


def submit(client: JobSubmissionClient, own: argparse.Namespace, passed_on: list[str]) -> str:
    config = own.config if "://" in own.config else os.path.normpath(own.config)
    for job in client.list_jobs():
        if (job.metadata or {}).get(TAG) == config and not job.status.is_terminal():
            sys.exit(f"Not submitted: job {job.submission_id} is still running {config}.")
    os.chdir(ROOT)
    runtime_env = yaml.safe_load(Path("infra/runtime_env.yaml").read_text())
    runtime_env.setdefault("env_vars", {}).update({name: os.environ[name] for name in own.env})
    entrypoint = shlex.join(["python", "jobs/audit.py", config, *passed_on])
    with tempfile.TemporaryDirectory() as folder:
        for file in needed_files(config, passed_on, own.send):
            (folder / file).parent.mkdir(parents=True, exist_ok=True)
            (folder / file).symlink_to(ROOT / file)
        runtime_env["working_dir"] = folder
        return client.submit_job(entrypoint=entrypoint, runtime_env=runtime_env, metadata={TAG: config})


@tenacity.retry(stop=tenacity.stop_after_delay(300), wait=tenacity.wait_fixed(POLL_SECONDS), reraise=True)
def look(client: JobSubmissionClient, job_id: str) -> tuple[JobDetails, str]:
    """A dropped tunnel is not the job's failure."""
    return client.get_job_info(job_id), client.get_job_logs(job_id)


def follow(client: JobSubmissionClient, job_id: str, quiet: bool) -> int:
    shown = 0
    while True:
        job, log = look(client, job_id)
        if not quiet:
            print(log[shown:], end="", flush=True)
            shown = len(log)
        if job.status.is_terminal():
            break
        time.sleep(POLL_SECONDS)
    if job.status == JobStatus.SUCCEEDED:
        return 0
    if quiet:
        print(*log.splitlines()[-LINES_AFTER_A_FAILURE:], sep="\n", flush=True)
    if job.status == JobStatus.FAILED and job.driver_exit_code in (1, 2, 3):
        return job.driver_exit_code
    cause = (job.message or "").partition("\n")[0]
    print(f"Job {job_id} {job.status.lower()}: {cause} Submit it again to resume.", file=sys.stderr)
    return 1


def main() -> int:
    own, passed_on = parse()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    logging.disable(logging.INFO)  # Ray announces its uploads, and cron would mail that.
    try:
        client = JobSubmissionClient(own.address)
        job_id = submit(client, own, passed_on)
        try:
            return follow(client, job_id, own.quiet)
        except KeyboardInterrupt:
            client.stop_job(job_id)
            print(f"Stopped job {job_id}. Submit it again to resume.", file=sys.stderr)
            return 130
    except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
        sys.exit(f"Can't use the Ray cluster at {own.address}: {error}")


if __name__ == "__main__":
    sys.exit(main())
