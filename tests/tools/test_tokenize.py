import json

import pytest

from support import tenon
from support.tiny_models import BOS, EOS, gpt2, llama


def ids(model, *options, **more):
    return json.loads(tenon("tokenize", "-m", model, "--json", *options, **more).stdout)


def test_json_is_a_list_of_ids_with_bos_if_the_model_adds_it(tiny_llama, tmp_path):
    assert tenon("tokenize", "-m", tiny_llama, "-p", "hello", "--json").stdout == f"[{BOS}, 258, 111]\n"
    assert ids(tiny_llama, "-p", "hello", "--no-bos") == [258, 111]
    assert ids(tiny_llama, "-p", "", "--no-bos") == []
    assert ids(gpt2().write_folder(tmp_path), "-p", "hello") == [258, 111]


def test_control_tokens_are_matched_unless_that_is_turned_off(tiny_llama):
    assert ids(tiny_llama, "-p", "</s>") == [BOS, EOS]
    assert ids(tiny_llama, "-p", "</s>", "--no-parse-special") == [BOS, *b"</s>"]


def test_escapes_are_read_only_on_request(tiny_llama):
    assert ids(tiny_llama, "--no-bos", "-p", r"\t\\n\q") == list(rb"\t\\n\q")
    assert ids(tiny_llama, "--no-bos", "-p", r"\t\\n\q", "-e") == list(b"\t\\n\\q")


@pytest.mark.parametrize("data", [b"\xef\xbb\xbfa\r\nb\n", b"\xff\xfea\0", b"\xc3(\x80\xed\xa0\x80\xf0\x9f"])
def test_a_file_is_taken_byte_for_byte_even_if_it_is_not_utf_8(tiny_llama, tmp_path, data):
    (tmp_path / "text").write_bytes(data)
    assert ids(tiny_llama, "--no-bos", "-f", tmp_path / "text") == list(data)


def test_ten_megabytes_of_one_letter_tokenize(tiny_llama):
    assert ids(tiny_llama, "--no-bos", "-f", "-", stdin=b"l" * 10_000_001) == [257] * 5_000_000 + [108]


def test_the_weights_and_a_known_family_are_not_needed(tmp_path):
    model = llama()
    folder = model.write_folder(tmp_path / "folder")
    (folder / "model.safetensors").unlink()
    model.tensors.clear()
    vocabulary = model.write_gguf(tmp_path / "vocabulary.gguf", metadata={"general.architecture": "novel"})
    assert ids(folder, "-p", "he") == ids(vocabulary, "-p", "he") == [BOS, 256]


def test_the_listing_has_a_line_for_each_token_and_no_control_characters(tiny_llama):
    lines = tenon("tokenize", "-m", tiny_llama, "-p", "hell\n\x1b").stdout.splitlines()
    assert [line.split()[0] for line in lines] == [str(BOS), "258", "10", "27"]
    assert lines[1].endswith(" 'hell'")
    assert all(line.isprintable() for line in lines)
