"""Streams a chat reply over server-sent events, then prints where its time went.

pip install openai
python examples/sse_client.py [http://127.0.0.1:8000/v1]

If the server has an --api-key, put it in TROUPE_API_KEY.
"""

import json
import os
import sys

from openai import OpenAI


def main() -> None:
    base_url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000/v1"
    client = OpenAI(base_url=base_url, api_key=os.environ.get("TROUPE_API_KEY", "none"))
    stream = client.chat.completions.create(
        model=client.models.list().data[0].id,
        messages=[{"role": "user", "content": "Why is the sky blue?"}],
        max_completion_tokens=80,
        stream=True,
    )
    timings = None
    for chunk in stream:
        for choice in chunk.choices:
            print(choice.delta.content or "", end="", flush=True)
        # Troupe adds this field to the last chunk.
        timings = getattr(chunk, "timings", timings)
    print("\n\ntimings:", json.dumps(timings, indent=2))


if __name__ == "__main__":
    main()
