"""The transport whose one worker is the calling thread."""

from collections import deque
from collections.abc import Callable
from contextlib import nullcontext

from marl_envs.adapting.generators import keep_caller_generator
from marl_envs.spec import Spec
from marl_envs.vector.buffers import Buffers
from marl_envs.vector.host import Host
from marl_envs.vector.messages import Death, Report, Request
from marl_envs.vector.transport import Transport


class SerialTransport(Transport):
    """Carries out each request when its answer is awaited."""

    remote = False

    def __init__(self, *, swaps_generators: bool = True) -> None:
        self._guard = keep_caller_generator() if swaps_generators else nullcontext()
        self._requests: deque[Request] = deque()

    def start(self, worker: int, block: range, make_host: Callable[[], Host]) -> None:
        self._host = make_host()

    def post(self, worker: int, request: Request) -> None:
        self._requests.append(request)

    def receive(self, timeout: float | None) -> list[tuple[int, Report | Death]]:
        with self._guard:
            return [(0, self._host.handle(self._requests.popleft()))]

    def running(self, worker: int) -> None:
        return None

    def stop(self, worker: int) -> None:
        raise RuntimeError("the calling thread cannot be stopped")

    def allocate(self, spec: Spec, n_envs: int) -> Buffers:
        self._buffers = Buffers(spec, n_envs)
        return self._buffers

    def opener(self, block: range) -> Callable[[], Buffers]:
        return lambda: self._buffers

    def close(self) -> None:
        with self._guard:
            self._host.close()
