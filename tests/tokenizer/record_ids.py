"""Records the ids that `tokenizers` gives, for tokenizer_test.cpp.

Usage: record_ids.py SMOLLM2_FOLDER, with the `tokenizers` that transformers installs (0.23).
Writes small_tokenizer.json, which is trained here, and recorded_ids.json.
"""

import json
import random
import sys
from pathlib import Path

import tokenizers
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

HERE = Path(__file__).parent

TEXTS = [
    "",
    " ",
    "The harbour master counted the boats.",
    "   three leading spaces, two trailing  ",
    "one\r\ntwo\r\n\r\n  three\rfour\n \n\t\n",
    "I'm sure they'll say it's we've, he'd, DON'T, I'M, 'Tis, o'\u017fo, it\u2019s",
    "cafe\u0301 caf\u00e9 A\u030a \u212b q\u0323\u0307 q\u0307\u0323 \u0301x \u0958",
    "\u1112\u1161\u11ab\u1100\u1173\u11af 한글 가\u11a7 \ufb01 \u2460 \uff21 \ufdfa İSTANBUL ΟΔΟΣ",
    "鬱 🦜 ฬ 👩\u200d👩\u200d👧 🇳🇿 ✌\ufe0f👍🏽",
    "今天天气很好，我们去公园。コーヒーを二杯ください。",
    "สวัสดีครับ วันนี้ฝนตก ๑๒๓",
    "Привет, мир! مرحبا ١٢٣ नमस्ते",
    "def f(x):\n\tif x <= 10:\n        return {'a': [x ** 2]}  # ok\n\n\n",
    "1234567 3.14159 1,000,000 x86_64 ½ ² Ⅻ 2nd",
    "a\u00a0b\u2003\u2003c\u3000 d\u2028e\u0085 f \u180e g\u200b\ufeff h\u202f\u1680i",
    "\x00\x01\x04 a\x06b\x0b\x0c\x1c\x1f \x7f \U0010ffff\U00040000",
    "wait...!!! ok?\n\n--- https://example.org/a?b=c&d\r\n",
    "<|im_start|>user\nhello<|im_end|>\n<|endoftext|><|im_start <|im_end|",
    "<s> a <left> b  <right> \n c\u2003<both>\u2003 <both><left> <s>x",
    "word words sword (word) word_ éword word\u0301 <tool><tool>s <too <TOOL> <cafe\u0301>",
    "aaaaaaaaaaaaaaaaaaaaaaa" + " " * 37 + "=" * 41 + "\n" * 19,
    "unmergeable unmergeables",
    # New in Unicode 15 and 16; then marks that are too new for the tables of its normalizer.
    "a\U00031350b \U0001e030's 1\U00011f502 x\u1c8a\ua7cd! \U0001fae8a",
    "e\u0301\u1df9\u0323 e\u1df9\u0301 \U00011935\U00011930 \U00011938 \u32ff 漢\u0301\u0323",
]

SPLITTING_TEXTS = ["", "a-b--c---d", "-a b-", "--", "the 12 boats, 345 masts.\n漢字、かな\nend"]

FRAGMENTS = [
    *"aeiostTZ019 \n\r\t'.,-_/<>|",
    *"é\u0301\u0323ßſKǅ漢かฬั٣½🦜\u00a0\u2028\u3000\u180e\u200d\u1100\u1161\u11a8",
    *[
        "  ",
        "\r\n",
        "'s",
        "'LL",
        " the",
        "word",
        "<s>",
        "<|im_end|>",
        "<left>",
        "<right>",
        "<tool>",
    ],
]

LLAMA3_PATTERN = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}"
    r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
QWEN2_PATTERN = LLAMA3_PATTERN.replace("{1,3}", "")

ADDED_TOKENS = {
    "<s>": ["special"],
    "</s>": ["special"],
    "<|im_end|>": ["special", "normalized"],
    "<left>": ["special", "lstrip"],
    "<right>": ["special", "rstrip"],
    "<both>": ["lstrip", "rstrip", "normalized"],
    "word": ["single_word"],
    "<tool>": ["normalized"],
    "<tool>s": ["normalized"],
    "<caf\u00e9>": ["special", "normalized"],
}


def random_texts(count, seed):
    rng = random.Random(seed)
    return ["".join(rng.choices(FRAGMENTS, k=rng.randint(1, 24))) for _ in range(count)]


def byte_level(add_prefix_space=False, use_regex=False):
    flags = {"add_prefix_space": add_prefix_space, "trim_offsets": True, "use_regex": use_regex}
    return {"type": "ByteLevel", **flags}


def before_byte_level(stage, **flags):
    return {"pre_tokenizer": {"type": "Sequence", "pretokenizers": [stage, byte_level(**flags)]}}


def split(pattern, behavior="Isolated", invert=False, kind="Regex"):
    stage = {"type": "Split", "pattern": {kind: pattern}, "behavior": behavior, "invert": invert}
    return before_byte_level(stage)


