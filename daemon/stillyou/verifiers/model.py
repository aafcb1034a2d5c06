"""A model: the files that give embeddings their meaning, named by their hash."""

import hashlib
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Self, TypeVar

import msgspec

from stillyou import shipped

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # or onnxruntime keeps a device id, and reports its use to its maker
import onnxruntime

SHIPPED = shipped.MODELS
PARTS = {".onnx", ".npy", ".json"}
SETTINGS = "model.json"

T = TypeVar("T", bound=msgspec.Struct)


class BadModel(ValueError):
    """A model that is missing or damaged."""


class Model:
    def __init__(self, files: Mapping[str, bytes], origin: str) -> None:
        self.files, self.origin = dict(files), origin
        self.id = hashlib.sha256(self.pack()).hexdigest()[:32]

    @classmethod
    def load(cls, folder: Path) -> Self:
        """Read a folder written by `save`, and check it against the id beside its files."""
        try:
            files = {path.name: path.read_bytes() for path in folder.iterdir() if path.suffix in PARTS}
            return cls(files, str(folder))._checked((folder / "id").read_text().strip())
        except (OSError, UnicodeError) as error:
            raise BadModel(f"cannot read the model in {folder}: {error}") from None

    @classmethod
    def unpack(cls, packed: bytes, expected_id: str, origin: str) -> Self:
        try:
            return cls(msgspec.msgpack.decode(packed, type=dict[str, bytes]), origin)._checked(expected_id)
        except msgspec.DecodeError:
            raise BadModel(f"the model in {origin} is damaged") from None

    def _checked(self, expected_id: str) -> Self:
        if self.id != expected_id:
            raise BadModel(f"the model in {self.origin} is damaged: it does not match its id")
        return self

    def pack(self) -> bytes:
        return msgspec.msgpack.encode(self.files, order="sorted")

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in self.files.items():
            (folder / name).write_bytes(content)
        (folder / "id").write_text(self.id + "\n")

    def settings(self, shape: type[T]) -> T:
        """The format tag, and the constants that give this model's scores their meaning.

        The first release's models have no such file, so the defaults of `shape` are their constants, and never change.
        """
        try:
            return msgspec.json.decode(self.files.get(SETTINGS, b"{}"), type=shape)
        except msgspec.DecodeError as error:
            raise BadModel(f"this version of stillyou cannot run the model in {self.origin}: {error}") from None

    def graph(self, name: str) -> onnxruntime.InferenceSession:
        """One of the model's ONNX graphs, on one thread."""
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        return onnxruntime.InferenceSession(self.files[name], options, providers=["CPUExecutionProvider"])
