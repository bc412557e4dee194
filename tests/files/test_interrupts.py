import signal
import subprocess
import sys

from tests.commands import PATIENCE_SECONDS
from tests.kafka.test_broker import hear_signals

STUCK_IN_A_KERNEL = """
import numba, numpy, polars
from lagrules.cli.main import main
from lagrules.models.config import Config

@numba.njit(nogil=True)
def endless(cell):
    print("inside")
    while cell[0] >= 0:
        cell[0] = (cell[0] * cell[0] + 1) % 1009

Config.load = lambda path: endless(numpy.zeros(1))
main()
"""


def test_ctrl_c_ends_a_command_inside_a_kernel_that_never_returns():
    command = [sys.executable, "-uc", STUCK_IN_A_KERNEL, "status", "road.toml"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(command, text=True, preexec_fn=hear_signals, **pipes) as process:
        try:
            assert process.stdout.readline() == "inside\n"
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=PATIENCE_SECONDS) == ("", "")
        finally:
            process.kill()
    assert process.returncode == 130
