"""Each store behind one interface, as its own client sees it.

A row is a dict with `id`, `vector` and `text`, and perhaps `url` and `vectorpin` (as JSON text).
`put` writes rows as someone with no signing key could, in place of any with their ids.
`set_field` changes any one field of a row in that way, and takes None to remove it.
"""

import json
import uuid

import faiss
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from qdrant_client import models

from servers.pinecone_mock import KEY
from support import Bench

FIELDS = ["text", "url", "vectorpin"]


def fields(row):
    return {name: row[name] for name in FIELDS if row.get(name) is not None}


class Store(Bench):
    """A `Bench` whose table is in the store `location`."""

    # Whether two rows can have one id, and whether a row can lose its vector.
    repeats_ids = lacks_vectors = False
    metric = "l2"

    def __init__(self, folder, location):
        super().__init__(folder)
        self.location, self.name = location, f"docs_{uuid.uuid4().hex[:8]}"

    def place(self, table=None):
        return [self.location, "--collection", self.name]

    def by_id(self):
        return {row["id"]: row for row in self.rows()}

    def edit(self, id, **changes):
        self.put([self.by_id()[id] | changes])

    def nudged(self, vector):
        """`vector` with the least change that the store keeps."""
        vector = np.array(vector, "f2" if "16" in self.setting else "f4")
        vector.view(f"u{vector.itemsize}")[np.abs(vector).argmin()] ^= 1
        return vector.astype("f4").tolist()


class Qdrant(Store):
    lacks_vectors = True

    def __init__(self, folder, server, setting="l2"):
        super().__init__(folder, server.location)
        self.server, self.client, self.setting = server, server.client, setting
        self.metric, self.environment = setting.split("-")[0], server.environment

    def params(self, size):
        distances = {"l2": "Euclid", "dot": "Dot", "cosine": "Cosine"}
        datatype = "float16" if "16" in self.setting else None
        return models.VectorParams(size=size, distance=distances[self.metric], datatype=datatype)

    def make(self, size):
        self.client.create_collection(self.name, self.params(size))

    def put(self, rows):
        def point(row):
            payload = fields(row)
            if payload.get("vectorpin", "").endswith("}"):
                payload["vectorpin"] = json.loads(payload["vectorpin"])
            return models.PointStruct(id=row["id"], vector=row["vector"] or {}, payload=payload)

        self.client.upsert(self.name, [point(row) for row in rows])

    def set_field(self, id, name, value):
        self.client.set_payload(self.name, {name: value}, [id])

    def set_vector(self, id, vector):
        self.client.update_vectors(self.name, [models.PointVectors(id=id, vector=vector)])

    def delete(self, id):
        self.client.delete(self.name, [id])

    def points(self):
        return self.client.scroll(self.name, limit=10_000, with_vectors=True)[0]

    def rows(self):
        def row(point):
            pin = point.payload.get("vectorpin")
            pin = {"vectorpin": json.dumps(pin)} if isinstance(pin, dict) else {}
            return {"id": str(point.id), "vector": point.vector, **point.payload, **pin}

        return [row(point) for point in self.points()]


