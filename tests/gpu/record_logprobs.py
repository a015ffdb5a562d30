"""Records transformers' float32 logprobs for passage.txt in a JSON file.

Usage: python record_logprobs.py MODEL_FOLDER OUTPUT (needs torch and transformers)
The tests have smollm2_logprobs.json, of SmolLM2-135M-Instruct, and distilgpt2_logprobs.json.
"""

import json
import sys
from pathlib import Path

import torch
import transformers

HERE = Path(__file__).parent


def main():
    folder = sys.argv[1]
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    tokens = tokenizer((HERE / "passage.txt").read_text(encoding="utf-8"))["input_ids"]
    tokens = tokens[: model.config.max_position_embeddings + 1]
    with torch.no_grad():
        logprobs = model(torch.tensor([tokens[:-1]])).logits[0].double().log_softmax(-1)
    following = logprobs[range(len(tokens) - 1), tokens[1:]]
    likeliest = logprobs.max(-1)
    record = {
        "transformers": transformers.__version__,
        "tokens": tokens,
        "next_logprobs": [round(value, 5) for value in following.tolist()],
        "top_tokens": likeliest.indices.tolist(),
        "top_logprobs": [round(value, 5) for value in likeliest.values.tolist()],
    }
    lines = (f'"{key}":{json.dumps(value, separators=(",", ":"))}' for key, value in record.items())
    Path(sys.argv[2]).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
