r"""`shadowgraph buckets`, for `ray job submit`. It runs in the job's own process.

ray job submit --runtime-env infra/runtime_env.yaml --entrypoint-num-gpus 1 -- python jobs/buckets.py \
    --config jobs/configs/buckets-cifar100.toml --out s3://my-audits/buckets
"""

import sys

from shadowgraph.cli import main

if __name__ == "__main__":
    main(["buckets", *sys.argv[1:]])
