"""The deployment files agree with each other and with the product."""

import logging
import os
import platform
import re
import subprocess
import sys
import tomllib

import pytest
import yaml
from distributed.worker_memory import parse_memory_limit
from packaging.requirements import Requirement

from milliner.cli import COMMANDS
from milliner_service.settings import DRAIN_SECONDS, Settings
from tests.support.needs import ROOT
from tests.support.topology import DOCKERFILE, compose_services, last_instruction

ENTRYPOINT = (ROOT / "deploy/entrypoint.sh").read_text()
MANIFESTS = {
    manifest["kind"]: manifest
    for path in (ROOT / "deploy/kubernetes").glob("*.yaml")
    for manifest in yaml.safe_load_all(path.read_text())
}


@pytest.fixture(scope="module")
def services():
    return compose_services()


def test_every_service_is_locked_down_and_rotates_its_logs(services):
    for service in services.values():
        assert (service["user"], service["read_only"]) == (last_instruction("USER"), True)
        assert service["logging"]["options"]["max-size"]


def test_by_default_only_nginx_is_published_and_only_on_loopback(services):
    default = {name: service for name, service in services.items() if "profiles" not in service}
    assert set(default) == {"trainer", "server", "nginx"}
    published = [(n, p["host_ip"]) for n, s in default.items() for p in s.get("ports", [])]
    assert published == [("nginx", "127.0.0.1")]
    assert "ports" not in services["scheduler"]


def test_nginx_and_the_servers_share_the_default_body_limit(services):
    for name in ("server", "nginx", "nginx-tls"):
        limit = services[name]["environment"]["MILLINER_MAX_BODY_BYTES"]
        assert int(limit) == Settings().max_body_bytes


def test_whatever_opens_the_store_gets_temporary_credentials_whole():
    given = {
        f"AWS_{part}": part for part in ("ACCESS_KEY_ID", "SECRET_ACCESS_KEY", "SESSION_TOKEN")
    }
    services = compose_services(**given)
    for name in ("trainer", "server", "worker"):
        assert services[name]["environment"].items() >= given.items()


def test_dask_does_not_hold_a_worker_to_one_cores_share_of_the_memory(services):
    command = services["worker"]["command"]
    limit = command[command.index("--memory-limit") + 1]
    assert parse_memory_limit(limit, 1, total_cores=16, logger=logging.getLogger()) is None


@pytest.mark.skipif(platform.machine() != "x86_64", reason="names x86 processors")
@pytest.mark.parametrize(
    ("features", "shape"),
    [(re.search(r"FEATURES=(\+\S+)", ENTRYPOINT)[1], "8 16"), ("", "4 16")],
)
def test_kernels_are_laid_out_for_the_registers_of_the_processor_named(features, shape):
    code = "from milliner_models.jit import vectors; print(vectors.LANES, vectors.REGISTERS)"
    named = os.environ | {"NUMBA_CPU_NAME": "x86-64", "NUMBA_CPU_FEATURES": features}
    assert subprocess.check_output([sys.executable, "-c", code], env=named).decode() == f"{shape}\n"


def test_the_readme_the_makefile_and_the_image_keep_to_the_pythons_that_are_allowed():
    allowed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["requires-python"]
    first, past = map(int, re.fullmatch(r">=3\.(\d+),<3\.(\d+)", allowed).groups())
    readme, makefile = ((ROOT / name).read_text() for name in ("README.md", "Makefile"))
    assert all(f"Python 3.{first} to 3.{past - 1}" in text for text in (readme, makefile))
    assert f"(3, {first}) <= sys.version_info < (3, {past})" in makefile
    assert f"--python-version 3.{first} " in makefile
    assert all(first <= int(n) < past for n in re.findall(r"FROM python:3\.(\d+)", DOCKERFILE))


def test_every_dependency_is_pinned_within_its_bounds():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    pins = list(map(Requirement, (ROOT / "requirements.txt").read_text().splitlines()))
    extras = [line for lines in project["optional-dependencies"].values() for line in lines]
    for needed in map(Requirement, project["dependencies"] + extras):
        versions = [
            str(pin.specifier).removeprefix("==") for pin in pins if pin.name == needed.name
        ]
        assert versions and all(version in needed.specifier for version in versions), needed


def test_the_build_context_holds_what_the_dockerfile_copies():
    allowed = re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)
    assert all((ROOT / path).exists() for path in allowed)
    for line in re.findall(r"^COPY (?!--from|\. )(.*) \S+$", DOCKERFILE, re.MULTILINE):
        assert all(file.startswith(tuple(allowed)) for file in line.split())


def test_the_kubernetes_manifests_fit_together():
    pod = MANIFESTS["Deployment"]["spec"]["template"]
    (server,) = pod["spec"]["containers"]
    job = MANIFESTS["CronJob"]["spec"]["jobTemplate"]["spec"]["template"]["spec"]
    assert {server["args"][0], job["containers"][0]["args"][0]} <= set(COMMANDS)
    assert server["ports"][0]["containerPort"] == Settings().port
    assert MANIFESTS["Service"]["spec"]["selector"] == pod["metadata"]["labels"]
    assert pod["spec"]["terminationGracePeriodSeconds"] > DRAIN_SECONDS + 5
    scaled = MANIFESTS["HorizontalPodAutoscaler"]["spec"]["scaleTargetRef"]["name"]
    assert scaled == MANIFESTS["Deployment"]["metadata"]["name"]
