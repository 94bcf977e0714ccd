"""Tasks on sound, which arrives as the bytes of a file."""

from __future__ import annotations

import io
from typing import Any

import av
import numpy

from .network import load_network, pipeline_of
from .runner import Result, Row, Runner, Setup

#: A small file can hold days of silence.
SECONDS_MAX = 2 * 3600
#: Only these are read, since a playlist would make FFmpeg open the files and URLs that it names.
FORMATS = "wav,mp3,flac,ogg,mov,matroska,aac,aiff,mpeg"
#: What Whisper hears at once. Other networks are given as much, since their cost grows with its square.
WINDOW_SECONDS = 30


def decode(file: Any, rate: int) -> Any:
    """One channel of float32 samples."""
    resampler = av.AudioResampler("fltp", rate=rate)
    chunks, count = [], 0
    try:
        with av.open(io.BytesIO(file), container_options={"format_whitelist": FORMATS}) as container:
            if not container.streams.audio:
                raise ValueError("input.audio: the file has no sound track.")
            for frame in container.decode(audio=0):
                chunks += [part.to_ndarray().mean(axis=0) for part in resampler.resample(frame)]
                count += frame.samples
                if count > SECONDS_MAX * frame.sample_rate:
                    raise ValueError(
                        f"input.audio: expected at most {SECONDS_MAX} seconds. Send it in parts."
                    )
            chunks += [part.to_ndarray().mean(axis=0) for part in resampler.resample(None)]
    except av.FFmpegError:
        raise ValueError(
            "input.audio: expected WAV, MP3, FLAC, Ogg, MP4, WebM, AAC or AIFF, got something else."
        ) from None
    if not chunks:
        raise ValueError("input.audio: the file has no sound in it.")
    return numpy.concatenate(chunks)


class AudioRunner(Runner):
    def __init__(self, setup: Setup, **parts: str) -> None:
        self.inputs = {**self.inputs, "media": ("uint8", ["batch", "bytes"])}
        self.setup = setup
        self.pipeline = pipeline_of(
            setup, load_network(setup), feature_extractor="AutoFeatureExtractor", **parts
        )
        self.rate: int = self.pipeline.feature_extractor.sampling_rate


class Classifier(AudioRunner):
    def answer(self, row: Row) -> Result:
        samples, most = decode(row["media"], self.rate), WINDOW_SECONDS * self.rate
        labels = self.pipeline(samples[:most], top_k=row.get("top_k", self.setup.top_k or 5))
        return Result(labels, len(samples) > most)


class Transcriber(AudioRunner):
    def __init__(self, setup: Setup) -> None:
        config = setup.config()
        self.is_ctc = (config.get("architectures") or [""])[0].endswith("ForCTC")
        self.is_whisper = config.get("model_type") == "whisper"
        super().__init__(
            setup._replace(loader="AutoModelForCTC") if self.is_ctc else setup, tokenizer="AutoTokenizer"
        )

    def answer(self, row: Row) -> Result:
        samples = decode(row["media"], self.rate)
        seconds = len(samples) / self.rate
        is_timed = row.get("return_timestamps", False)
        if self.is_whisper:
            # Timestamps are how Whisper finds its way from one window to the next.
            options = {"return_timestamps": is_timed or seconds > WINDOW_SECONDS, "return_language": is_timed}
            options["generate_kwargs"] = self.whisper_options(row)
        elif "language" in row or "prompt" in row:
            raise ValueError("input.language, input.prompt: only Whisper takes these. Leave them out.")
        else:
            options = {"return_timestamps": "word"} if is_timed else {}
            options.update({"chunk_length_s": WINDOW_SECONDS} if seconds > WINDOW_SECONDS else {})
        heard = self.pipeline(samples, **options)
        output = {"text": heard["text"].strip(), "duration": round(seconds, 3)}
        if is_timed:
            chunks = heard["chunks"]
            output["language"] = next((chunk["language"] for chunk in chunks if chunk.get("language")), None)
            output["chunks"] = [
                {"text": chunk["text"].strip(), "timestamp": within(chunk["timestamp"], output["duration"])}
                for chunk in chunks
            ]
        return Result(output)

    def whisper_options(self, row: Row) -> dict[str, Any]:
        network = self.pipeline.model
        options: dict[str, Any] = {"num_beams": 1}
        language = row.get("language", "").lower()
        if getattr(network.generation_config, "is_multilingual", False):
            options.update(task="transcribe", language=language or None)
        elif language not in ("", "en", "english"):
            raise ValueError("input.language: this model knows only English.")
        if row.get("prompt"):
            ids = self.pipeline.tokenizer.get_prompt_ids(row["prompt"], return_tensors="pt")
            options["prompt_ids"] = ids.to(network.device)
        return options


def within(times: tuple[float | None, float | None], seconds: float) -> list[float]:
    """Whisper gives no end where the sound stops in a sentence, and may name a time past the end."""
    start, end = times
    return [min(float(start or 0), seconds), seconds if end is None else min(float(end), seconds)]
