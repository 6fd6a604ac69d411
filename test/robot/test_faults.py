"""Full disks, kills and hostile sizes: a clear line, and never half a file under its name."""

import resource
import signal
import struct
import subprocess
import sys
import zipfile
import zlib
from pathlib import Path

import pytest

from edapseg_core import InputError, Segmenter
from edapseg_core.media.images import read_image, write_image
from edapseg_core.storage import write_cache


def visible(folder):
    return sorted(path.name for path in Path(folder).iterdir() if not path.name.startswith("."))


def test_a_full_disk_gives_one_line_and_keeps_the_old_file(tmp_path):
    """A limit on the size of files stands in for the disk: writes fail half-way in the same way."""

    def limit():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    (out := tmp_path / "copy.edapseg").write_bytes(b"the old one")
    command = [sys.executable, "-B", "-m", "edapseg_core.cli", "export", "fast", "--out", out]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, cwd=tmp_path)
    assert done.returncode == 1
    assert done.stderr.startswith("Error: ")
    assert len(done.stderr.splitlines()) == 1
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"the old one"]


def test_a_kill_in_mid_write_leaves_nothing_under_the_name(tmp_path):
    script = """
import os, pathlib, sys
from edapseg_core.storage import atomic
with atomic(pathlib.Path(sys.argv[1])) as scratch:
    scratch.write_bytes(b"half")
    os.kill(os.getpid(), 9)
"""
    assert subprocess.run([sys.executable, "-c", script, tmp_path / "mask.png"]).returncode == -9
    assert visible(tmp_path) == []


def test_a_cache_that_cannot_be_written_stops_nothing(tmp_path):
    (tmp_path / "cache").write_text("a file, which even root cannot write into")
    write_cache(tmp_path / "cache/engines/one", b"plan")
    assert visible(tmp_path) == ["cache"]


@pytest.mark.parametrize("side", [16_000, 100_000])
def test_an_image_that_would_decode_to_gigabytes_is_refused_from_its_header(tmp_path, street, side):
    write_image(path := tmp_path / "bomb.png", street.rgb[:16, :16])
    content = bytearray(path.read_bytes())
    content[16:24] = struct.pack(">II", side, side)
    content[29:33] = struct.pack(">I", zlib.crc32(content[12:29]))
    path.write_bytes(content)
    with pytest.raises(InputError, match=r"bomb\.png.*limit"):
        read_image(path)


def test_a_flipped_bit_or_a_foreign_file_is_refused_before_any_frame(segmenter, tmp_path):
    content = bytearray(segmenter.model.path.read_bytes())
    content[len(content) // 2] ^= 1
    (tmp_path / "flipped.edapseg").write_bytes(content)
    (tmp_path / "text.edapseg").write_text("version https://git-lfs.github.com/spec/v1")
    for name, members in {
        "other": {"data.pkl": "x"},
        "binary": {"model.json": b"\xff\xd8\xff"},
    }.items():
        with zipfile.ZipFile(tmp_path / f"{name}.edapseg", "w") as archive:
            for member, text in members.items():
                archive.writestr(member, text)
    for path in tmp_path.iterdir():
        with pytest.raises(InputError, match=f"{path.name} is damaged or is no edapseg model"):
            Segmenter(path)
