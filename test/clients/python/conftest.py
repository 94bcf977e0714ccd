"""These tests are run by clients.long.test.ts, which starts the service that they call."""

import json
import os
from types import SimpleNamespace

import pytest


@pytest.fixture
def service():
    return SimpleNamespace(**json.loads(os.environ["SERVICE"]))
