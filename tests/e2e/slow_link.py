"""A relay on loopback that passes a daemon's replies on slowly, as a distant caller gets them."""

import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

PART = 32 << 10


@contextmanager
def slow_link(address, bytes_a_second):
    """Gives the address of the relay, which takes one connection."""

    def carry(source, sink, pause):
        with suppress(OSError):
            while part := source.recv(PART):
                sink.sendall(part)
                time.sleep(pause)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_WR)

    def serve():
        caller = stack.enter_context(listener.accept()[0])
        daemon = stack.enter_context(socket.socket())
        daemon.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 2 * PART)
        host, port = address.split(":")
        daemon.connect((host, int(port)))
        threading.Thread(target=carry, args=(caller, daemon, 0), daemon=True).start()
        carry(daemon, caller, PART / bytes_a_second)

    with ExitStack() as stack:
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        threading.Thread(target=serve, daemon=True).start()
        yield f"127.0.0.1:{listener.getsockname()[1]}"
