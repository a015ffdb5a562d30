"""Records small tokenizers in every kind of file, and the reference's ids, for files_test.cpp.

Needs sentencepiece, protobuf, tiktoken, and the `tokenizers` that transformers installs (0.23).
Writes recorded_files.json. Run record_ids.py first.
"""

import base64
import io
import json
import re
import tempfile

import sentencepiece
from record_ids import HERE, LLAMA3_PATTERN, TEXTS, compact, random_texts, template
from sentencepiece import sentencepiece_model_pb2
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

CORPUS = [text for text in TEXTS if "\x00" not in text] * 6 + random_texts(300, seed=1)
CASES = [
    *TEXTS,
    *random_texts(25, seed=3),
    "<s>a</s> b<|end|>\n c<|end|>",
    " <s> ▁a▁ ▁▁b ",
    "a<sep> b <sep>c\uff21\uff22 \ufb01<0x41>",
]
SPECIAL = ["<unk>", "<s>", "</s>"]
GLM3 = ["[MASK]", "[gMASK]", "[sMASK]", "sop", "eop", "<|system|>", "<|user|>", "<|assistant|>"]


def train(**options):
    model = io.BytesIO()
    usual = {"model_type": "bpe", "vocab_size": 600, "character_coverage": 0.98, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS), model_writer=model, **usual | options
    )
    return model.getvalue()


def around(tokens, encode):
    """Encodes the stretches between added tokens, as transformers' Python tokenizers do."""
    pattern = "(" + "|".join(map(re.escape, tokens)) + ")"

    def encode_all(text):
        parts = re.split(pattern, text)
        return [
            id
            for place, part in enumerate(parts)
            for id in ([tokens[part]] if place % 2 else encode(part, place == 0))
        ]

    return encode_all


def case(name, files, encode, before=()):
    return {"name": name, "files": files, "ids": [[*before, *encode(text)] for text in CASES]}


def sentencepiece_cases(blobs):
    special = {name: id for id, name in enumerate(SPECIAL)}
    for name in ["llama", "mapped"]:
        model = sentencepiece.SentencePieceProcessor(model_proto=blobs[name])
        encode = around(special, lambda text, _, model=model: model.encode(text))
        yield case(name, {"tokenizer.model": name}, encode, [1])

    model = sentencepiece.SentencePieceProcessor(model_proto=blobs["llama"])
    proto = sentencepiece_model_pb2.ModelProto.FromString(blobs["llama"])
    proto.normalizer_spec.add_dummy_prefix = False
    bare = sentencepiece.SentencePieceProcessor(model_proto=proto.SerializeToString())
    files = {
        "tokenizer.model": "llama",
        "tokenizer_config.json": {"legacy": False, "add_bos_token": False, "eos_token": "<|end|>"},
        "added_tokens.json": {"<|end|>": 600},
    }
    encode = around(
        special | {"<|end|>": 600}, lambda t, first: (model if first else bare).encode(t)
    )
    yield case("not legacy", files, encode)

    encode = around(special, lambda text, _: model.encode(text))
    config = {"tokenizer_class": "ChatGLMTokenizer"}
    files = {"tokenizer.model": "llama", "tokenizer_config.json": config}
    yield case("chatglm3", files, encode, [600 + GLM3.index("[gMASK]"), 600 + GLM3.index("sop")])

    ids = range(len(model))
    metadata = {
        "tokenizer.ggml.model": "llama",
        "tokenizer.ggml.tokens": [model.id_to_piece(id) for id in ids],
        "tokenizer.ggml.scores": [model.get_score(id) for id in ids],
        "tokenizer.ggml.token_type": [2, 3, 3] + [6 if model.is_byte(id) else 1 for id in ids[3:]],
        "tokenizer.ggml.bos_token_id": 1,
        "tokenizer.ggml.eos_token_id": 2,
    }
    yield case("llama gguf", {"gguf": metadata}, encode, [1])


def piece_json(blob):
    """The vocabulary as transformers converts it, without the stages."""
    model = sentencepiece.SentencePieceProcessor(model_proto=blob)
    vocabulary = {model.id_to_piece(id): id for id in range(len(model))}
    merges = [
        [piece[:cut], piece[cut:]]
        for piece in vocabulary
        for cut in range(1, len(piece))
        if piece[:cut] in vocabulary and piece[cut:] in vocabulary
    ]
    flags = {"unk_token": "<unk>", "fuse_unk": True, "byte_fallback": True}
    return {"type": "BPE", "vocab": vocabulary, "merges": merges, **flags}


