"""`tenon convert`: its calls, and the files that it leaves."""

import os
import resource
import signal
import struct
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from runtime.convert.harness import arrays, convert, refused

from support import TENON, refusal, tenon
from support.model_files import Typed, write_gguf
from support.model_probe import describe
from support.tiny_models import llama, wide


@pytest.fixture
def model(tmp_path):
    return llama().write_gguf(tmp_path / "model.gguf")


def test_a_wrong_call_says_what_is_missing(model):
    target = model.with_name("out.gguf")
    assert "SRC DST" in tenon("convert", model, "--type", "F16", status=2).stderr
    assert "--type" in tenon("convert", model, target, status=2).stderr
    assert "Q4_K_M, Q5_K_S" in tenon("convert", model, target, "--type", "Q9", status=2).stderr
    assert (
        ".gguf" in tenon("convert", model, model.with_name("model.safetensors"), "--type", "F16", status=2).stderr
    )
    assert "folder exists" in refusal("convert", model, model.parent / "absent" / "out.gguf", "--type", "F16")
    assert list(model.parent.iterdir()) == [model]


def test_a_file_without_weights_is_refused(tmp_path):
    assert "no weights" in refused(write_gguf(tmp_path / "vocabulary.gguf", {"general.architecture": "llama"}, {}))


def test_a_gguf_of_any_family_keeps_its_keys_and_small_tensors(tmp_path):
    keys = {"general.architecture": "novel", "a": Typed("i8", -3), "b": [["x"], ["y", "z"]], "c": Typed("f64", [])}
    kept = {"empty.weight": np.zeros((0, 32), np.float32), "scale": np.ones((2, 32), np.float32)}
    tensors = kept | {"table.weight": np.arange(96, dtype=np.float32).reshape(3, 32)}
    source = write_gguf(tmp_path / "novel.gguf", keys | {"general.file_type": 0}, tensors, version=2, alignment=256)
    before, after = describe(source)["metadata"], describe(target := convert(source, "F16")[0])["metadata"]
    assert after == {key: before[key] for key in keys} | {"general.file_type": 1, "general.quantization_version": 2}
    for name, values in arrays(target).items():
        assert np.array_equal(values, tensors[name]) and (values.dtype == np.float32) == (name in kept)


def test_a_split_model_becomes_one_file(tmp_path, model):
    split = llama().write_gguf(tmp_path / "split.gguf", parts=3)
    joined = convert(split, "Q8_0", target=tmp_path / "joined.gguf")[0]
    assert joined.read_bytes() == convert(model, "Q8_0")[0].read_bytes()


def test_a_model_can_replace_itself(model):
    expected = convert(model, "Q4_0")[0].read_bytes()
    assert convert(model, "Q4_0", target=model)[0].read_bytes() == expected


@pytest.mark.threads
def test_rows_that_chunks_cut_are_the_same_on_any_number_of_threads(tmp_path):
    model = wide("llama", intermediate_size=1000, num_hidden_layers=3)
    folder = model.write_folder(tmp_path / "model", "BF16")
    one = convert(folder, "F16")[0]
    tenon("convert", folder, tmp_path / "three.gguf", "--type", "F16", "-t", 3)
    assert (tmp_path / "three.gguf").read_bytes() == one.read_bytes() and one.stat().st_size > 5 << 20
    ours = arrays(one)
    assert all(np.array_equal(ours[name], values) for name, values in model.gguf_tensors().items())


def test_a_full_disk_leaves_the_old_file(model):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000))

    target = model.with_name("old.gguf")
    target.write_text("old")
    command = [TENON, "convert", model, target, "--type", "F16"]
    result = subprocess.run(command, preexec_fn=limit_file_size, capture_output=True, text=True)
    assert result.returncode == 1 and "make room" in result.stderr
    assert set(model.parent.iterdir()) == {model, target} and target.read_text() == "old"


def sparse_model(path, rows):
    """One matrix of zeros, which takes no room on the disk."""
    write_gguf(path, {"general.architecture": "novel"}, {"table.weight": ("F16", [rows, 4096], b"")})
    os.truncate(path, path.stat().st_size + rows * 4096 * struct.calcsize("e"))
    return path


def is_writing(process, folder, source):
    try:
        files = [os.readlink(link) for link in Path(f"/proc/{process.pid}/fd").iterdir()]
    except FileNotFoundError:
        return False
    return any(file.startswith(str(folder)) and file != str(source) for file in files)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupted_run_leaves_the_old_file_and_no_other(tmp_path, number):
    if number == signal.SIGKILL:
        try:
            os.close(os.open(tmp_path, os.O_TMPFILE | os.O_RDWR))
        except OSError:
            pytest.skip("this file system has no files without names")
    source, target = sparse_model(tmp_path / "large.gguf", 200_000), tmp_path / "old.gguf"
    target.write_text("old")
    with subprocess.Popen(
        [TENON, "convert", source, target, "--type", "Q2_K", "--pure", "-t", "1"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not is_writing(process, tmp_path, source):
            time.sleep(0.002)
        process.send_signal(number)
    assert process.returncode == -number
    assert set(tmp_path.iterdir()) == {source, target} and target.read_text() == "old"


@pytest.mark.slow
def test_memory_does_not_grow_with_the_model(tmp_path):
    def peak(rows):
        source = sparse_model(tmp_path / "source.gguf", rows)
        command = [TENON, "convert", source, tmp_path / "target.gguf", "--type", "Q4_0", "--pure", "-t", "2"]
        _, status, usage = os.wait4(os.posix_spawn(TENON, command, os.environ), 0)
        assert status == 0
        return usage.ru_maxrss << 10

    assert peak(64_000) < peak(4_000) + (32 << 20)
