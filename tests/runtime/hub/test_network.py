"""Resuming, checksums, redirects, tokens, and what each failure says."""

import shutil
import ssl

import pytest

from support import run, with_short_limit
from support.mock_hub import MockHub, git_id
from support.pulling import DATA, GGUF, NAME, Puller, lines, sharded

TOKEN = "hf_only_for_tests"
AT_ONCE = {"Retry-After": 0}
PAGE = {"body": b"<html>Sign in</html>", "status": 200, "headers": {"Content-Type": "text/html; charset=utf-8"}}


def ranges(hub):
    return [request.headers.get("range") for request in hub.asked("storage")]


@pytest.mark.parametrize("redirects", [True, False])
def test_progress_rises_to_the_size(hub, pull, redirects):
    hub.redirects_to_storage = redirects
    reports = [line.split() for line in lines(pull.run(), "progress")]
    done = [int(report[0]) for report in reports]
    assert done == sorted(done) and done[0] == 0 and done[-1] == len(DATA)
    assert {tuple(report[1:]) for report in reports} == {(str(len(DATA)), GGUF)}
    assert pull.blob.read_bytes() == DATA


def test_a_renamed_repository_is_followed_with_the_token(hub, pull):
    hub.add("new/name", {GGUF: DATA}, token=TOKEN)
    hub.renamed[NAME] = "new/name"
    assert pull.path(HF_TOKEN=TOKEN).read_bytes() == DATA


@pytest.mark.parametrize("headers", [AT_ONCE, {**AT_ONCE, "Content-Length": None}], ids=["sized", "unsized"])
def test_a_connection_that_keeps_dropping_is_resumed(hub, pull, headers):
    hub.fault("storage", cut=50_000, headers=headers)
    assert pull.path().read_bytes() == DATA
    assert ranges(hub) == [None] + [f"bytes={start}-" for start in range(50_000, len(DATA), 50_000)]


def test_a_silent_connection_is_dropped_and_resumed(tmp_path):
    def attempt(limit):
        with MockHub() as hub:
            hub.add(NAME, {GGUF: DATA})
            hub.fault("storage", times=1, cut=1000, stall=True)
            assert Puller(hub, tmp_path / str(limit)).path(HF_HUB_DOWNLOAD_TIMEOUT=limit).read_bytes() == DATA
            assert ranges(hub) == [None, "bytes=1000-"]

    with_short_limit(attempt)


def test_a_silent_hub_gives_way_to_the_cache(hub, pull):
    path = pull.path()
    hub.fault("revision", cut=0, stall=True)
    assert lines(pull.run(HF_HUB_ETAG_TIMEOUT=1), "warning")[0].endswith(f"using the cached {path}")


def test_cancelling_keeps_the_part_for_the_next_pull(hub, pull):
    hub.fault("storage", times=1, cut=1000, stall=True)
    assert "cancelled" in pull.refusal("cancel=1000")
    assert pull.part.read_bytes() == DATA[:1000]
    assert pull.path().read_bytes() == DATA
    assert ranges(hub) == [None, "bytes=1000-"]
    assert not pull.part.exists()


@pytest.mark.parametrize(
    ("part", "asked"),
    [
        (DATA, []),
        (DATA + b"x", [None]),
        (b"wrong", ["bytes=5-", None]),
        (bytes(len(DATA)), [None]),
    ],
    ids=["whole", "too long", "wrong", "whole and wrong"],
)
def test_a_part_is_used_only_if_it_is_right(hub, pull, part, asked):
    pull.leave_part(part)
    assert pull.path().read_bytes() == DATA
    assert ranges(hub) == asked


def test_a_server_that_ignores_range_is_read_from_the_start(hub, pull):
    hub.honours_range = False
    pull.leave_part(DATA[:1000])
    assert pull.path().read_bytes() == DATA
    assert ranges(hub) == ["bytes=1000-"]


@pytest.mark.parametrize("fault", [{"status": 416}, {"headers": {"Content-Range": "bytes 7-99/100"}}], ids=str)
def test_a_refused_or_wrong_range_gets_a_fresh_try(hub, pull, fault):
    pull.leave_part(DATA[:1000])
    hub.fault("storage", times=1, **fault)
    assert pull.path().read_bytes() == DATA


@pytest.mark.parametrize(
    ("body", "words"),
    [(bytes(len(DATA)), "checksum"), (DATA + b"x", "listed size"), (DATA[:-1], "listed size")],
    ids=["changed", "long", "short"],
)
def test_a_wrong_download_is_named_and_removed(hub, pull, body, words):
    hub.fault("storage", body=body)
    message = pull.refusal()
    assert GGUF in message and words in message
    assert not list(pull.blob.parent.iterdir())


def test_a_plain_file_is_checked_against_its_git_id(hub, pull):
    right = hub.add(NAME, sharded()).files["config.json"]
    hub.fault("/config.json", body=right.upper())
    assert (
        f"config.json: the download has checksum {git_id(right.upper())} instead of {git_id(right)}"
        in pull.refusal()
    )


@pytest.mark.parametrize("route", ["revision", "tree", "storage"])
@pytest.mark.parametrize(
    ("status", "words", "attempts"),
    [
        (401, "set HF_TOKEN", 1),
        (403, "access is denied", 1),
        (404, "check the name", 1),
        (418, "unexpected reply", 1),
        (429, "limiting requests", 4),
        (503, "try again later", 4),
    ],
)
def test_each_refusal_gives_its_way_out(hub, pull, route, status, words, attempts):
    hub.fault(route, status=status, headers=AT_ONCE)
    message = pull.refusal()
    assert NAME in message and f"HTTP {status}" in message and words in message
    assert len(hub.asked(route)) == attempts
    assert not pull.part.exists()


