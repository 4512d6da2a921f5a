"""Keeps the frameworks' tracing off, here and in every process that these tests start."""

import os
import sys
from pathlib import Path

import pytest

from effects.testing import MemoryLedger

from .world import World

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGSMITH_TRACING_V2="false",
    LANGCHAIN_TRACING_V2="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_BANNER="1",
)

PROGRAMS = {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


@pytest.fixture
def ledger():
    return MemoryLedger()


@pytest.fixture
def world():
    world = World()
    yield world
    world.answering.set()
