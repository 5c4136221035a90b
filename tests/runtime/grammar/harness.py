"""Runs driver.c on a small byte-level vocabulary, many of whose tokens hold parts of characters."""

import json

from runtime.tokenizer.harness import describe, write_folder

from runtime.tokenizer import golden, styles
from support import program, run

SCHEMA, LENIENT = 1, 2
INVALID, UNSUPPORTED = 1, 2
BEGIN, END = 1, 2


class Driver:
    def __init__(self, folder):
        added = [styles.added("<call>", special=True), styles.added("<think>")]
        style = {**styles.STYLES["gpt2"], "added_tokens": added}
        self.model = write_folder(folder, styles.tokenizer_json(style, **golden.load()["bytes"]))
        self.texts = describe(self.model).texts
        self.ids = {text: token for token, text in enumerate(self.texts)}
        self.controls = {0, BEGIN, END, self.ids[b"<call>"]}

    def run(self, jobs):
        lines = "".join(json.dumps(job) + "\n" for job in jobs)
        results = run(program("grammar-driver"), self.model, stdin=lines.encode(), timeout=120).stdout.splitlines()
        assert len(results) == len(jobs)
        return [json.loads(line) for line in results]

    def result(self, grammar, flags=0, **job):
        if not isinstance(grammar, str):
            grammar, flags = json.dumps(grammar), flags | SCHEMA
        return self.run([{"grammar": grammar, "flags": flags, **job}])[0]

    def sound(self, grammar, flags=0, **job):
        result = self.result(grammar, flags, **job)
        assert result["status"] == 0, result["message"]
        return result

    def spell(self, *parts):
        """A token for each byte of a text, and ids as they are."""
        spelled = (
            [part] if isinstance(part, int) else [self.ids[bytes([b])] for b in part.encode()] for part in parts
        )
        return [token for tokens in spelled for token in tokens]

    def accepted(self, grammar, texts, flags=0):
        walks = [self.spell(*(text if isinstance(text, tuple) else [text]), END) for text in texts]
        lengths = self.sound(grammar, flags, walks=walks)["walks"]
        return [text for text, walk, length in zip(texts, walks, lengths, strict=True) if length == len(walk)]

    def text(self, reply):
        """Fails unless the reply is UTF-8 and has ended."""
        assert reply[-1] == END, b"".join(self.texts[token] for token in reply[:300])
        return b"".join(self.texts[token] for token in reply[:-1]).decode()