class Postgres(Store):
    repeats_ids = lacks_vectors = True

    def __init__(self, folder, server, setting="text"):
        self.server, self.database, self.setting = server, server.new_database(), setting
        super().__init__(folder, server.url(self.database))
        self.connection = server.connect(self.database)
        self.sql = self.connection.execute

    def make(self, size):
        vector = f"{'halfvec' if '16' in self.setting else 'vector'}({size})"
        pin = ", vectorpin jsonb" if "jsonb" in self.setting else ""
        self.sql(
            f"CREATE TABLE {self.name} (id text, text text, url text, embedding {vector}{pin})"
        )
        if "cosine" in self.setting:
            self.metric, operators = "cosine", f"{vector.split('(')[0]}_cosine_ops"
            self.sql(f"CREATE INDEX ON {self.name} USING hnsw (embedding {operators})")

    def put(self, rows):
        self.sql(f"DELETE FROM {self.name} WHERE id = ANY(%s)", [[row["id"] for row in rows]])
        for row in rows:
            values = {"id": row["id"], "embedding": row["vector"] and str(row["vector"])} | fields(
                row
            )
            if "jsonb" in self.setting and not values.get("vectorpin", "}").endswith("}"):
                values["vectorpin"] = json.dumps(values["vectorpin"])
            names, marks = ", ".join(values), ", ".join(["%s"] * len(values))
            self.sql(f"INSERT INTO {self.name} ({names}) VALUES ({marks})", [*values.values()])

    def set_field(self, id, name, value):
        self.sql(f"ALTER TABLE {self.name} ADD COLUMN IF NOT EXISTS {name} text")
        self.sql(f"UPDATE {self.name} SET {name} = %s WHERE id = %s", [value, id])

    def delete(self, id):
        self.sql(f"DELETE FROM {self.name} WHERE id = %s", [id])

    def rows(self):
        rows = [row for (row,) in self.sql(f"SELECT to_jsonb(t) FROM {self.name} t")]
        for row in rows:
            row["vector"] = json.loads(row.pop("embedding") or "null", parse_int=float)
            if isinstance(row.get("vectorpin"), dict):
                row["vectorpin"] = json.dumps(row["vectorpin"])
        return rows


class Chroma(Store):
    def __init__(self, folder, server, setting="l2"):
        super().__init__(folder, server.location)
        self.server, self.client, self.setting, self.metric = (
            server,
            server.client(),
            setting,
            setting,
        )

    def make(self, size):
        space = {"dot": "ip"}.get(self.metric, self.metric)
        self.client.create_collection(self.name, configuration={"hnsw": {"space": space}})

    def collection(self):
        return self.client.get_collection(self.name)

    def nudged(self, vector):
        # Cosine can round the least change away.
        return (np.array(vector, "f4") * np.float32(1 + 2**-20)).tolist()

    def put(self, rows):
        ids, collection = [row["id"] for row in rows], self.collection()
        collection.delete(ids)
        metadatas = [fields(row | {"text": None}) or None for row in rows]
        vectors, texts = [row["vector"] for row in rows], [row.get("text") for row in rows]
        collection.add(ids, vectors, metadatas, texts)

    def set_field(self, id, name, value):
        self.collection().update([id], metadatas=[{name: value}])

    def set_vector(self, id, vector):
        self.collection().update([id], [vector])

    def delete(self, id):
        self.collection().delete([id])

    def rows(self):
        got = self.collection().get(include=["embeddings", "documents", "metadatas"])
        parts = zip(got["ids"], got["embeddings"], got["documents"], got["metadatas"], strict=True)
        return [{"id": i, "vector": v.tolist(), "text": t, **(m or {})} for i, v, t, m in parts]


class Pinecone(Store):
    def __init__(self, folder, server, setting="cosine"):
        super().__init__(folder, "pinecone://rag")
        self.server, self.setting, self.metric = server, setting, setting
        server.metric = {"l2": "euclidean", "dot": "dotproduct"}.get(setting, setting)
        self.environment = {"PINECONE_API_KEY": KEY, "PINECONE_CONTROLLER_HOST": server.url}

    def make(self, size):
        self.server.dimension = size

    def put(self, rows):
        vectors = [
            {"id": row["id"], "values": row["vector"], "metadata": fields(row)} for row in rows
        ]
        self.server.upsert(self.name, {"vectors": vectors})

    def set_field(self, id, name, value):
        record = self.server.namespaces[self.name][id]
        changed = record["metadata"] | {name: value}
        record["metadata"] = {key: value for key, value in changed.items() if value is not None}

    def delete(self, id):
        del self.server.namespaces[self.name][id]

    def rows(self):
        records = self.server.namespaces.get(self.name, {}).values()
        return [
            {"id": record["id"], "vector": record["values"].tolist(), **record["metadata"]}
            for record in records
        ]


