"""The server and the other commands on GGUF and PyTorch files, and on files that are bad."""

import json
import re
import struct
import subprocess

import pytest
import synthetic
from harness import BUILD, PATIENCE_S, Server, model_folder
from synthetic import Shape, Tensor

SMOL = Shape(30, 576, 1536, 9, 3, 49152, 8192, tied=True)
TINY = Shape(2, 256, 512, 4, 2, 512, 128)
QUESTION = [{"role": "user", "content": "Name three colours, and say what 12 + 30 is."}]


def serve(path, *flags):
    return Server([BUILD / "troupe", "serve", path, "--port", "0", *flags])


def troupe(*arguments, **options):
    command = [BUILD / "troupe", *arguments]
    return subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE_S, **options)


def start_error(path):
    result = troupe("serve", path, "--port", "0")
    assert result.returncode == 1
    [line] = result.stderr.splitlines()
    return line


def tiny_gguf(path, kind="Q8_0", **metadata):
    tensors = synthetic.tensors_of(TINY, kind)
    return synthetic.write_gguf(path, synthetic.gguf_metadata(TINY) | metadata, tensors)


def read_real_tensors():
    with (model_folder() / "model.safetensors").open("rb") as file:
        listing = json.loads(file.read(*struct.unpack("<Q", file.read(8))))
        data = memoryview(file.read())
    return {
        name: Tensor(tuple(entry["shape"]), entry["dtype"], data[slice(*entry["data_offsets"])])
        for name, entry in listing.items()
        if name != "__metadata__"
    }


def interleaved(tensor):
    """llama.cpp's converter puts the two halves of each head's rows side by side."""
    size = 2 * SMOL.width
    order = [
        head + half + pair
        for head in range(0, tensor.sizes[0], 64)
        for pair in range(32)
        for half in (0, 32)
    ]
    rows = (tensor.data[row * size : (row + 1) * size] for row in order)
    return Tensor(tensor.sizes, tensor.type, b"".join(rows))


def real_metadata():
    tokenizer = json.loads((model_folder() / "tokenizer.json").read_text())
    settings = json.loads((model_folder() / "tokenizer_config.json").read_text())
    ids = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"]}
    return synthetic.gguf_metadata(SMOL) | {
        "llama.rope.freq_base": 100000.0,
        "tokenizer.ggml.pre": "smollm",
        "tokenizer.ggml.tokens": sorted(ids, key=ids.get),
        "tokenizer.ggml.token_type": [3 if id in special else 1 for id in range(len(ids))],
        "tokenizer.ggml.merges": tokenizer["model"]["merges"],
        "tokenizer.ggml.eos_token_id": ids["<|im_end|>"],
        "tokenizer.chat_template": settings["chat_template"],
    }


def answer(server, **fields):
    ask = {"messages": QUESTION, "max_tokens": 12, "logprobs": True} | fields
    reply = server.post("/v1/chat/completions", **ask).ok()
    steps = reply["choices"][0]["logprobs"]["content"]
    tokens = [step["token"] for step in steps]
    return reply["usage"]["prompt_tokens"], tokens, [step["logprob"] for step in steps]


def test_the_real_model_answers_alike_from_a_split_gguf(server, tmp_path):
    tensors = [
        (name, interleaved(tensor) if re.search("[qk]_proj", name) else tensor)
        for name, tensor in read_real_tensors().items()
    ]
    for part, metadata in enumerate([real_metadata() | {"general.sampling.temp": 0.0}, {}]):
        path = tmp_path / f"smol-0000{part + 1}-of-00002.gguf"
        split = {"split.no": part, "split.count": 2, "split.tensors.count": len(tensors)}
        synthetic.write_gguf(path, metadata | split, dict(tensors[part::2]))
    with serve(path) as from_gguf:
        *text, logprobs = answer(from_gguf)  # Greedy, by the file's own default.
    *expected_text, expected_logprobs = answer(server, temperature=0)
    assert text == expected_text
    assert logprobs == pytest.approx(expected_logprobs, abs=0.01)


def test_pytorch_and_safetensors_files_give_the_same_logprobs(tmp_path):
    synthetic.write_settings(tmp_path, TINY)
    replies = []
    for name, write in [
        ("pytorch_model.bin", synthetic.write_pytorch),
        ("model.safetensors", synthetic.write_safetensors),
    ]:
        write(tmp_path / name, synthetic.tensors_of(TINY, "F16"))
        with serve(tmp_path) as running:
            ask = {"prompt": "abc", "max_tokens": 4, "temperature": 0, "logprobs": 2}
            replies.append(running.post("/v1/completions", **ask).ok()["choices"])
        (tmp_path / name).unlink()
    assert replies[0] == replies[1]


def test_a_gguf_sets_the_end_of_a_turn_and_the_context(tmp_path):
    path = tiny_gguf(tmp_path / "no-extension", **{"tokenizer.ggml.eot_token_id": 70})
    with serve(path) as running:
        for token, reason in [(70, "stop"), (511, "stop"), (71, "length")]:
            ask = {"prompt": "abc", "max_tokens": 3, "logit_bias": {token: 100}}
            [choice] = running.post("/v1/completions", **ask).ok()["choices"]
            assert choice["finish_reason"] == reason
        error = running.post("/v1/completions", prompt=[1] * 200).error(400)
    assert re.findall(r"\d+", error["message"])[:2] == ["128", "200"]