def template(*names):
    def item(name):
        return {"Sequence" if name == "A" else "SpecialToken": {"id": name, "type_id": 0}}

    special = {
        name: {"id": name, "ids": [index], "tokens": [name]}
        for index, name in enumerate(["<s>", "</s>"])
    }
    single = [item(name) for name in names]
    return {"type": "TemplateProcessing", "single": single, "pair": [], "special_tokens": special}


def train():
    """Trains on unsplit text: merges then cross word borders, so a wrong border changes the ids.

    Bytes that the text lacks get no token. One word is in the vocabulary without a merge.
    """
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False)
    trainer = trainers.BpeTrainer(
        vocab_size=1100, special_tokens=["<s>", "</s>"], max_token_length=8, show_progress=False
    )
    corpus = [text for text in TEXTS + SPLITTING_TEXTS if "\x00" not in text]
    tokenizer.train_from_iterator(corpus * 6 + random_texts(300, seed=1), trainer)
    file = json.loads(tokenizer.to_str())
    vocabulary = file["model"]["vocab"]
    vocabulary["unmergeable"] = len(vocabulary)
    ids = dict(vocabulary)
    flags = ["special", "normalized", "single_word", "lstrip", "rstrip"]
    file["added_tokens"] = [
        {"id": ids.setdefault(content, len(ids)), "content": content, **{f: f in on for f in flags}}
        for content, on in ADDED_TOKENS.items()
    ]
    return {**file, "decoder": byte_level()}


def variants():
    """Name, changed fields of the small tokenizer, and which texts to encode."""
    processors = {"type": "Sequence", "processors": [byte_level(), template("<s>", "A")]}
    llama3 = {"model": {"ignore_merges": True}, "post_processor": processors}
    qwen2 = {"normalizer": {"type": "NFC"}, "post_processor": byte_level()}
    yield "llama3", split(LLAMA3_PATTERN) | llama3, "all"
    yield "qwen2", split(QWEN2_PATTERN) | qwen2, "all"
    yield "gpt2", {"pre_tokenizer": byte_level(use_regex=True)}, "all"
    yield "prefix space", {"pre_tokenizer": byte_level(True, True)}, "written"
    yield "unknown", {"model": {"unk_token": "</s>"}}, "written"
    yield "fused unknown", {"model": {"unk_token": "</s>", "fuse_unk": True}}, "written"
    for form in ["NFD", "NFKC", "NFKD"]:
        yield form, {"normalizer": {"type": form}}, "written"
    forms = [{"type": "NFKC"}, {"type": "Lowercase"}]
    yield "lowercase", {"normalizer": {"type": "Sequence", "normalizers": forms}}, "written"
    yield "both ends", {"post_processor": template("<s>", "A", "</s>", "</s>")}, "splitting"
    digits = {"type": "Digits", "individual_digits": False}
    yield "digit runs", before_byte_level(digits, add_prefix_space=True), "splitting"
    yield "literal", split(".", kind="String"), "splitting"
    yield "escapes", split(r"\p{Han}+|[\u304b\x2d]|\d\x{32}|^e|s\.$"), "splitting"
    for behavior in ["Isolated", "Removed", "MergedWithPrevious", "MergedWithNext", "Contiguous"]:
        yield behavior, split("[- ]", behavior), "splitting"
        yield f"{behavior}, inverted", split("[- ]", behavior, invert=True), "splitting"
        yield f"{behavior}, empty matches", split("-*", behavior), "splitting"


def changed(file, changes):
    return file | changes | {"model": file["model"] | changes.get("model", {})}


def encode(file, texts):
    tokenizer = Tokenizer.from_str(json.dumps(file))
    return [tokenizer.encode(text).ids for text in texts]


def compact(value):
    return json.dumps(value, separators=(",", ":"))


def main():
    texts = {
        "all": TEXTS + random_texts(60, seed=2),
        "written": TEXTS,
        "splitting": SPLITTING_TEXTS,
    }
    small = train()
    real = json.loads((Path(sys.argv[1]) / "tokenizer.json").read_text(encoding="utf-8"))
    cases = [
        {
            "name": name,
            "changes": changes,
            "texts": which,
            "ids": encode(changed(small, changes), texts[which]),
        }
        for name, changes, which in variants()
    ]
    (newlines,) = encode(real, ["\n" * 50_000])
    lines = ",\n".join(compact(case) for case in cases)
    (HERE / "small_tokenizer.json").write_text(compact(small) + "\n")
    (HERE / "recorded_ids.json").write_text(
        f'{{"tokenizers":"{tokenizers.__version__}",\n"texts":{compact(texts)},\n'
        f'"smollm2":{compact(encode(real, texts["all"]))},\n'
        f'"smollm2_newlines":{compact(newlines)},\n"small":[\n{lines}]}}\n'
    )


if __name__ == "__main__":
    main()
