"""Launch lines, keys, origins, and what the server tells of itself."""

import re

import pytest
from tools.serve.serving import HELLO, serving

from support import refusal, tenon

ASK = {"prompt": "a", "max_tokens": 1}


def test_llama_servers_launch_line_and_variables_work(model):
    flags = ["-np", 2, "--jinja", "-fa", "on", "-cb", "--metrics", "--api-key", "k", "-ngl", 99, "-n", 3]
    variables = {"LLAMA_ARG_MODEL": model, "LLAMA_ARG_CTX_SIZE": 96, "LLAMA_ARG_ALIAS": "pet/one"}
    key = {"Authorization": "Bearer k"}
    with serving(None, *flags, "--temp", 0.3, "-l", "120+100", env=variables) as server:
        props = server.call("/props", headers=key).json
        defaults = props["default_generation_settings"]
        assert (props["total_slots"], defaults["n_ctx"], defaults["params"]["temperature"]) == (2, 96, 0.3)
        assert (props["model_path"], props["eos_token"]) == (str(model), "</s>")
        assert "<|im_start|>" in props["chat_template"]
        [listed] = server.call("/v1/models", headers=key).json["data"]
        assert listed["id"] == "pet/one" and server.call("/v1/models/pet%2Fone", headers=key).json == listed
        server.error("/v1/models/other", None, 404, headers=key)
        result = server.call("/v1/completions", ASK | {"max_tokens": 50}, headers=key).json
        assert (result["model"], result["choices"][0]["text"]) == ("pet/one", "xxx")


def test_wrong_flags_end_it_with_a_message(server, model, tmp_path):
    serve = ["serve", "-m", model, "--port"]
    assert "--port" in refusal(*serve, server.port)
    assert "--slot-save-path" in refusal(*serve, 0, "--slot-save-path", tmp_path / "none")
    assert "none.gguf" in refusal("serve", "-m", tmp_path / "none.gguf", "--port", 0)
    (tmp_path / "keys").write_text("# none yet\n")
    assert "no API key" in refusal(*serve, 0, "--api-key-file", tmp_path / "keys")
    for flag, value in ("--api-key", ","), ("--reasoning-format", "x"), ("--logit-bias", "999+1"), ("--stop", ""):
        assert flag in tenon(*serve, 0, flag, value, status=2).stderr


def test_only_health_and_the_page_are_served_without_a_key(model, tmp_path):
    (tmp_path / "keys").write_bytes(b"\xef\xbb\xbfthird \r\n# comment\r\n")
    with serving(model, "--api-key", "first,second", "--api-key-file", tmp_path / "keys") as server:
        assert server.call("/health").json == {"status": "ok"}
        assert server.call("/").headers["Content-Type"].startswith("text/html")
        for path in "/v1/models", "/props", "/slots", "/metrics":
            assert server.error(path, None, 401)["code"] == "invalid_api_key"
        for key in "firs", "firstfirst", "FIRST", "first,second", "# comment", "":
            server.error("/completion", ASK, 401, headers={"Authorization": f"Bearer {key}"})
        for headers in (
            {"Authorization": "Bearer first"},
            {"authorization": "bearer second"},
            {"x-api-key": "third"},
        ):
            server.call("/completion", ASK, headers=headers | {"Host": "any.example"})
        assert "first" not in server.log


def test_pages_of_other_origins_are_refused(server):
    own = f"127.0.0.1:{server.port}"
    server.call("/completion", ASK, headers={"Origin": f"http://{own}"})
    for origin in "http://other.example", "null", "http://127.0.0.1:1", f"http://{own}.other.example":
        for method in "POST", "OPTIONS":
            response = server.call("/completion", ASK, 403, headers={"Origin": origin}, method=method)
            assert "--cors-origins" in response.text and "Access-Control-Allow-Origin" not in response.headers


def test_a_page_that_points_its_own_name_here_is_refused(server):
    for name in "other.example", "localhost.other.example", "127.0.0.1.other.example":
        host = f"{name}:{server.port}"
        server.error("/completion", ASK, 403, headers={"Host": host, "Origin": f"http://{host}"})
        assert "--allowed-hosts" in server.error("/props", None, 403, headers={"Host": host})["message"]
    for name in "LocalHost", "[::1]":
        server.call("/completion", ASK, headers={"Host": f"{name}:80", "Origin": f"http://{name}:80"})


def test_origins_and_names_can_be_allowed(model):
    flags = ["--cors-origins", "https://a.example,https://b.example/", "--allowed-hosts", "box", "--no-webui"]
    with serving(model, *flags) as server:
        asked = {"Origin": "https://b.example", "Access-Control-Request-Headers": "authorization"}
        leave = server.call("/v1/chat/completions", headers=asked, method="OPTIONS").headers
        assert leave["Access-Control-Allow-Origin"] == "https://b.example"
        assert leave["Access-Control-Allow-Headers"] == "authorization"
        for body, status in (ASK, 200), ({}, 400):
            response = server.call("/completion", body, status, headers={"Origin": "https://a.example"})
            assert response.headers["Access-Control-Allow-Origin"] == "https://a.example"
        server.error("/completion", ASK, 403, headers={"Origin": "http://a.example"})
        server.call("/completion", ASK, headers={"Host": "box:1", "Origin": "http://box:1"})
        server.error("/", None, 404)


def test_listening_beyond_loopback_without_a_key_warns(server, tmp_path):
    """The model is missing, so it never serves anything there."""
    for flags, warns in ([], True), (["--api-key", "k"], False):
        result = tenon("serve", "-m", tmp_path / "none", "--host", "0.0.0.0", "--port", 0, *flags, status=1)
        assert ("warning: anyone who can reach" in result.stderr) == warns
    assert "anyone" not in server.log


def test_metrics_count_what_was_done(server):
    before = server.metrics()
    result = server.post("/v1/chat/completions", messages=HELLO, max_tokens=7, ignore_eos=True, cache_prompt=False)
    after = server.metrics()
    assert after["prompt_tokens_total"] - before["prompt_tokens_total"] == result["usage"]["prompt_tokens"]
    for name, count in ("tokens_predicted_total", 7), ("n_decode_total", 7), ("requests_total", 1):
        assert after[name] - before[name] == count
    assert after["requests_processing"] == after["requests_deferred"] == 0
    metrics = r"(?:# HELP (\w+:\w+) .+\n# TYPE \1 (?:counter|gauge)\n\1 [\d.e+-]+\n)+"
    assert re.fullmatch(metrics, server.call("/metrics").text)


@pytest.mark.parametrize("pattern", [r"https?://", r"\bsrc=", r"@import", "innerHTML"])
def test_the_page_needs_nothing_from_elsewhere_and_parses_no_html(server, pattern):
    page = server.call("/")
    assert not re.search(pattern, page.text)
    assert "default-src 'none'" in page.headers["Content-Security-Policy"]
