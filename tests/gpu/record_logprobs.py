"""Records transformers' float32 logprobs for passage.txt in smollm2_logprobs.json.

Usage: python record_logprobs.py FOLDER_OF_SMOLLM2_135M_INSTRUCT (needs torch and transformers)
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
    (HERE / "smollm2_logprobs.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
