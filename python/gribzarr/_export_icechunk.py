"""Writing an export to Icechunk. Rust calls this for both the command and `gribzarr.export`."""

from __future__ import annotations

import json
import math
import os
import posixpath
import re
import uuid
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, TypedDict
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname

import icechunk
import numpy as np
from zarr.core.buffer import cpu
from zarr.core.sync import sync

from gribzarr._export import Reference, chunk_counts

_MARK = "gribzarr_export"
_MAIN = "main"
# A session keeps its references in memory until it commits.
_REFERENCES_A_COMMIT = 1 << 19
# A reader loads a whole manifest to find one chunk.
_REFERENCES_A_MANIFEST = 100_000


class S3Site(TypedDict):
    """Where a bucket is."""

    region: str
    endpoint: str | None
    is_path_style: bool


def _storage(path: Path) -> icechunk.Storage:
    return icechunk.local_filesystem_storage(str(path))


def is_export(path: Path) -> bool:
    """Whether the last version of a repository at `path` is an export."""
    if not path.is_dir() or not any(path.iterdir()) or not icechunk.Repository.exists(_storage(path)):
        return False
    repository = icechunk.Repository.open(_storage(path))
    return _MARK in repository.lookup_snapshot(repository.lookup_branch(_MAIN)).metadata


def _url(path: str) -> str:
    scheme, separator, rest = path.partition("://")
    if not separator or scheme == "file":
        return Path(os.path.abspath(rest if separator else path)).as_uri()
    if scheme in ("http", "https"):
        if "?" in rest:
            raise ValueError(f"it cannot refer to {path}, which has a query")
        return path
    return f"{scheme}://{quote(rest, safe='/@=')}"


def _prefixes(urls: list[str]) -> list[str]:
    """The deepest folder that holds all the files of each bucket, host or top-level folder."""
    folders = defaultdict(set)
    for url in urls:
        scheme, host, path, *_ = urlsplit(url)
        folders[scheme, host, "" if host else path.split("/")[1]].add(posixpath.dirname(path))
    return [
        f"{scheme}://{host}{posixpath.commonpath(paths).rstrip('/')}/"
        for (scheme, host, _), paths in folders.items()
    ]


def _store(prefix: str, sites: dict[str, S3Site]) -> Any:
    """How Icechunk reaches a container. Only settings that are no secret go into it."""
    url = urlsplit(prefix)
    match url.scheme:
        case "file":
            return icechunk.local_filesystem_store(str(Path(url2pathname(url.path))))
        case "http" | "https":
            return icechunk.http_store()
        case "gs" | "gcs":
            return icechunk.gcs_store()
        case "s3":
            site = sites[url.netloc]
            endpoint = site["endpoint"]
            return icechunk.s3_store(
                region=site["region"],
                endpoint_url=endpoint,
                allow_http=bool(endpoint and endpoint.startswith("http://")),
                s3_compatible=bool(endpoint),
                force_path_style=site["is_path_style"],
            )
    raise ValueError(f"gribzarr sets up no container for {prefix}; rewrite the prefix to its https address")


def _splitting(arrays: dict[str, Any]) -> icechunk.ManifestSplittingConfig:
    """Cuts the manifests of long arrays along their first dimension."""
    sizes = {}
    for name, metadata in arrays.items():
        counts = chunk_counts(metadata)
        if math.prod(counts) > _REFERENCES_A_MANIFEST:
            length = max(1, _REFERENCES_A_MANIFEST // math.prod(counts[1:]))
            array = icechunk.ManifestSplitCondition.name_matches(f"^{re.escape(name)}$")
            sizes[array] = ((icechunk.ManifestSplitDimCondition.Axis(0), length),)
    return icechunk.ManifestSplittingConfig(tuple(sizes.items()))


class Writer:
    """A `Sink` that writes on a branch of its own, so that `main` moves only to a whole export."""

    def __init__(
        self, path: Path, root: str, files: list[str], sites: dict[str, S3Site], is_guarded: bool
    ) -> None:
        group = json.loads(root)
        self._urls = {file: _url(file) for file in files}
        # Icechunk matches a URL to a container as it is when writing, but unescaped when reading.
        stores = {
            spelling: _store(prefix, sites)
            for prefix in _prefixes(list(self._urls.values()))
            for spelling in (prefix, unquote(prefix))
        }
        self._containers = list(stores)
        # Icechunk refuses to read a file that is newer than this time, which it keeps in whole seconds.
        self._checksum = datetime.now(UTC) + timedelta(seconds=1) if is_guarded else None
        config = icechunk.RepositoryConfig.default()
        config.manifest = icechunk.ManifestConfig(
            splitting=_splitting(group.pop("consolidated_metadata")["metadata"])
        )
        for prefix, store in stores.items():
            config.set_virtual_chunk_container(icechunk.VirtualChunkContainer(prefix, store))
        self._repository = icechunk.Repository.open_or_create(_storage(path), config)
        self._parent = self._tip = self._repository.lookup_branch(_MAIN)
        self._branch = f"gribzarr-export-{uuid.uuid4()}"
        self._repository.create_branch(self._branch, self._parent)
        self._session = self._repository.writable_session(self._branch)
        self._uncommitted = 0
        sync(self._session.store.clear())
        self._set("zarr.json", json.dumps(group).encode())

    def _set(self, key: str, value: bytes) -> None:
        sync(self._session.store.set(key, cpu.Buffer.from_bytes(value)))

    def _commit(self) -> None:
        commit = self._session.commit if self._tip == self._parent else self._session.amend
        self._tip = commit("Export from gribzarr", metadata={_MARK: 1}, allow_empty=True)
        self._session, self._uncommitted = self._repository.writable_session(self._branch), 0

    def begin(self, name: str, metadata: str) -> None:
        self._name, self._counts = name, chunk_counts(json.loads(metadata))
        self._set(f"{name}/zarr.json", metadata.encode())

    def refer(self, references: list[Reference]) -> None:
        positions = [reference[0] for reference in references]
        indices = np.column_stack(np.unravel_index(positions, self._counts)).tolist()
        chunks = [
            icechunk.VirtualChunkSpec(index, self._urls[path], offset, length, None, self._checksum)
            for index, (_, path, offset, length) in zip(indices, references, strict=True)
        ]
        if self._session.store.set_virtual_refs(self._name, chunks):
            raise ValueError(f"it finds no container for some files of {self._name}")
        self._uncommitted += len(chunks)
        if self._uncommitted >= _REFERENCES_A_COMMIT:
            self._commit()

    def store(self, position: int, chunk: bytes) -> None:
        self._set("/".join([self._name, "c", *map(str, np.unravel_index(position, self._counts))]), chunk)

    def finish(self) -> list[str]:
        """Move `main` to the export, and give the prefixes of its containers."""
        self._commit()
        self._repository.save_config()
        self._repository.reset_branch(_MAIN, self._tip, from_snapshot_id=self._parent)
        return self._containers

    def close(self) -> None:
        """Tidy up, whether or not the export was finished."""
        self._repository.delete_branch(self._branch)
