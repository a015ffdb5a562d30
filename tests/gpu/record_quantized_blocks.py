"""Records what the `gguf` package makes of seeded random blocks of each quantised type.

Run it with a Python that has `gguf` and numpy. It writes quantized_blocks.json beside itself.
"""

import json
from importlib.metadata import version
from pathlib import Path

import gguf
import numpy as np

NAMES = ["Q8_0", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K", "IQ4_NL", "IQ4_XS"]
VALUES = 512


def record(name, random):
    kind = gguf.GGMLQuantizationType[name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    # Every byte is random, so scales are of any sign and size; only those not finite are redrawn.
    while True:
        data = random.integers(0, 256, VALUES // block_values * block_bytes, dtype=np.uint8)
        with np.errstate(invalid="ignore"):
            values = gguf.dequantize(data, kind)
        if np.isfinite(values).all():
            break
    return {
        "name": name,
        "number": int(kind),
        "blocks": data.tobytes().hex(),
        "floats": values.astype("<f4").tobytes().hex(),
    }


def main():
    random = np.random.default_rng(6)
    lines = ",\n".join(json.dumps(record(name, random)) for name in NAMES)
    text = f'{{"gguf": "{version("gguf")}", "types": [\n{lines}\n]}}\n'
    Path(__file__).with_name("quantized_blocks.json").write_text(text)


if __name__ == "__main__":
    main()
