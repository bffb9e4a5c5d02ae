from pathlib import Path

import gymnasium as gym
import pytest

from reinforce_lab.measure import memory

from helpers import snapshot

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
    "--batch-episodes 6 --group-size 4": "multiple of --group-size",
    "--methods rloo --batch-episodes 4 --group-size 1": "--group-size",
    "--batch-steps 10000000 --episodes None --total-steps 10000000 --hidden 999": "--batch-steps",
    "--total-steps 0": "--total-steps",
    "--window 1": "--window",
    "--episodes 9999 --window 9999 --hidden 4096": "--window and --hidden",
    "--probe-episodes 1": "--probe-episodes",
    "--max-episode-steps 0": "--max-episode-steps",
    "--loss-reduction max": "--loss-reduction",
    "--methods critic": "--methods",
    "--methods vanilla vanilla": "--methods",
    "--methods": "--methods",
    "--methods vanilla --methods vanilla": "twice",
    "--methods vanilla grpo": "grpo",
    "--methods nowhere:Mine": "'nowhere'",
    "--methods toy_envs:Count": "no Baseline named 'Count'",
    "--env-kwargs max_episode_steps=2.5": "whole number",
    "--env-kwargs slippery": "KEY=VALUE",
    "--env-kwargs gravty=3": "gravty",
    "--env FrozenLake-v1 --env-kwargs map_name=9x9": "map_name=9x9",
    "--env FrozenLake-v1 --env-kwargs is_slippery=maybe": "True or False",
    "--env ALE/Pong-v5": "No package that provides ALE/",
    "--total-steps 2.5": "whole number",
    "--methods rloo --batch-episodes 2 --episodes 1": "--episodes",
    "--gae-lambda 2": "--gae-lambda",
    "--output-dir output/summary.json": "--output-dir",
    "--output-dir output/summary.json/below": "--output-dir",
    "--output-dir=": "--output-dir",
    "--env Cartpol-v1": "CartPole-v1",
    "--env nowhere:Thing-v0": "'nowhere'",
    "--env toy_envs:NeedsExtra-v0": "pip install",
    "--env toy_envs:ManyActions-v0": "action space",
    "--env toy_envs:Sequences-v0": "observation space",
}
EXPERIMENT = {
    "--num-seeds 0": "--num-seeds",
    "--seed 4294967295": "--num-seeds",
    "--episodes 1000000 --num-seeds 1000": "memory",
    "--workers 0": "--workers",
    "--tune": "--sweep",
    "--sweep seed 0 1 --tune": "--tune",
    "--against constant": "--against",
    "--eval-episodes -1": "--eval-episodes",
    "--audit 64 --eval-episodes 3": "--audit",
    "--sweep lr": "--sweep",
    "--sweep lr 1 2 --sweep gamma 0 1": "twice",
    "--sweep loss-reduction sum max": "sum, mean or batch-mean",
    "--figure-format jpg": "--figure-format",
    "--audit 3": "--audit",
    "--compare output": "two or more",
    "--compare output elsewhere": "--compare",
    "--sweep env 1 2": "--sweep",
    "--sweep lr 1e-3 0": "--lr",
    "--sweep lr 1e-3 0.001": "twice",
    "--sweep hidden 8 2.5": "whole number",
    "--sweep episodes 500 1,500": "one number or several",
    "--sweep hidden 8,1,024": "one number or several",
    "--sweep gae-lambda 0,01": "one number or several",
    "--audit 8 --hidden 4096": "--audit, --methods and --hidden",
}
RENDER = {
    "--policy missing.pt": "--policy",
    "--policy output/summary.json": "--policy",
    "--policy": "--policy",
    "--replays 0": "--replays",
    "--speed 0": "--speed",
    "--env toy_envs:Count-v0": "cannot be replayed",
}


@pytest.mark.parametrize(
    ("command", "flags", "named"),
    [("experiment", *case) for case in (SHARED | EXPERIMENT).items()]
    + [("render", *case) for case in (SHARED | RENDER).items()],
)
def test_bad_input_exits_2_names_its_cause_and_writes_nothing(
    request, monkeypatch, command, flags, named
):
    monkeypatch.setattr(memory, "memory_limit", lambda: 8e9)
    Path("output").mkdir()
    Path("output/summary.json").write_text("earlier results")
    before = snapshot()
    result = request.getfixturevalue(command)(flags)
    assert (result.returncode, result.stdout) == (2, "")
    assert named in result.stderr
    assert "Traceback" not in result.stderr
    assert snapshot() == before


def test_a_bug_in_the_script_or_in_an_environment_gets_its_line(experiment, script):
    result = experiment("--env toy_envs:Typo-v0")
    assert result.returncode == 1
    assert "self.lenght += 1" in result.stderr
    make = script.make_env
    script.make_env = lambda *given: gym.wrappers.NormaliseReward(make(*given))
    result = experiment()
    assert result.returncode == 1
    assert "NormaliseReward(make(*given))" in result.stderr
    assert "--env" not in result.stderr
