import signal
import subprocess
import sys


def test_ctrl_c_before_main_is_quiet():
    script = """if True:
        import runpy, signal, sys

        def interrupt(event, arguments):
            if event == "import" and arguments[0] == "argparse":
                signal.raise_signal(signal.SIGINT)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        sys.addaudithook(interrupt)
        runpy.run_module("tfutils", run_name="__main__")
    """
    done = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (done.returncode, done.stderr) == (-signal.SIGINT, b"")
