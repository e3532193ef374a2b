"""A TCP relay in front of the real API server, for the faults that a network has."""

import asyncio
import json
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

from tests.rig import claim_port
from wattif_kube import Client


class Relay:
    def __init__(self, port):
        self._port = port
        self._generation = 0
        self._open = True
        self._writers = []
        self._loses_answer = False

    def lose_next_answer(self):
        """The server carries out the next request, and then the connection breaks."""
        self._loses_answer = True

    def go_silent(self, new_connections_too=False):
        """Open connections stay open and carry nothing more, as when a load balancer forgets them."""
        self._generation += 1
        self._open = not new_connections_too

    def recover(self):
        self._open = True

    def close(self):
        for writer in self._writers:
            writer.close()

    async def carry(self, reader, writer):
        generation = self._generation if self._open else None
        self._writers.append(writer)
        with suppress(OSError, asyncio.CancelledError):
            server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._port)
            self._writers.append(server_writer)
            await asyncio.gather(
                self._pump(reader, server_writer, generation),
                self._pump(server_reader, writer, generation, answers=True),
            )
        if generation == self._generation:
            writer.close()

    async def _pump(self, reader, writer, generation, answers=False):
        with suppress(OSError):  # A process that is killed resets its connections.
            while data := await reader.read(2**16):
                if answers and self._loses_answer:
                    self._loses_answer = False
                    break
                if generation == self._generation and not writer.is_closing():
                    writer.write(data)
        if generation == self._generation:
            writer.close()


@asynccontextmanager
async def relayed_client(rig):
    """A client whose every byte passes through the relay that comes with it."""
    relay, port = Relay(urlsplit(rig.api.server).port), claim_port()
    server = await asyncio.start_server(relay.carry, "127.0.0.1", port)
    document = json.loads(rig.kubeconfig.read_text())
    document["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{port}"
    try:
        async with Client(rig.write(f"relay-{port}", document)) as client:
            yield client, relay
    finally:
        server.close()
        relay.close()
