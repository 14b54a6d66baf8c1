"""cluster/ and deploy/ against their schemas and linters, and against what docs/clusters.md promises of them."""

import json
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import tomllib
from importlib.util import find_spec
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

ROOT = Path(__file__).parents[2]
LAUNCHERS = ["cluster/machines.yaml", "cluster/aws.yaml"]


def text(name):
    return (ROOT / name).read_text()


def load(name):
    return yaml.safe_load(text(name))


def lint(tool, *arguments, given=None):
    command = [Path(sysconfig.get_path("scripts"), tool), *arguments]
    done = subprocess.run(command, cwd=ROOT, input=given, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


PINS = dict(line.split("==") for line in text("deploy/requirements.txt").splitlines() if not line.startswith("#"))
COMPOSE, RAY_JOB = load("deploy/compose.yaml"), load("deploy/rayjob.yaml")
RAY_CLUSTER = RAY_JOB["spec"]["rayClusterSpec"]
POD_GROUPS = [RAY_CLUSTER["headGroupSpec"], *RAY_CLUSTER["workerGroupSpecs"]]


def start_commands(launcher):
    return [load(launcher)[f"{role}_start_ray_commands"][-1] for role in ("head", "worker")]


def test_shell_scripts():
    lint(
        "shellcheck", "--external-sources", *ROOT.glob("cluster/*.sh"), "cluster/slurm.sbatch", "tests/deploy/hosts.sh"
    )


def test_slurm_script_is_authenticated_and_quiet():
    exported = " ".join(re.findall(r"^export (.*)", text("cluster/slurm.sbatch"), re.MULTILINE)).split()
    wanted = {"RAY_AUTH_TOKEN", "RAY_AUTH_MODE=token", "RAY_USAGE_STATS_ENABLED=0", "RAY_USAGE_STATS_REPORT_URL="}
    assert wanted <= set(exported)


@pytest.mark.parametrize("name", LAUNCHERS)
def test_launcher(name):
    config = load(name)
    schema = Path(find_spec("ray").origin).parent / "autoscaler/ray-schema.json"
    jsonschema.validate(config, json.loads(schema.read_text()))
    commands = [command for key, commands in config.items() if key.endswith("_commands") for command in commands]
    lint("shellcheck", "--shell=bash", "--severity=warning", "-", given="\n".join(commands))
    assert config["auth_mode"] == "token"
    assert all("RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL='' ray start" in c for c in start_commands(name))


def test_aws_nodes_are_private():
    config = load("cluster/aws.yaml")
    assert config["provider"]["use_internal_ips"]
    assert all(kind["node_config"]["SecurityGroupIds"] for kind in config["available_node_types"].values())


def test_the_aws_head_may_pass_the_workers_their_role():
    config = load("cluster/aws.yaml")
    assert all(kind["node_config"]["IamInstanceProfile"] for kind in config["available_node_types"].values())
    allowed = {str(one["Action"]): one for one in json.loads(text("cluster/aws-head-policy.json"))["Statement"]}
    assert allowed["iam:PassRole"]["Resource"].endswith(":role/YOUR-WORKER-ROLE")
    assert config["cluster_name"] in allowed["ec2:TerminateInstances"]["Condition"]["StringEquals"].values()


def test_the_ray_job_succeeds_if_only_a_scene_failed(tmp_path):
    program = RAY_JOB["spec"]["entrypoint"].split()[0]
    (tmp_path / "broken.png").write_bytes(b"no image")
    (tmp_path / "model.csv").write_text("x,y,z\n0,0,0\n1,0,0\n0,2,0\n0,0,3")
    (tmp_path / "camera.json").write_text('{"scale": 20}')
    find = ["find", tmp_path / "broken.png", "--model", tmp_path / "model.csv", "--camera", tmp_path / "camera.json"]
    job = [sys.executable, ROOT / "deploy" / program]
    assert subprocess.run([sys.executable, "-m", "infocons_dist", *find], cwd=ROOT).returncode == 1
    assert subprocess.run([*job, *find]).returncode == 0
    assert subprocess.run([*job, *find[:2]]).returncode == 2
    assert os.access(job[1], os.X_OK)


def test_images_are_tagged_with_the_version():
    version = Version(tomllib.loads(text("pyproject.toml"))["project"]["version"]).base_version
    for name in ("deploy/Dockerfile", "deploy/compose.yaml", "deploy/rayjob.yaml", "docs/clusters.md"):
        assert set(re.findall(r"infocons-dist:(\S+)", text(name))) == {version}, name


def test_dockerfile():
    lint("hadolint", "deploy/Dockerfile")
    dockerfile = text("deploy/Dockerfile")
    assert int(re.findall(r"^USER (\d+)$", dockerfile, re.MULTILINE)[-1]) > 0
    assert re.search(r"^FROM python:\d+\.\d+\.\d+-", dockerfile, re.MULTILINE)
    assert "RAY_AUTH_MODE=token" in dockerfile and "RAY_USAGE_STATS_ENABLED=0" in dockerfile
    assert "EXPOSE" not in dockerfile and "RAY_AUTH_TOKEN" not in dockerfile
    copied = {source for line in re.findall(r"^COPY (.*) \S+$", dockerfile, re.MULTILINE) for source in line.split()}
    assert copied == set(re.findall(r"^!(.*)", text("deploy/Dockerfile.dockerignore"), re.MULTILINE))
    assert all((ROOT / source).exists() for source in copied)


def test_pins_satisfy_the_project():
    pins = {canonicalize_name(name): version for name, version in PINS.items()}
    for needed in map(Requirement, tomllib.loads(text("pyproject.toml"))["project"]["dependencies"]):
        version = pins.get(canonicalize_name(needed.name))
        assert version and version in needed.specifier, f"deploy/requirements.txt lacks {needed}"
    assert RAY_CLUSTER["rayVersion"] == pins["ray"]


def test_compose():
    lint("check-jsonschema", "--builtin-schema", "vendor.compose-spec", "deploy/compose.yaml")
    assert COMPOSE["networks"]["default"]["internal"]
    for service in COMPOSE["services"].values():
        assert not {"ports", "network_mode"} & set(service)
        assert service["environment"]["RAY_AUTH_MODE"] == "token"
        assert service["environment"]["RAY_AUTH_TOKEN"].startswith("${RAY_AUTH_TOKEN:?")
        assert service["environment"]["RAY_USAGE_STATS_ENABLED"] == "0"


def test_ray_job():
    jsonschema.validate(RAY_JOB, load("tests/deploy/rayjob.schema.yaml"))
    assert RAY_CLUSTER["authOptions"]["mode"] == "token" and RAY_CLUSTER["enableInTreeAutoscaling"]
    assert RAY_CLUSTER["headGroupSpec"]["serviceType"] == "ClusterIP"


@pytest.mark.parametrize("group", POD_GROUPS, ids=["head", "workers"])
def test_ray_job_pods(group):
    pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ray"}} | group["template"]
    kubernetes_validate.validate(pod, kubernetes_validate.utils.latest_version(), strict=True)
    (container,) = pod["spec"]["containers"]
    assert container["securityContext"]["runAsNonRoot"] and "ports" not in container
    assert {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in container["env"]


def test_ray_start_knows_every_option():
    commands = [*map(" ".join, map(start_commands, LAUNCHERS)), *(s["command"] for s in COMPOSE["services"].values())]
    used = {option for command in commands for option in re.findall(r"--[a-z-]+", command)}
    used |= {f"--{name}" for group in POD_GROUPS for name in group["rayStartParams"]}
    code = "from ray.scripts.scripts import start; print(*(name for option in start.params for name in option.opts))"
    known = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert used <= set(known)


def test_the_ray_jobs_entrypoint_is_a_valid_call():
    from typer.main import get_command

    from infocons_dist.cli import app

    _, command, *arguments = shlex.split(RAY_JOB["spec"]["entrypoint"])
    assert get_command(app).commands[command].make_context(command, arguments).params["address"] == "auto"
