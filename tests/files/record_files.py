"""Writes small files with the real writers, torch.save and gguf, for the readers' tests.

Every tensor is a view of the numbers 0, 1, 2 and so on, so the tests can state its values.
"""

import collections
import io
import zipfile
from pathlib import Path
from unittest import mock

import gguf
import numpy as np
import torch

DATA = Path(__file__).parent / "data"


def state_dict():
    base = torch.arange(24, dtype=torch.float32)
    tensors = collections.OrderedDict(
        whole=base.view(4, 6),
        tied=base.view(4, 6),
        offset=base[6:18].view(2, 6),
        transposed=base.view(4, 6).t(),
        columns=base.view(4, 6)[:, 2:4],
        stack=base.view(2, 3, 4),
        half=base[:6].half(),
        brain=base[:6].bfloat16(),
        parameter=torch.nn.Parameter(base[:3].clone()),
        repeated=base[:1].expand(1 << 20, 1 << 20),
        mask=torch.ones(1, 1, 2, 2, dtype=torch.bool),
        steps=torch.tensor(7),
        empty=torch.zeros(0),
    )
    tensors._metadata = torch.nn.Linear(1, 1).state_dict()._metadata
    return tensors


def saved(value, **options):
    stream = io.BytesIO()
    torch.save(value, stream, **options)
    return stream.getvalue()


def repacked(archive, method):
    out = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(archive)) as old, zipfile.ZipFile(out, "w", method) as new:
        for name in old.namelist():
            new.writestr(zipfile.ZipInfo(name), old.read(name), method)
    return out.getvalue()


def record_torch():
    archive = saved(state_dict())
    with mock.patch("zipfile.ZIP64_LIMIT", 0):  # As if every size and offset were past 4 GB.
        zip64 = repacked(archive, zipfile.ZIP_STORED)
    small = {"weight": torch.zeros(2)}
    files = {
        "zip": archive,
        "zip64": zip64,
        "protocol4": saved(state_dict(), pickle_protocol=4),
        "old": saved(state_dict(), _use_new_zipfile_serialization=False),
        "compressed": repacked(saved(small), zipfile.ZIP_DEFLATED),
        "module": saved(torch.nn.Identity()),
        "training": saved({"model": small, "epoch": 3}),
    }
    for name, data in files.items():
        (DATA / f"{name}.bin").write_bytes(data)


def record_gguf():
    writer = gguf.GGUFWriter(DATA / "split.gguf", "llama", split_max_tensors=2)
    for kind, value in {
        "uint8": 200,
        "int8": -100,
        "uint16": 60000,
        "int16": -30000,
        "uint32": 4_000_000_000,
        "int32": -2_000_000_000,
        "uint64": 2**40,
        "int64": -(2**40),
        "float32": 0.5,
        "float64": 0.1,
        "bool": True,
        "string": "鬱",
        "array": [[1, 2], [3]],
    }.items():
        getattr(writer, f"add_{kind}")(kind, value)
    base = np.arange(24, dtype=np.float32)
    writer.add_tensor("whole", base.reshape(4, 6))
    writer.add_tensor("half", base[:6].astype(np.float16))
    writer.add_tensor("stack", base.reshape(2, 3, 4))
    q8 = gguf.GGMLQuantizationType.Q8_0
    rows = np.arange(96, 128, dtype=np.float32) * np.array([[[1]], [[2]]], dtype=np.float32)
    writer.add_tensor("blocks", gguf.quantize(rows, q8), raw_dtype=q8)
    writer.add_tensor(
        "coarse", np.zeros((1, 84), np.uint8), raw_dtype=gguf.GGMLQuantizationType.Q2_K
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    DATA.mkdir(exist_ok=True)
    record_torch()
    record_gguf()
