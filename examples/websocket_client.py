"""Runs two responses at once on one WebSocket, cancels one, and prints the timings of both.

pip install 'openai[realtime]'
python examples/websocket_client.py [http://127.0.0.1:8000/v1]

If the server has an --api-key, put it in TROUPE_API_KEY.
"""

import json
import os
import sys

from openai import OpenAI

PROMPTS = {"answer": "Why is the sky blue?", "story": "Tell me a long story about a lighthouse."}
CANCELLED_LANE = "story"


def main() -> None:
    base_url = sys.argv[1] if len(sys.argv) > 1 else "http://127.0.0.1:8000/v1"
    client = OpenAI(base_url=base_url, api_key=os.environ.get("TROUPE_API_KEY", "none"))
    model = client.models.list().data[0].id

    with client.responses.connect() as connection:
        # Each stream_id is a lane. Lanes run at the same time, and every event names its lane.
        for lane, prompt in PROMPTS.items():
            limit = 1000 if lane == CANCELLED_LANE else 80
            connection.response.create(
                stream_id=lane, model=model, input=prompt, max_output_tokens=limit
            )
        texts = dict.fromkeys(PROMPTS, "")
        while texts:
            event = connection.recv()
            if event.type == "response.output_text.delta":
                lane = str(event.stream_id)
                if lane == CANCELLED_LANE and not texts[lane]:
                    # The openai package has no method for this event.
                    connection.send_raw(json.dumps({"type": "response.cancel", "stream_id": lane}))
                texts[lane] += event.delta
            elif event.type == "response.completed" or event.type == "response.incomplete":
                lane = str(event.stream_id)
                details = event.response.incomplete_details
                ending = "cancelled" if getattr(details, "cancelled", False) else "finished"
                print(f"[{lane}: {ending}] {texts.pop(lane)}")
                print("timings:", json.dumps(event.response.to_dict()["timings"], indent=2))
            elif event.type == "response.failed" or event.type == "error":
                sys.exit(event.to_json())


if __name__ == "__main__":
    main()
