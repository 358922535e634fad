"""A proxy on loopback, which notes what it is asked for and connects to nothing."""

import socketserver
import threading
from contextlib import contextmanager

# A proxy is handed the name, so nothing looks this one up.
ELSEWHERE = "sm4d.invalid:7443"


@contextmanager
def refusing_proxy():
    """Gives the variables that name it, and the list of addresses asked for."""
    asked = []

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            asked.append(self.rfile.readline().split()[1].decode())
            self.wfile.write(b"HTTP/1.1 403 Forbidden\r\n\r\n")

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        try:
            yield (
                {"https_proxy": url, "grpc_proxy": url, "no_proxy": "", "no_grpc_proxy": ""},
                asked,
            )
        finally:
            server.shutdown()
