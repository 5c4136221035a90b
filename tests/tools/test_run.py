"""`tenon run` and the example program. Expected replies are picked with numpy from the model's logits."""

import json
import re

import numpy as np
import pytest
from runtime.models.harness import replay

from support import BUILD, refusal, run, tenon
from support.tiny_models import BOS, EOS, VOCABULARY_SIZE, gpt2, llama, token_bytes

PROMPT = "Once upon a time"
PROMPT_TOKENS = [BOS, *PROMPT.encode()]
EXACT = ["-dev", "CPU", "-ctk", "f32", "-ctv", "f32"]


def letters_model():
    """Writes only letters, so that its text gives away its tokens. A large constant in the embeddings survives
    to the output layer, where it weighs against every other token."""
    made = llama()
    made.tensors["model.embed_tokens.weight"][:, 0] = 1
    for name, values in made.tensors.items():
        if "o_proj" in name or "down_proj" in name:
            values[0] = 0
    others = [token for token in range(VOCABULARY_SIZE) if not (token < 128 and chr(token).isalpha())]
    made.tensors["lm_head.weight"][others] = 0
    made.tensors["lm_head.weight"][others, 0] = -40
    return made


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return letters_model().write_folder(tmp_path_factory.mktemp("letters"))


def greedy(model, prompt, count, adjust=lambda logits, tokens: logits):
    tokens = list(prompt)
    for _ in range(count):
        tokens.append(int(adjust(replay(model, [(0, tokens, 1)])[0], tokens).argmax()))
    return token_bytes(tokens[len(prompt) :]).decode()


@pytest.fixture(scope="module")
def likeliest(model):
    return greedy(model, PROMPT_TOKENS, 16)


def reply(model, *options, prompt=("-p", PROMPT), count=16, **more):
    return tenon("run", "-m", model, *prompt, "-n", count, *EXACT, *options, **more).stdout


def test_stdout_is_the_new_text_and_nothing_else(model, likeliest):
    assert len(likeliest) == 16 and len(set(likeliest)) > 3
    assert reply(model, "--temp", 0) == likeliest
    assert reply(model, "--temp", 0, "--raw", count=3) == likeliest[:3]
    assert reply(model, count=0) == ""


def test_quiet_leaves_stderr_empty(model):
    assert tenon("run", "-m", model, "-p", PROMPT, "-n", 2, "-q").stderr == ""


@pytest.mark.parametrize("options", ["-ub 1", "-b 3", "-t 3", "-c 64", "--temp -1"])
def test_how_the_work_is_cut_does_not_change_the_reply(model, likeliest, options):
    assert reply(model, "--temp", 0, *options.split()) == likeliest


@pytest.mark.parametrize("options", ["--top-k 1", "--top-p 0", "--top-p 0.001", "--min-p 1"])
def test_the_narrowest_filter_leaves_the_likeliest_token(model, likeliest, options):
    assert reply(model, "--temp", 5, *options.split()) == likeliest


def test_a_seed_fixes_the_reply_and_a_random_one_is_reported(model):
    assert reply(model, "-s", 1) == reply(model, "-s", 1, "-t", 2) != reply(model, "-s", 2)
    first = tenon("run", "-m", model, "-p", PROMPT, "-n", 16, *EXACT)
    assert reply(model, "-s", re.search(r"seed (\d+)", first.stderr)[1]) == first.stdout


def test_a_high_temperature_picks_among_the_top_k(model):
    top = replay(model, [(0, PROMPT_TOKENS, 1)])[0].argsort()[-3:]
    options = ["--temp", 1000, "--top-k", 3, "--top-p", 1, "--min-p", 0]
    assert {reply(model, *options, "-s", seed, count=1) for seed in range(24)} == set(map(chr, top))


@pytest.mark.parametrize(
    ("options", "window", "penalise"),
    [
        ("--repeat-penalty 3", 64, lambda x, uses: np.where(uses == 0, x, np.where(x > 0, x / 3, x * 3))),
        ("--frequency-penalty 0.7 --repeat-last-n -1", 512, lambda x, uses: x - 0.7 * uses),
        ("--presence-penalty -2 --repeat-last-n 4", 4, lambda x, uses: x + 2 * (uses > 0)),
    ],
    ids=["repeat", "frequency", "presence"],
)
def test_a_penalty_counts_the_recent_tokens_of_prompt_and_reply(model, likeliest, options, window, penalise):
    def adjust(logits, tokens):
        return penalise(logits, np.bincount(tokens[-window:], minlength=VOCABULARY_SIZE))

    assert reply(model, "--temp", 0, *options.split()) == greedy(model, PROMPT_TOKENS, 16, adjust) != likeliest


def test_a_logit_bias_forces_or_bans_a_token(model, likeliest):
    assert reply(model, "-l", "258+1000", count=2) == "hellhell"
    banned = ord(likeliest[0])
    expected = greedy(model, PROMPT_TOKENS, 4, lambda x, _: np.where(np.arange(len(x)) == banned, -np.inf, x))
    assert reply(model, "--temp", 0, "-l", f"{banned}-inf", count=4) == expected


def test_an_end_token_ends_the_reply_unless_it_is_ignored(model, likeliest):
    assert reply(model, "-l", f"{EOS}+1000", count=-1) == ""
    assert reply(model, "-l", f"{EOS}+1000", "--ignore-eos", "--temp", 0) == likeliest


