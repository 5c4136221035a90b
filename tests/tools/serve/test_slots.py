"""Slots keep their tokens, and can be saved, restored and erased."""

import random

import pytest
from runtime.models.test_adapters import factors, write_peft
from tools.serve.serving import noisy_model, serving

from support.tiny_models import FAMILIES, llama, random_tokens

PROMPT = random_tokens(70)


def complete(server, prompt, count=6, **body):
    """The reply's tokens, and how many of the prompt's came from memory."""
    body |= {"n_predict": count, "temperature": 0, "ignore_eos": True, "return_tokens": True}
    result = server.post("/completion", prompt=prompt, **body)
    return result["tokens"], result["timings"]["cache_n"]


@pytest.mark.parametrize("family", ["llama", "gemma3", "mamba2"])
def test_a_saved_slot_goes_on_in_another_server(tmp_path, family):
    model = noisy_model(tmp_path / "model.gguf", FAMILIES[family])
    with serving(model, "--slot-save-path", tmp_path, "-c", 256) as server:
        whole, _ = complete(server, PROMPT, 12, cache_prompt=False)
        begun, _ = complete(server, PROMPT, id_slot=3)
        assert server.call("/slots").json[3]["n_past"] == 75
        saved = server.post("/slots/3?action=save", filename="é 1.bin")
        assert (saved["n_saved"], saved["n_written"]) == (75, (tmp_path / "é 1.bin").stat().st_size)
    with serving(model, "--slot-save-path", tmp_path, "-c", 256) as server:
        restored = server.post("/slots/1?action=restore", filename="é 1.bin")
        assert (restored["id_slot"], restored["n_restored"], restored["n_read"]) == (1, 75, saved["n_written"])
        assert complete(server, PROMPT + begun) == (whole[6:], 75)
        assert server.call("/slots/1?action=erase", b"").json == {"id_slot": 1, "n_erased": 81}
        assert complete(server, PROMPT + begun) == (whole[6:], 0)


@pytest.mark.parametrize("family", ["llama", "gemma3", "granitehybrid"])
def test_what_slots_keep_changes_no_reply_and_is_given_up_for_room(tmp_path, family):
    chance, histories, reused = random.Random(2), [PROMPT], []
    with serving(noisy_model(tmp_path / "model.gguf", FAMILIES[family]), "-c", 192, "-np", 3) as server:
        asked = []
        for _ in range(30):
            past = chance.choice(histories[-4:])
            prompt = past[: chance.choice([len(past), chance.randrange(len(past))])][:140]
            prompt += chance.choices(range(256), k=chance.choice([1, 5, 45]))
            tokens, count = complete(server, prompt, id_slot=chance.choice([-1, -1, 0]))
            asked.append((prompt, tokens))
            histories.append(prompt + tokens)
            reused.append(count)
        for prompt, tokens in asked:
            assert complete(server, prompt, cache_prompt=False) == (tokens, 0)
    assert any(count % 32 for count in reused)


def test_a_saved_slot_is_restored_only_under_the_same_adapters(model, tmp_path):
    one, other = (write_peft(tmp_path / f"adapter{seed}", factors(llama(), seed, "_proj")) for seed in (0, 1))
    with serving(model, "--slot-save-path", tmp_path, "--lora", one) as server:
        complete(server, PROMPT, id_slot=0)
        server.post("/slots/0?action=save", filename="a")
        assert server.post("/slots/1?action=restore", filename="a")["n_restored"] == 75
    for flags in [], ["--lora", other], ["--lora-scaled", f"{one}:2"]:
        with serving(model, "--slot-save-path", tmp_path, *flags) as server:
            assert "another model" in server.error("/slots/0?action=restore", {"filename": "a"})["message"]


def test_a_slot_with_a_short_match_does_not_hide_the_prefix_cache(server):
    complete(server, PROMPT, id_slot=0)
    complete(server, PROMPT[:20], id_slot=1)
    assert complete(server, PROMPT, id_slot=1)[1] == 64


def test_a_file_name_cannot_leave_the_folder(model, tmp_path):
    folder, outside = tmp_path / "slots", tmp_path / "outside"
    folder.mkdir()
    outside.write_text("mine")
    (folder / "link").symlink_to(outside)
    (folder / "damaged").write_bytes(b"TENONSEQ" + bytes(100))
    with serving(model, "--slot-save-path", folder) as server:
        complete(server, PROMPT, id_slot=0)
        for name in "../outside", str(outside), "..", "", "a/b", "a\\b", "a\0", "a\n", "link", "a" * 300, 5, None:
            for action in "save", "restore":
                assert server.error(f"/slots/0?action={action}", {"filename": name})["param"] == "filename"
        for name in "missing", "damaged":
            assert name in server.error("/slots/0?action=restore", {"filename": name})["message"]
        assert server.error("/slots/8?action=erase", {})["param"] == "id_slot"
        assert server.error("/slots/0?action=burn", {})["param"] == "action"
        assert complete(server, PROMPT)[1] == 69
    assert outside.read_text() == "mine"
    assert sorted(path.name for path in tmp_path.rglob("*")) == ["damaged", "link", "outside", "slots"]


def test_saving_needs_a_folder(server):
    assert "--slot-save-path" in server.error("/slots/0?action=save", {"filename": "a"}, 501)["message"]
