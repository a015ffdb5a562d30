"""Renders cases with transformers, taking and printing what render-prompts does.

Usage: PYTHON_WITH_TRANSFORMERS reference.py CASES.json
"""

import json
import sys
from pathlib import Path

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

# The same special tokens as in cases.hpp.
TOKENIZER = PreTrainedTokenizerFast(
    tokenizer_object=Tokenizer(models.BPE()), bos_token="<s>", eos_token="</s>"
)


def render(case, tokenizer=TOKENIZER):
    try:
        text = tokenizer.apply_chat_template(
            case["messages"],
            chat_template=case.get("template"),
            tools=case.get("tools"),
            add_generation_prompt=case.get("generate", True),
            continue_final_message=case.get("continue", False),
            tokenize=False,
            **case.get("variables", {}),
        )
    except Exception as error:  # A template can raise nearly any of Python's errors.
        return {"error": type(error).__name__ + ": " + str(error).partition("\n")[0][:120]}
    return {"text": text}


if __name__ == "__main__":
    print(json.dumps([render(case) for case in json.loads(Path(sys.argv[1]).read_bytes())]))
