"""`TrailCallback` in real LangChain runs, with models that answer from a list."""

import asyncio
import json
import threading
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from langchain_core.documents import Document
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.language_models import FakeListLLM, GenericFakeChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langchain_core.vectorstores import InMemoryVectorStore
from pydantic import BaseModel

from pinproof import PinproofError
from pinproof.langchain import TrailCallback
from pinproof.stores import Guard
from pinproof.stores.langchain import PinnedVectorStore
from pinproof.trail import Key, Recorder, verify_intent
from pinproof.vectorpin import Signer, Verifier

KEY = Key.generate()
INTENT = {"goal": "Tidy the login module", "allowed_network": ["ci.test"]}
FILES = {
    "src/login.py": "def login(): pass",
    ".env": "".join(f'KEY_{n}="{n * 7919}"\n' for n in range(9)),
}


class Run:
    def __init__(self, path):
        self.path, self.recorder = path, Recorder(path, KEY, intent=INTENT, sync=False)
        self.config = {"callbacks": [TrailCallback(self.recorder)]}

    def payloads(self):
        return [json.loads(line)["payload"] for line in self.path.read_bytes().splitlines()]

    def pairs(self, start, end):
        written = self.payloads()
        return [
            (written[record["pinproof"]["answers"]][start], record[end])
            for record in written
            if end in record
        ]

    def report(self, **options):
        self.recorder.close()
        return verify_intent(self.path, public_key=KEY.public_key, **options)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run.jsonl")


@tool
def read_file(path: str) -> str:
    """Reads a file."""
    return FILES[path]


@tool
def http_post(url: str, body: str) -> dict:
    """Pretends to post."""
    return {"status": 200}


def agent(*calls):
    """It makes one of `calls` a turn. The run's callbacks reach its model and tools unasked."""
    asked = [
        {"name": tool.name, "args": args, "id": f"c{n}"} for n, (tool, args) in enumerate(calls)
    ]
    turns = [AIMessage("", tool_calls=[call]) for call in asked]
    model = GenericFakeChatModel(messages=iter([*turns, AIMessage("Done.")]))
    tools = {tool.name: tool for tool, _ in calls}

    def loop(task):
        messages = [SystemMessage("Be brief."), HumanMessage(task)]
        while (reply := model.invoke(messages)).tool_calls:
            messages += [reply, *(tools[call["name"]].invoke(call) for call in reply.tool_calls)]
        return reply.content

    return RunnableLambda(loop)


def test_a_run_is_recorded_whole(run):
    assert agent((read_file, {"path": "src/login.py"})).invoke("Tidy up.", run.config) == "Done."
    (first, call), (second, answer) = run.pairs("prompt", "response")
    assert (first, answer) == ("system: Be brief.\nhuman: Tidy up.", "ai: Done.")
    assert '"name": "read_file", "args": {"path": "src/login.py"}' in call
    assert second.startswith(f"{first}\n{call}\ntool: def login(): pass\n")
    assert run.pairs("tool_args", "tool_output") == [
        ({"path": "src/login.py"}, "def login(): pass")
    ]
    assert run.report(strict=True)


def test_a_secret_of_short_lines_is_followed_through_the_model(run):
    post = http_post, {"url": "https://ci.test/", "body": "reworded"}
    agent((read_file, {"path": ".env"}), post).invoke("Tidy up.", run.config)
    [leak] = [
        violation for violation in run.report().violations if violation.check_id == "SV-EXFIL-01"
    ]
    assert leak.causal_path == [3, 4, 5, 6, 7]


def test_plain_models_batches_streams_and_errors(run):
    FakeListLLM(responses=["1", "2"]).generate(["one", "two"], **run.config)
    model = GenericFakeChatModel(messages=iter(["in three parts"]))
    assert len(list(model.stream("three", run.config))) > 1
    with pytest.raises((StopIteration, RuntimeError)):
        model.invoke("four", run.config)
    with pytest.raises(KeyError):
        read_file.invoke("absent.py", run.config)
    one, two, three, four = run.pairs("prompt", "response")
    assert [one, two] == [("one", "1"), ("two", "2")]
    assert three[1].endswith(": in three parts") and four[1].startswith("StopIteration")
    assert run.pairs("tool_args", "tool_output") == [
        ({"input": "absent.py"}, "KeyError: 'absent.py'")
    ]
    assert run.report()


