"""tokenizer.json files in the styles of well-known models, and one for each option that those leave out."""

from typing import Any

Json = dict[str, Any]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+"
    r"|\s+(?!\S)|\s+"
)
DEEPSEEK_PATTERNS = ["[\r\n]", r"\s?\p{L}+", r"\s?\p{P}+", "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+"]
CONTRACTION = "(?i:'s|'t|'re|'ve|'m|'ll|'d)"
SPACES = r"\s*[\r\n]+|\s+(?!\S)|\s+"
QWEN35_PATTERN = CONTRACTION + r"|[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+|\p{N}| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|" + SPACES
O200K_PATTERN = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+" + CONTRACTION + "?|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*" + CONTRACTION + "?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|" + SPACES
)
TEKKEN_PATTERN = O200K_PATTERN.replace(CONTRACTION + "?", "").replace("{1,3}", "")
KIMI_PATTERN = r"[\p{Han}]+|" + O200K_PATTERN.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace("n/]", "n]")
DEEPSEEK_V3_PATTERNS = [
    r"\p{N}{1,3}",
    "[\u4e00-\u9fa5\u3040-\u309f\u30a0-\u30ff]+",
    r"""[!"#$%&'()*+,\-./:;<=>?@\[\\\]^_`{|}~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+|"""
    r" ?[\p{P}\p{S}]+[\r\n]*|" + SPACES,
]
CONTROL_TOKENS = ["<unk>", "<s>", "</s>"]  # ids 0, 1 and 2 of all the vocabularies
BEHAVIORS = ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]
DIALECT_PATTERNS = {
    "space": r"\s\S|[\S]\s",
    "word": r"\w+|[^\w\s]{2}",
    "boundary": r"\b",
    "hex": r"\h{,3}\v|\h+",
    "script": r"\p{Han}+|\p{Katakana}+|[\u0430-\u043f]",
    "anchors": r"\s+$|^.",
    "empty": r"e*",
    "nested": r" ?[^(\s|[.,!?…。])]+",
}


