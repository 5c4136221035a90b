"""Requests for any template."""

WEATHER = {
    "name": "get_weather",
    "description": 'Gives the weather of a city, in °C or "F".',
    "parameters": {
        "type": "object",
        "properties": {
            "city": {"type": "string", "description": "Its name"},
            "unit": {
                "type": "string",
                "enum": ["celsius", "fahrenheit"],
                "description": "Of heat",
                "default": "celsius",
            },
            "days": {"type": "integer", "description": "How many", "minimum": 1},
            "wind": {"type": "boolean", "description": "With wind?"},
        },
        "required": ["city"],
    },
}
PLOT = {
    "name": "plot",
    "description": "Draws points.\nOne at a time.",
    "parameters": {
        "type": "object",
        "properties": {
            "label": {"type": "string", "description": "<b>Any</b> & all"},
            "points": {"type": "array", "items": {"type": "number"}, "description": "Heights"},
            "style": {
                "type": "object",
                "description": "The look",
                "properties": {"color": {"type": "string", "description": "A name"}, "width": {"type": "number"}},
                "required": ["color"],
            },
        },
        "required": ["label", "points"],
    },
}
CLOCK = {"name": "clock", "description": "Tells the time.", "parameters": {"type": "object", "properties": {}}}
TOOLS = [{"type": "function", "function": function} for function in (WEATHER, PLOT, CLOCK)]

ASK_WEATHER = ("get_weather", {"city": "São Paulo", "days": 3, "wind": True})
ASK_PLOT = ("plot", {"label": "42", "points": [1, -2.5, 1e-07], "style": {"color": 'it\'s "red"', "width": 0.5}})
ASK_CLOCK = ("clock", {})


def says(role, content, **more):
    return {"role": role, "content": content, **more}


def calls(*wanted, content="", **more):
    made = [
        {"id": f"call0000{i}", "type": "function", "function": {"name": name, "arguments": arguments}}
        for i, (name, arguments) in enumerate(wanted)
    ]
    return says("assistant", content, **({"tool_calls": made} if made else {}), **more)


def result(number, name, content):
    return says("tool", content, tool_call_id=f"call0000{number}", name=name)


SYSTEM, QUESTION = (
    says("system", " Be brief.\n"),
    says("user", "  Is it warm in 東京? 🌞\r\n'Yes' or \"no\" <b>\\ "),
)
TURNS = [QUESTION, says("assistant", "\nYes.\n"), says("user", "Why?")]
ONE_CALL = [QUESTION, calls(ASK_WEATHER), result(0, "get_weather", '{"heat": 21.5}')]
TWO_CALLS = [
    QUESTION,
    calls(ASK_WEATHER, ASK_PLOT, content="Wait."),
    result(0, "get_weather", "21"),
    result(1, "plot", ""),
]
TOKENS = {"bos_token": "<s>", "eos_token": "</s>"}

REQUESTS = {
    "plain": {"messages": [QUESTION]},
    "system": {"messages": [SYSTEM, QUESTION], "chat_template_kwargs": TOKENS},
    "turns": {"messages": [SYSTEM, *TURNS]},
    "turns without system": {"messages": TURNS, "chat_template_kwargs": TOKENS},
    "no generation prompt": {"messages": TURNS[:2], "add_generation_prompt": False},
    "thinking": {"messages": TURNS, "chat_template_kwargs": {"enable_thinking": True, "thinking": True}},
    "not thinking": {"messages": TURNS, "chat_template_kwargs": {"enable_thinking": False}},
    "inline reasoning": {
        "messages": [QUESTION, says("assistant", "<think>\nHm.\n</think>\n\nYes."), says("user", "So?")]
    },
    "parts": {"messages": [says("user", [{"type": "text", "text": "One"}, {"type": "text", "text": "Two"}])]},
    "documents": {"messages": [QUESTION], "documents": [{"doc_id": 1, "title": "Sun", "text": "It is hot."}]},
    "tools": {"messages": [QUESTION], "tools": TOOLS},
    "tools and system": {"messages": [SYSTEM, *TURNS], "tools": TOOLS, "chat_template_kwargs": TOKENS},
    "one call": {"messages": ONE_CALL, "tools": TOOLS},
    "two calls": {"messages": [SYSTEM, *TWO_CALLS], "tools": TOOLS},
    "after a call": {"messages": [*ONE_CALL, says("assistant", "Warm."), says("user", "Thanks")], "tools": TOOLS},
    "reasoned call": {
        "messages": [QUESTION, calls(ASK_PLOT, reasoning_content="Hm."), result(0, "plot", "ok")],
        "tools": TOOLS,
    },
    "call with null content": {
        "messages": [QUESTION, calls(ASK_WEATHER, content=None), ONE_CALL[2]],
        "tools": TOOLS,
    },
    "call without arguments": {
        "messages": [QUESTION, calls(ASK_CLOCK), result(0, "clock", "noon")],
        "tools": TOOLS,
    },
}
