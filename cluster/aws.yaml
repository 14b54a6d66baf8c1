# Ray on EC2, with spot workers that come and go with the demand: `ray up cluster/aws.yaml`. Replace each YOUR-... value.
cluster_name: infocons
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: YOUR-REGION
  use_internal_ips: true # run the launcher inside the VPC, or over a VPN
  cache_stopped_nodes: false

auth:
  ssh_user: ubuntu

head_node_type: head
available_node_types:
  head:
    resources: {CPU: 0}
    node_config:
      <<: &machine
        ImageId: YOUR-UBUNTU-AMI # of a release that has Python 3.14
        SubnetIds: [YOUR-PRIVATE-SUBNET] # with a NAT gateway, for pip
        # Allow all traffic within the group, and SSH from you. Given no group, the launcher opens SSH to everyone.
        SecurityGroupIds: [YOUR-SECURITY-GROUP]
        MetadataOptions: {HttpTokens: required}
        BlockDeviceMappings:
          - DeviceName: /dev/sda1
            Ebs: {VolumeSize: 40, Encrypted: true}
      InstanceType: m7i.large
      # It needs aws-head-policy.json. The role that Ray would make lacks iam:PassRole, so could launch no worker.
      IamInstanceProfile: {Name: YOUR-HEAD-PROFILE}
  worker:
    min_workers: 0
    max_workers: 8
    resources: {}
    node_config:
      <<: *machine
      InstanceType: c7i.2xlarge
      InstanceMarketOptions: {MarketType: spot}
      IamInstanceProfile: {Name: YOUR-WORKER-PROFILE} # workers read the scenes, so it must allow reading the bucket

# The launcher sends the token in ~/.ray/auth_token to every node, and makes one if there is none.
auth_mode: token

# Paths start at the repository's root, where `pip wheel --no-deps --wheel-dir dist .` has been run.
file_mounts:
  ~/infocons/dist: dist
  ~/infocons/requirements.txt: deploy/requirements.txt

setup_commands:
  - cloud-init status --wait || true
  - sudo apt-get update --quiet && sudo apt-get install --quiet --yes python3.14-venv
  - python3.14 -m venv ~/infocons/venv
  - ~/infocons/venv/bin/pip install --quiet --requirement ~/infocons/requirements.txt
  - ~/infocons/venv/bin/pip install --quiet --no-deps --force-reinstall ~/infocons/dist/*.whl
  - grep -qs infocons/venv ~/.bashrc || echo 'export PATH="$HOME/infocons/venv/bin:$PATH"' >> ~/.bashrc

head_setup_commands:
  - ~/infocons/venv/bin/pip install --quiet boto3

head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=''
    ray start --head --port=6379 --include-dashboard=false --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=''
    ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
