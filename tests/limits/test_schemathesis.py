"""Requests generated from the API's own description, valid and not, never get a 5xx."""

import subprocess
import sys
from pathlib import Path

import pytest

from tests.limits import tools
from tests.limits.playing import shown, win

SCHEMATHESIS = Path(sys.executable).with_name("schemathesis")


@pytest.mark.timeout(600)
@pytest.mark.parametrize("role", ["agent", "operator"])
def test_no_request_gets_a_server_error(stack, ledger, path, tmp_path, role):
    run = win(ledger, lambda: tools.hanging_call(path)).run_id
    [case] = shown(stack, run)["escalations"]
    (tmp_path / "schemathesis.toml").write_text(
        f"""
        [dictionaries.runs]
        values = ["{run}"]
        [dictionaries.cases]
        values = ["{case["id"]}"]
        [parameters]
        "path.run_id" = {{ dictionary = "runs", probability = 0.5 }}
        "path.case_id" = {{ dictionary = "cases", probability = 0.5 }}
        """
    )
    options = {
        "header": f"Authorization: Bearer {getattr(stack, f'{role}_token')}",
        "include-path" if role == "agent" else "exclude-path": "/api/v1/commands",
        "checks": "not_a_server_error",
        "phases": "fuzzing",
        "max-examples": 150 if role == "agent" else 30,
        "seed": 1,
        "generation-database": "none",
        "suppress-health-check": "all",
        "request-timeout": 60,
    }
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [SCHEMATHESIS, "run", f"{stack.url}/api/v1/openapi.json", *flags]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "cannot be processed" not in stack.logs()  # The store answers 200 for a command that crashed the core.
