"""The `openai` and `anthropic` packages on a real model. They check every response against their own types."""

import json
import math

import pytest
from tools.serve.serving import PARAMETERS, WEATHER, serving

from support import tenon

pytestmark = pytest.mark.clients

CAPITAL = [{"role": "user", "content": "What is the capital of France?"}]
ASK_WEATHER = [{"role": "user", "content": "What is the weather in Oslo?"}]
TOOLS = [{"type": "function", "function": WEATHER}]
ANTHROPIC_TOOLS = [{"name": "weather", "description": WEATHER["description"], "input_schema": PARAMETERS}]
RESPONSES_TOOLS = [{"type": "function", "strict": True, **WEATHER}]


def openai_client(server, key="key", strict=True):
    import openai

    return openai.OpenAI(
        base_url=f"{server.url}/v1", api_key=key, max_retries=0, _strict_response_validation=strict
    )


def anthropic_client(server, key="key"):
    import anthropic

    return anthropic.Anthropic(base_url=server.url, api_key=key, max_retries=0, _strict_response_validation=True)


def validate(text, schema):
    import jsonschema

    jsonschema.validate(json.loads(text), schema)


@pytest.fixture(autouse=True)
def _no_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def real():
    folder = tenon("pull", "HuggingFaceTB/SmolLM2-135M-Instruct").stdout.strip()
    with serving(folder, "-c", 2048, "--temp", 0, "--api-key", "key", "--alias", "smol") as server:
        yield server


def test_openai_chat(real):
    client = openai_client(real)
    assert [model.id for model in client.models.list()] == [client.models.retrieve("smol").id] == ["smol"]
    ask = {"model": "smol", "messages": CAPITAL, "max_completion_tokens": 20, "logprobs": True, "top_logprobs": 3}
    whole = client.chat.completions.create(**ask)
    [choice] = whole.choices
    assert "Paris" in choice.message.content and choice.finish_reason == "stop"
    assert "".join(each.token for each in choice.logprobs.content) == choice.message.content
    for each in choice.logprobs.content:
        assert each.logprob == each.top_logprobs[0].logprob
        assert 0 < sum(math.exp(best.logprob) for best in each.top_logprobs) <= 1.0001
    with client.chat.completions.stream(**ask, stream_options={"include_usage": True}) as stream:
        streamed = stream.get_final_completion()
    assert streamed.choices[0].message.content == choice.message.content
    assert streamed.choices[0].logprobs.content == choice.logprobs.content
    assert streamed.usage.total_tokens == whole.usage.total_tokens
    assert streamed.usage.prompt_tokens_details.cached_tokens == whole.usage.prompt_tokens - 1


def test_openai_choices_and_schemas(real):
    schema = {
        "type": "object",
        "properties": {"capital": {"type": "string", "maxLength": 12}, "sure": {"type": "boolean"}},
        "required": ["capital", "sure"],
        "additionalProperties": False,
    }
    wanted = {"type": "json_schema", "json_schema": {"name": "answer", "strict": True, "schema": schema}}
    result = openai_client(real).chat.completions.create(
        model="smol", messages=CAPITAL, response_format=wanted, n=3, seed=1, temperature=1, max_tokens=80
    )
    assert [choice.finish_reason for choice in result.choices] == ["stop"] * 3
    for choice in result.choices:
        validate(choice.message.content, schema)


def test_openai_calls_a_forced_tool_and_takes_its_result(real):
    client = openai_client(real)
    ask = {"model": "smol", "messages": ASK_WEATHER, "tools": TOOLS, "max_tokens": 60}
    forced = {"tool_choice": {"type": "function", "function": {"name": "weather"}}, "parallel_tool_calls": False}
    [choice] = client.chat.completions.create(**ask, **forced).choices
    [call] = choice.message.tool_calls
    assert (call.function.name, choice.finish_reason) == ("weather", "tool_calls")
    validate(call.function.arguments, PARAMETERS)
    with client.chat.completions.stream(**ask, **forced) as stream:
        [streamed] = stream.get_final_completion().choices[0].message.tool_calls
    assert streamed.function.arguments == call.function.arguments
    history = [*ASK_WEATHER, choice.message, {"role": "tool", "tool_call_id": call.id, "content": "rain"}]
    result = client.chat.completions.create(**ask | {"messages": history, "max_tokens": 5}, tool_choice="none")
    assert result.choices[0].message.content


