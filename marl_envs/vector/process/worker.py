"""A worker's life: answer requests until the parent hangs up, then close the environments."""

import contextlib
import mmap
import os
import signal
import socket
import sys
import traceback
from collections.abc import Iterator
from typing import BinaryIO, NoReturn

from marl_envs.copying import unpickle
from marl_envs.vector.host import Host
from marl_envs.vector.inheritance import adopt_registrations
from marl_envs.vector.messages import Request
from marl_envs.vector.process.cores import Seat, yield_on_waking
from marl_envs.vector.process.frames import EMPTY, HEADER, pack_report
from marl_envs.vector.process.notice import Notice, Terminated
from marl_envs.vector.process.shared_memory import cores_in, marker_in


def serve(socket_fd: int) -> NoReturn:
    """Run a worker on its end of the socket."""
    os.set_inheritable(socket_fd, False)
    connection = socket.socket(fileno=socket_fd)
    # Held to the end: were it finalized at the hang-up, it might swallow the SIGTERM that follows.
    stream = open(socket_fd, "rb", closefd=False)  # noqa: SIM115
    host: Host | None = None
    exit_code, notice = 0, Notice()
    try:
        try:
            bodies = _bodies(stream)
            for body in bodies:
                host, seat = _set_up(body, notice)
                _answer(host, seat, bodies, connection)
        finally:
            notice.leaving = True
    except Terminated:
        exit_code = -signal.SIGTERM
    except ConnectionError:
        pass
    except BaseException:
        traceback.print_exc()
        exit_code = 1
    try:
        if host:
            host.close()
    finally:
        _exit(exit_code)


def _set_up(body: bytes, notice: Notice) -> tuple[Host, Seat]:
    worker, markers_fd, registrations, make_host = unpickle(body)
    adopt_registrations(registrations)
    host: Host = make_host()
    markers = mmap.mmap(markers_fd, 0)
    host.marker, host.undisturbed = marker_in(markers, worker), notice.deferred
    yield_on_waking()
    return host, Seat(cores_in(markers), worker)


def _answer(host: Host, seat: Seat, bodies: Iterator[bytes], connection: socket.socket) -> None:
    whole_step = Request("step", host.block)
    for body in bodies:
        request = Request(*unpickle(body)) if body else whole_step
        seat.note()
        connection.sendall(pack_report(request, host.handle(request)))
        if request is whole_step:
            seat.move_if_shared()


def _bodies(stream: BinaryIO) -> Iterator[bytes]:
    while len(header := stream.read(HEADER.size)) == HEADER.size:
        yield b"" if header == EMPTY else stream.read(HEADER.unpack(header)[0])


def _exit(exit_code: int) -> NoReturn:
    # A normal exit would wait for whatever threads and children the simulators left running.
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if exit_code < 0:
        signal.signal(-exit_code, signal.SIG_DFL)
        signal.raise_signal(-exit_code)
    os._exit(exit_code)
