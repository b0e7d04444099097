"""The file format: a NumPy `.npz` archive of plain arrays and one JSON description of them."""

import json
import os
import secrets
import shutil
import zipfile
from dataclasses import fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

FORMAT = "trig-mpc"
VERSION = 1
FilePath = str | os.PathLike[str]


def write(path: FilePath, state: dict[str, Any]) -> None:
    """Write `state` to `path`, which holds either its old contents or the new ones at all times."""
    arrays: list[np.ndarray] = []
    header = json.dumps({"format": FORMAT, "version": VERSION, "state": _encode(state, arrays)})
    target = _as_path(path).resolve()
    draft = target.with_name(f".{secrets.token_hex(8)}.tmp")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path is in the folder {target.parent}, which doesn't exist")
    try:
        with draft.open("xb") as file:
            np.savez(file, *arrays, header=np.frombuffer(header.encode(), np.uint8))
            file.flush()
            os.fsync(file.fileno())
        if target.is_file():
            shutil.copymode(target, draft)
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def read(path: FilePath) -> dict[str, Any]:
    """What `write` wrote. Nothing in the file is run, and only this package's classes are built."""
    with _as_path(path).open("rb") as file:
        try:
            archive = np.lib.npyio.NpzFile(file, allow_pickle=False)
            entries = zipfile.ZipFile(file).infolist()
            if sum(entry.file_size for entry in entries) > os.path.getsize(path):
                raise ValueError("it is compressed")
            header = json.loads(archive["header"].tobytes())
            if header["format"] != FORMAT:
                raise ValueError("it has another format")
            if (version := header["version"]) <= VERSION:
                return _decode(header["state"], archive)
        except (zipfile.BadZipFile, *_MALFORMED) as error:
            raise ValueError(
                f"path {os.fspath(path)!r} is not a saved trig-mpc model, or is truncated or "
                f"damaged ({error}); give a file written by save()"
            ) from None
    raise ValueError(
        f"path {os.fspath(path)!r} has format version {version}, but this trig-mpc reads up to "
        f"version {VERSION}; upgrade trig-mpc"
    )


def _as_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise TypeError(f"path must be a file's name, as text or a Path; got {path!r}")
    return Path(path)


_MALFORMED = (
    *(AttributeError, EOFError, ImportError, LookupError, MemoryError),
    *(OSError, RuntimeError, TypeError, ValueError),
)


def _encode(value: Any, arrays: list[np.ndarray]) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        arrays.append(value)
        return {"array": f"arr_{len(arrays) - 1}"}
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {"dict": {key: _encode(item, arrays) for key, item in value.items()}}
    package, _, module = type(value).__module__.rpartition(".")
    if not is_dataclass(value) or package != __package__:
        raise TypeError(
            f"a {type(value).__name__} can't be saved: the format holds only numbers, text, "
            "arrays and trig-mpc's own classes; use pickle for a model with your own rule or tube"
        )
    state = {field.name: _encode(getattr(value, field.name), arrays) for field in fields(value)}
    return {"class": f"{module}.{type(value).__name__}", "fields": state}


def _decode(node: Any, archive: Any) -> Any:
    match node:
        case list():
            return [_decode(item, archive) for item in node]
        case {"array": name}:
            return archive[name].copy(order="K")
        case {"tuple": items}:
            return tuple(_decode(items, archive))
        case {"dict": items}:
            return {key: _decode(item, archive) for key, item in items.items()}
        case {"class": name, "fields": state}:
            module, name = name.split(".")
            cls = getattr(import_module(f"{__package__}.{module}"), name)
            if (
                not hasattr(cls, "__dataclass_fields__")
                or cls.__module__ != f"{__package__}.{module}"
            ):
                raise TypeError(f"{name} is no part of a model")
            return cls(**{key: _decode(item, archive) for key, item in state.items()})
    return node
