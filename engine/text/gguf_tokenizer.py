"""The tokenizer that a GGUF file describes, made of the `tokenizers` library's parts."""

from typing import Any

import twinshade as ts
from twinshade.text.checkpoint import need
from twinshade.text.config import Settings

_NORMAL, _UNKNOWN, _CONTROL, _USER_DEFINED = 1, 2, 3, 4
_SPACE = "▁"  # in SentencePiece's tokens
_ENDS = ("<|eot_id|>", "<|eom_id|>", "<|end_of_text|>", "<|im_end|>", "<|endoftext|>", "<end_of_turn>", "<eos>")

# A file only names the patterns that cut text into words. These are from each model's tokenizer.json.
_GPT2 = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
_LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_UPPER, _LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
_TEKKEN = (
    rf"[^\r\n\p{{L}}\p{{N}}]?(?:{_UPPER}*{_LOWER}+|{_UPPER}+{_LOWER}*)"
    r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
_LLAMA3_NAMES = ("llama-bpe", "llama3", "llama-v3")
_PATTERNS = {
    **dict.fromkeys(_LLAMA3_NAMES, (_LLAMA3,)),
    **dict.fromkeys(("qwen2", "deepseek-r1-qwen"), (_LLAMA3.replace("{1,3}", ""),)),
    "smollm": (r"\p{N}", _GPT2),
    "gpt-2": (_GPT2,),
    "tekken": (_TEKKEN,),
    "default": (r"[\p{P}$+<=>^~|]+", _GPT2, r"\p{N}+", "[0-9]{3}"),  # llama.cpp's, for a file that names none
}


def build(metadata: Settings, size: int) -> Any:
    library, prefix = need("tokenizers"), "tokenizer.ggml."
    own = {key.removeprefix(prefix): value for key, value in metadata.items() if key.startswith(prefix)}
    if own.get("model") in ("none", "no_vocab"):
        return _of_numbers(library, size)
    if own.get("model") not in ("llama", "gpt2"):
        raise ts.UnsupportedModelError(f"the file's tokenizer, {own.get('model')!r:.80}, is not supported")
    try:
        return _of_pieces(library, own)
    except ts.ModelError:
        raise
    except Exception as error:  # the library raises the bare class
        raise ts.ModelError(f"the GGUF file's tokenizer is damaged: {error!r:.200}") from None


def _of_numbers(library: Any, size: int) -> Any:
    """With no vocabulary, text is the tokens' numbers, with spaces between them."""
    tokenizer = library.Tokenizer(library.models.WordLevel({str(n): n for n in range(size)}, "0"))
    tokenizer.pre_tokenizer = library.pre_tokenizers.WhitespaceSplit()
    return tokenizer


def _of_pieces(library: Any, own: Settings) -> Any:
    tokens = own["tokens"]
    numbers = {token: n for n, token in enumerate(tokens)}
    is_sentencepiece = own["model"] == "llama"
    tokenizer = (_sentencepiece if is_sentencepiece else _byte_level)(library, own, numbers)
    tokenizer.add_tokens(
        [
            library.AddedToken(token, special=kind != _USER_DEFINED, normalized=False)
            for token, kind in zip(tokens, own.get("token_type", [_NORMAL] * len(tokens)), strict=True)
            if kind in (_UNKNOWN, _CONTROL, _USER_DEFINED)
        ]
    )
    if own.get("add_bos_token", is_sentencepiece or own.get("pre") in (*_LLAMA3_NAMES, "tekken")):
        first = {"id": "first", "ids": [own.get("bos_token_id", 1)], "tokens": [tokens[own.get("bos_token_id", 1)]]}
        tokenizer.post_processor = library.processors.TemplateProcessing("first $A", special_tokens=[first])
    return tokenizer


def _byte_level(library: Any, own: Settings, numbers: dict[str, int]) -> Any:
    if (name := own.get("pre", "default")) not in _PATTERNS:
        raise ts.UnsupportedModelError(f"the file's pre-tokenizer, {name!r:.80}, is not supported")
    merges = [(left, right) for left, right in (merge.split(" ") for merge in own["merges"])]
    if wrong := next((pair for pair in merges if "".join(pair) not in numbers), None):  # the library would panic
        raise ValueError(f"the merge {wrong} makes no token")
    takes_whole_words = name in (*_LLAMA3_NAMES, "tekken")
    tokenizer = library.Tokenizer(library.models.BPE(numbers, merges, ignore_merges=takes_whole_words))
    cuts = library.pre_tokenizers
    words = [cuts.Split(library.Regex(pattern), "isolated") for pattern in _PATTERNS[name]]
    tokenizer.pre_tokenizer = cuts.Sequence([*words, cuts.ByteLevel(add_prefix_space=False, use_regex=False)])
    tokenizer.decoder = library.decoders.ByteLevel()
    return tokenizer


def _sentencepiece(library: Any, own: Settings, numbers: dict[str, int]) -> Any:
    """SentencePiece joins the neighbours that make the token of highest score, and of equals the leftmost.

    So each way to cut a token in two is a merge. Preferring long left parts lets a run of spaces grow from its left.
    """
    scores = own["scores"]
    ranked = sorted(
        (-scores[number], -cut, token)
        for token, number in numbers.items()
        for cut in range(1, len(token))
        if token[:cut] in numbers and token[cut:] in numbers
    )
    merges = [(token[:-back], token[-back:]) for _, back, token in ranked]
    unknown = own["tokens"][own.get("unknown_token_id", 0)]
    tokenizer = library.Tokenizer(library.models.BPE(numbers, merges, unk_token=unknown, byte_fallback=True))
    before, after = library.normalizers, library.decoders
    writing, reading = [before.Replace(" ", _SPACE)], [after.Replace(_SPACE, " "), after.ByteFallback(), after.Fuse()]
    if own.get("add_space_prefix", True):
        writing.append(before.Prepend(_SPACE))
        reading.append(after.Strip(" ", 1))
    tokenizer.normalizer, tokenizer.decoder = before.Sequence(writing), after.Sequence(reading)
    return tokenizer


def _marked(metadata: Settings, tokenizer: Any, *roles: str) -> dict[str, int]:
    found = {role: metadata.get(f"tokenizer.ggml.{role}_token_id") for role in roles}
    return {role: n for role, n in found.items() if type(n) is int and 0 <= n < 2**31 and tokenizer.id_to_token(n)}


def special_tokens(metadata: Settings, tokenizer: Any) -> dict[str, str]:
    return {f"{role}_token": tokenizer.id_to_token(n) for role, n in _marked(metadata, tokenizer, "bos", "eos").items()}


def end_tokens(metadata: Settings, tokenizer: Any) -> frozenset[int]:
    """A file has room for few, so the usual ends of a turn are also known by their text."""
    by_text = {tokenizer.token_to_id(token) for token in _ENDS} - {None}
    return frozenset(by_text.union(_marked(metadata, tokenizer, "eos", "eot", "eom").values()))
