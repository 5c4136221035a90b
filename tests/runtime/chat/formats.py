"""A small template for each format of calls, with the text that a model of that family writes for a message."""

from runtime.chat.conversations import QUESTION, TOOLS
from runtime.chat.harness import oracle

FRAME = """{{ tools|tojson if tools }}
{%- for m in messages %}<|{{ m.role }}|>
{%- if m.reasoning_content %}THOUGHT{% endif %}CONTENT
{%- if m.tool_calls %}START{% for c in m.tool_calls %}{% set f = c.function %}CALL{% endfor %}END{% endif %}</s>
{%- endfor %}{{ '<|assistant|>' if add_generation_prompt }}"""
ARGUMENTS = "{{ f.arguments|tojson }}"
OBJECT = "{{ f|tojson }}"
BARE = "{{ v if v is string else v|tojson }}"
GEMMA = """{% macro g(v) %}{% if v is string %}<|"|>{{ v }}<|"|>{% elif v is mapping %}{{ '{' }}
{%- for k, x in v|dictsort %}{{ ',' if not loop.first }}{{ k }}:{{ g(x) }}{% endfor %}{{ '}' }}
{%- elif v is sequence %}[{% for x in v %}{{ ',' if not loop.first }}{{ g(x) }}{% endfor %}]
{%- else %}{{ v|tojson }}{% endif %}{% endmacro %}"""


def template(call, between="", start="", end="", thought=("<think>", "</think>"), content="{{ m.content }}"):
    call = f"{{{{ {between!r} if not loop.first }}}}{call}"
    thought = "{{ m.reasoning_content }}".join(thought) if thought else ""
    parts = {"THOUGHT": thought, "CONTENT": content, "START": start, "END": end, "}CALL{": "}" + call + "{"}
    source = FRAME
    for name, text in parts.items():
        source = source.replace(name, text)
    return source


def each(text):
    return "{% for k, v in f.arguments.items() %}" + text + "{% endfor %}"


def deepseek(call, between):
    return template(
        f"<｜tool▁call▁begin｜>{call}<｜tool▁call▁end｜>", between, "<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"
    )


TEMPLATES = {
    "Hermes": template(f"<tool_call>\n{OBJECT}\n</tool_call>", "\n"),
    "Qwen3-Coder": template(
        "<tool_call>\n<function={{ f.name }}>\n"
        + each(f"<parameter={{{{ k }}}}>\n{BARE}\n</parameter>\n")
        + "</function>\n</tool_call>",
        "\n",
    ),
    "GLM": template(
        "<tool_call>{{ f.name }}\n"
        + each(f"<arg_key>{{{{ k }}}}</arg_key>\n<arg_value>{BARE}</arg_value>\n")
        + "</tool_call>",
        "\n",
    ),
    "Llama 3": "{# <|start_header_id|>ipython #}"
    + template('{"name": "{{ f.name }}", "parameters": ' + ARGUMENTS + "}", thought=None),
    "Mistral": template("[TOOL_CALLS]{{ f.name }}[ARGS]" + ARGUMENTS, thought=("[THINK]", "[/THINK]")),
    "Mistral Nemo": template(OBJECT, ", ", "[TOOL_CALLS][", "]", thought=None),
    "DeepSeek R1": deepseek("function<｜tool▁sep｜>{{ f.name }}\n```json\n" + ARGUMENTS + "\n```", "\n"),
    "DeepSeek V3.1": deepseek("{{ f.name }}<｜tool▁sep｜>" + ARGUMENTS, ""),
    "DeepSeek V4.1": template(
        '<｜DSML｜ invoke name="{{ f.name }}">\n'
        + each(
            '<｜DSML｜ parameter name="{{ k }}" string="{{ (v is string)|tojson }}">'
            + BARE
            + "</｜DSML｜ parameter>\n"
        )
        + "</｜DSML｜ invoke>",
        "\n",
        "<｜DSML｜ calls>\n",
        "{{ '\\n' }}</｜DSML｜ calls>",
    ),
    "Kimi K2": template(
        "<|tool_call_begin|>functions.{{ f.name }}:{{ loop.index0 }}<|tool_call_argument_begin|>"
        + ARGUMENTS
        + "<|tool_call_end|>",
        "",
        "<|tool_calls_section_begin|>",
        "<|tool_calls_section_end|>",
    ),
    "Gemma 4": GEMMA
    + template(
        "<|tool_call>call:{{ f.name }}{{ g(f.arguments) }}<tool_call|>",
        thought=("<|channel>thought\n", "\n<channel|>"),
    ),
    "LFM2": "{# List of tools: #}"
    + template(
        "{{ f.name }}(" + each("{{ ', ' if not loop.first }}{{ k }}={{ v if v is boolean else v|tojson }}") + ")",
        ", ",
        "<|tool_call_start|>[",
        "]<|tool_call_end|>",
    ),
    "gpt-oss": template(
        "<|channel|>commentary to=functions.{{ f.name }} <|constrain|>json<|message|>" + ARGUMENTS,
        thought=("<|channel|>analysis<|message|>", "<|end|><|start|>assistant"),
        content="{{ '<|channel|>final<|message|>' + m.content if m.content }}",
    ),
    "JSON": template(OBJECT, "\n", thought=None),
}
ONE_CALL_ONLY = {"Llama 3", "gpt-oss"}
REQUEST = {"messages": [QUESTION], "tools": TOOLS}


def written(name, message):
    whole = oracle(TEMPLATES[name], {"messages": [message], "add_generation_prompt": False})
    return whole.removeprefix("<|assistant|>").removesuffix("</s>")
