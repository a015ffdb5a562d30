"""Turns one of the peer's GGUF vocabularies into every kind of file, with the reference's ids.

Usage: real_reference.py VOCABULARY.gguf TEXTS.json FOLDER, with the peer's Python.
Writes the files into FOLDER, and prints the ids of the texts by the name of each file or subfolder.
"""

import json
import struct
import sys
from pathlib import Path

import sentencepiece
from record_files import piece_json
from record_ids import LLAMA3_PATTERN, QWEN2_PATTERN, byte_level, split
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer

BYTE_LEVEL_STAGES = {
    "gpt-2": {"pre_tokenizer": byte_level(use_regex=True)},
    "llama-bpe": split(LLAMA3_PATTERN),
    "qwen2": split(QWEN2_PATTERN) | {"normalizer": {"type": "NFC"}},
}


def read_metadata(file):
    """The `gguf` package takes a minute over these long lists."""

    def number(code):
        return struct.unpack(f"<{code}", file.read(struct.calcsize(code)))[0]

    def value(kind):
        if kind == 8:
            return file.read(number("Q")).decode()
        if kind == 9:
            item_kind = number("I")
            return [value(item_kind) for _ in range(number("Q"))]
        return number("BbHhIif?..Qqd"[kind])

    file.seek(16)
    return {value(8): value(number("I")) for _ in range(number("Q"))}


def write(path, contents):
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(contents if isinstance(contents, bytes) else json.dumps(contents).encode())


def json_ids(folder, file, texts):
    write(folder / "tokenizer.json", file)
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    return [tokenizer.encode(text).ids for text in texts]


def byte_level_ids(metadata, texts, folder):
    rule = metadata["tokenizer.ggml.pre"]
    model = {
        "type": "BPE",
        "vocab": {token: id for id, token in enumerate(metadata["tokenizer.ggml.tokens"])},
        "merges": metadata["tokenizer.ggml.merges"],
        "ignore_merges": rule == "llama-bpe",
    }
    file = {"model": model, "decoder": byte_level()} | BYTE_LEVEL_STAGES[rule]
    ids = json_ids(folder / "json", file, texts)
    return {"gguf.json": ids, "json": ids}


def piece_ids(metadata, texts, folder):
    proto = sentencepiece_model_pb2.ModelProto()
    proto.trainer_spec.model_type = proto.trainer_spec.BPE
    proto.trainer_spec.byte_fallback = True
    proto.normalizer_spec.remove_extra_whitespaces = False
    columns = (metadata[f"tokenizer.ggml.{key}"] for key in ["tokens", "scores", "token_type"])
    for piece, score, kind in zip(*columns, strict=True):
        # Phi-3's file calls its padding unknown, and <unk> a control token.
        proto.pieces.add(piece=piece, score=score, type=3 if kind == 2 else kind)
    proto.pieces[0].type = 2

    def encode(name):
        write(folder / name / "tokenizer.model", proto.SerializeToString())
        model = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
        return [model.encode(text) for text in texts]

    ids = dict.fromkeys(["gguf.json", "bare"], encode("bare"))
    metaspace = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": "first", "split": False}
    file = {"model": piece_json(proto.SerializeToString()), "pre_tokenizer": metaspace}
    ids["json"] = json_ids(folder / "json", file, texts)

    # SentencePiece's default normalizer.
    nfkc = sentencepiece.SentencePieceNormalizer(rule_name="nmt_nfkc")
    proto.normalizer_spec.ParseFromString(nfkc.serialized_normalizer_spec())
    proto.normalizer_spec.add_dummy_prefix = True
    proto.normalizer_spec.escape_whitespaces = True
    proto.normalizer_spec.remove_extra_whitespaces = True
    return ids | {"nfkc": encode("nfkc")}


def main():
    vocabulary, texts, folder = map(Path, sys.argv[1:])
    with vocabulary.open("rb") as file:
        metadata = read_metadata(file)
    write(folder / "gguf.json", metadata)
    ids = piece_ids if metadata["tokenizer.ggml.model"] == "llama" else byte_level_ids
    print(json.dumps(ids(metadata, json.loads(texts.read_bytes()), folder)))


if __name__ == "__main__":
    main()
