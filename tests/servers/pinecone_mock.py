"""A mock of one serverless Pinecone index. It is no evidence of how Pinecone itself behaves.

The routes and bodies follow the OpenAPI description of version 2025-10, in the repository
pinecone-io/pinecone-api, and the limits follow Pinecone's documentation.
"""

import base64
import json
import threading

import numpy as np

from servers.web import Answer, Web

KEY = "pcsk_not_a_real_key"
DEFAULT = "__default__"


class Refusal(Exception):
    pass


def need(condition, message):
    if not condition:
        raise Refusal(message)


def held(metadata):
    """Metadata as it is kept: flat, and with every number a float."""
    for key, value in metadata.items():
        is_strings = isinstance(value, list) and all(isinstance(item, str) for item in value)
        need(is_strings or isinstance(value, str | int | float), f"bad metadata value for {key}")
    size = len(json.dumps(metadata, ensure_ascii=False, separators=(",", ":")).encode())
    need(size <= 40960, f"Metadata size is {size} bytes, which exceeds the limit of 40960")
    return {key: float(value) if type(value) is int else value for key, value in metadata.items()}


def shown(record, values=True, metadata=True):
    """Floats are sent as the shortest decimal that is the same f32."""
    parts = {"id": record["id"], "values": [float(str(x)) for x in record["values"] if values]}
    optional = {"sparseValues": values, "metadata": metadata}
    return parts | {name: record[name] for name in optional if optional[name] and record.get(name)}


class Pinecone(Web):
    """The control plane and the index `rag`, on one port."""

    def __init__(self, dimension, metric="cosine"):
        super().__init__(self.route)
        self.dimension, self.metric, self.namespaces = dimension, metric, {}
        self._turn = threading.Lock()
        self.url = f"http://127.0.0.1:{self.port}"

    def route(self, request):
        if request.headers.get("api-key") != KEY:
            return Answer("Invalid API Key", 401)
        routes = {
            "GET /indexes/rag": self.describe,
            "POST /describe_index_stats": self.stats,
            "GET /vectors/list": self.list,
            "GET /vectors/fetch": self.fetch,
            "POST /vectors/upsert": self.upsert,
            "POST /vectors/update": self.update,
            "POST /vectors/delete": self.delete,
            "POST /query": self.search,
        }
        if not (handler := routes.get(f"{request.method} {request.path}")):
            return Answer({"error": {"code": "NOT_FOUND"}, "status": 404}, 404)
        try:
            need("x-pinecone-api-version" in request.headers, "the version header is required")
            need(len(request.target) <= 8192, "the URL is too long")
            need(len(request.body) <= 2_000_000, "the request is over 2 MB")
            given = request.json() if request.body else {}
            given |= {name: all if name == "ids" else all[0] for name, all in request.query.items()}
            with self._turn:
                return Answer(handler(given.get("namespace") or DEFAULT, given))
        except Refusal as refusal:
            return Answer({"code": 3, "message": str(refusal), "details": []}, 400)

    def describe(self, *_):
        return {"name": "rag", "host": self.url, "dimension": self.dimension, "metric": self.metric}

    def stats(self, *_):
        counts = {name: {"vectorCount": len(all)} for name, all in self.namespaces.items() if all}
        return {"namespaces": counts, "dimension": self.dimension, "metric": self.metric}

    def list(self, namespace, given):
        limit = int(given.get("limit", 100))
        need(1 <= limit <= 100, "limit must be from 1 to 100")
        after = base64.b64decode(given.get("paginationToken", "")).decode()
        ids = sorted(id for id in self.namespaces.get(namespace, {}) if id > after)
        page = {"vectors": [{"id": id} for id in ids[:limit]], "namespace": namespace}
        if len(ids) > limit:
            page["pagination"] = {"next": base64.b64encode(ids[limit - 1].encode()).decode()}
        return page

    def fetch(self, namespace, given):
        need(1 <= len(given.get("ids", [])) <= 1000, "fetch takes 1 to 1000 ids")
        records = self.namespaces.get(namespace, {})
        found = {id: shown(records[id]) for id in sorted(given["ids"])[::-1] if id in records}
        return {"vectors": found, "namespace": namespace}

    def upsert(self, namespace, given):
        need(1 <= len(given["vectors"]) <= 1000, "upsert takes 1 to 1000 records")
        new = {}
        for record in given["vectors"]:
            need(record["id"].isascii() and 1 <= len(record["id"]) <= 512, "bad id")
            need(len(record["values"]) == self.dimension, "the dimension does not match")
            need(any(record["values"]), "a dense vector must have a value that is not zero")
            values, metadata = np.array(record["values"], "f4"), held(record.get("metadata") or {})
            new[record["id"]] = record | {"values": values, "metadata": metadata}
        self.namespaces.setdefault(namespace, {}).update(new)
        return {"upsertedCount": len(new)}

    def update(self, namespace, given):
        if record := self.namespaces.get(namespace, {}).get(given["id"]):
            record["metadata"] = held(record["metadata"] | given.get("setMetadata", {}))
            if "values" in given:
                need(len(given["values"]) == self.dimension, "the dimension does not match")
                record["values"] = np.array(given["values"], "f4")
        return {}

    def delete(self, namespace, given):
        need(1 <= len(given["ids"]) <= 1000, "delete takes 1 to 1000 ids")
        for id in given["ids"]:
            self.namespaces.get(namespace, {}).pop(id, None)
        return {}

    def search(self, namespace, given):
        need(1 <= given["topK"] <= 10_000, "topK must be from 1 to 10000")
        query = np.array(given["vector"])
        score = {
            "cosine": lambda x: x @ query / np.linalg.norm(x) / np.linalg.norm(query),
            "dotproduct": lambda x: x @ query,
            "euclidean": lambda x: (x - query) @ (x - query),
        }[self.metric]
        parts = given.get("includeValues"), given.get("includeMetadata")
        records = self.namespaces.get(namespace, {}).values()
        ranked = sorted(records, key=lambda record: score(record["values"]))
        best = (ranked if self.metric == "euclidean" else ranked[::-1])[: given["topK"]]
        matches = [
            shown(record, *parts) | {"score": float(score(record["values"]))} for record in best
        ]
        need(len(json.dumps(matches)) <= 4_000_000, "the result is over 4 MB")
        return {"matches": matches, "namespace": namespace}
