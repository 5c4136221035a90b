"""A server of a test's own on a free loopback port, and models whose replies are known."""

import contextlib
import http.client
import json
import os
import re
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from support import TENON
from support.tiny_models import EOS, VOCABULARY_SIZE, llama
from support.tiny_models.model import _spellings

# ChatML with Hermes's tool calls and a block of reasoning.
TEMPLATE = r"""
{%- if tools %}{{ '<|im_start|>system\n<tools>' }}{% for tool in tools %}{{ tool | tojson }}{% endfor %}
{{- '</tools>\nCall as <tool_call>\n{"name": <function-name>, "arguments": <args-json-object>}\n</tool_call>' }}
{{- '<|im_end|>\n' }}{% endif %}
{%- for message in messages %}
{{- '<|im_start|>' + message.role + '\n' }}
{%- if message.reasoning_content %}{{ '<think>' + message.reasoning_content + '</think>' }}{% endif %}
{{- message.content or '' }}
{%- for call in message.tool_calls or [] %}
{{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}{{ call.function.arguments | tojson }}
{{- '}\n</tool_call>' }}
{%- endfor %}{{ '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}
{%- if enable_thinking is false %}{{ '<think></think>' }}{% endif %}{% endif %}""".lstrip()
HELLO = [{"role": "user", "content": "hello"}]
PARAMETERS = {
    "type": "object",
    "properties": {"city": {"enum": ["Oslo", "Zürich"]}},
    "required": ["city"],
    "additionalProperties": False,
}
WEATHER = {"name": "weather", "description": "Tells the weather in a city.", "parameters": PARAMETERS}
THOUGHT = ["<think>", "They want", " weather.", "</think>"]
CALLS = [
    "<tool_call>\n", '{"name": "weather", ', '"arguments": {"city": "Oslo"}}', "\n</tool_call>",
    "\n<tool_call>\n", '{"name": "weather",', ' "arguments": {"city": "Zürich"}}\n', "</tool_call>",
]  # fmt: skip


def noisy_model(path, make=llama, **changes):
    return make(**changes).write_gguf(path, metadata={"tokenizer.chat_template": TEMPLATE})


def scripted_model(path, pieces, **changes):
    """Answers any prompt with these pieces, each one token, and then ends. Its layers add nothing, and each token's
    embedding is the direction that the output layer gives to the next."""
    pieces = [piece.encode() if isinstance(piece, str) else piece for piece in pieces]
    size = VOCABULARY_SIZE + len(pieces)
    model = llama(vocab_size=size, num_hidden_layers=1, max_position_embeddings=2048, **changes)
    for name, values in model.tensors.items():
        model.tensors[name] = np.full_like(values, "norm" in name)
    embeddings, outputs = model.tensors["model.embed_tokens.weight"], model.tensors["lm_head.weight"]
    embeddings[:VOCABULARY_SIZE, 0] = 1
    for step, token in enumerate([*range(VOCABULARY_SIZE, size), EOS]):
        outputs[token, step] = 8
        embeddings[token, step + 1] = token != EOS
    spellings = _spellings()
    metadata = {
        "tokenizer.chat_template": TEMPLATE,
        "tokenizer.ggml.tokens": spellings + ["".join(spellings[byte] for byte in piece) for piece in pieces],
        "tokenizer.ggml.token_type": [1] * (VOCABULARY_SIZE - 2)
        + [3, 3]
        + [4 if piece == b"</think>" else 1 for piece in pieces],
    }
    return model.write_gguf(path, metadata=metadata)


def eventually(condition):
    """Waits for something that is sure to come, with a limit that only a hang reaches."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return result


@dataclass
class Response:
    status: int
    headers: http.client.HTTPMessage
    text: str

    @property
    def json(self):
        return json.loads(self.text)

    @property
    def events(self):
        """The data of a stream's events. Checks that any name of one is its type."""
        assert self.headers["Content-Type"] == "text/event-stream" and self.text.endswith("\n\n")
        events = []
        for block in self.text[:-2].split("\n\n"):
            fields = dict(line.split(": ", 1) for line in block.split("\n"))
            if "data" in fields:
                events.append(fields["data"] if fields["data"] == "[DONE]" else json.loads(fields["data"]))
                assert "event" not in fields or fields["event"] == events[-1]["type"]
        return events


def read(connection, response=None):
    with contextlib.closing(connection):
        response = response or connection.getresponse()
        return Response(response.status, response.headers, response.read().decode())


class Server:
    def __init__(self, process, log):
        self.process, self._log, self.port = process, log, None

    @property
    def log(self):
        return self._log.read_text(errors="replace")

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def await_log(self, pattern):
        def search():
            assert self.process.poll() is None or re.search(pattern, self.log), self.log
            return re.search(pattern, self.log)

        return eventually(search)

    def socket(self):
        return socket.create_connection(("127.0.0.1", self.port), timeout=120)

    def send(self, path, body=None, headers=None, method=None):
        """Returns the connection, with the response unread."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=120)
        data = json.dumps(body).encode() if isinstance(body, dict | list) else body
        connection.request(method or ("GET" if body is None else "POST"), path, data, headers or {})
        return connection

    def call(self, path, body=None, status=200, **options):
        response = read(self.send(path, body, **options))
        assert response.status == status, response.text
        return response

    def post(self, path, **body):
        return self.call(path, body).json

    def stream(self, path, **body):
        return self.call(path, body | {"stream": True}).events

    def error(self, path, body, status=400, **options):
        error = self.call(path, body, status, **options).json["error"]
        assert error["message"] and error["type"] and {"param", "code"} <= set(error)
        return error

    def metrics(self):
        lines = [line.split() for line in self.call("/metrics").text.splitlines() if not line.startswith("#")]
        return {name.split(":")[1]: float(value) for name, value in lines}


@contextlib.contextmanager
def serving(model, *flags, env=None, ready=True):
    """At the end it sends SIGTERM, and checks that the server exits with 0."""
    command = [TENON, "serve", *(["-m", model] if model else []), "--port", 0, "-t", 1, *flags]
    own = {name: value for name, value in os.environ.items() if not name.startswith("LLAMA_")}
    variables = {name: str(value) for name, value in (own | (env or {})).items() if value is not None}
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen([str(word) for word in command], stdout=log, stderr=log, env=variables)
        server = Server(process, Path(log.name))
        try:
            server.port = int(server.await_log(r"listening on http://.*:(\d+)\n")[1])
            if ready:
                server.await_log("ready at")
            yield server
            process.terminate()
            assert process.wait(120) == 0, server.log[-4000:]
        finally:
            process.kill()
            process.wait()
