# Ray on machines that you reach by SSH: `ray up cluster/machines.yaml`. Replace each YOUR-... value.
# They need rsync and the same Python 3.14, and belong on a private network: Ray's traffic is not encrypted.
cluster_name: infocons

provider:
  type: local
  head_ip: YOUR-HEAD
  worker_ips: [YOUR-WORKER-1, YOUR-WORKER-2]

auth:
  ssh_user: YOUR-USER
  ssh_private_key: ~/.ssh/YOUR-KEY # the head gets a copy, to reach the workers; make a key for this alone

# The launcher sends the token in ~/.ray/auth_token to every node, and makes one if there is none.
auth_mode: token

# Paths start at the repository's root, where `pip wheel --no-deps --wheel-dir dist .` has been run.
file_mounts:
  ~/infocons/dist: dist
  ~/infocons/requirements.txt: deploy/requirements.txt

setup_commands:
  - python3.14 -m venv ~/infocons/venv
  - ~/infocons/venv/bin/pip install --quiet --requirement ~/infocons/requirements.txt
  - ~/infocons/venv/bin/pip install --quiet --no-deps --force-reinstall ~/infocons/dist/*.whl
  - grep -qs infocons/venv ~/.bashrc || echo 'export PATH="$HOME/infocons/venv/bin:$PATH"' >> ~/.bashrc

# Ray's default autoscaler, v2, cannot drive a list of machines: with it, no worker ever starts.
head_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_enable_autoscaler_v2=0 RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=''
    ray start --head --port=6379 --include-dashboard=false --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - >-
    ulimit -n "$(ulimit -Hn)"; RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=''
    ray start --address="$RAY_HEAD_IP:6379" --disable-usage-stats
