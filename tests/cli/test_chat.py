"""`twinshade chat`."""

import io
import re
import sys
from unittest.mock import Mock

import pytest
from language_models import write_folder
from support import posix_only, run_python

import twinshade as ts
from twinshade.cli import main


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def folder(tmp_path):
    with ts.use_backend("cpu"):
        yield str(write_folder(tmp_path))


def scripted(monkeypatch, *answers):
    """The model says these in turn, raising any piece that is an error. Gives the prompts that it gets."""
    prompts = []

    def stream(_, prompt, **options):
        prompts.append([message["content"] for message in prompt])
        for piece in answers[len(prompts) - 1]:
            if not isinstance(piece, str):
                raise piece
            yield piece

    monkeypatch.setattr(ts.text.LanguageModel, "stream", stream)
    return prompts


def test_a_pipe_follows_the_prompt(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO("\ufeffcafés\r\nblue\r\n".encode())))
    assert main(["chat", folder, "--prompt", "tell me", "--max-tokens", "5"]) == 0
    out, err = capsys.readouterr()
    want = ts.text.load(folder).generate([{"role": "user", "content": "tell me\n\ncafés\nblue"}], 5)
    assert out == re.sub(r"[\0-\x08\x0b-\x1f\x7f]", "\ufffd", want) + "\n"
    assert "Loading" in err and re.search(r"wrote 5, [\d,.]+ tokens/s", err)


@posix_only  # Windows reports it as an invalid argument
def test_a_reader_that_leaves_early_ends_it_quietly(folder):
    code = f"""
        import os, sys
        from twinshade.cli import main
        reader, writer = os.pipe()
        os.close(reader)
        sys.stdin, sys.stdout = None, open(writer, "w")
        assert main(["chat", {folder!r}, "--prompt", "hello", "--max-tokens", "2"]) == 141
    """
    assert "pipe" not in run_python(code, TWINSHADE_BACKEND="cpu").stderr.replace(folder, "")


def test_an_answer_reaches_the_terminal_as_text(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", Terminal())
    scripted(monkeypatch, ["[bold]:cat:\x1b", "[2J\x9b\r\n\tend\x07"])
    assert main(["chat", folder, "--prompt", "hello"]) == 0
    assert capsys.readouterr().out == "[bold]:cat:\ufffd[2J\ufffd\n\tend\ufffd\n"


def test_ctrl_c_stops_the_answer_and_keeps_the_chat(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", Terminal("one\n\ntoo long\ntwo\n"))
    prompts = scripted(monkeypatch, ["half", KeyboardInterrupt(), "never"], [ts.LimitError("no room")], ["whole"])
    assert main(["chat", folder, "--system", "be brief"]) == 0
    out, err = capsys.readouterr()
    assert prompts[-1] == ["be brief", "one", "half", "two"] and out == "half\nwhole\n"
    assert "stopped" in err and "no room" in err


def test_ctrl_c_between_answers_keeps_the_chat(folder, monkeypatch):
    monkeypatch.setattr(sys, "stdin", Terminal())
    monkeypatch.setattr("builtins.input", Mock(side_effect=["one", KeyboardInterrupt, "two", EOFError]))
    prompts = scripted(monkeypatch, ["first"], ["second"])
    assert main(["chat", folder]) == 0 and prompts[-1] == ["one", "first", "two"]


def test_a_bad_option_is_refused_before_the_model_is_looked_for(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", Terminal())
    assert main(["chat", "absent.gguf", "--top-p", "90"]) == 2 and "top_p is 90" in capsys.readouterr().err


def test_a_full_chat_says_so(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", Terminal("one\ntwo\n"))
    assert main(["chat", folder, "--context", "40", "--max-tokens", "2"]) == 0
    assert "2 oldest messages are left out" in capsys.readouterr().err


def test_errors_are_one_line(folder, monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", Terminal())
    assert main(["chat", folder + "/absent.gguf"]) == main(["chat", folder, "--prompt", ""]) == 2
    assert len(capsys.readouterr().err.splitlines()) == 2
