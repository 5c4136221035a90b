"""Runs driver.c, and renders with jinja2 as `transformers` sets it up."""

import json
import os
from datetime import datetime
from functools import cache
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
from runtime.tokenizer.harness import CONTROL, NORMAL, write_vocabulary

from support import program, run

EXACT, INLINE_REASONING = 1, 2
CONTENT, REASONING, CALL = 1, 2, 3
HELLO = [{"role": "user", "content": "Hello"}]


def order(source, request=None, flags=0, **more):
    request = {"messages": HELLO} if request is None else request
    return {
        "source": source,
        "request": request if isinstance(request, str) else json.dumps(request),
        "flags": flags,
        **more,
    }


def drive(orders, model=None):
    lines = "".join(json.dumps(item) + "\n" for item in orders)
    output = run(program("chat-driver"), *([model] if model else []), stdin=lines.encode()).stdout
    results = [json.loads(line) for line in output.splitlines()]
    assert len(results) == len(orders)
    return results


def ask(source, request=None, flags=0, model=None, **more):
    return drive([order(source, request, flags, **more)], model)[0]


def message_of(deltas):
    """Content, reasoning, and the calls with their arguments decoded."""
    texts = ["".join(text for part, text, _ in deltas if part == wanted) for wanted in (CONTENT, REASONING)]
    return (*texts, [(name, json.loads(text)) for part, text, name in deltas if part == CALL])


class Generation(jinja2.ext.Extension):
    tags = frozenset(["generation"])

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


def refuse(message):
    raise jinja2.TemplateError(message)


def to_json(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


# Unlike that of `transformers`, this sandbox lets a template change its lists, as Tenon does.
ENVIRONMENT = jinja2.sandbox.SandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
ENVIRONMENT.filters["tojson"] = to_json
ENVIRONMENT.globals |= {"raise_exception": refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
compiled = cache(ENVIRONMENT.from_string)


def oracle(source, request):
    """The text, or None if jinja2 fails."""
    request = json.loads(json.dumps(request))
    variables = {"tools": None, "documents": None, "add_generation_prompt": True, "bos_token": "", "eos_token": ""}
    variables |= request.pop("chat_template_kwargs", {}) | request
    for message in variables["messages"]:
        if "reasoning_content" in message:  # as `transformers` does
            message["thinking"] = message["reasoning_content"]
    try:
        return compiled(source).render(variables)
    except Exception:
        return None


def public_templates():
    """Those under $TENON_TEST_DATA/templates, and in llama.cpp's source if $TENON_LLAMA_CPP is beside or in it."""
    data, peer = os.environ.get("TENON_TEST_DATA"), os.environ.get("TENON_LLAMA_CPP")
    usual = sorted(Path(data, "templates").glob("*.jinja")) if data else []
    roots = [Path(peer).parent / "llama.cpp", *Path(peer).parents[:2]] if peer else []
    return usual, sorted(path for root in roots for path in root.glob("models/templates/*.jinja"))


def byte_vocabulary(folder, controls, add_bos=False):
    """Token 0 to 255 is that byte, 256 is <s>, 257 is </s>, and then come the control tokens."""
    shown = [byte for byte in range(256) if 33 <= byte <= 126 or (byte >= 161 and byte != 173)]
    hidden = [byte for byte in range(256) if byte not in shown]
    tokens = [chr(byte if byte in shown else 256 + hidden.index(byte)) for byte in range(256)]
    keys = {"model": "gpt2", "pre": "gpt-2", "tokens": [*tokens, "<s>", "</s>", *controls, "ÿÿ"], "merges": ["ÿ ÿ"]}
    keys["token_type"] = [NORMAL] * 256 + [CONTROL] * (len(controls) + 2) + [NORMAL]
    return write_vocabulary(folder, keys | {"bos_token_id": 256, "eos_token_id": 257, "add_bos_token": add_bos})