def test_q8_0_is_rounded_again_only_where_that_is_faster_and_allowed(tmp_path):
    def formats(path, *flags):
        with serve(path, "--device", "cpu", *flags) as running:
            log = running.log()
        return re.search(r"Weights: .* in (\S+)", log)[1], bool(re.search("VNNI|dot-product", log))

    path = tiny_gguf(tmp_path / "whole.gguf")
    default, has_dot_products = formats(path)
    assert default == ("Q8_0" if has_dot_products else "Q8")
    assert formats(path, "--exact-weights")[0] == "Q8_0"
    # Floats beside it must not be rounded.
    tensors = synthetic.tensors_of(TINY, "Q8_0")
    name = "model.layers.0.mlp.down_proj.weight"
    tensors[name] = synthetic.tensors_of(TINY, "F16")[name]
    mixed = synthetic.write_gguf(tmp_path / "mixed.gguf", synthetic.gguf_metadata(TINY), tensors)
    assert formats(mixed)[0] == "F16+Q8_0"


def test_bench_takes_a_gguf(tmp_path):
    flags = ["--input-output-len", "8,4", "--requests", "2", "--json"]
    result = troupe("bench", tiny_gguf(tmp_path / "tiny.gguf", "Q4_K"), *flags)
    assert result.returncode == 0, result.stderr
    assert "tiny.gguf" in result.stdout


def test_a_gguf_with_only_a_vocabulary_checks_grammars_and_does_not_serve(tmp_path):
    path = synthetic.write_gguf(tmp_path / "words.gguf", synthetic.gguf_metadata(TINY), {})
    case = {"id": "a", "schema": {"type": "integer"}, "tests": [{"data": 5, "valid": True}]}
    result = troupe("grammar", "check", path, "-", input=json.dumps(case))
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout.splitlines()[0])["id"] == "a"
    assert f"{path}: it holds only a vocabulary" in start_error(path)


@pytest.mark.parametrize(
    ("kind", "metadata", "expected"),
    [
        ("Q2_K", {}, 'unsupported type "Q2_K"; use a file in Q4_K_M'),
        ("Q8_0", {"general.architecture": "mamba"}, '"mamba"'),
        ("Q8_0", {"general.type": "adapter"}, "LoRA"),
        ("Q8_0", {"llama.block_count": 3}, "blk.2."),
        ("Q8_0", {"llama.feed_forward_length": 2**17}, "the metadata implies [131072, 256]"),
        ("Q8_0", {"general.sampling.top_p": float("nan")}, "general.sampling.top_p must be"),
        ("Q8_0", {"tokenizer.ggml.model": "bert"}, "bert"),
    ],
)
def test_a_bad_gguf_is_one_line_that_names_it_once(tmp_path, kind, metadata, expected):
    line = start_error(tiny_gguf(tmp_path / "tiny.gguf", kind, **metadata))
    assert line.count("tiny.gguf") == 1
    assert expected in line


def test_a_model_larger_than_memory_is_refused_before_loading(tmp_path):
    giant = Shape(500, 16384, 65536, 128, 8, 512)
    synthetic.write_settings(tmp_path, giant)
    tensors = synthetic.tensors_of(giant, "BF16")
    synthetic.write_safetensors(tmp_path / "model.safetensors", tensors, sparse=True)
    assert re.search(r"needs at least 379\d\.\d GB of memory.*smaller model", start_error(tmp_path))


def test_settings_with_a_bom_crlf_infinity_and_nan_load(tmp_path):
    synthetic.write_settings(tmp_path, TINY)
    synthetic.write_safetensors(tmp_path / "model.safetensors", synthetic.tensors_of(TINY, "BF16"))
    odd = {"time_step_limit": [0, float("inf")], "loss": float("nan")}
    for name, fields in {
        "config.json": json.loads((tmp_path / "config.json").read_text()),
        "generation_config.json": {"max_time": float("inf")},
        "tokenizer_config.json": {"model_max_length": float("inf")},
    }.items():
        text = json.dumps(fields | odd, indent=1)
        (tmp_path / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    with serve(tmp_path) as running:
        running.post("/v1/completions", prompt="abc", max_tokens=1).ok()
        running.post("/v1/completions", prompt="abc", unknown=float("inf")).error(400)


def test_spare_layers_are_refused(tmp_path):
    error = start_error(tiny_gguf(tmp_path / "a.gguf", **{"llama.block_count": 1}))
    assert "blk.1." in error and "declares 1 layers" in error


def test_an_adapter_is_named(tmp_path):
    (tmp_path / "adapter_config.json").write_text("{}")
    assert "LoRA adapter" in start_error(tmp_path)


def test_turn_markers_typed_as_ordinary_pieces_stay_whole(tmp_path):
    tokens = synthetic.gguf_metadata(TINY)["tokenizer.ggml.tokens"]
    changes = {
        "tokenizer.ggml.tokens": [*tokens[:-1], "<|im_start|>"],
        "tokenizer.ggml.token_type": [1] * len(tokens),
        "llama.final_logit_softcapping": 0.0,  # Which means none.
    }
    with serve(tiny_gguf(tmp_path / "a.gguf", **changes)) as loaded:
        assert loaded.post("/tokenize", prompt="<|im_start|>").ok()["tokens"] == [len(tokens) - 1]
