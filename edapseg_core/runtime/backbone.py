"""Pretrained weights that a model file leaves out, and that Hugging Face supplies on first use."""

import hashlib
import logging
from collections.abc import Iterable, Mapping

import numpy as np
from pydantic import Field

from edapseg_core.errors import EdapsegError, explained
from edapseg_core.settings import Settings
from edapseg_core.storage import cache_folder, write_cache

log = logging.getLogger(__name__)


class Backbone(Settings):
    """How to make `backbone.bin`: the repository's tensors in FP16, one after another."""

    repository: str
    tensors: tuple[tuple[str, bool], ...]  # each one's name, and whether it is transposed
    sha256: str = Field(pattern="^[0-9a-f]{64}$")  # it names a file

    def weights(self) -> bytes:
        """From the cache or, if they are missing or damaged there, from Hugging Face."""
        path = cache_folder("backbones") / f"{self.sha256[:24]}.bin"
        if path.is_file() and self._matches(content := path.read_bytes()):
            return content
        log.info("Fetching %s from Hugging Face. This happens once.", self.repository)
        stored = download(self.repository)
        if any(name not in stored for name, _ in self.tensors) or not self._matches(
            content := join(stored, self.tensors)
        ):
            raise EdapsegError(
                f"The downloaded {self.repository} is not the one that this model was made with; "
                "delete it from Hugging Face's cache and try again, or upgrade edapseg."
            )
        write_cache(path, content)
        return content

    def _matches(self, content: bytes) -> bool:
        return hashlib.sha256(content).hexdigest() == self.sha256


def download(repository: str) -> dict[str, np.ndarray]:
    from huggingface_hub import hf_hub_download
    from safetensors.numpy import load_file

    with explained(
        f"Cannot fetch {repository} from Hugging Face",
        "On a machine that is online, run `edapseg export accurate`, and copy its file here.",
    ):
        return load_file(hf_hub_download(repository, "model.safetensors"))


def join(stored: Mapping[str, np.ndarray], tensors: Iterable[tuple[str, bool]]) -> bytes:
    return b"".join(
        (stored[name].T if transposed else stored[name]).astype(np.float16).tobytes()
        for name, transposed in tensors
    )
