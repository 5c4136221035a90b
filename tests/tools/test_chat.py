"""`tenon run` with a chat template, and `tenon template`.

A reply is expected to be that of the same prompt written out and run with --raw, which test_run.py checks.
"""

import contextlib
import fcntl
import json
import os
import pty
import re
import select
import signal
import subprocess
import termios
from pathlib import Path

import pytest
from tools.test_run import EXACT, letters_model

from support import TENON, refusal, tenon
from support.mock_devices import MockDevices
from support.tiny_models import llama

TEMPLATE = (
    "{{ bos_token }}{{ tone }}{% for m in messages %}{{ m.role[0] }}:{{ m.content }}</s>{% endfor %}a:{{ start }}"
)
GREEDY = [*EXACT, "--temp", 0, "-t", 1]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = letters_model().write_folder(tmp_path_factory.mktemp("chat"))
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    return folder


def answer(model, *options, count=6, **more):
    return tenon("run", "-m", model, "-n", count, *GREEDY, *options, **more)


def raw(model, text, count=6):
    return answer(model, "--raw", "-p", text, count=count).stdout


def test_a_prompt_goes_through_the_template(model, tmp_path):
    assert answer(model, "-p", "Hi").stdout == raw(model, "u:Hi</s>a:") != raw(model, "Hi")
    assert answer(model, "-p", "Hi", "-no-cnv").stdout == raw(model, "Hi")
    (tmp_path / "system").write_text("Be\r\nbrief\n")
    expected = raw(model, "!s:Be\nbrief</s>u:Hi</s>a:")
    assert (
        answer(model, "-p", "Hi", "-sysf", tmp_path / "system", "--chat-template-kwargs", '{"tone":"!"}').stdout
        == expected
    )
    (tmp_path / "other").write_text(TEMPLATE.replace("{{ tone }}", "!"))
    assert (
        answer(model, "-p", "Hi", "-e", "-sys", r"Be\nbrief", "--chat-template-file", tmp_path / "other").stdout
        == expected
    )
    assert "prompt: 10 tokens" in answer(model, "-p", "</s>").stderr


def test_reasoning_goes_to_stderr_and_a_schema_holds_what_follows(model):
    opened = ["-p", "Hi", "--chat-template-kwargs", '{"start":"<think>"}']
    result = answer(model, *opened)
    assert result.stdout == "" and raw(model, "u:Hi</s>a:<think>") + "\n" in result.stderr
    assert answer(model, *opened, "-j", '{"const": 1}', count=3).stdout == ""
    assert answer(model, *opened, "--grammar", 'root ::= "yes"').stdout == "yes"


@pytest.mark.parametrize("mode", [[], ["--raw"]])
def test_a_grammar_or_schema_holds_the_reply(model, tmp_path, mode):
    (tmp_path / "grammar").write_text("\ufeffroot ::= [0-9]{3}\r\n")
    (tmp_path / "schema").write_text('{"enum": [[1], [2]]}')
    assert re.fullmatch(r"\d{3}", answer(model, "-p", "Hi", *mode, "--grammar-file", tmp_path / "grammar").stdout)
    assert json.loads(answer(model, "-p", "Hi", *mode, "-jf", tmp_path / "schema", count=99).stdout) in ([1], [2])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--grammar", "root ::= ("], "--grammar: "),
        (["-j", "{"], "--json-schema: "),
        (["-j", "{}", "--grammar", "a"], "only one of"),
        (["--raw", "-sys", "a"], "--raw skips the chat template"),
        (["--chat-template-kwargs", "[]"], "--chat-template-kwargs: it is not an object"),
    ],
)
def test_a_wrong_call_is_explained(model, options, message):
    assert message in answer(model, "-p", "Hi", *options, status=2).stderr


