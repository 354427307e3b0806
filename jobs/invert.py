r"""`shadowgraph invert`, for `ray job submit`. It runs in the job's own process.

ray job submit --runtime-env infra/runtime_env.yaml --entrypoint-num-gpus 1 -- python jobs/invert.py \
    s3://my-audits/digits-model --out s3://my-audits/digits
"""

import sys

from shadowgraph.cli import main

if __name__ == "__main__":
    main(["invert", *sys.argv[1:]])
