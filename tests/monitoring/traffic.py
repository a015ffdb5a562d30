"""Requests to a server whose KV cache is too small for them."""

from concurrent.futures import ThreadPoolExecutor

from harness import Server

CROWD = 6


def crowded_server(*flags):
    """Four of the crowd start at once, and the cache has room for two of them to finish."""
    return Server.real("--kv-cache-tokens", 64, "--max-num-seqs", 4, "--threads", 1, *flags)


def send_crowd(server):
    def ask(index):
        prompt = [100 + index] * 8
        return server.post("/v1/completions", prompt=prompt, max_tokens=20, ignore_eos=True).ok()

    with ThreadPoolExecutor(CROWD) as pool:
        return list(pool.map(ask, range(CROWD)))
