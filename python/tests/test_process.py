"""Ctrl-C, forks and exit."""

import pytest
from support import KERNELS, build, python

START = """
import faulthandler, os, signal, sys, threading, time, pytest, torch, tch_xpu
signal.signal(signal.SIGINT, signal.default_int_handler)
faulthandler.dump_traceback_later(200, exit=True)
library = tch_xpu.Library(sys.argv[1], check="check" in sys.argv)
endless = library.kernel("endless")

def launch(how):
    endless(y := torch.zeros(4096, dtype=torch.int32), how)
    return y

def press(*delays):
    for delay in delays:
        threading.Timer(delay, os.kill, [os.getpid(), signal.SIGINT]).start()

assert launch(0).all()
"""


@pytest.fixture(scope="module")
def script(work):
    path = build(work / "libstuck.so", KERNELS / "stuck.cpp", "-t", "cpu", "--check")
    indented = START.replace("\n", "\n        ")
    return lambda text, *more, **options: python(
        indented + text, path, *more, **options
    )


@pytest.mark.parametrize("mode", ["plain", "check"])
def test_ctrl_c_stops_any_kernel_and_the_next_launch_works(script, mode):
    text = """
        for how in range(1, 7):
            press(0.5)
            with pytest.raises(KeyboardInterrupt):
                launch(how)
            assert launch(0).all()
    """
    script(text, mode)


def test_a_handler_of_the_program_gets_the_first_ctrl_c_alone(script):
    script("""
        handled = []
        signal.signal(signal.SIGINT, lambda *_: handled.append(True))
        y = torch.zeros(4096, dtype=torch.int32)
        press(0.5)
        threading.Timer(1.5, y.fill_, [1]).start()
        endless(y, 1)
        press(0.5, 1.5)
        with pytest.raises(tch_xpu.KernelError, match="interrupted"):
            launch(1)
        assert len(handled) == 2 and launch(0).all()
    """)


def test_ctrl_c_leaves_another_threads_kernel_to_exit(script):
    done = script("""
        thread = threading.Thread(target=launch, args=[1], daemon=True)
        thread.start()
        time.sleep(0.5)
        press(0.5)
        with pytest.raises(KeyboardInterrupt):
            launch(0)
        time.sleep(0.2)
        assert thread.is_alive()
    """)
    assert not done.stderr


def test_a_trap_is_an_error_under_a_fault_handler_that_came_later(script):
    text = """
        trap, y = library.kernel("trap"), torch.zeros(4096, dtype=torch.int32)
        faulthandler.enable()
        with pytest.raises(tch_xpu.KernelError, match="a trap"):
            trap(y, 1)
        print("survived", flush=True)
        import ctypes
        ctypes.string_at(8)
    """
    done = script(text, status=-11)
    assert done.stdout == "survived\n" and done.stderr.count("Fatal Python error") == 1


def test_a_fork_that_launches_nothing_exits(script):
    script("""
        faulthandler.cancel_dump_traceback_later()
        if not os.fork():
            signal.alarm(100)
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7 and launch(0).all()
    """)
