# From the root of the checkout: docker build --file infra/Dockerfile --tag REGISTRY/shadowgraph:0.5.0 .
FROM rayproject/ray:2.61.0-py311-gpu

ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL="" HF_HUB_DISABLE_TELEMETRY=1
WORKDIR /opt/shadowgraph

# The largest download has a layer of its own, which a change to the code leaves alone.
COPY constraints.txt ./
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt torch

COPY pyproject.toml README.md ./
COPY lib lib
COPY jobs jobs
COPY infra infra
# Every kind of model. For a pickle or a booster, make constraints.txt name the version that saved it.
# hadolint ignore=DL3013
RUN pip install --no-cache-dir --constraint constraints.txt ".[all]" lightgbm xgboost-cpu
