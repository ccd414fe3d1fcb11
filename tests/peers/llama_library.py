"""llama.cpp's library, through ctypes."""

import ctypes
import os
import sys
from pathlib import Path

import numpy as np

LLAMA = Path(sys.prefix).parent / "llama"


def call(library, name, result, *arguments):
    """Every argument is a struct, a pointer or an integer."""
    function = getattr(library, name)
    function.restype = result
    function.argtypes = [
        type(each) if isinstance(each, ctypes.Structure) else ctypes.c_void_p for each in arguments
    ]
    return function(*arguments)


class ModelOptions(ctypes.Structure):
    _fields_ = [("devices", ctypes.c_void_p), ("rest", ctypes.c_int64 * 31)]


class ContextOptions(ctypes.Structure):
    _fields_ = [
        *[(name, ctypes.c_int32) for name in "context batch part sequences snapshots".split()],
        *[(name, ctypes.c_int32) for name in "threads batch_threads".split()],
        *[(name, ctypes.c_int32) for name in "kind scaling pooling attention flash".split()],
        ("rotary", ctypes.c_int32 * 8),
        ("callback", ctypes.c_void_p * 2),
        ("cache_types", ctypes.c_int32 * 2),
        ("rest", ctypes.c_int64 * 31),
    ]


class Batch(ctypes.Structure):
    _fields_ = [
        ("count", ctypes.c_int32),
        ("inputs", ctypes.c_void_p * 5),
        ("wants_logits", ctypes.c_void_p),
    ]


class Llama:
    """llama.cpp on the CPU, with its cache in f32. The structs are longer than its own."""

    log: list[bytes] = []
    keep = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_char_p, ctypes.c_void_p)(
        lambda level, text, user: Llama.log.append(text)
    )

    def __init__(self, path):
        self.library = ctypes.CDLL(LLAMA / "lib/libllama.so")
        self.call("log_set", None, self.keep, None)
        options, no_devices = self.call("model_default_params", ModelOptions), ctypes.c_void_p()
        options.devices = ctypes.addressof(no_devices)
        self.log.clear()
        self.model = self.call("model_load_from_file", ctypes.c_void_p, os.fsencode(path), options)
        assert self.model, b"".join(self.log).decode()
        self.vocabulary = self.call("model_get_vocab", ctypes.c_void_p, self.model)

    def call(self, name, result, *arguments):
        return call(self.library, "llama_" + name, result, *arguments)

    def encode(self, text):
        data, ids = text.encode(), (ctypes.c_int32 * 4096)()
        count = self.call(
            "tokenize", ctypes.c_int32, self.vocabulary, data, len(data), ids, 4096, 1, 1
        )
        return ids[:count]

    def logits(self, ids):
        options = self.call("context_default_params", ContextOptions)
        options.context = options.batch = options.part = -(-len(ids) // 256) * 256
        options.threads = options.batch_threads = 1
        options.flash, options.cache_types[:] = 0, [0, 0]
        context = self.call("init_from_model", ctypes.c_void_p, self.model, options)
        tokens, wanted = np.array(ids, "i4"), np.ones(len(ids), "i1")
        batch = self.call("batch_get_one", Batch, tokens.ctypes.data, len(ids))
        batch.wants_logits = wanted.ctypes.data
        assert self.call("decode", ctypes.c_int32, context, batch) == 0
        shape = len(ids), self.call("vocab_n_tokens", ctypes.c_int32, self.vocabulary)
        data = self.call("get_logits", ctypes.POINTER(ctypes.c_float), context)
        result = np.ctypeslib.as_array(data, shape).copy()
        self.call("free", None, context)
        return result
