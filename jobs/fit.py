r"""`shadowgraph fit`, for `ray job submit`. It runs in the job's own process.

ray job submit --runtime-env infra/runtime_env.yaml --entrypoint-num-gpus 1 -- python jobs/fit.py \
    --config jobs/configs/punks.toml s3://my-audits/data/cpunks --out s3://my-audits/punks
"""

import sys

from shadowgraph.cli import main

if __name__ == "__main__":
    main(["fit", *sys.argv[1:]])
