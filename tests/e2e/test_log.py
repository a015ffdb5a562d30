"""The server outlives whatever happens to the reader of its log."""

import subprocess

import pytest
from harness import BUILD, PATIENCE_S, model_folder
from openai import BadRequestError, OpenAI


@pytest.mark.parametrize("reader", ["goes away", "stops reading"])
def test_the_server_answers_and_stops_when_the_logs_reader(reader):
    command = [BUILD / "troupe", "serve", model_folder(), "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, pipesize=4096) as process:
        try:
            url = next(line for line in process.stderr if line.startswith("Serving")).split()[-1]
            if reader == "goes away":
                process.stderr.close()
            with OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0) as client:
                for _ in range(100):  # Their lines are more than the pipe holds.
                    with pytest.raises(BadRequestError):
                        client.responses.create(input="a", top_p=2)
            process.terminate()
            assert process.wait(PATIENCE_S) == 0
        finally:
            process.kill()
