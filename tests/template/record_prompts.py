"""Records what transformers renders for the templates and conversations under data/.

Usage: TROUPE_TEST_MODEL=FOLDER PYTHON_WITH_TRANSFORMERS record_prompts.py
"""

import json
import os
from pathlib import Path

from reference import render
from transformers import AutoTokenizer

DATA = Path(__file__).parent / "data"
# snippets.txt has one template a line, so it shows these characters as symbols.
SYMBOLS = str.maketrans({"↵": "\n", "␍": "\r", "⇥": "\t"})


def write(name, rows):
    lines = ",\n".join(json.dumps(row, ensure_ascii=False) for row in rows)
    (DATA / name).write_text(f"[\n{lines}\n]\n", encoding="utf-8")


def main():
    conversations = json.loads((DATA / "conversations.json").read_bytes())
    lines = (DATA / "snippets.txt").read_text(encoding="utf-8").split("\n")
    snippets = [line.translate(SYMBOLS) for line in lines if line and not line.startswith("# ")]
    cases = [{"template": snippet} for snippet in snippets]
    write("recorded_snippets.json", [c | render(conversations["values"] | c) for c in cases])

    model = AutoTokenizer.from_pretrained(os.environ["TROUPE_TEST_MODEL"])
    template = (DATA / "agent.jinja").read_text(encoding="utf-8")
    agent_rows, model_rows = [], []
    for name, conversation in conversations.items():
        agent_rows.append({"conversation": name} | render(conversation | {"template": template}))
        model_rows.append({"conversation": name} | render(conversation, model))
    write("recorded_agent.json", agent_rows)
    write("recorded_smollm2.json", model_rows)


if __name__ == "__main__":
    main()
