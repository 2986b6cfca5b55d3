"""Cache text embeddings, and report when no embedder is available."""

import math
import threading
import time
from collections.abc import Iterable, Mapping, Sequence
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np

from context_lab.core import hash_texts
from context_lab.local import embedder
from context_lab.local.embedder import Vectors
from context_lab.memory.vector_cache import VectorCache
from context_lab.memory.worker import logger

if TYPE_CHECKING:
    from context_lab.storage import KeyValueStore

RETRY_SECONDS = 120  # the delay after the embedder fails
MIN_TEXTS_FOR_PROGRESS = 400  # about two seconds of the local model
BATCH_SIZE = 96
QUERY_EDGE_CHARACTERS = 200  # embedded from each end of a long query
MAX_CACHE_BYTES = 32 * 2**20  # per model; about 20,000 vectors of the default one
KIND = "embedding"


class _ModelCache:
    """What all the `Embeddings` of one model share in this process."""

    def __init__(self) -> None:
        self.vectors = VectorCache(MAX_CACHE_BYTES)
        self.lock = threading.Lock()  # held while the model runs
        self.retry_time = 0.0


_vector_caches: dict[tuple[str, str | None], _ModelCache] = {}


class Embeddings:
    """Embeds texts, reusing the vectors cached in this process or saved under `scope`."""

    def __init__(
        self,
        model: str | None = None,
        url: str | None = None,
        notes: KeyValueStore | None = None,
        scope: str = "",
    ) -> None:
        self.model, self.url = model or embedder.DEFAULT_EMBEDDING_MODEL, url
        self._notes, self._scope = notes, scope
        self._cache = _vector_caches.setdefault((self.model, url), _ModelCache())
        self._saved_keys: set[str] | None = None  # None until they are loaded
        self._unsaved: dict[str, Vectors] = {}

    def embed_texts(self, texts: Sequence[str], *, persist: bool = False) -> Vectors | None:
        """Return a row for each of `texts`, or None while the embedder is unavailable.

        With `persist`, saved vectors are used, and the next `save_vectors` saves the others.
        """
        keys = [hash_texts(self.model, text) for text in texts]
        vectors = self._cache.vectors.get_many(keys)
        if persist:
            vectors |= self._load_vectors(set(keys) - vectors.keys())
        missing = {key: text for key, text in zip(keys, texts, strict=True) if key not in vectors}
        if missing:
            if (computed := self._try_encode(missing)) is None:
                return None
            vectors |= computed
        if persist and self._saved_keys is not None:
            self._unsaved.update({key: vectors[key] for key in set(keys) - self._saved_keys})
        return np.array([vectors[key] for key in keys], dtype=np.float32)

    def embed_query(self, text: str) -> Vectors | None:
        """Return the vector of `text`, or of only its start and end if it is long."""
        if len(text) > 2 * QUERY_EDGE_CHARACTERS:
            text = f"{text[:QUERY_EDGE_CHARACTERS]} {text[-QUERY_EDGE_CHARACTERS:]}"
        vectors = self.embed_texts([text])
        return None if vectors is None else vectors[0]

    def save_vectors(self) -> None:
        """Save the vectors that `embed_texts` was asked to persist."""
        unsaved, self._unsaved = self._unsaved, {}
        if self._notes and self._saved_keys is not None and unsaved:
            rows = [(key, None, vector) for key, vector in list(unsaved.items())]
            self._notes.put_many(KIND, self._scope, rows)
            self._saved_keys.update(key for key, _, _ in rows)

    def _load_vectors(self, keys: set[str]) -> dict[str, Vectors]:
        """Return the saved vectors among `keys`. The store is read once, and after an eviction."""
        if not self._notes or (self._saved_keys is not None and self._saved_keys.isdisjoint(keys)):
            return {}
        entries = self._notes.list(KIND, self._scope)
        saved = {entry.key: entry.vector for entry in entries if entry.vector is not None}
        self._saved_keys = set(saved)
        self._cache.vectors.put_many(saved)
        return {key: saved[key] for key in keys if key in saved}

    def _try_encode(self, texts_by_key: Mapping[str, str]) -> dict[str, Vectors] | None:
        if time.monotonic() < self._cache.retry_time:
            return None
        try:
            return self._encode_texts(texts_by_key)
        except Exception as error:
            self._record_failure(error)
            return None

    def _record_failure(self, error: Exception) -> None:
        """Postpone the next attempt and log `error`, unless another thread has just done so."""
        is_permanent = isinstance(error, embedder.RuntimeMissingError)
        with self._cache.lock:
            now = time.monotonic()
            if now < self._cache.retry_time:
                return
            self._cache.retry_time = math.inf if is_permanent else now + RETRY_SECONDS
        logger.warning("Searching by keyword alone. %s", error)

    def _encode_texts(self, texts_by_key: Mapping[str, str]) -> dict[str, Vectors]:
        encode, cache = embedder.get_encoder(self.model, self.url), self._cache.vectors
        # The local model takes one text at a time, so a query waits for one background text.
        batch_size = BATCH_SIZE if self.url else 1
        batches: Iterable[tuple[str, ...]] = list(batched(texts_by_key, batch_size, strict=False))
        is_main_thread = threading.current_thread() is threading.main_thread()
        if is_main_thread and len(texts_by_key) >= MIN_TEXTS_FOR_PROGRESS:
            from tqdm.auto import tqdm

            batches = tqdm(batches, "Embedding", leave=False, delay=1, mininterval=0.5)
        vectors: dict[str, Vectors] = {}
        for keys in batches:
            with self._cache.lock:
                vectors |= cache.get_many(keys)  # another thread may have computed them
                if new_keys := [key for key in keys if key not in vectors]:
                    rows = encode([texts_by_key[key] for key in new_keys])
                    computed = dict(zip(new_keys, rows, strict=True))
                    cache.put_many(computed)
                    vectors |= computed
        return vectors
