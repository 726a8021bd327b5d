import signal


def start() -> int:
    """Until `main` handles Ctrl-C, it ends the process with no traceback."""
    earlier = signal.getsignal(signal.SIGINT)
    if earlier != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from tfutils.cli.main import main

    signal.signal(signal.SIGINT, earlier)
    return main()


if __name__ == "__main__":
    raise SystemExit(start())
