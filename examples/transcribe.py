"""Transcribe a sound file with Whisper. The model is transformers' own, run by `torch.compile`'s twinshade backend.

Needs `pip install "twinshade[torch]" transformers soundfile scipy`.
"""

import argparse
from pathlib import Path

import numpy as np
import soundfile
import torch
from scipy.signal import resample_poly
from transformers import WhisperForConditionalGeneration, WhisperProcessor

RATE = 16_000  # the samples in a second that Whisper takes


def read_sound(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    return resample_poly(channels.mean(axis=1), RATE, rate)


def compile_parts(model: WhisperForConditionalGeneration) -> None:
    """`generate` calls the encoder once for each 30 seconds, and then the whole model for each token."""
    for part in (model.get_encoder(), model):
        part.forward = torch.compile(part.forward, backend="twinshade", fullgraph=True)


def transcribe(model: WhisperForConditionalGeneration, sound: np.ndarray, language: str | None = None) -> str:
    processor = WhisperProcessor.from_pretrained(model.name_or_path)
    is_long = len(sound) > processor.feature_extractor.n_samples  # then timestamps tell where each window ends
    whole = {"truncation": False, "padding": "longest"} if is_long else {}
    features = processor(sound, sampling_rate=RATE, return_tensors="pt", return_attention_mask=True, **whole)
    tokens = model.generate(**features, language=language, return_timestamps=is_long)
    return processor.decode(tokens[0], skip_special_tokens=True).strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="WAV, FLAC, Ogg or MP3, of any length")
    parser.add_argument("--model", default="openai/whisper-base", help="a name on the Hub, or a folder")
    parser.add_argument("--language", help="such as en; by default the model tells")
    arguments = parser.parse_args()
    try:
        sound = read_sound(arguments.file)
    except (OSError, soundfile.LibsndfileError) as error:
        parser.error(f"cannot read {arguments.file} as sound: {getattr(error, 'error_string', error)}")
    if not sound.size:
        parser.error(f"{arguments.file} holds no sound")
    model = WhisperForConditionalGeneration.from_pretrained(arguments.model)
    compile_parts(model)
    print(transcribe(model, sound, arguments.language))


if __name__ == "__main__":
    main()
