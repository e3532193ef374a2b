from types import SimpleNamespace

from aiohttp import web

from tests.loops import on_loop
from wattif_kube.serving import listening
from wattif_operator.kopf_session import open_session


def answering(name):
    async def answer(request):
        return web.json_response({"by": name, "token": request.headers["Authorization"]})

    app = web.Application()
    app.router.add_get("/api", answer)
    return listening(app, ("127.0.0.1", 0))


@on_loop
async def test_kopf_uses_the_clients_proxy_and_its_latest_token():
    tokens, answers = ["first", "second"], []
    async with answering("server") as server_port, answering("proxy") as proxy_port:
        credentials = SimpleNamespace(
            server=f"http://127.0.0.1:{server_port}",
            proxy=f"http://127.0.0.1:{proxy_port}",
            tls=True,
            server_name=None,
            authorization=lambda: tokens.pop(0),
        )
        opened = open_session(SimpleNamespace(credentials=credentials))
        async with opened.aiohttp_session as session:
            while tokens:
                answers.append(await (await session.get(f"{opened.server}/api")).json())
    assert answers == [{"by": "proxy", "token": "first"}, {"by": "proxy", "token": "second"}]