def test_a_passing_failure_is_retried(hub, pull):
    hub.fault("revision", times=1, status=502)
    assert pull.path().read_bytes() == DATA


def test_a_long_wait_is_reported_instead_of_waited_out(hub, pull):
    hub.fault("revision", status=429, headers={"Retry-After": 300})
    assert "try again in 300 seconds" in pull.refusal()


@pytest.mark.parametrize("route", ["revision", "storage"])
def test_an_html_page_is_named_and_spoils_nothing(hub, pull, route):
    pull.leave_part(DATA[:1000])
    hub.fault(route, **PAGE)
    assert "HTML page" in pull.refusal()
    assert pull.part.read_bytes() == DATA[:1000]


def test_no_hub_and_no_cache_names_the_address(hub, pull):
    hub.close()
    assert f"cannot reach {hub.url}" in pull.refusal()


@pytest.mark.parametrize(
    ("route", "fault", "words"),
    [
        ("revision", {"body": b""}, "no valid JSON"),
        ("revision", {"body": b'{"sha": "../../x"}'}, "no valid commit"),
        ("revision", {"body": b" " * (33 << 20)}, "larger than 32 MiB"),
        ("tree", {"body": b"{}"}, "no valid list of files"),
        ("tree", {"body": b"[7]"}, "no valid list of files"),
        ("tree", {"headers": {"Link": f'</api/models/{NAME}/tree/main>; rel="next"'}}, "more than 1000 pages"),
        ("resolve", {"headers": {"Location": f"/{NAME}/resolve/main/{GGUF}"}}, "more than 10 redirects"),
        ("resolve", {"headers": {"Location": "file:///dev/null"}}, "not HTTPS"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_senseless_reply_is_refused(hub, pull, route, fault, words):
    hub.fault(route, **fault)
    assert words in pull.refusal()


@pytest.mark.parametrize("redirects", [True, False])
def test_a_hash_that_the_listing_hides_is_read_from_the_headers(hub, pull, redirects):
    hub.redirects_to_storage = redirects
    hub.repositories[NAME].tree[0]["lfs"]["oid"] = "*" * 64
    assert pull.path().resolve() == pull.blob
    assert not (pull.folder / "trees").exists()


def test_a_hash_cannot_name_another_folder(hub, pull):
    hub.repositories[NAME].tree[0]["lfs"]["oid"] = "../" * 21 + "x"
    hub.fault("resolve", headers={"X-Linked-Etag": '"../x"'})
    assert "no valid checksum" in pull.refusal()
    assert not pull.home.exists()


def test_a_gated_model_says_to_accept_its_terms(hub, pull):
    hub.add(NAME, {GGUF: DATA}, token=TOKEN, gated=True)
    assert "gated (HTTP 401); accept its terms" in pull.refusal()
    assert "gated (HTTP 403)" in pull.refusal(HF_TOKEN="hf_another")
    assert pull.path(HF_TOKEN=TOKEN).read_bytes() == DATA


def test_the_token_comes_from_the_option_then_the_variable_then_the_file(hub, pull):
    pull.home.mkdir()
    (pull.home / "token").write_text("stored\n")
    pull.run("token=option", HF_TOKEN="variable")
    pull.run(HF_TOKEN="variable")
    pull.run()
    sent = [request.headers["authorization"] for request in hub.asked("revision")]
    assert sent == ["Bearer option", "Bearer variable", "Bearer stored"]


def test_the_token_goes_to_the_hub_alone(hub, pull):
    pull.run(HF_TOKEN=TOKEN)
    assert {(request.to_storage, TOKEN in str(request.headers)) for request in hub.requests} == {
        (False, True),
        (True, False),
    }


def test_no_message_shows_the_token(hub, pull):
    hub.fault(
        "revision", status=401, body=TOKEN.encode(), headers={"X-Error-Message": TOKEN, "X-Error-Code": TOKEN}
    )
    for token, words in [(TOKEN, "did not accept the access token"), (f"{TOKEN}\r\nX: y", "not one word")]:
        said = pull.run(HF_TOKEN=token, status=1).stderr
        assert words in said and TOKEN not in said


def test_an_endpoint_that_is_not_http_is_refused(pull):
    assert "HF_ENDPOINT is not" in pull.refusal(HF_ENDPOINT="file:///dev/null")


def test_https_needs_a_trusted_certificate_and_never_falls_to_http(tmp_path):
    if not shutil.which("openssl"):
        pytest.skip("the openssl program is not installed")
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    make = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=hub -addext subjectAltName=IP:127.0.0.1"
    run(*make.split(), "-keyout", key, "-out", certificate)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with MockHub(tls) as hub:
        hub.add(NAME, {GGUF: DATA})
        pull = Puller(hub, tmp_path)
        assert "cannot verify the certificate" in pull.refusal()
        assert "not HTTPS" in pull.refusal(CURL_CA_BUNDLE=certificate)
        hub.redirects_to_storage = False
        assert pull.path(CURL_CA_BUNDLE=None, SSL_CERT_FILE=certificate).read_bytes() == DATA
