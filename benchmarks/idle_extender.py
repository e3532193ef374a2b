"""An extender that decides nothing, as cheaply as Python can: the baseline of `benchmarks.extender`."""

import argparse
from pathlib import Path

import msgspec
import uvloop
from aiohttp import web

from wattif_kube import Client, api_path


class Offer(msgspec.Struct, rename="pascal"):
    node_names: msgspec.Raw


async def app(kubeconfig, silent):
    client = await Client(kubeconfig).__aenter__()

    async def filter_nodes(request):
        return web.Response(body=msgspec.json.encode(msgspec.json.decode(await request.read(), type=Offer)))

    async def no_scores(request):
        await request.read()
        return web.Response(body=b"[]")

    async def zeros(request):
        names = bytes(msgspec.json.decode(await request.read(), type=Offer).node_names)[1:-1]
        return web.Response(body=b'[{"Host":%b,"Score":0}]' % names.replace(b",", b',"Score":0},{"Host":'))

    async def preempt(request):
        return web.json_response({"NodeNameToMetaVictims": (await request.json())["NodeNameToMetaVictims"]})

    async def bind(request):
        asked = msgspec.json.decode(await request.read())
        binding = {"metadata": {"name": asked["PodName"]}, "target": {"name": asked["Node"]}}
        path = api_path("v1", "pods", asked["PodNamespace"], asked["PodName"], "binding")
        await client.request("POST", path, binding)
        return web.Response(body=b"{}")

    verbs = {
        "filter": filter_nodes,
        "prioritize": no_scores if silent else zeros,
        "preempt": preempt,
        "bind": bind,
    }
    application = web.Application()
    application.add_routes(web.post(f"/{verb}", handler) for verb, handler in verbs.items())
    application.add_routes([web.get("/readyz", no_scores)])
    return application


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kubeconfig", type=Path)
    parser.add_argument("port", type=int)
    parser.add_argument("kind", choices=["zeros", "silent"], help="scores every node 0, or lists none")
    flags = parser.parse_args()
    loop = uvloop.new_event_loop()
    web.run_app(
        app(flags.kubeconfig, flags.kind == "silent"),
        host="127.0.0.1",
        port=flags.port,
        access_log=None,
        loop=loop,
    )