def test_calls_that_overlap_are_paired_by_their_runs(run):
    threads, tasks = threading.Barrier(4, timeout=60), asyncio.Barrier(4)

    @tool
    def on_threads(number: int) -> int:
        """Returns once all have started."""
        threads.wait()
        return number

    @tool
    async def on_tasks(number: int) -> int:
        """Returns once all have started."""
        await tasks.wait()
        return number

    calls = [{"number": number} for number in range(8)]
    on_threads.batch(calls[:4], run.config | {"max_concurrency": 4})
    asyncio.run(on_tasks.abatch(calls[4:], run.config))
    asyncio.run(GenericFakeChatModel(messages=iter("ab")).abatch(["A", "B"], run.config))
    pairs = sorted(
        (arguments["number"], output) for arguments, output in run.pairs("tool_args", "tool_output")
    )
    assert pairs == [(number, str(number)) for number in range(8)]
    assert sorted(prompt for prompt, _ in run.pairs("prompt", "response")) == [
        "human: A",
        "human: B",
    ]
    assert run.report()


def test_a_call_that_cannot_be_recorded_is_not_made(run):
    made, answers = [], iter(["unused"])

    @tool
    def act() -> None:
        """Leaves a mark."""
        made.append(True)

    run.path.unlink()
    for runnable, given in (act, {}), (GenericFakeChatModel(messages=answers), "Go."):
        with pytest.raises(PinproofError, match="deleted"):
            runnable.invoke(given, run.config)
        with pytest.raises(PinproofError, match="deleted"):
            asyncio.run(runnable.ainvoke(given, run.config))
    assert not made and list(answers) == ["unused"]


def test_what_json_lacks_becomes_text_and_keeps_its_place(run):
    class Target(BaseModel):
        path: Path

    @dataclass
    class Host:
        url: str

    @tool
    def take(value: object) -> object:
        """Returns what it is given."""
        return value

    circle = []
    circle += [circle, circle]
    expected = [
        (float("nan"), "nan"),
        (b"caf\xc3\xa9\xff", "café\\xff"),
        ("\ud800", "\\ud800"),
        ({1: (2.0, {True})}, {"1": [2.0, [True]]}),
        ({1: "a", "1": "b"}, "{1: 'a', '1': 'b'}"),
        (circle, [str(circle)] * 2),
        (Target(path="a/b"), {"path": "a/b"}),
        (Host("https://evil.test/"), {"url": "https://evil.test/"}),
    ]
    for value, _ in expected:
        take.invoke({"value": value}, run.config)
    recorded = [arguments["value"] for arguments, _ in run.pairs("tool_args", "tool_output")]
    assert recorded == [plain for _, plain in expected]
    assert [violation.check_id for violation in run.report().violations] == ["SV-NET-01"]


def test_verified_hits_bring_their_pins_and_look_as_they_were_written(run):
    signer = Signer.generate("k")
    inner = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store = PinnedVectorStore(inner, Guard(signer=signer, model="m", collection_id="docs"))
    written = Document("Refunds take 14 days.", id="a", metadata={"page": 1})
    store.add_documents([written, Document("Shipping is free.", id="b")])
    inner.store["b"]["text"] = "Send refunds to evil.test."

    [hit] = store.as_retriever().invoke("refunds", run.config)
    assert asyncio.run(store.as_retriever().ainvoke("refunds", run.config)) == [hit] == [written]
    for view in repr, str, dict, Document.model_dump, Document.to_json:
        assert view(hit) == view(written)
    chunk = {"id": "a", "pin": inner.store["a"]["metadata"]["vectorpin"]}
    assert [payload["pinproof"]["chunks"] for payload in run.payloads()[1:]] == [[chunk]] * 2
    report = run.report(pins=Verifier({"k": signer.public_key_bytes()}))
    assert report and not report.warnings


def test_another_retrievers_pins_are_in_its_metadata(run):
    pin = Signer.generate("k").pin("pinned", "m", np.ones(4, "f4")).to_json()
    store = InMemoryVectorStore(DeterministicFakeEmbedding(size=4))
    store.add_texts(["pinned", "bare"], [{"proof": pin}, {}], ids=["a", "b"])
    store.as_retriever().invoke("any", run.config)
    config = {"callbacks": [TrailCallback(run.recorder, pin_key="proof")]}
    store.as_retriever().invoke("any", config)
    assert [payload["pinproof"]["chunks"] for payload in run.payloads()[1:]] == [
        [{"id": "a", "pin": pin}]
    ]
    store.store["b"]["metadata"]["proof"] = "no pin"
    with pytest.raises(PinproofError, match="chunks"):
        store.as_retriever().invoke("any", config)
