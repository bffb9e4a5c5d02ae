"""The commands as real processes: workers, signals and start-up."""

import io
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbclient
import nbformat
import pytest

from reinforce_lab import load_run
from reinforce_lab.command import workers

from helpers import ROOT, SCRIPT, SMALL, csv_rows, run_files, summary, tables

# While the file "stall" exists, runs hang once two are saved: the moment for a signal to land.
STALLING_ENV = """
import glob, os, time, gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Stalling(CartPoleEnv):
    def reset(self, *, seed=None, options=None):
        saved = len(glob.glob("output/runs/[bv]*"))
        if seed is not None and os.path.exists("stall") and saved >= 2:
            open("stalled", "w").close()
            time.sleep(60)
        return super().reset(seed=seed)

gymnasium.register("Stalling-v0", Stalling, max_episode_steps=50)
""".lstrip()
FLAGS = "--env stalling:Stalling-v0 --episodes 6 --num-seeds 3 --probe-episodes 2"


def start(script, flags):
    return subprocess.Popen(
        [sys.executable, script, *flags.split()],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as in a terminal
    )


def finish(script, flags):
    with start(script, flags) as process:
        stdout, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stdout, stderr


def interrupt(stop):
    """Stop a parallel experiment midway. Returns its exit status and stderr."""
    Path("stall").touch()
    Path("stalled").unlink(missing_ok=True)
    with start(SCRIPT, f"{FLAGS} --workers 2 --resume") as process:
        try:
            while not Path("stalled").exists():
                assert process.poll() is None, process.stderr.read()
                time.sleep(0.05)
            stop(process.pid)
            # The pipes stay open, and this times out, for as long as any worker lives.
            _, stderr = process.communicate(timeout=30)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
    Path("stall").unlink()
    return process.returncode, stderr


def test_after_ctrl_c_and_kill_9_resuming_gives_the_bytes_of_one_worker_left_alone():
    Path("stalling.py").write_text(STALLING_ENV)
    status, stderr = interrupt(lambda pid: os.killpg(pid, signal.SIGINT))
    assert status == 130
    assert "--resume" in stderr
    assert "Traceback" not in stderr
    status, _ = interrupt(lambda pid: os.kill(pid, signal.SIGKILL))
    assert status == -signal.SIGKILL

    kept = len(run_files("[bv]*"))
    _, stderr = finish(SCRIPT, f"{FLAGS} --workers 2 --resume")
    assert 2 <= kept < 6
    assert f"Reusing {kept} of 6 runs" in stderr
    finish(SCRIPT, f"{FLAGS} --workers 1 --output-dir alone")
    assert tables() == tables("alone")


def test_both_commands_run_without_a_display_and_an_edit_counts_as_new_code(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = Path(shutil.copy(SCRIPT, "."))
    stdout, stderr = finish(shutil.copy(ROOT / "render_cartpole_baseline.py", "."), SMALL)
    assert stdout.startswith("vanilla: return")
    assert stderr == ""
    flags = f"{SMALL} --num-seeds 1 --resume"
    assert "Reusing 2 of 2" in finish(script, flags)[1]
    script.write_bytes(b"# an edit\n" + script.read_bytes())
    assert "Reusing 0 of 2" in finish(script, flags)[1]


# Top-level statements in the script, a draw at import, and a method that imports the script.
TOP_LEVEL = """
import gymnasium, reinforce_lab.command.workers
reinforce_lab.command.workers.start_method = lambda: {!r}
gymnasium.spec("CartPole-v1").max_episode_steps -= 497
"""
PRIZE = """
import gymnasium, numpy, toy_envs

class Prize(toy_envs.Count):
    length, prize = None, numpy.random.rand()
    def pay(self, action):
        return self.prize

limit = gymnasium.spec("CartPole-v1").max_episode_steps
gymnasium.register("Prize-v0", Prize, max_episode_steps=limit)
"""


@pytest.mark.parametrize("start_method", ["fork", "spawn"])
def test_every_process_runs_the_same_experiment(monkeypatch, start_method):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "tests")]))
    Path("prize.py").write_text(PRIZE)
    top = TOP_LEVEL.format(start_method)
    Path("renamed.py").write_bytes(top.encode() + SCRIPT.read_bytes())
    finish("renamed.py", f"{SMALL} --env prize:Prize-v0 --methods gae --num-seeds 2 --workers 2")
    first_draw_of_seed_0 = 0.5488135039273248
    assert [float(row["return"]) for row in csv_rows()] == pytest.approx(
        [3 * first_draw_of_seed_0] * 8
    )


