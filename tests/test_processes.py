"""The commands as real processes: workers, signals and start-up."""

import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from conftest import ROOT, SCRIPT, SMALL, run_files, tables

# While the file "stall" exists, runs hang once two are saved: the moment for a signal to land.
STALLING_ENV = """
import os, time, gymnasium
from gymnasium.envs.classic_control import CartPoleEnv

class Stalling(CartPoleEnv):
    def reset(self, *, seed=None, options=None):
        if seed is not None and os.path.exists("stall") and len(os.listdir("output/runs")) >= 2:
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

    kept = len(run_files())
    _, stderr = finish(SCRIPT, f"{FLAGS} --workers 2 --resume")
    assert 2 <= kept < 6
    assert f"Reusing {kept} of 6 runs" in stderr
    assert stderr.count("taking the Gymnasium path") == 1
    finish(SCRIPT, f"{FLAGS} --workers 1 --output-dir alone")
    assert tables() == tables("alone")


def test_both_commands_run_without_a_display_and_an_edit_counts_as_new_code(monkeypatch):
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    script = Path(shutil.copy(SCRIPT, "."))
    stdout, stderr = finish(shutil.copy(ROOT / "render_cartpole_baseline.py", "."), SMALL)
    assert stdout.startswith("vanilla: return")
    assert stderr == ""
    flags = f"{SMALL} --num-seeds 1 --workers 1 --resume"
    assert "Reusing 2 of 2" in finish(script, flags)[1]
    script.write_text(script.read_text("utf-8").replace("nn.ReLU()", "nn.Tanh()"), "utf-8")
    assert "Reusing 0 of 2" in finish(script, flags)[1]


def test_importing_the_script_loads_no_plotting():
    check = "import sys, reinforce_with_baseline; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check], cwd=ROOT).returncode == 0
