"""A least-recently-used cache of embedding vectors, bounded in bytes."""

import threading
from collections import OrderedDict
from collections.abc import Iterable, Mapping

from context_lab.local.embedder import Vectors


class VectorCache:
    """Vectors by the hash of their text, so no text can be read from it. Thread-safe."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes, self._byte_count = max_bytes, 0
        self._vectors: OrderedDict[str, Vectors] = OrderedDict()
        self._lock = threading.Lock()

    def get_many(self, keys: Iterable[str]) -> dict[str, Vectors]:
        """Return the cached vectors among `keys`, and mark them as recently used."""
        with self._lock:
            hits = {key: self._vectors[key] for key in keys if key in self._vectors}
            for key in hits:
                self._vectors.move_to_end(key)
        return hits

    def put_many(self, vectors: Mapping[str, Vectors]) -> None:
        """Add `vectors`, and evict the least recently used ones that exceed `max_bytes`."""
        with self._lock:
            for key, vector in vectors.items():
                if key not in self._vectors:
                    self._vectors[key] = vector.copy()  # a view would retain its batch
                    self._byte_count += vector.nbytes
            while self._byte_count > self._max_bytes:
                self._byte_count -= self._vectors.popitem(last=False)[1].nbytes