def test_an_environment_with_a_thread_pool_trains_on_two_workers(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests"))
    flags = f"{SMALL} --env toy_envs:Pooled-v0 --methods vanilla --num-seeds 2 --workers 2"
    subprocess.run([sys.executable, SCRIPT, *flags.split()], check=True, timeout=200)
    assert len(csv_rows()) == 8


@pytest.fixture
def forking(monkeypatch):
    """Within another program, such as pytest, workers are only ever forked."""
    monkeypatch.setattr(workers, "start_method", lambda: "fork")


def test_a_dead_worker_names_its_run(experiment, forking):
    result = experiment(
        "--env toy_envs:Dies-v0 --methods vanilla --seed 4 --episodes 999 --workers 2"
    )
    assert result.returncode == 1
    assert "vanilla, seed 5: a worker process died" in result.stderr


def test_a_bug_in_a_worker_keeps_its_traceback(experiment, forking):
    result = experiment("--env toy_envs:Crashes-v0 --workers 2")
    assert result.returncode == 1
    assert "return 1 / (self.episode - 3)" in result.stderr


def test_ctrl_c_as_the_pool_starts_is_heard(experiment, monkeypatch, forking):
    submit = workers.ProcessPoolExecutor.submit

    def interrupted(*given):
        signal.raise_signal(signal.SIGINT)
        return submit(*given)

    monkeypatch.setattr(workers.ProcessPoolExecutor, "submit", interrupted)
    assert experiment("--workers 2 --episodes 5000").returncode == 130
    assert run_files("[bv]*") == []


def test_importing_the_script_loads_no_plotting():
    check = (
        "import signal, sys, reinforce_with_baseline\n"
        "from reinforce_lab import load_results\n"
        "assert signal.getsignal(2) in (signal.default_int_handler, signal.SIG_IGN)\n"
        "assert 'matplotlib' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0


FULL_DISK = """
import pathlib
write = pathlib.Path.write_bytes
pathlib.Path.write_bytes = lambda path, data: write(pathlib.Path("/dev/full"), data)
"""
ANNOUNCE = """
def update(*given, real=update):
    import os
    with open(f"busy{os.getpid()}", "a") as file:
        file.write(".")
    return real(*given)

def algorithm"""


@pytest.mark.parametrize(("start_method", "is_full"), [("fork", 0), ("spawn", 0), ("fork", 1)])
def test_ctrl_c_saves_what_every_worker_has_so_far(monkeypatch, start_method, is_full):
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    text = TOP_LEVEL.format(start_method) + SCRIPT.read_text("utf-8").replace(
        "def algorithm", ANNOUNCE
    )
    if is_full:
        text = FULL_DISK + text
    Path("long.py").write_text(text, "utf-8")
    with start("long.py", f"{SMALL} --episodes 200000 --num-seeds 2 --workers 2") as process:
        while sum(path.stat().st_size > 3 for path in Path().glob("busy*")) < 2:
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)  # to the parent alone, which must pass it on
        _, stderr = process.communicate(timeout=60)
    said = stderr.count("could not be saved" if is_full else "Saved ")
    assert (process.returncode, said, "Traceback" in stderr) == (130, 2, False)
    assert [load_run(path).finished for path in run_files()] == ([] if is_full else [False, False])


# In its fourth episode, this environment edits its own file, to pay ten times as much.
EDITED = """
import gymnasium, pathlib, toy_envs

class Edited(toy_envs.Count):
    def pay(self, action):
        if self.episode == 4:
            pathlib.Path(__file__).write_text(pathlib.Path("new.py").read_text())
        return PAY

PAY = 1
gymnasium.register("Edited-v0", Edited, max_episode_steps=3)
"""


def test_an_edit_during_tuning_does_not_reach_the_tuned_stage(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(ROOT), str(ROOT / "tests")]))
    Path("edited.py").write_text(EDITED)
    Path("new.py").write_text(EDITED.replace("PAY = 1", "PAY = 10"))
    Path("spawning.py").write_bytes(TOP_LEVEL.format("spawn").encode() + SCRIPT.read_bytes())
    flags = f"{SMALL} --env edited:Edited-v0 --methods vanilla --num-seeds 2 --workers 2"
    _, stderr = finish("spawning.py", f"{flags} --sweep lr 0.1 --tune")
    assert {row["return"] for row in csv_rows()} == {"3.0"}
    assert "edited.py has changed" in stderr