def json_cases(model):
    def added(normalized):
        ids = {name: id for id, name in enumerate(SPECIAL)} | {"<|end|>": 600, "▁▁b": 601}
        flags = {"single_word": False, "lstrip": False, "normalized": normalized}
        return [
            {"id": id, "content": name, "special": id != 601, "rstrip": id == 600, **flags}
            for name, id in ids.items()
        ]

    def metaspace(scheme, split):
        stage = {"type": "Metaspace", "replacement": "▁", "prepend_scheme": scheme, "split": split}
        return {"pre_tokenizer": stage}

    bos = template("<s>", "A")
    bos["special_tokens"] = {"<s>": {"id": "<s>", "ids": [1], "tokens": ["<s>"]}}
    replace = {"type": "Replace", "pattern": {"String": " "}, "content": "▁"}
    legacy = {"type": "Sequence", "normalizers": [{"type": "Prepend", "prepend": "▁"}, replace]}
    spaces = {"pattern": {"String": " "}, "behavior": "MergedWithPrevious", "invert": False}
    decoders = [
        {"type": "Replace", "pattern": {"String": "▁"}, "content": " "},
        {"type": "ByteFallback"},
        {"type": "Fuse"},
        {"type": "Strip", "content": " ", "start": 1, "stop": 0},
    ]
    usual = {
        "added_tokens": added(False),
        "post_processor": bos,
        "decoder": {"type": "Sequence", "decoders": decoders},
    }
    for name, stages in {
        "llama2 json": {"normalizer": legacy},
        "normalized tokens": {"normalizer": legacy, "added_tokens": added(True)},
        "mistral json": metaspace("first", False),
        "metaspace always": metaspace("always", True),
        "metaspace never": metaspace("never", True),
        "gemma json": {"normalizer": replace, "pre_tokenizer": {"type": "Split", **spaces}},
    }.items():
        tokenizer = Tokenizer.from_str(json.dumps(usual | stages | {"model": model}))
        files = {"tokenizer.json": usual | stages}
        yield case(name, files, lambda text, tokenizer=tokenizer: tokenizer.encode(text).ids)


def byte_cases(blobs):
    import tiktoken  # Here, because real_reference.py imports this file without it.

    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=600, initial_alphabet=alphabet, max_token_length=8, show_progress=False
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    merges = [" ".join(pair) for pair in model["merges"]]
    tokens = [*sorted(model["vocab"], key=model["vocab"].get), "<|endoftext|>"]
    tokenizer.add_special_tokens(tokens[-1:])
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    blobs["merges"] = "\r\n".join(["#version: 0.2", *merges, ""]).encode()
    files = {
        "vocab.json": {token: id for id, token in enumerate(tokens)},
        "merges.txt": "merges",
        "config.json": {"model_type": "gpt2"},
    }
    yield case("gpt2 files", files, lambda text: tokenizer.encode(text).ids)

    digits = pre_tokenizers.Digits(individual_digits=True)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([digits, tokenizer.pre_tokenizer])
    metadata = {
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": [*tokens, "[PAD601]"],
        "tokenizer.ggml.token_type": [1] * 600 + [3, 4],
        "tokenizer.ggml.merges": merges,
    }
    yield case("smollm gguf", {"gguf": metadata}, lambda text: tokenizer.encode(text).ids)

    hidden = [byte for byte in range(256) if chr(byte) not in alphabet]
    byte_of = {chr(256 + place): byte for place, byte in enumerate(hidden)}
    ranks = {bytes(byte_of.get(c, ord(c)) for c in t): id for t, id in model["vocab"].items()}
    blobs["tiktoken"] = b"".join(b"%s %d\n" % (base64.b64encode(t), id) for t, id in ranks.items())
    glm4 = tiktoken.Encoding(
        "glm4", pat_str=LLAMA3_PATTERN, mergeable_ranks=ranks, special_tokens={tokens[-1]: 600}
    )
    config = {"tokenizer_class": "ChatGLM4Tokenizer"}
    files = {"tokenizer.model": "tiktoken", "tokenizer_config.json": config}
    yield case("glm4", files, lambda text: glm4.encode(text, allowed_special="all"), [602, 604])


def main():
    plain = {"normalization_rule_name": "identity", "remove_extra_whitespaces": False}
    blobs = {
        "llama": train(byte_fallback=True, allow_whitespace_only_pieces=True, **plain),
        "unigram": train(model_type="unigram", vocab_size=220, **plain),
    }
    with tempfile.NamedTemporaryFile("w") as rules:  # NFKC's own table has 240 kB.
        rules.write("A\t20\n9\t20\nFF21\t41\nFB01\t66 69\n65 301\tE9\n200D\t\n3C\t28\n")
        rules.flush()
        options = {"normalization_rule_tsv": rules.name, "user_defined_symbols": ["<sep>"]}
        blobs["mapped"] = train(vocab_size=300, **options)
    model = piece_json(blobs["llama"])
    cases = [*sentencepiece_cases(blobs), *json_cases(model), *byte_cases(blobs)]
    encoded = {name: base64.b64encode(blob).decode() for name, blob in blobs.items()}
    lines = ",\n".join(map(compact, cases))
    (HERE / "recorded_files.json").write_text(
        f'{{"texts":{compact(CASES)},\n"blobs":{compact(encoded)},\n'
        f'"json_model":{compact(model)},\n"cases":[\n{lines}]}}\n'
    )


if __name__ == "__main__":
    main()