def test_control_tokens_are_not_shown_and_stray_bytes_are_replaced(model):
    assert reply(model, "-l", f"{BOS}+1000") == ""
    assert reply(model, "-l", "195+1000", count=2) == "\ufffd\ufffd"


def test_the_reply_ends_before_the_first_stop_string(model, likeliest):
    early, late = likeliest[4:8], likeliest[10:14]
    assert reply(model, "--temp", 0, "-r", late, "--stop", early) == likeliest.partition(early)[0]
    assert reply(model, "--temp", 0, "-r", likeliest[-2:] + "!") == likeliest
    assert reply(model, "-l", "258+1000", "-r", "lhe") == "hel"
    assert reply(model, "-l", "10+1000", "-e", "-r", r"\n\n") == ""


@pytest.mark.parametrize("room", [0, 5])
def test_a_full_context_cuts_the_reply_short_with_a_warning(model, likeliest, room):
    length = len(PROMPT_TOKENS) + room
    result = tenon("run", "-m", model, "-p", PROMPT, "--temp", 0, "-c", length, "-q", *EXACT)
    assert result.stdout == likeliest[: room + 1]
    assert f"the context of {length} tokens is full" in result.stderr


def test_a_prompt_longer_than_the_context_is_refused_with_both_lengths(model, tmp_path):
    message = refusal("run", "-m", model, "-p", PROMPT, "-c", 16)
    assert "17 tokens" in message and "holds 16" in message and "raise -c" in message
    message = refusal("run", "-m", gpt2().write_folder(tmp_path), "-p", "a" * 600, "-c", 1024)
    assert "600 tokens" in message and "holds 512" in message and "raise -c" not in message


def test_only_a_raw_prompt_may_spell_control_tokens_and_bos_is_not_doubled(model, likeliest):
    assert reply(model, "--temp", 0, "--raw", prompt=("-p", "<s>" + PROMPT)) == likeliest
    assert reply(model, "--temp", 0, "--raw", prompt=("-p", "a</s>"), count=6) == greedy(model, [BOS, 97, EOS], 6)
    assert reply(model, "--temp", 0, prompt=("-p", "a</s>"), count=6) == greedy(model, [BOS, *b"a</s>"], 6)


def test_an_empty_prompt_starts_from_bos(model):
    assert reply(model, "--temp", 0, prompt=("-p", ""), count=6) == greedy(model, [BOS], 6)


@pytest.mark.parametrize("data", [b"a\nb", b"a\nb\n", b"a\r\nb\r\n", b"\xef\xbb\xbfa\r\nb"])
def test_a_prompt_file_loses_its_bom_carriage_returns_and_last_newline(model, tmp_path, data):
    (tmp_path / "prompt").write_bytes(data)
    expected = greedy(model, [BOS, *b"a\nb"], 6)
    assert reply(model, "--temp", 0, prompt=("-f", tmp_path / "prompt"), count=6) == expected
    assert reply(model, "--temp", 0, prompt=("-f", "-"), count=6, stdin=data) == expected
    assert reply(model, "--temp", 0, "-e", prompt=("-p", r"a\nb"), count=6) == expected


def test_a_prompt_file_that_cannot_be_read_is_explained(model, tmp_path):
    path = tmp_path / "prompt"
    assert f"{path}: No such file" in refusal("run", "-m", model, "-f", path)
    assert f"{tmp_path}: Is a directory" in refusal("run", "-m", model, "-f", tmp_path)
    path.write_text(PROMPT, encoding="utf-16")
    assert f"{path}: it is UTF-16" in refusal("run", "-m", model, "-f", path)


@pytest.mark.parametrize(
    "save",
    [
        lambda config: "\ufeff" + json.dumps(config),
        lambda config: json.dumps(config, indent="\t").replace("\n", "\r\n") + "\r\n\r\n",
        lambda config: json.dumps(dict(reversed(config.items())), separators=(",", ":")),
        lambda config: json.dumps(config | {"hidden_size": 64.0, "rope_theta": 1000}),
        lambda config: json.dumps(config | {"rope_scaling": None, "head_dim": None, "limit": float("inf")}),
        lambda config: json.dumps(config | {"rope_scaling": {}}),
    ],
    ids=["bom", "crlf", "reordered", "respelled numbers", "nulls and infinity", "empty scaling"],
)
def test_config_json_means_the_same_however_it_was_saved(model, likeliest, tmp_path, save):
    for file in model.iterdir():
        if file.name != "config.json":
            (tmp_path / file.name).symlink_to(file)
    (tmp_path / "config.json").write_bytes(save(json.loads((model / "config.json").read_text())).encode())
    assert reply(tmp_path, "--temp", 0) == likeliest


def test_an_unknown_cache_type_is_named_with_the_known_ones(model):
    assert '"q3" is not supported; use q8_0' in refusal("run", "-m", model, "-p", "a", "-ctv", "q3")


def test_the_example_program_continues_a_prompt_as_run_does(model, likeliest, tmp_path):
    complete = BUILD / "examples" / "complete"
    text = run(complete, model, PROMPT).stdout
    assert text == tenon("run", "-m", model, "-p", PROMPT, "-n", 32, "--temp", 0).stdout + "\n"
    assert text.startswith(likeliest)
    assert str(tmp_path / "absent") in run(complete, tmp_path / "absent", PROMPT, status=1).stderr
    assert "usage" in run(complete, status=2).stderr