def test_openai_completions_and_embeddings(real):
    client = openai_client(real)
    ask = {"model": "smol", "prompt": "One, two, three,", "max_tokens": 8, "stop": ["ive"], "logprobs": 1}
    [choice] = client.completions.create(**ask).choices
    assert (choice.text, choice.finish_reason) == (" four, f", "stop")
    # The package's type for a chunk is that of a whole completion, which must have a finish_reason.
    client = openai_client(real, strict=False)
    assert "".join(chunk.choices[0].text for chunk in client.completions.create(**ask, stream=True)) == choice.text
    texts = ["A cat sat on the mat.", "A kitten lay on the rug.", "for (int i = 0; i < n; i++)"]
    cat, kitten, code = (each.embedding for each in client.embeddings.create(model="smol", input=texts).data)
    assert math.hypot(*cat) == pytest.approx(1) and math.dist(cat, kitten) < math.dist(cat, code)


def test_openai_responses(real):
    client = openai_client(real)
    ask = {"model": "smol", "input": CAPITAL[0]["content"], "max_output_tokens": 20}
    whole = client.responses.create(**ask)
    assert "Paris" in whole.output_text and whole.status == "completed"
    with client.responses.stream(**ask) as stream:
        text = "".join(event.delta for event in stream if event.type == "response.output_text.delta")
        assert text == stream.get_final_response().output_text == whole.output_text
    forced = {"tools": RESPONSES_TOOLS, "tool_choice": "required", "parallel_tool_calls": False}
    [call] = client.responses.create(model="smol", input=ASK_WEATHER, max_output_tokens=60, **forced).output
    validate(call.arguments, PARAMETERS)


def test_anthropic_messages(real):
    client = anthropic_client(real)
    ask = {"model": "smol", "system": "Answer briefly.", "messages": CAPITAL}
    whole = client.messages.create(**ask, max_tokens=20)
    assert "Paris" in whole.content[0].text and whole.stop_reason == "end_turn"
    with client.messages.stream(**ask, max_tokens=20) as stream:
        assert "".join(stream.text_stream) == whole.content[0].text
        usage = stream.get_final_message().usage
    assert usage.input_tokens + usage.cache_read_input_tokens == client.messages.count_tokens(**ask).input_tokens
    assert usage.output_tokens == whole.usage.output_tokens


def test_anthropic_calls_a_forced_tool_and_takes_its_result(real):
    client = anthropic_client(real)
    ask = {"model": "smol", "messages": ASK_WEATHER, "tools": ANTHROPIC_TOOLS, "max_tokens": 60}
    forced = {"type": "tool", "name": "weather", "disable_parallel_tool_use": True}
    whole = client.messages.create(**ask, tool_choice=forced)
    [use] = whole.content
    assert (use.name, whole.stop_reason) == ("weather", "tool_use")
    validate(json.dumps(use.input), PARAMETERS)
    with client.messages.stream(**ask, tool_choice=forced) as stream:
        assert stream.get_final_message().content[0].input == use.input
    result = {"role": "user", "content": [{"type": "tool_result", "tool_use_id": use.id, "content": "rain"}]}
    history = [*ASK_WEATHER, {"role": "assistant", "content": whole.content}, result]
    assert client.messages.create(
        **ask | {"messages": history, "max_tokens": 5}, tool_choice={"type": "none"}
    ).content


def test_errors_become_the_packages_exceptions(real):
    import anthropic
    import openai

    long = [{"role": "user", "content": "word " * 3000}]
    with pytest.raises(openai.BadRequestError) as caught:
        openai_client(real).chat.completions.create(model="smol", messages=long)
    assert (caught.value.code, caught.value.param) == ("context_length_exceeded", "messages")
    with pytest.raises(openai.AuthenticationError):
        openai_client(real, "other").models.list()
    with pytest.raises(anthropic.BadRequestError, match="2048"):
        anthropic_client(real).messages.create(model="smol", messages=long, max_tokens=1)


def test_reasoning_and_parallel_calls_have_the_packages_types(caller):
    """The real model does neither, so a scripted one does."""
    client = openai_client(caller)
    with client.chat.completions.stream(model="any", messages=ASK_WEATHER, tools=TOOLS) as stream:
        assert len(stream.get_final_completion().choices[0].message.tool_calls) == 2
    with client.responses.stream(model="any", input=ASK_WEATHER, tools=RESPONSES_TOOLS) as stream:
        output = stream.get_final_response().output
    assert [item.type for item in output] == ["reasoning", "message", "function_call", "function_call"]
    results = [{"type": "function_call_output", "call_id": item.call_id, "output": "sun"} for item in output[2:]]
    again = client.responses.create(model="any", input=[*ASK_WEATHER, *output, *results], tools=RESPONSES_TOOLS)
    assert again.output_text == "Let me see."
    client = anthropic_client(caller)
    with client.messages.stream(model="any", messages=ASK_WEATHER, tools=ANTHROPIC_TOOLS, max_tokens=50) as stream:
        blocks = stream.get_final_message().content
    assert [block.type for block in blocks] == ["thinking", "text", "tool_use", "tool_use"]
