"""Validate and fuzz the OpenAPI schema. For a longer run, set SCHEMA_EXAMPLES to the example count per operation."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import call_command

from tests.support.http_agent import HttpAgent
from tests.support.install import REPOSITORY_ROOT

# Acceptance of valid bodies is not checked: a body can match the schema and reference a missing row.
CHECKS = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"


def test_openapi_schema_is_valid(tmp_path):
    call_command("spectacular", "--validate", "--fail-on-warn", "--file", tmp_path / "schema.yaml")


def test_https_deployment_passes_django_deploy_checks(make_install):
    process = make_install(COMPASS_URL="https://compass.example.org").run("check", "--deploy", "--fail-level", "DEBUG")
    assert "no issues (0 silenced)" in process.stdout


@pytest.mark.timeout(1800)
def test_schemathesis_finds_no_server_error_and_no_mismatch(make_install, tmp_path):
    example_count = os.environ.get("SCHEMA_EXAMPLES")
    install = make_install(os.environ.get("SCHEMA_SIZE", "sqlite"))
    install.serve("demo")
    key = install.run("create_api_key", "schema", "--scope", "admin").stdout.strip()
    command = [Path(sys.executable).with_name("schemathesis"), "run", f"{install.url}/api/v1/schema/"]
    command += ["--header", f"Authorization: Bearer {key}", "--checks", CHECKS, "--seed", "1", "--no-shrink"]
    command += ["--max-examples", example_count or "3", "--phases", "coverage,fuzzing" if example_count else "fuzzing"]
    command += ["--suppress-health-check", "all", "--warnings", "off", "--generation-database", "none", "--no-color"]
    with HttpAgent(lambda body, headers: {"reply": "Hello."}) as agent:
        hook_environment = {
            "SCHEMATHESIS_HOOKS": "tests.support.schema_hooks",
            "TARGET_URL": agent.url,
            "PYTHONPATH": str(REPOSITORY_ROOT),
        }
        process = subprocess.run(
            command, env=os.environ | hook_environment, cwd=tmp_path, capture_output=True, text=True
        )
    print(process.stdout, process.stderr, install.log[-20_000:])
    assert process.returncode == 0
