import json
import runpy
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLE = Path(__file__).parents[2] / "examples" / "population.py"


def run(capsys, picture, arguments):
    runpy.run_path(EXAMPLE)["main"]([*arguments.split(), "--out", str(picture)])
    return json.loads(capsys.readouterr().out.splitlines()[-1])


def test_it_draws_a_cross_play_picture(capsys, tmp_path):
    result = run(capsys, tmp_path / "new" / "table.png", "--size 3 --steps 64 --episodes 2")
    assert result["pairs"] == 3
    assert imread(result["picture"]).std() > 0


@pytest.mark.heavy
def test_later_members_beat_earlier_ones(capsys, tmp_path):
    result = run(capsys, tmp_path / "table.png", "--size 3 --steps 10000 --episodes 150")
    assert result["later_ahead"] == result["pairs"] == 3
    assert result["later_score"] > 0.6
