"""Published templates render as jinja2 and `transformers` render them."""

import pytest
from runtime.chat.conversations import REQUESTS
from runtime.chat.harness import EXACT, drive, oracle, order, public_templates

USUAL, OTHERS = public_templates()
NONE = [pytest.param(None, marks=pytest.mark.skip("TENON_TEST_DATA and TENON_LLAMA_CPP lead to no templates"))]
ALL = [pytest.param(path, id=path.stem) for path in USUAL]
ALL += [pytest.param(path, id=f"more-{path.stem}", marks=pytest.mark.slow) for path in OTHERS]


def compare(source, render):
    """Gives how many of the requests the oracle could render."""
    results = drive([order(source, request, EXACT) for request in REQUESTS.values()])
    expected = [render(source, request) for request in REQUESTS.values()]
    for name, result, text in zip(REQUESTS, results, expected, strict=True):
        if text is not None:
            assert result.get("text", result.get("error")) == text, name
    return sum(text is not None for text in expected)


@pytest.mark.parametrize("path", ALL or NONE)
def test_a_template_renders_as_in_jinja2(path):
    assert compare(path.read_text(), oracle) >= (6 if path in USUAL else 0)


@pytest.mark.parametrize("path", [pytest.param(path, id=path.stem) for path in USUAL] or NONE)
def test_every_usual_request_can_be_served(path):
    results = drive([order(path.read_text(), request) for request in REQUESTS.values()])
    for name, result in zip(REQUESTS, results, strict=True):
        if "Llama-3" in path.name and "Hermes" not in path.name and name == "two calls":
            assert "only supports single tool-calls" in result["error"]
            continue
        assert "error" not in result, name
        assert "One" in result["text"] if name == "parts" else "Is it warm" in result["text"], name
        assert "tools" not in REQUESTS[name] or "get_weather" in result["text"], name
        assert name not in ("one call", "call with null content") or (
            "Paulo" in result["text"] and "21.5" in result["text"]
        )


@pytest.mark.oracle
@pytest.mark.parametrize("path", [pytest.param(path, id=path.stem) for path in USUAL] or NONE)
def test_a_template_renders_as_in_transformers(path):
    from transformers.utils.chat_template_utils import render_jinja_template

    def render(source, request):
        settings = {
            "add_generation_prompt": not request.get("continue_final_message"),
            "bos_token": "",
            "eos_token": "",
        }
        settings |= request.get("chat_template_kwargs", {})
        settings |= {
            key: value for key, value in request.items() if key not in ("messages", "chat_template_kwargs")
        }
        try:
            return render_jinja_template([request["messages"]], chat_template=source, **settings)[0][0]
        except Exception:
            return None

    source = path.read_text()
    assert compare(source, render) >= 6
    continued = {"messages": REQUESTS["turns without system"]["messages"][:2], "continue_final_message": True}
    (result,) = drive([order(source, continued, EXACT)])
    assert render(source, continued) in (result["text"], None)
