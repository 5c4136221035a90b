"""Sound requests for each of the server's routes, which between them have nearly every field."""

from tools.serve.serving import HELLO, PARAMETERS

TOOL = {"name": "weather", "description": "d"}
TOOLS = [{"type": "function", "function": TOOL | {"parameters": PARAMETERS}}]
CALL = {"name": "weather", "arguments": '{"city":"Oslo"}'}
PARTS = [{"type": "text", "text": "é"}]
FORMAT = {"name": "f", "schema": {"type": "integer"}, "strict": True}
SAMPLING = {
    "temperature": 0.5, "top_k": 3, "top_p": 0.9, "min_p": 0.1, "repeat_penalty": 1.1, "repeat_last_n": 8,
    "presence_penalty": 0.5, "frequency_penalty": 0.5, "logit_bias": {"5": -1}, "stop": ["rld"], "seed": 1,
}  # fmt: skip
STREAM = {"stream": True, "stream_options": {"include_usage": True}}
TURNS = [
    {"role": "system", "content": PARTS},
    *HELLO,
    {
        "role": "assistant",
        "reasoning_content": "r",
        "tool_calls": [{"id": "a", "type": "function", "function": CALL}],
    },
    {"role": "tool", "tool_call_id": "a", "content": "1"},
]
CHATS = [
    {"messages": HELLO, "model": "m", "max_tokens": 4, "n": 2, "logprobs": True, "top_logprobs": 2, **SAMPLING},
    {"messages": HELLO, "tools": TOOLS, "tool_choice": "auto", "parallel_tool_calls": True, **STREAM},
    {"messages": TURNS, "tools": TOOLS, "tool_choice": {"type": "function", "function": {"name": "weather"}}},
    {
        "messages": HELLO,
        "response_format": {"type": "json_schema", "json_schema": FORMAT},
        "reasoning_effort": "low",
    },
    {
        "messages": HELLO,
        "response_format": {"type": "json_object"},
        "chat_template_kwargs": {"enable_thinking": False},
    },
    {"messages": [*HELLO, {"role": "assistant", "content": "So"}], "max_completion_tokens": 2, **STREAM},
    {"messages": HELLO, "reasoning_format": "none", "reasoning_budget_tokens": 1, "timings_per_token": True},
]
ITEMS = [
    {"role": "developer", "content": "d"},
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": "u"}]},
    {"type": "reasoning", "content": [{"text": "r"}]},
    {"role": "assistant", "content": [{"type": "refusal", "refusal": "no"}]},
    {"type": "function_call", "call_id": "a", **CALL},
    {"type": "function_call_output", "call_id": "a", "output": "1"},
]
RESPONSE_TOOLS = {"tools": [TOOL | {"type": "function", "parameters": PARAMETERS}]}
BLOCKS = [
    {"role": "user", "content": PARTS},
    {
        "role": "assistant",
        "content": [
            {"type": "thinking", "thinking": "r"},
            {"type": "tool_use", "id": "a", "name": "weather", "input": {}},
        ],
    },
    {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "content": "1", "is_error": True}]},
]
MESSAGE_TOOLS = {"tools": [TOOL | {"input_schema": PARAMETERS}], "max_tokens": 20}

# In the order of target_requests.c.
BODIES = {
    "/v1/chat/completions": CHATS,
    "/v1/completions": [
        {"prompt": "a", "echo": True, "logprobs": 2, "max_tokens": 3, "best_of": 1, **SAMPLING},
        {"prompt": "a" * 800},
        {"prompt": ["a", [1, 2]], "n": 2, "logprobs": 1, **STREAM},
    ],
    "/v1/responses": [
        {
            "input": "a",
            "instructions": "i",
            "max_output_tokens": 3,
            "metadata": {"a": "b"},
            "reasoning": {"effort": "low"},
        },
        {"input": ITEMS, "tool_choice": {"type": "function", "name": "weather"}, **RESPONSE_TOOLS},
        {"input": "a", "stream": True, **RESPONSE_TOOLS},
        {
            "input": "a",
            "text": {"format": {"type": "json_schema", **FORMAT}},
            "include": ["message.output_text.logprobs"],
        },
    ],
    "/v1/messages": [
        {
            "messages": HELLO,
            "system": "s",
            "max_tokens": 9,
            "stop_sequences": ["rld"],
            "thinking": {"type": "enabled", "budget_tokens": 1},
        },
        {"messages": BLOCKS, "tool_choice": {"type": "any", "disable_parallel_tool_use": True}, **MESSAGE_TOOLS},
        {"messages": HELLO, "stream": True, **MESSAGE_TOOLS},
        {
            "messages": HELLO,
            "max_tokens": 3,
            "output_config": {"effort": "low", "format": {"type": "json_schema", **FORMAT}},
        },
    ],
    "/completion": [
        {
            "prompt": [1, "a"],
            "n_predict": 3,
            "n_probs": 2,
            "id_slot": 1,
            "cache_prompt": False,
            "return_tokens": True,
        },
        {
            "prompt": "a",
            "grammar": 'root ::= "a"+',
            "ignore_eos": True,
            "logit_bias": [[5, False], ["a", 1]],
            **STREAM,
        },
        {
            "prompt": "a",
            "json_schema": {"enum": [1]},
            "response_fields": ["content"],
            "samplers": ["top_k"],
            "min_keep": 0,
        },
    ],
    "/v1/messages/count_tokens": [{"messages": BLOCKS, "system": PARTS, **MESSAGE_TOOLS}],
    "/v1/embeddings": [{"input": ["a", [1, 2]], "encoding_format": "base64", "dimensions": 4}],
    "/embedding": [{"content": "a", "embd_normalize": 1}],
    "/tokenize": [{"content": "<s>é", "add_special": True, "parse_special": False, "with_pieces": True}],
    "/detokenize": [{"tokens": [1, 200, 259]}],
    "/apply-template": [{"messages": TURNS, "tools": TOOLS}],
    "/slots/0?action=restore": [{"filename": "a.bin"}],
}