def test_a_notebook_runs_both_scripts_twice_and_its_own_edits():
    flags = f"{SMALL} --workers 2 --methods vanilla gae"
    experiment = f"%run {SCRIPT} {flags} --num-seeds 2"
    render = f"%run {ROOT / 'render_cartpole_baseline.py'} {flags} --replays 1"
    edit = f"""
import sys, torch
import reinforce_with_baseline as script

class Mine(script.Baseline):
    pass

script.discounted_returns = lambda rewards, gamma: torch.full([len(rewards)], 7.0)
sys.argv = "x {flags} __main__:Mine --num-seeds 2".split()
script.main()
"""
    cells = [
        f"import sys; sys.path.insert(0, {str(ROOT)!r})",
        experiment,
        render,
        experiment,
        render,
        edit,
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(each) for each in cells])
    nbclient.execute(notebook)
    for cell in notebook.cells[1:]:
        assert "Wrote" in "".join(output.get("text", "") for output in cell.outputs)
    means = {row["advantage_mean"] for row in csv_rows() if row["method"] != "gae"}
    assert means == {"7.0"}


def test_in_a_notebook_the_script_can_be_pasted_and_main_can_be_called():
    pasted = SCRIPT.read_text("utf-8").replace("= None  # per run; 500", "= 3  # per run; 500")
    cells = [
        f"import sys; sys.path.insert(0, {str(ROOT)!r})",
        pasted,
        "main(['--episodes', 2, '--num-seeds', '1', '--methods', 'gae', '--output-dir', 'list'])",
        "import render_cartpole_baseline as render; render.main('--episodes 2 --replays 1')",
    ]
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(each) for each in cells])
    nbclient.execute(notebook)
    for folder, expected in ("output", (3, 10)), ("list", (2, 1)):
        config = summary(folder)["config"]
        assert (config["episodes"], config["num_seeds"]) == expected
    assert Path("output/cartpole_comparison.gif").exists()


@pytest.mark.parametrize("encoding", ["cp1252", "cp1251"])
def test_output_that_cannot_hold_a_sign_spells_it_out(experiment, monkeypatch, encoding):
    stdout = io.TextIOWrapper(io.BytesIO(), encoding, write_through=True)
    monkeypatch.setattr(sys, "stdout", stdout)
    assert experiment().returncode == experiment("--audit 8 --num-seeds 1").returncode == 0
    assert b"REINFORCE at gamma = 0.99" in stdout.buffer.getvalue()


def test_the_progress_bar_shows_the_recent_return(experiment, monkeypatch):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setattr(workers.Bar, "update", lambda bar, _: bar.refresh())
    assert "recent return 3" in experiment("--max-episode-steps 3").stderr
