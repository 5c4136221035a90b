"""The queue, slow and absent clients, many clients, failing devices, and the drain."""

import contextlib
import itertools
import json
import os
import re
import select
import signal
import socket
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from tools.serve.serving import HELLO, PARAMETERS, eventually, noisy_model, read, serving

from support import with_short_limit
from support.mock_devices import MockDevices
from support.tiny_models import random_tokens
from support.toolchain import setting

ENDLESS = {"prompt": "a", "ignore_eos": True, "max_tokens": 30000}
BRIEF = ENDLESS | {"max_tokens": 3, "temperature": 0}


@pytest.fixture
def slow(model, tmp_path):
    """Starts a server whose steps sleep, so that an endless reply takes little of the processor."""
    devices = MockDevices(tmp_path, "delay=10000")
    return lambda *flags: serving(model, "-c", 32768, "-np", 1, *devices.flags, *flags, env=devices.env)


def await_metrics(server, **values):
    eventually(lambda: values.items() <= server.metrics().items())


def test_a_full_queue_refuses_and_clients_that_leave_free_their_places(slow):
    with slow("--max-queue", 2) as server:
        streamed = server.send("/completion", ENDLESS | {"stream": True})
        await_metrics(server, requests_processing=1)
        whole = server.send("/v1/completions", ENDLESS)
        await_metrics(server, requests_deferred=1)
        server.error("/completion", BRIEF | {"n": 2}, 429)
        patient = server.send("/completion", BRIEF)
        await_metrics(server, requests_deferred=2)
        assert server.call("/completion", BRIEF, 429).headers["Retry-After"] == "1"
        assert server.call("/health").json == {"status": "ok"}
        assert server.call("/slots").json[0]["is_processing"]
        server.error("/slots?fail_on_no_slot=1", None, 503)
        whole.close()
        await_metrics(server, requests_deferred=1, requests_cancelled_total=1)
        streamed.close()
        assert read(patient).json["tokens_predicted"] == 3
        await_metrics(server, queue_places=0, requests_cancelled_total=2, requests_refused_total=2)
        assert len(server.post("/completion", **BRIEF, n=5)) == 5


def test_a_client_that_has_its_answer_finds_its_place_free(model):
    """The next request goes on a connection that is open already, so that it comes as early as it can."""
    kinds = [({}, 200), ({"n_probs": 100}, 200), ({"top_p": 2}, 400), ({"stream": True}, 200)]
    with serving(model, "-np", 1, "--max-queue", 0, "--timeout", 600) as server:
        connections = [server.send("/health") for _ in range(40)]
        for connection in connections:
            connection.getresponse().read()
        for connection, (body, status) in zip(connections, itertools.cycle(kinds)):
            connection.request("POST", "/completion", json.dumps(BRIEF | body))
            response = connection.getresponse()
            assert response.status == status
            if "stream" in body:
                assert any(b'"stop":true' in line for line in response)
            else:
                response.read()
            connection.close()
        assert server.metrics().items() >= {"queue_places": 0, "requests_cancelled_total": 0}.items()


def test_a_long_response_keeps_its_places_and_the_drain_until_it_is_read(model):
    """Each reply repeats the stop strings, which makes 32 MiB: more than sockets hold."""
    body = BRIEF | {"max_tokens": 0, "n": 128, "stop": ["x" * 4096] * 64}
    with serving(model, "--max-queue", 0, "--timeout", 600, "--drain-timeout", 600) as server:
        connection = server.send("/completion", body)
        response = connection.getresponse()
        server.error("/completion", BRIEF, 429)
        server.process.terminate()
        server.await_log("stopping")
        assert len(read(connection, response).json) == 128
        assert server.process.wait(120) == 0


def test_a_request_for_a_busy_slot_lets_others_pass(slow):
    with slow("-np", 2) as server:
        holder = server.send("/completion", ENDLESS | {"id_slot": 1})
        await_metrics(server, requests_processing=1)
        pinned, erasing = (
            server.send("/completion", BRIEF | {"id_slot": 1}),
            server.send("/slots/1?action=erase", {}),
        )
        await_metrics(server, requests_total=3)
        assert server.post("/completion", **BRIEF)["id_slot"] == 0
        holder.close()
        assert (read(pinned).json["id_slot"], read(erasing).json["id_slot"]) == (1, 1)


