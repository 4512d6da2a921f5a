"""Installs outside the checkout, from a built wheel and from a git URL."""

import shutil
import subprocess
import sys
import zipfile

import pytest
from uv import find_uv_bin

from tests.support import ROOT
from tests.support.processes import environment

SOURCES = ["pyproject.toml", "README.md", ".gitignore", "effects", "escalations", "templates", "static"]


def run(*command, cwd, **env):
    env["PYTHONDONTWRITEBYTECODE"] = ""  # uv installs no bytecode, and each process would compile Django afresh.
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment(env), capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def install(requirement, folder):
    run(find_uv_bin(), "venv", "--python", sys.executable, "venv", cwd=folder)
    run(find_uv_bin(), "pip", "install", "--python", "venv", requirement, cwd=folder)
    return folder / "venv" / "bin" / "quiesce"


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree, committed to a repository of its own."""
    folder = tmp_path_factory.mktemp("repository")
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    run("git", "init", cwd=folder)
    run("git", "add", ".", cwd=folder)
    run("git", "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-m", "Snapshot", cwd=folder)
    return folder


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    """Built from the source distribution, so that one is tested too."""
    folder = tmp_path_factory.mktemp("dist")
    run(find_uv_bin(), "build", "--python", sys.executable, "--out-dir", folder, cwd=repository)
    return next(folder.glob("*.whl"))


def test_the_wheel_has_its_pages_and_types_inside_its_packages(wheel):
    names = set(zipfile.ZipFile(wheel).namelist())
    assets = [path for folder in ("templates", "static") for path in (ROOT / folder).rglob("*") if path.is_file()]
    assert assets
    assert {f"effects/server/{path.relative_to(ROOT)}" for path in assets} | {"effects/py.typed"} <= names
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"effects", "escalations"}


@pytest.fixture(scope="module", params=["wheel", "git"])
def installed(request, repository, wheel, tmp_path_factory):
    requirement = {"wheel": wheel, "git": f"git+{repository.as_uri()}"}[request.param]
    return install(requirement, tmp_path_factory.mktemp("user"))


def test_the_demo_passes_its_check_with_redis(installed, tmp_path):
    output = run(installed, "demo", "--check", cwd=tmp_path)
    assert "Jobs run on RQ workers" in output
    assert "the shop holds exactly what it should" in output


def test_the_demo_passes_its_check_without_redis(installed, tmp_path):
    output = run(installed, "demo", "--check", cwd=tmp_path, PATH=installed.parent)
    assert "Jobs run on threads" in output
    assert "the shop holds exactly what it should" in output


def test_an_installed_copy_finds_its_templates_and_static_files(installed, tmp_path):
    script = (
        "from django.contrib.staticfiles.finders import find; from django.template.loader import get_template; "
        "print(get_template('base.html').origin.name, find('quiesce.css'))"
    )
    found = run(installed, "shell", "-c", script, cwd=tmp_path)
    assert "site-packages/effects/server/templates/base.html" in found
    assert "site-packages/effects/server/static/quiesce.css" in found
