"""The program. It imports nothing before it can answer Ctrl-C in one line."""

import _thread
import signal
import sys
from typing import Any


def main() -> None:
    interrupts = []

    def interrupt(number: int, _: object) -> None:
        interrupts.append(number)
        raise KeyboardInterrupt

    def unraisable(event: Any) -> None:
        """Python drops an interrupt that lands in a finaliser, so send it again."""
        if event.exc_type is KeyboardInterrupt:
            _thread.start_new_thread(_thread.interrupt_main, (signal.Signals(interrupts[-1]),))
        else:
            sys.__unraisablehook__(event)

    # A job scheduler's request to stop should clean up as Ctrl-C does. A background job ignores it.
    stops = [n for n in (signal.SIGINT, signal.SIGTERM) if signal.getsignal(n) != signal.SIG_IGN]
    sys.unraisablehook = unraisable
    try:
        for number in stops:
            signal.signal(number, interrupt)
        from voxopf.cli.main import run_process

        status = run_process()
    except BaseException:  # An interrupted import may raise anything.
        if not interrupts:
            raise
    for number in stops:
        signal.signal(number, signal.SIG_IGN)
    if interrupts:
        sys.stderr.write("interrupted; finished results are kept\n")
        status = 128 + signal.SIGINT
    sys.exit(status)


if __name__ == "__main__":
    main()
