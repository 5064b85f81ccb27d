"""Where the time of a step that costs nothing goes, for 32 environments on 2 workers."""

import os
import select
import socket
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial

from benchmarks import contenders as run
from benchmarks.ratios import Setting, medians
from benchmarks.workloads import SMACSized


@contextmanager
def _bare_signals() -> Iterator[run.Work]:
    """Wake two processes that only answer, as the process backend's workers are woken."""
    with ExitStack() as stack:
        poller, ends = select.poll(), []
        for _ in range(2):
            near, far = map(stack.enter_context, socket.socketpair())
            if (child := os.fork()) == 0:
                while far.recv(8):
                    far.send(bytes(8))
                os._exit(0)
            stack.callback(os.waitpid, child, 0)
            stack.callback(near.shutdown, socket.SHUT_RDWR)
            poller.register(near, select.POLLIN)
            ends.append(near)

        def work() -> None:
            for end in ends:
                end.send(bytes(8))
            owed = len(ends)
            while owed:
                owed -= len([os.read(fd, 8) for fd, _ in poller.poll()])

        yield work


def main() -> None:
    """Print the table."""
    ours = partial(partial, run.ours, SMACSized)
    starts = {
        "waking two processes and hearing back, with no library code": _bare_signals,
        "1 environment, serial": ours(1, backend="serial"),
        "16 environments, serial": ours(16, backend="serial"),
        **{f"{n} environments on 2 workers": ours(n, n_workers=2) for n in (2, 32, 320)},
    }
    rates = medians({name: Setting(1, start) for name, start in starts.items()}, 31, 0.05)
    print("| A batch step of | µs |\n|---|--:|")
    for name, rate in rates.items():
        print(f"| {name} | {1e6 / rate:.0f} |")


if __name__ == "__main__":
    main()
