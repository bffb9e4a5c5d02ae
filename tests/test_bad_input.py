from pathlib import Path

import pytest

from conftest import snapshot

SHARED = {
    "--episodes 0": "--episodes",
    "--episodes 99999999999": "--episodes",
    "--episodes many": "--episodes",
    "--seed -1": "--seed",
    "--gamma 1.01": "--gamma",
    "--gamma -0.1": "--gamma",
    "--gamma nan": "--gamma",
    "--lr 0": "--lr",
    "--lr -1e-3": "--lr",
    "--lr inf": "--lr",
    "--value-lr nan": "--value-lr",
    "--hidden 100000": "--hidden",
    "--value-hidden 0": "--value-hidden",
    "--batch-episodes -2": "--batch-episodes",
    "--window 1": "--window",
    "--episodes 9999 --window 9999 --hidden 4096": "--window and --hidden",
    "--probe-episodes 1": "--probe-episodes",
    "--max-episode-steps 0": "--max-episode-steps",
    "--loss-reduction max": "--loss-reduction",
    "--methods critic": "--methods",
    "--methods vanilla vanilla": "--methods",
    "--methods": "--methods",
    "--output-dir output/summary.json": "--output-dir",
    "--output-dir output/summary.json/below": "--output-dir",
    "--env Cartpol-v1": "CartPole-v1",
    "--env nowhere:Thing-v0": "'nowhere'",
    "--env toy_envs:NeedsExtra-v0": "pip install",
    "--env toy_envs:ManyActions-v0": "action space",
    "--env toy_envs:Sequences-v0": "observation space",
}
EXPERIMENT = {
    "--num-seeds 0": "--num-seeds",
    "--seed 4294967295": "--num-seeds",
    "--workers 0": "--workers",
    "--sweep lr": "--sweep",
    "--sweep env 1 2": "--sweep",
    "--sweep lr 1e-3 0": "--lr",
    "--sweep lr 1e-3 0.001": "twice",
    "--sweep hidden 8 2.5": "whole number",
}
RENDER = {
    "--policy missing.pt": "--policy",
    "--policy output/summary.json": "--policy",
    "--policy": "--policy",
    "--env toy_envs:Count-v0": "cannot be replayed",
}


@pytest.mark.parametrize(
    ("command", "flags", "named"),
    [("experiment", *case) for case in (SHARED | EXPERIMENT).items()]
    + [("render", *case) for case in (SHARED | RENDER).items()],
)
def test_bad_input_exits_2_names_its_cause_and_writes_nothing(request, command, flags, named):
    Path("output").mkdir()
    Path("output/summary.json").write_text("earlier results")
    before = snapshot()
    result = request.getfixturevalue(command)(flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr
    assert snapshot() == before