class Whole(Store):
    """A store that is written again from all its rows."""

    repeats_ids = True
    size = 4

    def __init__(self, folder, location, setting):
        super().__init__(folder, location)
        self.path, self.setting = folder / location, setting
        self.dtype = np.dtype("f2" if "16" in setting else "f4")

    def make(self, size):
        self.size = size
        self.save([])

    def put(self, rows):
        ids = {row["id"] for row in rows}
        self.save([row for row in self.rows() if row["id"] not in ids] + rows)

    def delete(self, id):
        self.save([row for row in self.rows() if row["id"] != id])


class Columnar(Whole):
    lacks_vectors = True

    def vector_type(self, rows):
        return pa.list_(pa.from_numpy_dtype(self.dtype), self.size)

    def set_field(self, id, name, value):
        table = self.load()
        field = table.field(name) if name in table.column_names else pa.field(name, pa.string())
        rows = [row | {name: value} if row["id"] == id else row for row in table.to_pylist()]
        column = pa.array([row.get(name) for row in rows], field.type)
        others = table.select([other for other in table.column_names if other != name])
        self.replace(others.append_column(field, column))

    def save(self, rows):
        self.replace(self.arrow(rows))

    def rows(self):
        return self.load().to_pylist()

    def arrow(self, rows):
        names = ["id", "text", "url"] + ["vectorpin"] * any("vectorpin" in row for row in rows)
        columns = {name: pa.array([row.get(name) for row in rows], pa.string()) for name in names}
        vectors = [row["vector"] and np.array(row["vector"], self.dtype) for row in rows]
        return pa.table(columns | {"vector": pa.array(vectors, self.vector_type(rows))})


class Lance(Columnar):
    def __init__(self, folder, setting="f32"):
        super().__init__(folder, "db", setting)

    def replace(self, table):
        self.create(table, self.name, on_bad_vectors="null")

    def load(self):
        return self.table(self.name).to_arrow()


class Parquet(Columnar):
    def __init__(self, folder, setting="f32"):
        super().__init__(folder, "docs.parquet", setting)

    def vector_type(self, rows):
        # Parquet cannot hold a null in a list of fixed size.
        size = self.size if all(row["vector"] for row in rows) else -1
        return pa.list_(pa.from_numpy_dtype(self.dtype), size)

    def replace(self, table):
        pq.write_table(table, self.path, row_group_size=64)

    def load(self):
        return pq.read_table(self.path)


class Sided(Whole):
    """A file of vectors and its side file."""

    def set_field(self, id, name, value):
        records = map(json.loads, (self.folder / "docs.jsonl").read_bytes().splitlines())
        self.jsonl(
            [one | {name: value} if one["id"] == id else one for one in records], "docs.jsonl"
        )

    def save(self, rows):
        self.jsonl([{"id": row["id"], **fields(row)} for row in rows], "docs.jsonl")
        self.save_vectors(np.array([row["vector"] for row in rows], "f4").reshape(-1, self.size))

    def rows(self):
        records = map(json.loads, (self.folder / "docs.jsonl").read_bytes().splitlines())
        rows = [
            record | {"vector": v.tolist()}
            for record, v in zip(records, self.vectors(), strict=True)
        ]
        for row in rows:
            if isinstance(row.get("vectorpin"), dict):
                row["vectorpin"] = json.dumps(row["vectorpin"])
        return rows


class Npy(Sided):
    def __init__(self, folder, setting="f32"):
        super().__init__(folder, "docs.npy", setting)

    def save_vectors(self, vectors):
        np.save(self.path, vectors.astype(self.dtype))

    def vectors(self):
        return np.load(self.path)


class Faiss(Sided):
    def __init__(self, folder, setting="Flat-l2"):
        super().__init__(folder, "docs.faiss", setting)
        self.factory, self.metric = setting.split("-")

    def save_vectors(self, vectors):
        metric = faiss.METRIC_L2 if self.metric == "l2" else faiss.METRIC_INNER_PRODUCT
        index = faiss.index_factory(self.size, self.factory, metric)
        index.add(vectors)
        faiss.write_index(index, str(self.path))

    def vectors(self):
        index = faiss.read_index(str(self.path))
        return index.reconstruct_n(0, index.ntotal)
