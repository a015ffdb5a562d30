"""Records the distributions that transformers' logits processors leave, for sampler_test.cpp.

transformers has no presence or frequency penalty, so the test's plain reference covers those.
"""

import json
from pathlib import Path

import torch
import transformers

VOCABULARY_SIZE = 300
SEEN = list(range(0, VOCABULARY_SIZE, 3))

CASES = [
    {},
    {"temperature": 0.4},
    {"temperature": 1.7, "top_k": 12},
    {"top_p": 0.6},
    {"temperature": 1.4, "min_p": 0.15},
    {"top_k": 10, "top_p": 0.7},
    {"min_p": 0.1, "top_p": 0.8},
    {"repetition_penalty": 1.6, "top_k": 20},
    {"repetition_penalty": 0.7, "top_k": 20},
    {
        "temperature": 1.3,
        "top_k": 30,
        "top_p": 0.9,
        "min_p": 0.02,
        "repetition_penalty": 1.2,
        "bias": [[3, 7.0], [4, 5.5], [299, 6.0]],
        "banned": [4, 17],
    },
]


def processors(case):
    """In the order that sample_job.hpp states."""
    if "bias" in case:
        yield transformers.SequenceBiasLogitsProcessor({(t,): bias for t, bias in case["bias"]})
    for name, processor in [
        ("repetition_penalty", transformers.RepetitionPenaltyLogitsProcessor),
        ("banned", transformers.SuppressTokensLogitsProcessor),
        ("temperature", transformers.TemperatureLogitsWarper),
        ("min_p", transformers.MinPLogitsWarper),
        ("top_k", transformers.TopKLogitsWarper),
        ("top_p", transformers.TopPLogitsWarper),
    ]:
        if name in case:
            yield processor(case[name])


def rounded(values):
    return [float(f"{value:.6g}") if value else 0 for value in values.tolist()]


def main():
    torch.manual_seed(1)
    logits = torch.tensor(rounded(torch.randn(VOCABULARY_SIZE) * 2 - 1))
    cases = []
    for case in CASES:
        scores = logits[None].clone()
        for processor in processors(case):
            scores = processor(torch.tensor([SEEN]), scores)
        cases.append(case | {"probabilities": rounded(scores[0].softmax(0))})
    recorded = {
        "transformers": transformers.__version__,
        "logits": rounded(logits),
        "logprobs": rounded(logits.log_softmax(0)),
        "seen": SEEN,
        "cases": cases,
    }
    text = json.dumps(recorded, separators=(",", ":")).replace("},{", "},\n{")
    (Path(__file__).parent / "recorded_distributions.json").write_text(text + "\n")


if __name__ == "__main__":
    main()