def test_a_model_with_no_template_or_a_broken_one_is_explained(tmp_path):
    folder = llama().write_folder(tmp_path)
    assert "no chat template, which a chat needs" in answer(folder, status=2).stderr
    assert "no chat template, which a system prompt" in answer(folder, "-p", "a", "-sys", "b", status=2).stderr
    (folder / "chat_template.jinja").write_text("\n{% if %}")
    assert re.search("its chat template: line 2: .*--raw", refusal("run", "-m", folder, "-p", "a"))


def test_piped_lines_are_turns_and_earlier_ones_are_not_computed_again(model):
    result = answer(model, "-sys", "S", stdin=b"\xef\xbb\xbfHi\r\n\nTwo\\\nlines\n/clear\nHi\n/exit\nUnread\n")
    first = raw(model, "s:S</s>u:Hi</s>a:")
    assert result.stdout.splitlines() == [
        first,
        raw(model, f"s:S</s>u:Hi</s>a:{first}</s>u:Two\nlines</s>a:"),
        first,
    ]
    # The first prompt has 12 tokens, and the last of a reply's 6 was never fed back.
    assert re.findall(r"(\d+) from the cache", result.stderr) == ["17", "11"]


def test_the_prompts_rate_leaves_out_the_tokens_from_the_cache(model, tmp_path):
    """A step sleeps for a tenth of a second, which bounds the rate however busy the machine is."""
    devices = MockDevices(tmp_path, "delay=100000")
    flags = ["-m", model, "-n", 1, "-c", 256, "-t", 1, "-l", "120+1000", *devices.flags]
    log = tenon("run", *flags, stdin=b"a" * 200 + b"\nb\n", env=devices.env).stderr
    count, rate, cached = map(float, re.search(r"(\d+) tokens at ([\d.]+)/s, (\d+) from the cache", log).groups())
    assert cached > 200 and 0 < rate <= 10 * (count - cached)


def test_a_full_context_forgets_the_oldest_turns_and_keeps_the_system_prompt(model):
    long = "b" * 40
    result = answer(model, "-sys", "S", "-c", 64, stdin=f"{'a' * 30}\n{long}".encode())
    assert result.stdout.splitlines()[1] == raw(model, f"s:S</s>u:{long}</s>a:")
    assert "forgets its 1 oldest turn" in result.stderr
    result = answer(model, "-c", 64, stdin=f"Hi\n{'b' * 70}\n".encode(), status=1)
    assert "76 tokens, but the context holds 64" in result.stderr and "forgets" not in result.stderr


def test_a_reply_that_fills_the_context_goes_on_without_the_oldest_turns(model):
    result = answer(model, "-c", 64, stdin=f"{'a' * 30}\nHi\n".encode(), count=12)
    first, second = result.stdout.splitlines()
    before = raw(model, f"u:{'a' * 30}</s>a:{first}</s>u:Hi</s>a:", count=9)
    assert second == before + raw(model, f"u:Hi</s>a:{before}", count=3)
    assert "cut short" in answer(model, "-c", 16, stdin=b"Hi\n", count=-1).stderr


class Terminal:
    def __init__(self, master, process):
        self.master, self.process, self.unread = master, process, b""

    def wait_for(self, text):
        """Gives what came before it."""
        while text.encode() not in self.unread:
            assert select.select([self.master], [], [], 120)[0], f"no {text!r} in {self.unread!r}"
            self.unread += os.read(self.master, 4096)
        before, _, self.unread = self.unread.partition(text.encode())
        return before.decode()

    def type(self, keys):
        """Waits until the editor has the terminal, since it shows its prompt first, and sleeps in its read,
        since it does not notice a Ctrl-C that comes between an echo and that."""
        state = Path(f"/proc/{self.process.pid}/stat")
        while termios.tcgetattr(self.master)[3] & termios.ICANON or ") S " not in state.read_text():
            assert self.process.poll() is None
            select.select([], [], [], 0.01)
        os.write(self.master, keys.encode())

    def ask(self, keys):
        self.type(keys + "\r")
        self.wait_for("\r\n")
        return self.wait_for("\r\n> ")


