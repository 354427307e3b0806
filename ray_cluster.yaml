# For `ray up ray_cluster.yaml` on AWS, from the root of the checkout. docs/operations.md has the steps before it.
# It passes Ray's schema and EC2's, but has never been launched on a real cloud.
cluster_name: shadowgraph
max_workers: 9
upscaling_speed: 8
idle_timeout_minutes: 3
auth_mode: token

provider:
  type: aws
  region: us-east-1
  cache_stopped_nodes: false # A spot instance can't be stopped and started again.

auth:
  ssh_user: ubuntu

# Built from infra/Dockerfile, so that a new node has no dependency left to install. Put your account's number here.
docker:
  image: 111122223333.dkr.ecr.us-east-1.amazonaws.com/shadowgraph:0.5.0
  container_name: shadowgraph
initialization_commands:
  - >-
    aws ecr get-login-password --region us-east-1 |
    docker login --username AWS --password-stdin 111122223333.dkr.ecr.us-east-1.amazonaws.com

head_node_type: head
available_node_types:
  # It runs the driver, the scrape and the scoring.
  head:
    resources: {CPU: 4}
    node_config:
      InstanceType: m6i.xlarge
      # Ray's default image is too old for these GPUs. This is AWS's newest with a driver and Docker; an ami-... id pins it.
      ImageId: &image resolve:ssm:/aws/service/deeplearning/ami/x86_64/base-oss-nvidia-driver-gpu-ubuntu-22.04/latest/ami-id
      IamInstanceProfile: {Name: shadowgraph-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}]
  gpu_worker:
    min_workers: 0
    max_workers: 8
    # An audit reads these, to ask for GPUs while there are none. Change them with the instance type.
    resources: {CPU: 4, GPU: 1}
    node_config:
      InstanceType: g6.xlarge
      ImageId: *image
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: shadowgraph-worker}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}]
  # For a `score` job that is too large for the head. It offers no core, so only a job that asks for it starts it.
  scorer:
    min_workers: 0
    max_workers: 1
    resources: {CPU: 0, scorer: 1}
    node_config:
      InstanceType: r6i.2xlarge
      ImageId: *image
      IamInstanceProfile: {Name: shadowgraph-head}
      MetadataOptions: {HttpTokens: required}
      BlockDeviceMappings: [{DeviceName: /dev/sda1, Ebs: {VolumeSize: 150, VolumeType: gp3, Encrypted: true}}]

file_mounts:
  ~/shadowgraph: .
# Every node gets this copy, so token files, stores and the files with records' scores are left out wherever they are.
rsync_exclude: [.git, "*.env", .store, "*.partial", scores.parquet, answers.parquet, matches.parquet, people.parquet,
  scrape.parquet, split.parquet, summary.json, summary.md, submission.csv]
rsync_filter: [.gitignore]

# Written out, because the launcher's defaults can install a nightly Ray and open the dashboard to the network.
setup_commands:
  # The checkout's code may be newer than the image's.
  - pip install --constraint ~/shadowgraph/constraints.txt "$HOME/shadowgraph[all]" lightgbm xgboost-cpu
head_setup_commands: []
worker_setup_commands: []
# With usage statistics off, a head still posts one report unless RAY_USAGE_STATS_REPORT_URL is empty.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_REPORT_URL= ray start --head --port=6379 --dashboard-host=127.0.0.1 --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - RAY_USAGE_STATS_REPORT_URL= ray start --address=$RAY_HEAD_IP:6379 --disable-usage-stats
