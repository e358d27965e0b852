"""The service of the tests, in FastAPI. Its argument is its settings, as JSON."""

import json
import sys

import uvicorn
from fastapi import FastAPI, Request, WebSocket
from fastapi.responses import PlainTextResponse

from pinproof.agentpin import Verifier
from pinproof.asgi import AgentGuard

settings = json.loads(sys.argv[1])
verifier = Verifier(
    issuers=settings["issuers"],
    audience="api.test",
    ca_certificates=settings["ca"],
    connect_to=settings["connect_to"],
)
app = FastAPI(default_response_class=PlainTextResponse)
app.add_middleware(AgentGuard, verifier=verifier, **settings["rules"])


@app.get("/health")
def health():
    return "ok"


@app.get("/code/{file}")
@app.get("/admin/users")
def whoami(request: Request):
    return request.state.agent.agent_id


@app.options("/notes")
def preflight():
    return "preflight"


@app.post("/notes")
async def echo(request: Request):
    return await request.body()


@app.websocket("/code/live")
async def live(socket: WebSocket):
    await socket.accept()
    await socket.send_text(socket.state.agent.agent_id)
    await socket.close()


uvicorn.run(app, port=settings["port"], proxy_headers=False)