@contextlib.contextmanager
def chatting(model, *options):
    master, slave = pty.openpty()
    termios.tcsetwinsize(slave, (24, 200))
    process = subprocess.Popen(
        [str(part) for part in (TENON, "run", "-m", model, "-q", *GREEDY, *options)],
        stdin=slave,
        stdout=slave,
        stderr=slave,
        env=os.environ | {"TERM": "vt100", "LC_ALL": "C", "EDITRC": os.devnull},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
    )
    try:
        terminal = Terminal(master, process)
        terminal.wait_for("> ")
        yield terminal
        terminal.type("\x04")
        assert process.wait(120) == 0
        assert termios.tcgetattr(master)[3] & termios.ICANON
    finally:
        process.kill()
        process.wait()
        os.close(master)
        os.close(slave)


def test_a_terminal_has_line_editing_and_history(model):
    first = raw(model, "u:Hé!</s>a:")
    with chatting(model, "-n", 6, "-c", 64) as terminal:
        assert terminal.ask("éx\x7f!\x01H") == first
        terminal.type("dropped")
        terminal.wait_for("dropped")
        terminal.type("\x03")
        terminal.wait_for("leaves)")
        terminal.wait_for("> ")
        assert "the context holds 64" in terminal.ask("b" * 70)
        assert terminal.ask("\x1b[A\x1b[A") == raw(model, f"u:Hé!</s>a:{first}</s>u:Hé!</s>a:")


def test_ctrl_c_stops_the_reply_only(tmp_path):
    folder = llama(max_position_embeddings=1 << 17).write_folder(tmp_path)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    with chatting(folder, "-c", 1 << 17, "-l", "120+1000") as terminal:
        for _ in range(2):
            terminal.type("Hi\r")
            terminal.wait_for("xxxx")
            os.write(terminal.master, b"\x03")
            assert len(rest := terminal.wait_for("> ")) < 100000 and "\r\n" in rest


def test_an_interrupt_stops_a_piped_reply_too(tmp_path):
    folder = llama(max_position_embeddings=1 << 17).write_folder(tmp_path)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    command = [str(part) for part in (TENON, "run", "-m", folder, "-q", *GREEDY, "-c", 1 << 17, "-l", "120+1000")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"Hi\n")
        process.stdin.close()
        assert process.stdout.read(1) == b"x"
        process.send_signal(signal.SIGINT)
        assert len(process.stdout.read()) < 100000
    assert process.returncode == 0


def test_the_template_command_prints_the_prompt_alone(model, tmp_path):
    request = {"messages": [{"role": "user", "content": "é\r\n"}], "chat_template_kwargs": {"start": "1"}}
    data = b"\xef\xbb\xbf" + json.dumps(request, indent=1).replace("\n", "\r\n").encode()
    assert tenon("template", "-m", model, "-f", "-", stdin=data).stdout == "<s>u:é\r\n</s>a:1"
    (tmp_path / "config.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    for file in (model / "chat_template.jinja", tmp_path / "config.json"):
        options = ["--chat-template-file", file, "--chat-template-kwargs", '{"start": "2", "tone": "!"}']
        assert tenon("template", *options, "-f", "-", stdin=data).stdout == "!u:é\r\n</s>a:1"


def test_the_template_command_names_what_is_wrong(model, tmp_path, tiny_llama):
    path = tmp_path / "file"
    assert "name a model" in tenon("template", "-f", path, status=2).stderr
    assert "name the request" in tenon("template", "-m", model, status=2).stderr
    assert f"{path}: No such file" in refusal("template", "--chat-template-file", path, "-f", "-")
    assert "no chat template" in refusal("template", "-m", tiny_llama, "-f", "-")
    for data, message in [
        (b"", "it holds no chat template"),
        (b"\n\xff", "line 2: the template is not UTF-8"),
        (b"{{", "line 1: a tag has no }}"),
    ]:
        path.write_bytes(data)
        assert f"{path}: {message}" in refusal("template", "--chat-template-file", path, "-f", "-")
    assert "standard input: messages: must be" in refusal("template", "-m", model, "-f", "-", stdin=b"{}")