def test_those_that_wait_are_kept_alive_and_those_that_dawdle_are_dropped(slow):
    def attempt(limit):
        with slow("--timeout", limit, "--sse-ping-interval", 0.05) as server:
            holder = server.send("/completion", ENDLESS)
            await_metrics(server, requests_processing=1)
            chat = {"messages": HELLO, "max_tokens": 2, "stream": True}
            waiting = [server.send(path, chat) for path in ("/v1/chat/completions", "/v1/messages")]
            waiting.append(server.send("/completion", BRIEF))
            await_metrics(server, requests_deferred=3)
            starts = [
                b"",
                b"GET /health HTTP/1.1\r\nX: ",
                b"POST /tokenize HTTP/1.1\r\nContent-Length: 99999\r\n\r\n",
            ]
            dawdlers = {server.socket(): start for start in starts}
            for client, start in dawdlers.items():
                client.sendall(start)

            def drip():
                for client in select.select(dawdlers, [], [], 0.1)[0]:
                    del dawdlers[client]
                    client.close()
                for client, start in dawdlers.items():
                    with contextlib.suppress(OSError):
                        client.sendall(b"x" if start else b"")
                return not dawdlers

            eventually(drip)
            holder.close()
            openai, anthropic, whole = map(read, waiting)
            assert ": keep-alive\n\n" in openai.text and openai.events[-1] == "[DONE]"
            assert {"type": "ping"} in anthropic.events and anthropic.events[-1] == {"type": "message_stop"}
            assert whole.json["tokens_predicted"] == 3

    with_short_limit(attempt)


def test_the_time_that_a_connection_lay_idle_is_not_taken_from_its_next_body(model):
    """Each pause is within the limit, and both are past it and the watch's half second."""

    def attempt(limit):
        with serving(model, "--timeout", limit) as server, server.socket() as client:
            for piece in b"POST /tokenize HTTP/1.1\r\nContent-Length: 16\r\n\r\n", b'{"content": "a"}':
                time.sleep(0.7 * limit)
                client.sendall(piece)
            assert client.recv(100).startswith(b"HTTP/1.1 200")

    with_short_limit(attempt, 2)


def test_a_client_that_stops_reading_is_dropped(slow):
    def attempt(limit):
        with slow("--timeout", limit, "-np", 4) as server:
            deaf = server.send("/completion", ENDLESS | {"stream": True, "n": 4, "n_probs": 100})
            await_metrics(server, requests_cancelled_total=1, queue_places=0)
            deaf.close()

    with_short_limit(attempt)


def test_a_body_past_the_limit_is_refused_however_it_is_sent(model):
    with serving(model, "--max-body", 1) as server:
        fits = json.dumps({"content": "a"}).encode().ljust(1 << 20)
        assert server.call("/tokenize", fits).json == {"tokens": [97]}
        assert "--max-body" in server.error("/tokenize", fits + b" ", 413)["message"]
        server.error("/tokenize", iter([fits, b" "]), 413)
        server.error("/tokenize", b"", 413, headers={"Content-Length": str(1 << 40)})


def test_one_connection_serves_many_requests(server):
    connection = server.send("/completion", BRIEF | {"stream": True})
    first = connection.sock
    for path, body, status in (
        ("/nothing", "{}", 200),
        ("/completion", json.dumps(BRIEF), 404),
        ("/tokenize", "", 200),
    ):
        response = connection.getresponse()
        assert response.read() and response.status == status
        connection.request("POST", path, body)
    assert connection.sock is first and read(connection).status == 400


def test_sigterm_lets_replies_end_and_takes_no_more(slow):
    with slow("--drain-timeout", 600) as server:
        holder = server.send("/completion", ENDLESS)
        await_metrics(server, requests_processing=1)
        patient = server.send("/v1/completions", BRIEF | {"stream": True})
        await_metrics(server, requests_deferred=1)
        server.process.terminate()
        server.await_log("stopping")
        server.error("/health", None, 503)
        server.error("/completion", BRIEF, 503)
        holder.close()
        assert read(patient).events[-2]["choices"][0]["finish_reason"] == "length"
        assert server.process.wait(120) == 0


@pytest.mark.parametrize("limit", [0, 600])
def test_the_drain_ends_at_its_limit_or_a_second_signal_with_errors(slow, limit):
    with slow("--drain-timeout", limit) as server:
        body = {"messages": HELLO, "input": "a", "ignore_eos": True, "max_tokens": 30000, "stream": True}
        clients = [server.send(path, body) for path in ("/v1/chat/completions", "/v1/messages", "/v1/responses")]
        clients.append(server.send("/completion", ENDLESS))
        await_metrics(server, requests_total=4)
        server.process.terminate()
        server.await_log("stopping")
        if limit:
            server.process.send_signal(signal.SIGINT)
        openai, anthropic, responses, whole = map(read, clients)
        assert whole.status == 503 and openai.events[-1] == whole.json
        assert (anthropic.events[-1]["type"], responses.events[-1]["type"]) == ("error", "response.failed")
        assert server.process.wait(120) == 0


