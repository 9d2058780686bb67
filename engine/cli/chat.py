"""`twinshade chat`. The answer goes to standard output, and all else to standard error."""

import argparse
import re
import sys
import warnings
from contextlib import closing, suppress
from typing import Any

from rich.progress import BarColumn, DownloadColumn, Progress

import twinshade as ts
from twinshade.runtime.choice import open_early
from twinshade.text.sampling import checked

from .terminal import literal_console

_OPTIONS = {
    "max_tokens": (int, "the most tokens in an answer"),
    "temperature": (float, "0 takes the likeliest token"),
    "top_k": (int, "sample from so many of the likeliest tokens"),
    "top_p": (float, "sample from the likeliest tokens that make up this share"),
    "min_p": (float, "leave out tokens with under this share of the likeliest one's chance"),
    "repetition_penalty": (float, "above 1, makes tokens that have come up less likely"),
    "seed": (int, "makes sampling repeat"),
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")  # all but tab and newline


def add_command(commands: Any) -> None:
    parser = commands.add_parser(
        "chat",
        help="talk with a language model",
        epilog="With --prompt or a pipe it answers once; given both, the piped text follows the prompt. "
        "Otherwise Ctrl-C stops an answer, and Ctrl-D ends the chat. Sampling defaults to the model's own settings.",
    )
    parser.add_argument("model", metavar="MODEL", help="a GGUF file, a folder of safetensors, or an hf:// address")
    parser.add_argument("--prompt", help="answer this, and exit")
    parser.add_argument("--system", help="the system prompt")
    parser.add_argument("--quantize", choices=("q8", "q4"), help="pack the weights as they load")
    parser.add_argument("--context", type=int, help="the most tokens to keep; by default all that the model allows")
    for name, (kind, text) in _OPTIONS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind, help=text)
    parser.add_argument("--stop", action="append", default=[], help="end an answer before this text; may be repeated")
    parser.set_defaults(handler=chat)


def _note(text: str, style: str = "dim") -> None:
    literal_console(stderr=True).print(text, style=style)


def _load(arguments: argparse.Namespace) -> ts.text.LanguageModel:
    """The bar starts with the first weight, after the Hub's own bars for any downloads."""
    console = literal_console(stderr=True)
    bar = Progress("Loading", BarColumn(), DownloadColumn(), console=console, transient=console.is_terminal)
    task = bar.add_task("")

    def show(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        bar.start()

    try:
        return ts.text.load(arguments.model, arguments.quantize, arguments.context, progress=show)
    finally:
        if bar.live.is_started:
            bar.stop()


def _answer(lm: ts.text.LanguageModel, messages: list[dict[str, str]], arguments: argparse.Namespace) -> bool:
    """Prints the answer and adds it to the messages. Returns whether Ctrl-C cut it short."""
    prompt = messages if lm.has_chat_template else "".join(message["content"] for message in messages)
    with warnings.catch_warnings(record=True, action="always", category=ts.text.ContextWarning) as caught:
        stream = lm.stream(prompt, stop=arguments.stop, **{name: getattr(arguments, name) for name in _OPTIONS})
    for warning in caught:
        _note(f"twinshade: {warning.message}", "yellow")
    text, is_cut = "", False
    try:
        with closing(stream):
            for piece in stream:
                text += piece
                safe = _CONTROLS.sub("\ufffd", piece.replace("\r", ""))
                encoding = sys.stdout.encoding or "utf-8"
                print(safe.encode(encoding, "replace").decode(encoding), end="", flush=True)
    except KeyboardInterrupt:
        is_cut = True
    print(flush=True)
    messages.append({"role": "assistant", "content": text})
    _report(lm.usage, "; stopped" if is_cut else "; the context is full" if lm.usage.reason == "context" else "")
    return is_cut


def _report(usage: ts.text.Usage, ending: str) -> None:
    rate = f", {(usage.new_tokens - 1) / usage.seconds:,.1f} tokens/s" if usage.seconds else ""
    read = f"read {usage.prompt_tokens - usage.reused_tokens:,} tokens in {usage.prompt_seconds:.2f} s"
    _note(f"{read}; wrote {usage.new_tokens:,}{rate}{ending}")


def chat(arguments: argparse.Namespace) -> int:
    is_piped = sys.stdin is not None and not sys.stdin.isatty()
    piped = ""
    if is_piped:
        with suppress(OSError):  # it may be closed for reading, as under nohup
            piped = sys.stdin.buffer.read().decode("utf-8-sig", "replace").replace("\r\n", "\n").rstrip("\n")
    prompt = "\n\n".join(filter(None, (arguments.prompt, piped)))
    if not prompt and (is_piped or arguments.prompt is not None):
        raise ts.ArgumentError("the prompt is empty; give --prompt, pipe some text in, or run it in a terminal")
    checked({name: getattr(arguments, name) for name in _OPTIONS})  # before a long download
    open_early()
    lm = _load(arguments)
    if not lm.has_chat_template:
        _note("twinshade: this model has no chat template, so it continues your text", "yellow")
    messages = [{"role": "system", "content": arguments.system}] if arguments.system else []
    if prompt:
        return 130 if _answer(lm, [*messages, {"role": "user", "content": prompt}], arguments) else 0
    _note(f"On {ts.current_device()}. Ctrl-C stops an answer, and Ctrl-D ends the chat.")
    while True:
        try:
            if (line := literal_console(stderr=True).input("> ")).strip():
                _answer(lm, turn := [*messages, {"role": "user", "content": line}], arguments)
                messages = turn
        except EOFError:
            _note("")
            return 0
        except KeyboardInterrupt:  # it may have been meant for an answer that has just ended
            _note("\nCtrl-D ends the chat.")
        except ts.LimitError as error:
            _note(f"twinshade: {error}", "red")
