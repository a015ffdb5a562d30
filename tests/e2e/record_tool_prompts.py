"""Records what transformers renders for a tool loop, with each template under data/.

Usage: PYTHON_WITH_TRANSFORMERS record_tool_prompts.py
"""

import json
from pathlib import Path

from tokenizers import Tokenizer, models
from transformers import PreTrainedTokenizerFast

DATA = Path(__file__).parent / "data"
PARAMETERS = {"required": ["z"], "properties": {"z": {"type": "number"}, "a": {}}}
FUNCTION = {"parameters": PARAMETERS, "description": "温度 < 5 & dry", "name": "frost"}
CALL = {"name": "frost", "arguments": {"z": 1.5, "a": "<é>"}}
CASE = {
    "tools": [{"function": FUNCTION, "type": "function"}],
    "messages": [
        {"role": "user", "content": "Cold?"},
        {"role": "assistant", "content": "", "tool_calls": [{"function": CALL}]},
        {"role": "tool", "content": "Yes"},
    ],
}


def main():
    tokenizer = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.BPE()))
    prompts = {
        path.stem: tokenizer.apply_chat_template(
            CASE["messages"],
            tools=CASE["tools"],
            chat_template=path.read_text(),
            add_generation_prompt=True,
            tokenize=False,
        )
        for path in sorted(DATA.glob("*.jinja"))
    }
    recorded = json.dumps({"request": CASE, "prompts": prompts}, ensure_ascii=False)
    (DATA / "recorded_tool_prompts.json").write_text(recorded + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