def test_health_is_503_while_the_model_loads(model, tmp_path):
    """Loading waits here for its template, which is a pipe."""
    os.mkfifo(tmp_path / "template")
    with serving(model, "--chat-template-file", tmp_path / "template", ready=False) as server:
        assert server.error("/health", None, 503)["message"] == "Loading model"
        server.error("/completion", BRIEF, 503)
        server.call("/")
        (tmp_path / "template").write_text("{{ messages[0].content }}")
        server.await_log("ready at")
        server.call("/v1/health")


def test_a_lost_device_is_survived_and_shown(model, tmp_path):
    devices = MockDevices(tmp_path, "die_at_position=10")
    with serving(model, *devices.flags, env=devices.env) as own:

        def layers():
            return {each["name"]: each["layers"] for each in own.call("/props").json["placement"]["devices"]}

        assert layers()["Mock0"] == 3
        assert own.post("/completion", **BRIEF | {"max_tokens": 20})["tokens_predicted"] == 20
        assert layers() == {"CPU": 3}


def test_health_is_503_once_no_device_is_left(model, tmp_path):
    devices = MockDevices(tmp_path, "die_at_position=10")
    with serving(model, *devices.flags, "--require-gpu", env=devices.env) as server:
        assert "the model failed" in server.error("/completion", ENDLESS, 500)["message"]
        assert "cannot answer" in server.error("/health", None, 503)["message"]
        server.error("/completion", BRIEF, 503)


@pytest.mark.threads
def test_64_clients_beyond_the_cache_each_get_the_text_that_they_get_alone(model):
    tokens = random_tokens(200)

    def ask(number, shares=True):
        body = {"prompt": tokens[: 40 * (number % 2)] + tokens[number : 2 * number + 5], "max_tokens": 45}
        body |= {"seed": number, "temperature": 1, "ignore_eos": True, "cache_prompt": shares}
        if number % 8 == 7:
            server.call(("/slots", "/metrics", "/props")[number % 3])
        if number % 3:
            return server.post("/completion", **body)["content"]
        return "".join(chunk["content"] for chunk in server.stream("/completion", **body))

    with serving(model, "-c", 256, "-np", 16) as server, ThreadPoolExecutor(64) as pool:
        alone = [ask(number, shares=False) for number in range(64)]
        # Clients that a busy machine holds up may not meet.
        for _ in range(50):
            assert list(pool.map(ask, range(64))) == alone
            if server.metrics()["evictions_total"]:
                return
    pytest.fail("the requests never outgrew the cache")


@pytest.mark.threads
def test_chats_with_schemas_run_beside_each_other(server):
    def ask(number):
        body = {"messages": HELLO, "json_schema": PARAMETERS, "n": 2, "seed": number % 4, "temperature": 1}
        return server.post("/v1/chat/completions", **body, max_tokens=30)["choices"]

    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(ask, range(8)))
    assert results[:4] == results[4:]


def test_memory_is_flat_over_2000_requests_of_which_some_are_abandoned(tmp_path):
    if setting("TENON_SANITIZE"):
        pytest.skip("a sanitizer holds on to freed memory, and finds leaks itself")

    def ask(number):
        path = ["/v1/chat/completions", "/v1/messages", "/v1/responses", "/completion", "/tokenize"][number % 5]
        messages = [{"role": "user", "content": f"{number} " * 4}]
        body = {"prompt": f"{number} " * 20} if path == "/completion" else {"messages": messages, "input": messages}
        body |= {"max_tokens": 4, "n_probs": 2, "stream": number % 2 == 0}
        body["json_schema"] = PARAMETERS if number % 7 == 0 else None
        if number % 11 > 1:
            assert read(server.send(path, body)).status == (400 if path == "/tokenize" else 200)
            return
        connection = server.send(path, body | {"max_tokens": 400, "ignore_eos": True})
        if body["stream"]:
            connection.getresponse().close()
        else:
            # Waiting for the server to close keeps these from piling up, which would raise its peak.
            connection.sock.shutdown(socket.SHUT_WR)
            with contextlib.suppress(ConnectionError):
                while connection.sock.recv(1 << 16):
                    pass
        connection.close()

    def count_files():
        return len(os.listdir(f"/proc/{server.process.pid}/fd"))

    def footprint(numbers):
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(ask, numbers))
        eventually(lambda: count_files() <= idle_files)
        return int(re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])

    with serving(noisy_model(tmp_path / "model.gguf", num_hidden_layers=1), "-c", 512, "-np", 4) as server:
        idle_files = count_files()
        warm = footprint(range(500))
        # A client that a busy machine holds up leaves too late to cancel anything.
        for start in range(500, 20000, 2000):
            later = footprint(range(start, start + 2000))
            if server.metrics()["requests_cancelled_total"] > 50:
                break
        assert server.metrics()["requests_cancelled_total"] > 50 and server.metrics()["queue_places"] == 0
    print(f"{warm} KiB, then {later} KiB")
    assert later - warm < 1024
