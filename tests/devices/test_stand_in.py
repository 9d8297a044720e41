import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_training_and_scoring_work_on_a_stand_in_for_a_gpu():
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", Path(__file__).with_name("on_the_stand_in.py")]
    ended = subprocess.run(command, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stdout
