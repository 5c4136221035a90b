"""Which files a name stands for."""

import pytest

from support.pulling import INDEX, METADATA, NAME, SHARDS, files_named, lines, sharded

SPLIT = [f"Q6_K/m-Q6_K-0000{part}-of-00003.gguf" for part in (2, 1, 3)]
GGUFS = files_named(
    "mmproj-F16.gguf",
    "imatrix-Q8_0.gguf",
    "m-Q4_K_M.gguf",
    "m-abliterated-Q4_K_M.gguf",
    "model.Q4_K.gguf",
    "m-BF16.gguf",
    "model_long_f16.gguf",
    "m-f16-IQ4_XS.gguf",
    "m-Q4_0_4_4.gguf",
    "m-UD-Q5_K_XL.gguf",
    "Q3_K_S/model.gguf",
    "modèle #1 100%-Q2_K.gguf",
    *SPLIT,
)


@pytest.mark.parametrize(
    ("suffix", "path"),
    [
        ("", "m-Q4_K_M.gguf"),
        (":q4_k_m", "m-Q4_K_M.gguf"),
        (":Q4_K", "model.Q4_K.gguf"),
        (":F16", "model_long_f16.gguf"),
        (":bf16", "m-BF16.gguf"),
        (":Q5_K_XL", "m-UD-Q5_K_XL.gguf"),
        (":ud-q5_k_xl", "m-UD-Q5_K_XL.gguf"),
        (":Q3_K_S", "Q3_K_S/model.gguf"),
        (":Q2_K", "modèle #1 100%-Q2_K.gguf"),
    ],
)
def test_quant_picks_one_file_by_a_whole_part_of_its_name(hub, pull, suffix, path):
    hub.add(NAME, GGUFS)
    assert pull.path(name=NAME + suffix).read_bytes() == GGUFS[path]
    assert list(pull.snapshot_files()) == [path]


@pytest.mark.parametrize("quant", ["Q4_0", "Q8_0", "K_M", "Q4_XS"])
def test_an_unknown_quant_lists_those_there_are(hub, pull, quant):
    hub.add(NAME, GGUFS)
    message = pull.refusal(name=f"{NAME}:{quant}")
    assert message.endswith("one of: Q4_K_M Q4_K BF16 F16 IQ4_XS Q4_0_4_4 Q5_K_XL Q3_K_S Q2_K Q6_K")
    assert not pull.home.exists()


def test_a_long_list_of_choices_is_cut(hub, pull):
    hub.add(NAME, files_named(*(f"model{i}.gguf" for i in range(200))))
    assert pull.refusal(name=f"{NAME}:Q8_0").endswith(".gguf ...")


def test_without_q4_k_m_the_default_is_the_next_best(hub, pull):
    hub.add(NAME, files_named("m-F32.gguf", "m-Q2_K.gguf", "m-Q8_0.gguf", "m-Q5_K_M.gguf", "m.gguf"))
    assert pull.path().name == "m-Q5_K_M.gguf"


@pytest.mark.parametrize(("suffix", "arguments"), [(":Q6_K", []), (":F16", [f"file={SPLIT[0]}"])])
def test_a_split_file_comes_whole_and_gives_its_first_part(hub, pull, suffix, arguments):
    hub.add(NAME, GGUFS)
    assert pull.path(*arguments, name=NAME + suffix).name == "m-Q6_K-00001-of-00003.gguf"
    assert pull.snapshot_files() == files_named(*SPLIT)


def test_a_missing_part_is_named_before_anything_is_downloaded(hub, pull):
    hub.add(NAME, files_named(*SPLIT[:2]))
    assert f"{SPLIT[2]} is missing" in pull.refusal()
    assert not hub.asked("resolve")


def test_a_file_can_be_named(hub, pull):
    hub.add(NAME, GGUFS)
    assert "there is no other.gguf; choose one of: m-Q4_K_M.gguf" in pull.refusal("file=other.gguf")
    assert pull.path("file=imatrix-Q8_0.gguf").name == "imatrix-Q8_0.gguf"
    assert "must be a .gguf" in pull.refusal("file=../m.gguf")


def test_a_safetensors_repository_gives_a_folder_without_duplicates(hub, pull):
    wanted = files_named(*METADATA, "model.safetensors")
    others = files_named("README.md", "onnx/config.json", "original/model.safetensors", "consolidated.safetensors")
    commit = hub.add(NAME, wanted | others | files_named("mmproj.gguf")).commit
    assert pull.path() == pull.folder / "snapshots" / commit
    assert pull.snapshot_files() == wanted


def test_shards_are_those_that_the_index_names_over_all_pages(hub, pull):
    hub.page_size = 2
    hub.add(NAME, files_named("model-00001-of-00009.safetensors") | sharded())
    pull.run()
    assert pull.snapshot_files() == sharded()


@pytest.mark.parametrize(
    ("files", "words"),
    [
        (sharded(["../../x.safetensors"]), "outside the repository"),
        (sharded([*SHARDS, "third.safetensors"]), "third.safetensors is missing"),
        (sharded([]), "has no weight_map"),
        (sharded() | {INDEX: b"{"}, "is not valid JSON"),
        (files_named("model.safetensors"), "config.json is missing"),
        (files_named("config.json", "pytorch_model.bin"), "no GGUF model and no model.safetensors"),
    ],
)
def test_a_repository_that_holds_no_whole_model_is_refused(hub, pull, files, words):
    hub.add(NAME, files)
    assert words in pull.refusal()
    assert not hub.asked("storage")


def test_a_gguf_is_preferred_to_safetensors(hub, pull):
    hub.add(NAME, sharded() | files_named("m-Q8_0.gguf"))
    assert pull.path().name == "m-Q8_0.gguf"


def test_a_quant_for_a_safetensors_repository_is_refused(hub, pull):
    hub.add(NAME, sharded())
    assert "no GGUF model to choose Q8_0 from" in pull.refusal(name=f"{NAME}:Q8_0")


@pytest.mark.parametrize(
    "name", ["", "gpt2", "a/", "/b", "a/b/c", "../b", "a/..", "a--b/c", "a/b:", "a/b:c:d", "a/b?x", "a/" + "b" * 97]
)
def test_a_bad_name_is_refused_without_a_request(hub, pull, name):
    assert "write OWNER/REPO" in pull.refusal(name=name)
    assert not hub.requests


@pytest.mark.parametrize("path", ["../Q4_K_M.gguf", "/Q4_K_M.gguf", "a/../../Q4_K_M.gguf", "a\x1b-Q4_K_M.gguf"])
def test_an_unsafe_name_from_the_hub_is_ignored(hub, pull, path):
    hub.add(NAME, files_named(path, "m-Q8_0.gguf"))
    assert "not safe" in lines(pull.run(), "warning")[0]
    assert list(pull.snapshot_files()) == ["m-Q8_0.gguf"]
