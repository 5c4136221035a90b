"""Seeded text that mixes what tokenizers disagree on. Every character in it is in Unicode 9."""

import random
from collections.abc import Sequence

PROSE = """
the of and to in that it was for on with as his they at be this from have or by one had not but what all were
when there can an your which their said if will each about how up out them then she many some so these would
other into has more her two like him see time could no make than first been its who now people my made over did
down only The When London NASA McDonald iPhone tokenization naïve café Straße İstanbul ΟΔΟΣ Ǆ ﬁnal ſ
"""
SCRIPTS = """
привет мир Ещё γειά κόσμε שָׁלוֹם مرحبا ٱلْعَالَم नमस्ते दुनिया বাংলা தமிழ்
สวัสดีครับ ພາສາ ខ្មែរ ქართული հայերեն አማርኛ 你好 世界，今天。 こんにちは カタカナー ｶﾞｷﾞ 안녕하세요 Tiếng
Việt Ｆｕｌｌ １２３ ٣٤٥ ²³ ½ Ⅷ ① ㌔ ﷺ 𝐛𝐨𝐥𝐝 𠀀𠀁 、「」 ⓐ
"""
CODE = """
def return self int char *p; x+=1 a[i] {} }); -> => != == <= && || /* */ // # #include <stdio.h> "str" 'c' `t`
$HOME ~/.x a_b_c __init__ camelCase 0xFF 3.14159 1e-9 1,000,000 http://a.b/c?d=e&f @user 100% ^ | \\n </div> ...
--
"""
WORDS = [PROSE.split(), PROSE.split(), CODE.split(), SCRIPTS.split()]
CONTRACTIONS = ["'s", "'t", "'re", "'ve", "'m", "'ll", "'d", "'S", "'LL", "'Re", "’s", "'ſ", "''", "'"]
SPACES = [*" \t\n\r\v\f\x1c\x85\xa0\u1680\u180e\u2003\u200b\u2028\u202f\u3000\ufeff", "\r\n", " \n", " ", "\n"]
ODDITIES = [
    *[
        "😀",
        "🦙",
        "👍🏽",
        "🇯🇵",
        "👨\u200d👩\u200d👧",
        "❤\ufe0f",
        "\0",
        "\x04",
        "\x7f",
        "\xad",
        "\ufffd",
        "\ue000",
        "▁",
        "▁▁",
        "Ġ",
    ],
    *[
        "e\u0301",
        "a\u0323\u0307",
        "q\u0307\u0323\u0301",
        "\u1112\u1161\u11ab",
        "가\u11a7",
        "\u212b",
        "\u0958",
        "<0x41>",
    ],
]
SPECIALS = ["<s>", "</s>", "<unk>", "<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|eot_id|>", "<|im_", "<s"]
ADDED = ["<tool>", "<tool>x", "<L>", "<R>", "<LR>", "solo", "Folded", "FOLDED"]
BLOCKS = [(0x20, 0x250), (0x400, 0x500), (0x2010, 0x2028), (0x3041, 0x3097), (0x4E00, 0x9FA6), (0xAC00, 0xD7A4)]


class Dice:
    """Draws on random() alone, the one method whose sequence Python keeps from version to version."""

    def __init__(self, seed: int) -> None:
        self.generator = random.Random(seed)

    def below(self, limit: int) -> int:
        return int(self.generator.random() * limit)

    def pick(self, items: Sequence[str]) -> str:
        return items[self.below(len(items))]


def fragment(dice: Dice) -> str:
    roll = dice.below(100)
    if roll < 62:
        return dice.pick([" ", " ", " ", ""]) + dice.pick(WORDS[dice.below(len(WORDS))])
    if roll < 74:
        return dice.pick(SPACES) * (1 + dice.below(3) * dice.below(4))
    if roll < 79:
        return dice.pick(CONTRACTIONS)
    if roll < 84:
        return dice.pick([" ", ""]) + str(dice.below(10 ** (1 + dice.below(9))))
    if roll < 89:
        return dice.pick(ODDITIES)
    if roll < 95:
        return dice.pick([" ", ""]) + dice.pick(SPECIALS + ADDED)
    if roll < 99:
        first, end = BLOCKS[dice.below(len(BLOCKS))]
        return "".join(chr(first + dice.below(end - first)) for _ in range(1 + dice.below(4)))
    return dice.pick(["a", " ", "=", "\n", "0", "the", "ab"]) * dice.below(90)


def mixed_texts(seed: int, characters: int) -> list[str]:
    """Texts from empty to a few thousand characters. Most are short, since their ends are special."""
    dice = Dice(seed)
    texts = [""]
    while characters > 0:
        limit = 600 if dice.below(12) == 0 else 8
        texts.append("".join(fragment(dice) for _ in range(1 + dice.below(limit))))
        characters -= len(texts[-1])
    return texts
