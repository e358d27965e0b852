"""Serves Qdrant's gRPC API from its real engine, with one shard for each collection.

The Python client's local mode stores other bytes than the engine does, and a pin hashes bytes. So
this front only translates: it never rounds, filters, orders or scores anything itself.
"""

import shutil
import tempfile
import threading
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version
from pathlib import Path
from typing import NamedTuple

import grpc
import qdrant_edge as edge
from grpc import StatusCode
from qdrant_client import grpc as pb

from servers import qdrant_convert as convert

COMPLETED = pb.UpdateResult(status=pb.UpdateStatus.Completed)
OPTIONS = [
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_send_message_length", -1),
    # Two fronts on one port would otherwise share its connections, where one should fail.
    ("grpc.so_reuseport", 0),
]


class Front(grpc.ServerInterceptor):
    """A server on 127.0.0.1, which starts empty and keeps its shards under `folder`.

    `tls` is the pair (key, certificate) in PEM. `calls` lists the methods called, refused ones
    included. If `hook` is set, `hook(method, request, context, proceed)` answers each call that
    has the right key, and `proceed()` gives it the true answer. Collections and points both have
    a "Get" and a "Delete": the type of the request tells them apart.
    """

    def __init__(self, folder, api_key=None, tls=None, port=0):
        self.calls = []
        self.hook = None
        self._api_key = api_key
        self._lock = threading.Lock()
        self._collections = Collections(Path(folder))
        self._workers = ThreadPoolExecutor(16)
        self._server = grpc.server(self._workers, interceptors=[self], options=OPTIONS)
        pb.add_QdrantServicer_to_server(Health(), self._server)
        pb.add_CollectionsServicer_to_server(self._collections, self._server)
        pb.add_PointsServicer_to_server(Points(self._collections), self._server)
        address = f"127.0.0.1:{port}"
        if tls:
            self.port = self._server.add_secure_port(address, grpc.ssl_server_credentials([tls]))
        else:
            self.port = self._server.add_insecure_port(address)

    def __enter__(self):
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(grace=None).wait()
        # A hook may be stalling on purpose, to test a client's deadline.
        self._workers.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._collections.close()

    def intercept_service(self, continuation, handler_call_details):
        method = handler_call_details.method.rpartition("/")[2]
        self.calls.append(method)
        handler = continuation(handler_call_details)
        if handler is None:
            return None

        def answer(request, context):
            key = dict(context.invocation_metadata()).get("api-key")
            if self._api_key is not None and key != self._api_key:
                context.abort(StatusCode.UNAUTHENTICATED, "Invalid API key or JWT")

            def proceed():
                return self._run(handler.unary_unary, request, context)

            hook = self.hook
            return hook(method, request, context, proceed) if hook else proceed()

        return grpc.unary_unary_rpc_method_handler(
            answer, handler.request_deserializer, handler.response_serializer
        )

    def _run(self, handle, request, context):
        try:
            # A client that misnumbers a field would otherwise never learn that it had no effect.
            size = request.ByteSize()
            request.DiscardUnknownFields()
            if request.ByteSize() != size:
                raise NotImplementedError(f"an unknown field within {request.DESCRIPTOR.name}")
            # Hooks run outside the lock, so that they can stall or make calls of their own.
            with self._lock:
                return handle(request, context)
        # A panic in the engine is no Exception, and gRPC would leave its caller waiting.
        except BaseException as error:
            context.abort(*status(error))


class Refusal(Exception):
    """Holds a status code and its message."""


def status(error):
    if isinstance(error, Refusal):
        return error.args
    if isinstance(error, NotImplementedError):
        return StatusCode.UNIMPLEMENTED, f"Not in the test front: {error}"
    # The engine raises these types bare, so only its wording marks a missing point.
    if type(error) in (Exception, ValueError):
        is_missing = str(error).startswith("No point with id")
        return StatusCode.NOT_FOUND if is_missing else StatusCode.INVALID_ARGUMENT, str(error)
    return StatusCode.INTERNAL, repr(error)


class Health(pb.QdrantServicer):
    def HealthCheck(self, request, context):
        # Clients check the version of the API, and that comes from the generated servicers.
        return pb.HealthCheckReply(title="qdrant test front", version=version("qdrant-client"))


class Collection(NamedTuple):
    shard: edge.EdgeShard
    folder: str
    creation: pb.CreateCollection