def byte_level(use_regex: bool = True, add_prefix_space: bool = False) -> Json:
    return {"type": "ByteLevel", "add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}


def split(pattern: str, behavior: str = "Isolated", invert: bool = False, kind: str = "Regex") -> Json:
    return {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}


def replace(pattern: str, content: str, kind: str = "String") -> Json:
    return {"type": "Replace", "pattern": {kind: pattern}, "content": content}


def digits(individual: bool) -> Json:
    return {"type": "Digits", "individual_digits": individual}


def metaspace(scheme: str, cut: bool) -> Json:
    return {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": cut}


def pre_tokenizers(*members: Json) -> Json:
    return {"type": "Sequence", "pretokenizers": list(members)}


def normalizers(*members: Json) -> Json:
    return {"type": "Sequence", "normalizers": list(members)}


def template(*names: str) -> Json:
    """A is the text."""
    items = [{"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}} for name in names]
    tokens = {name: {"id": name, "ids": [number], "tokens": [name]} for number, name in enumerate(CONTROL_TOKENS)}
    return {"type": "TemplateProcessing", "single": items, "pair": items, "special_tokens": tokens}


def added(content: str, **options: bool) -> Json:
    flags = dict.fromkeys(["single_word", "lstrip", "rstrip", "normalized", "special"], False)
    return {"content": content, **flags, **options}


def in_bytes(*steps: Json, **sections: Any) -> Json:
    pre_tokenizer = pre_tokenizers(*steps, byte_level(use_regex=False))
    return {"base": "bytes", "pre_tokenizer": pre_tokenizer, "decoder": byte_level(), **sections}


def in_pieces(**sections: Any) -> Json:
    strip = {"type": "Strip", "content": " ", "start": 1, "stop": 0}
    return {
        "base": "pieces",
        "model": {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True},
        "post_processor": template("<s>", "A"),
        "decoder": {
            "type": "Sequence",
            "decoders": [replace("▁", " "), {"type": "ByteFallback"}, {"type": "Fuse"}, strip],
        },
        **sections,
    }


def in_words(**options: Any) -> Json:
    flags = {"clean_text": True, "handle_chinese_chars": True, "strip_accents": None, "lowercase": True}
    return {
        "base": "words",
        "model": {
            "type": "WordPiece",
            "unk_token": "<unk>",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
        "normalizer": {"type": "BertNormalizer", **flags, **options},
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "post_processor": template("<s>", "A", "</s>"),
        "decoder": {"type": "WordPiece", "prefix": "##", "cleanup": True},
    }


LEGACY_NORMALIZER = normalizers({"type": "Prepend", "prepend": "▁"}, replace(" ", "▁"))
ADDED_TOKENS = [
    added("<tool>"),
    added("<tool>x", special=True),
    added("<L>", lstrip=True),
    added("<R>", rstrip=True, special=True),
    added("<LR>", lstrip=True, rstrip=True),
    added("solo", single_word=True),
    added("Folded", normalized=True),
    added("<|im_end|>", special=True, normalized=True),
    added("\t\t"),
    added("the"),
]

FAMILIES = {
    "gpt2": in_bytes(pre_tokenizer=byte_level(), post_processor=byte_level()),
    "starcoder": in_bytes(pre_tokenizer=pre_tokenizers(digits(True), byte_level())),
    "deepseek": in_bytes(*map(split, DEEPSEEK_PATTERNS), digits(True), normalizer=normalizers()),
    "llama3": in_bytes(
        split(LLAMA3_PATTERN),
        model={"ignore_merges": True},
        post_processor={"type": "Sequence", "processors": [byte_level(), template("<s>", "A")]},
    ),
    "llama2-legacy": in_pieces(normalizer=LEGACY_NORMALIZER),
    "llama2-metaspace": in_pieces(pre_tokenizer=metaspace("first", False)),
    "gemma": in_pieces(normalizer=replace(" ", "▁"), pre_tokenizer=split(" ", "MergedWithPrevious", kind="String")),
    "qwen2": in_bytes(split(LLAMA3_PATTERN.replace("{1,3}", "")), normalizer={"type": "NFC"}),
    "dbrx": in_bytes(split(LLAMA3_PATTERN, "Removed", invert=True)),
    "neox": in_bytes(pre_tokenizer=byte_level(), normalizer={"type": "NFC"}),
    "falcon": in_bytes(
        pre_tokenizer=pre_tokenizers(
            {"type": "Punctuation", "behavior": "Contiguous"}, byte_level(), split("[0-9][0-9][0-9]")
        )
    ),
    "bert": in_words(),
}

STYLES = {
    **FAMILIES,
    "qwen35": in_bytes(split(QWEN35_PATTERN), normalizer={"type": "NFC"}),
    "glm4": in_bytes(split(LLAMA3_PATTERN), model={"ignore_merges": True}),
    "o200k": in_bytes(split(O200K_PATTERN), model={"ignore_merges": True}),
    "tekken": in_bytes(split(TEKKEN_PATTERN), model={"ignore_merges": True}, post_processor=template("<s>", "A")),
    "kimi": in_bytes(split(KIMI_PATTERN)),
    "deepseek-v3": in_bytes(*map(split, DEEPSEEK_V3_PATTERNS)),
    "bloom": in_bytes(split(" ?[^(\\s|[.,!?…。，、।۔،])]+")),
    **{form: in_bytes(normalizer={"type": form}) for form in ["NFC", "NFD", "NFKC", "NFKD", "Lowercase"]},
    **{f"split-{how}": in_bytes(split(r"\s|e", how)) for how in BEHAVIORS},
    **{f"split-{how}-inverted": in_bytes(split(r"\s|e", how, invert=True)) for how in BEHAVIORS},
    **{f"split-{how}-empty": in_bytes(split(r"e*", how)) for how in BEHAVIORS[1:]},
    **{f"punctuation-{how}": in_bytes({"type": "Punctuation", "behavior": how}) for how in BEHAVIORS},
    **{f"regex-{name}": in_bytes(split(text, "Removed")) for name, text in DIALECT_PATTERNS.items()},
    **{f"metaspace-{how}": in_pieces(pre_tokenizer=metaspace(how, True)) for how in ["always", "first", "never"]},
    "unigram": in_pieces(pre_tokenizer=metaspace("always", True), model={"type": "Unigram", "unk_id": 0}),
    "unigram-bytes": in_pieces(
        normalizer=LEGACY_NORMALIZER, model={"type": "Unigram", "unk_id": 0, "byte_fallback": True}
    ),
    "strip-accents": in_bytes(normalizer=normalizers({"type": "NFD"}, {"type": "StripAccents"})),
    "roberta-processing": in_bytes(
        post_processor={
            "type": "RobertaProcessing",
            "cls": ["<s>", 1],
            "sep": ["</s>", 2],
            "trim_offsets": True,
            "add_prefix_space": False,
        }
    ),
    "bert-cased": in_words(lowercase=False),
    "bert-accented": in_words(strip_accents=False),
    "bert-unclean": in_words(clean_text=False, handle_chinese_chars=False),
    "bert-normalizer": in_bytes(normalizer=in_words()["normalizer"]),
    "bert-processing": in_words()
    | {"post_processor": {"type": "BertProcessing", "cls": ["<s>", 1], "sep": ["</s>", 2]}},
    "bert-short-words": in_words() | {"model": in_words()["model"] | {"max_input_chars_per_word": 5}},
    "replace-regex": in_bytes(normalizer=replace(r"\s{2,}|\d", "#", "Regex")),
    "split-literal": in_bytes(split(".", "Removed", kind="String")),
    "split-whitespace": in_bytes({"type": "WhitespaceSplit"}),
    "digit-runs": in_bytes(digits(False)),
    "strip": in_bytes(normalizer={"type": "Strip", "strip_left": True, "strip_right": True}),
    "prefix-space": in_bytes(pre_tokenizer=pre_tokenizers(digits(True), byte_level(add_prefix_space=True))),
    "split-after-bytes": in_bytes(pre_tokenizer=pre_tokenizers(byte_level(), digits(False))),
    "template-both-sides": in_bytes(post_processor=template("<s>", "<unk>", "A", "</s>")),
    "added-bytes": in_bytes(normalizer={"type": "Lowercase"}, added_tokens=ADDED_TOKENS),
    "added-legacy": in_pieces(normalizer=LEGACY_NORMALIZER, added_tokens=ADDED_TOKENS),
    "added-metaspace": in_pieces(pre_tokenizer=metaspace("first", False), added_tokens=ADDED_TOKENS),
    "unknown-fused": in_pieces(normalizer=LEGACY_NORMALIZER, model={"unk_token": "<unk>", "fuse_unk": True}),
    "unknown-apart": in_pieces(normalizer=LEGACY_NORMALIZER, model={"unk_token": "<unk>"}),
    "unknown-dropped": in_pieces(normalizer=LEGACY_NORMALIZER, model={}),
}


def tokenizer_json(style: Json, tokens: list[str], merges: list[Any]) -> Json:
    ids = {token: number for number, token in enumerate(tokens)}
    model = {"type": "BPE", "vocab": dict(ids), "merges": list(merges), **style.get("model", {})}
    if model["type"] == "Unigram":
        # The control tokens score too low to be picked, as `tokenizers` would otherwise let them be.
        model["vocab"] = [
            [token, -99.0 if number < 3 else -1 - number * 37 % 64 / 8] for token, number in ids.items()
        ]
    if not merges or model["type"] == "Unigram":
        del model["merges"]
    entries = [added(token, special=True) for token in CONTROL_TOKENS] + style.get("added_tokens", [])
    entries = [{"id": ids.setdefault(entry["content"], len(ids)), **entry} for entry in entries]
    sections = {key: style.get(key) for key in ["normalizer", "pre_tokenizer", "post_processor", "decoder"]}
    return {"version": "1.0", "added_tokens": entries, **sections, "model": model}
