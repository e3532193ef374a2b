"""Stands in for kube-proxy: takes the API server's calls to a Service, such as our webhook's, to a pod.

It connects only to ports of pods that the sandbox runs, so no other address is ever reached through it.
"""

import random
import selectors
import socket
import socketserver
import threading
from contextlib import suppress

from wattif_kube import ApiError
from wattif_sandbox.control_plane import ControlPlane
from wattif_sandbox.host import NAMESPACE
from wattif_sandbox.pod_runner import PodRunner
from wattif_sandbox.ports import LOOPBACK


class ServiceProxy(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True
    request_queue_size = socket.SOMAXCONN

    def __init__(self, plane: ControlPlane, runner: PodRunner) -> None:
        super().__init__(str(plane.services_socket), _Tunnel)
        self._api = plane.api
        self._runner = runner
        threading.Thread(target=self.serve_forever, name="service-proxy", daemon=True).start()

    def close(self) -> None:
        self.shutdown()
        self.server_close()

    def endpoints(self, address: str) -> list[int]:
        """The local ports of the ready pods behind a Service's address."""
        found = []
        for service in self._api.list("Service", NAMESPACE):
            spec = service["spec"]
            for port in spec.get("ports", ()):
                if address == f"{spec.get('clusterIP')}:{port['port']}" and "selector" in spec:
                    pods = self._runner.pods(spec["selector"])
                    found += [pod.local.port(port["targetPort"]) for pod in pods if pod.ready]
        return [port for port in found if port]


class _Tunnel(socketserver.StreamRequestHandler):
    server: ServiceProxy

    def handle(self) -> None:
        with suppress(OSError, ApiError, IndexError):
            address = self.rfile.readline().decode().split()[1]  # CONNECT address HTTP/1.1
            while self.rfile.readline().strip():
                pass
            ports = self.server.endpoints(address)
            if not ports:
                self.wfile.write(b"HTTP/1.1 503 No endpoints available for the Service\r\n\r\n")
                return
            with socket.create_connection((LOOPBACK, random.choice(ports))) as pod:
                pod.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
                _relay(self.connection, pod)


def _relay(one: socket.socket, other: socket.socket) -> None:
    with selectors.DefaultSelector() as selector:
        selector.register(one, selectors.EVENT_READ, (one, other))
        selector.register(other, selectors.EVENT_READ, (other, one))
        while True:
            for key, _ in selector.select():
                source, sink = key.data
                if not (chunk := source.recv(65536)):
                    return
                sink.sendall(chunk)