class Collections(pb.CollectionsServicer):
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.folder = folder
        self.by_name, self.aliases = {}, {}

    def find(self, request):
        name = self.aliases.get(request.collection_name, request.collection_name)
        if name not in self.by_name:
            raise Refusal(StatusCode.NOT_FOUND, f"Not found: Collection `{name}` doesn't exist!")
        return self.by_name[name]

    def close(self):
        while self.by_name:
            self.by_name.popitem()[1].shard.close()

    def Create(self, request, context):
        name = request.collection_name
        if name in self.by_name:
            message = f"Wrong input: Collection `{name}` already exists!"
            raise Refusal(StatusCode.ALREADY_EXISTS, message)
        config = convert.config(request)
        # A collection's name need not be a valid file name.
        folder = tempfile.mkdtemp(prefix="shard-", dir=self.folder)
        self.by_name[name] = Collection(edge.EdgeShard.create(folder, config), folder, request)
        return pb.CollectionOperationResponse(result=True)

    def Delete(self, request, context):
        collection = self.by_name.pop(request.collection_name, None)
        if collection:
            collection.shard.close()
            shutil.rmtree(collection.folder)
        return pb.CollectionOperationResponse(result=collection is not None)

    def Get(self, request, context):
        shard, _, creation = self.find(request)
        return pb.GetCollectionInfoResponse(result=convert.info_out(creation, shard.info()))

    def List(self, request, context):
        return pb.ListCollectionsResponse(collections=[{"name": name} for name in self.by_name])

    def UpdateAliases(self, request, context):
        for action in request.actions:
            convert.given(action, "create_alias")
            self.aliases[action.create_alias.alias_name] = action.create_alias.collection_name
        return pb.CollectionOperationResponse(result=True)

    def ListAliases(self, request, context):
        pairs = [{"alias_name": one, "collection_name": to} for one, to in self.aliases.items()]
        return pb.ListAliasesResponse(aliases=pairs)

    def CollectionExists(self, request, context):
        exists = request.collection_name in self.by_name | self.aliases
        return pb.CollectionExistsResponse(result={"exists": exists})


def updater(kind):
    def handle(self, request, context):
        self.shard(request).update(convert.update(kind, request))
        return pb.PointsOperationResponse(result=COMPLETED)

    return handle


class Points(pb.PointsServicer):
    def __init__(self, collections):
        self.collections = collections

    def shard(self, request):
        return self.collections.find(request).shard

    Upsert = updater("upsert")
    Delete = updater("delete_points")
    SetPayload = updater("set_payload")
    OverwritePayload = updater("overwrite_payload")
    DeletePayload = updater("delete_payload")
    UpdateVectors = updater("update_vectors")
    DeleteVectors = updater("delete_vectors")

    def UpdateBatch(self, request, context):
        shard = self.shard(request)
        convert.given(request, "operations")
        for operation in request.operations:
            kind = operation.WhichOneof("operation")
            if kind is None:
                raise ValueError("an operation of the batch is empty")
            shard.update(convert.update(kind, getattr(operation, kind)))
        return pb.UpdateBatchResponse(result=[COMPLETED] * len(request.operations))

    def CreateFieldIndex(self, request, context):
        if "field_type" not in convert.given(request, "field_name field_type"):
            raise ValueError("an index needs a field_type")
        schema = convert.field_type(request.field_type)
        operation = edge.UpdateOperation.create_field_index(request.field_name, schema)
        self.shard(request).update(operation)
        return pb.PointsOperationResponse(result=COMPLETED)

    def Get(self, request, context):
        fields = convert.reading(request, True, ids=convert.each(convert.point_id))
        records = self.shard(request).retrieve(fields.pop("ids", []), **fields)
        return pb.GetResponse(result=map(convert.point_out, records))

    def Scroll(self, request, context):
        fields = convert.reading(
            request, True, "limit", offset=convert.point_id, filter=convert.where
        )
        records, offset = self.shard(request).scroll(edge.ScrollRequest(**fields))
        return pb.ScrollResponse(
            result=map(convert.point_out, records), next_page_offset=convert.id_out(offset)
        )

    def Count(self, request, context):
        fields = convert.arguments(request, "exact", filter=convert.where)
        count = self.shard(request).count(edge.CountRequest(**fields))
        return pb.CountResponse(result={"count": count})

    def Query(self, request, context):
        points = self.shard(request).query(convert.search(request))
        return pb.QueryResponse(result=map(convert.point_out, points))

    def QueryBatch(self, request, context):
        convert.given(request, "query_points")
        batch = edge.QueryBatchRequest([convert.search(query) for query in request.query_points])
        answers = self.shard(request).query_batch(batch)
        return pb.QueryBatchResponse(
            result=[pb.BatchResult(result=map(convert.point_out, points)) for points in answers]
        )
