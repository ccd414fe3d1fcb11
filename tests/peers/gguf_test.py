"""GGUF and keel export, against llama.cpp and its Python package.

With KEEL_REAL_MODELS set, the check of perplexity also runs on SmolLM2 from the hub.
"""

import ctypes
import json
import os
import subprocess
import unittest
from pathlib import Path

import gguf
import numpy as np
from llama_library import LLAMA, Llama, call
from safetensors.numpy import load_file, save_file
from support import BUILD, Case
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

TEXT = "she said so the sea's shore isn't small, 1984 was naïve 東京 !\n\n"
TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
VOCABULARY, LENGTH, AS_STORED = 320, 40, -1

LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1, "high_freq_factor": 4}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 64}
LONGROPE = {"type": "longrope", "short_factor": [1, 1.5, 2, 3, 4, 5], "long_factor": [9] * 6}
GEMMA = {"head_dim": 32, "query_pre_attn_scalar": 32, "sliding_window": 5}
KINDS = [
    ("gpt2", {}),
    ("llama", {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 8192}}),
    ("llama", {"rope_scaling": LLAMA3 | {"original_max_position_embeddings": 32}, "head_dim": 32}),
    ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    ("mistral", {"sliding_window": 64, "rope_theta": 1e6}),
    ("qwen2", {"rope_scaling": YARN}),
    ("qwen3", {"head_dim": 32, "tie_word_embeddings": True}),
    ("gemma3_text", GEMMA | {"rope_scaling": {"rope_type": "linear", "factor": 8.0}, "layers": 6}),
    ("gemma3_text", GEMMA | {"sliding_window_pattern": 2, "rope_local_base_freq": 100.0}),
    ("smollm3", {"layers": 4}),
    ("phi3", {}),
    (
        "phi3",
        {"rope_scaling": LONGROPE, "partial_rotary_factor": 0.75}
        | {"original_max_position_embeddings": 256, "max_position_embeddings": 1024},
    ),
]


def block_shapes(kind, config):
    """Of the weights, and with True those that have a bias."""
    width, hidden = config["hidden_size"], config["intermediate_size"]
    if kind == "gpt2":
        shapes = {"ln_1": (width,), "attn.c_attn": (width, 3 * width), "ln_2": (width,)}
        shapes |= {"attn.c_proj": (width, width), "mlp.c_fc": (width, 4 * width)}
        return {name: (shape, True) for name, shape in shapes.items()} | {
            "mlp.c_proj": ((4 * width, width), True)
        }
    head, biased = config.get("head_dim", width // 4), config.get("attention_bias", False)
    attention = {"q": 4 * head, "k": 2 * head, "v": 2 * head}
    mlp, norms = {"gate": hidden, "up": hidden}, ["input", "post_attention"]
    if kind == "phi3":
        attention, mlp = {"qkv": 8 * head}, {"gate_up": 2 * hidden}
    if kind == "gemma3_text":
        norms += ["pre_feedforward", "post_feedforward"]
    shapes = {f"{name}_layernorm": ((width,), False) for name in norms}
    for name, rows in attention.items():
        shapes[f"self_attn.{name}_proj"] = (rows, width), biased or kind == "qwen2"
    for name in ("q", "k") if kind in ("qwen3", "gemma3_text") else ():
        shapes[f"self_attn.{name}_norm"] = (head,), False
    shapes |= {f"mlp.{name}_proj": ((rows, width), biased) for name, rows in mlp.items()}
    shapes["self_attn.o_proj"] = (width, 4 * head), biased
    return shapes | {"mlp.down_proj": ((width, hidden), biased)}


def small_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY - 30,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        special_tokens=["<|endoftext|>", "<|im_start|>", "<|im_end|>"],
        show_progress=False,
    )
    tokenizer.train_from_iterator([TEXT] * 3, trainer)
    return tokenizer


def small_model(folder, kind, width=64, layers=2, **settings):
    """Without PyTorch, which takes longer to import than these tests take to run."""
    config = {"model_type": kind, "hidden_size": width, "intermediate_size": 2 * width}
    config |= {"num_hidden_layers": layers, "num_attention_heads": 4, "vocab_size": VOCABULARY}
    config |= {"max_position_embeddings": 256, "bos_token_id": 0, "eos_token_id": 0}
    config |= {"pad_token_id": None, "tie_word_embeddings": kind in ("gpt2", "gemma3_text")}
    config |= ({} if kind == "gpt2" else {"num_key_value_heads": 2}) | settings
    table = (VOCABULARY, width), False
    if kind == "gpt2":
        blocks, shapes = "transformer.h", {"transformer.ln_f": ((width,), True)}
        shapes |= {"transformer.wte": table, "transformer.wpe": ((256, width), False)}
    else:
        blocks, shapes = "model.layers", {"model.norm": ((width,), False)}
        shapes["model.embed_tokens"] = table
    shapes |= {} if config["tie_word_embeddings"] else {"lm_head": table}
    for layer in range(layers):
        shapes |= {f"{blocks}.{layer}.{n}": s for n, s in block_shapes(kind, config).items()}
    random, tensors = np.random.default_rng(0), {}
    for name, (shape, has_bias) in shapes.items():
        is_norm = len(shape) == 1
        middle = is_norm and kind != "gemma3_text"
        tensors[name + ".weight"] = random.normal(middle, 0.2 if is_norm else width**-0.5, shape)
        if has_bias:
            tensors[name + ".bias"] = random.normal(0, 0.3, shape[-1 if kind == "gpt2" else 0])
    Path(folder).mkdir()
    save_file({n: t.astype("f4") for n, t in tensors.items()}, f"{folder}/model.safetensors")
    Path(folder, "config.json").write_text(json.dumps(config))
    Path(folder, "chat_template.jinja").write_text(TEMPLATE)
    Path(folder, "tokenizer_config.json").write_text('{"tokenizer_class": "TokenizersBackend"}')
    small_tokenizer().save(f"{folder}/tokenizer.json")


def keel_logits(path, ids):
    library, pointer = ctypes.CDLL(BUILD / "libkeel.so"), ctypes.c_void_p
    context, options = call(library, "keel_context_new", pointer, None), (ctypes.c_int64 * 2)()
    call(library, "keel_language_options_init", None, options, ctypes.sizeof(options))
    options[1] = AS_STORED
    model = call(library, "keel_open_language_model", pointer, context, os.fsencode(path), options)
    assert model, call(library, "keel_error_message", ctypes.c_char_p, context)
    info = call(library, "keel_language_model_describe", ctypes.POINTER(pointer), model)
    values, shape = np.array(ids, "i8"), (ctypes.c_int64 * 2)(1, len(ids))
    tokens = call(library, "keel_from_data", pointer, context, values.ctypes.data, 4, 2, shape)
    call(library, "keel_set_grad_enabled", None, context, False)
    logits = call(library, "keel_forward", pointer, info[2], tokens)
    data = call(library, "keel_data", ctypes.POINTER(ctypes.c_float), logits)
    result = np.ctypeslib.as_array(data, (len(ids), info[4])).copy()
    call(library, "keel_context_free", None, context)
    return result


def perplexity(logits, ids):
    logits = logits[:-1].astype("f8")
    chosen = logits[np.arange(len(logits)), ids[1:]]
    return np.exp(np.mean(np.logaddexp.reduce(logits, 1) - chosen))


def distance(logits, expected):
    return np.linalg.norm(logits - expected) / np.linalg.norm(expected)


def quantize(source, path, kind):
    line = [LLAMA / "bin/llama-quantize", source, path, kind, "1"]
    subprocess.run(line, check=True, capture_output=True)


def types_in(path):
    return {tensor.tensor_type.name for tensor in gguf.GGUFReader(path).tensors}


def rewrite(source, path, change=lambda writer: None, without=()):
    """A copy by the gguf package."""
    reader = gguf.GGUFReader(source)
    writer = gguf.GGUFWriter(path, reader.fields["general.architecture"].contents())
    for key, field in reader.fields.items():
        if not key.startswith(("GGUF.", "general.architecture")) and key not in without:
            writer.add_key_value(key, field.contents(), *field.types)
    for tensor in reader.tensors:
        if tensor.name not in without:
            writer.add_tensor(tensor.name, tensor.data, raw_dtype=tensor.tensor_type)
    change(writer)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


IDS = np.random.default_rng(1).integers(VOCABULARY - 30, size=256).tolist()


class AgainstLlama(Case):
    def setUp(self):
        super().setUp()
        if not LLAMA.exists():
            print("\nskipped for want of llama.cpp, which scripts/peers installs")
            self.skipTest("no llama.cpp")

    def test_each_family_goes_out_and_comes_back(self):
        for number, (kind, settings) in enumerate(KINDS):
            with self.subTest(kind=kind, **settings):
                folder, file = f"./{number}", f"{number}.gguf"
                small_model(folder, kind, **settings)
                self.keel(f"export {folder} --to gguf --out {file}")
                self.assertEqual("sliding window" in self.remarks, kind == "mistral")
                theirs, expected = Llama(file), keel_logits(folder, IDS[:LENGTH])
                # Its GELU is a table in f16.
                most = 5e-3 if kind in ("gpt2", "gemma3_text") else 1e-4
                np.testing.assert_allclose(theirs.logits(IDS[:LENGTH]), expected, 0, most)
                np.testing.assert_allclose(keel_logits(file, IDS[:LENGTH]), expected, 0, 2e-5)
                prompt = theirs.encode("she said")
                line = f"generate {file} --prompt 'she said' --max-tokens 20"
                written = self.keel(line)["tokens"]
                greedy = theirs.logits(prompt + written).argmax(1)[len(prompt) - 1 : -1]
                self.assertEqual(written, greedy.tolist())
                self.assertGreater(len(written), 3)
                self.keel(f"export {file} --to hf --out {folder}-back")
                again = keel_logits(f"{folder}-back", IDS[:LENGTH])
                np.testing.assert_allclose(again, expected, 0, 2e-5)
        config = json.loads(Path("1-back/config.json").read_text())
        self.assertEqual(config["rope_scaling"], KINDS[1][1]["rope_scaling"])

    def test_each_kind_of_weights(self):
        for kind in "gpt2", "llama":
            small_model(kind, kind)
            expected = keel_logits(kind, IDS[:LENGTH])
            self.keel(f"export ./{kind} --to gguf --out {kind}.gguf")
            plain = {each.name: each.data for each in gguf.GGUFReader(f"{kind}.gguf").tensors}
            for weights, most in {"f16": 3e-3, "bf16": 0.02, "q8_0": 0.04, "q4_0": 0.5}.items():
                file = f"{kind}-{weights}.gguf"
                self.keel(f"export ./{kind} --to gguf --weights {weights} --out {file}")
                self.assertIn(weights.upper(), types_in(file))
                for tensor in gguf.GGUFReader(file).tensors:
                    made = gguf.quantize(plain[tensor.name], tensor.tensor_type)
                    self.assertEqual(tensor.data.tobytes(), made.tobytes(), tensor.name)
                theirs = Llama(file).logits(IDS[:LENGTH])
                self.assertLess(distance(theirs, expected), most)
                self.assertLess(distance(keel_logits(file, IDS[:LENGTH]), theirs), min(most, 0.04))

    def check_perplexity(self, model, types, ids=None):
        self.keel(f"export {model} --to gguf --weights f32 --out plain.gguf")
        quantize("plain.gguf", "small.gguf", "Q4_K_M")
        self.assertEqual(types_in("small.gguf"), types)
        theirs = Llama("small.gguf")
        ids = ids or theirs.encode(Path(unittest.case.__file__).read_text()[:2000])[:400]
        ours, expected = keel_logits("small.gguf", ids), theirs.logits(ids)
        print(
            f"\nperplexity {perplexity(ours, ids):.3f}, llama.cpp {perplexity(expected, ids):.3f}"
        )
        self.assertAlmostEqual(perplexity(ours, ids) / perplexity(expected, ids), 1, delta=0.01)
        self.assertLess(
            distance(ours, expected), distance(keel_logits("plain.gguf", ids), expected) / 2
        )

    def test_its_own_q4_k_m(self):
        small_model("model", "llama", 256, 1, intermediate_size=288)
        self.check_perplexity("./model", {"F32", "Q4_K", "Q6_K", "Q8_0"}, IDS)
        self.keel("export small.gguf --to gguf --out same.gguf")
        files = [gguf.GGUFReader(name).tensors for name in ("small.gguf", "same.gguf")]
        self.assertEqual(*[{each.name: each.data.tobytes() for each in file} for file in files])
        listed = {each["name"]: each for each in self.keel("inspect small.gguf")["tensors"]}
        for tensor in files[0]:
            values, found = gguf.dequantize(tensor.data, tensor.tensor_type), listed[tensor.name]
            self.assertEqual(found["dtype"], tensor.tensor_type.name.lower())
            self.assertEqual(found["shape"], list(values.shape))
            self.assertAlmostEqual(found["mean"], values.mean(dtype="f8"), 7)
        quantize("plain.gguf", "other.gguf", "Q5_K_M")
        self.refused("generate other.gguf", "is of the type q5_k, which is not supported")
        self.assertIn("q5_k", self.run_keel("inspect other.gguf"))

    def test_a_real_model(self):
        if not os.environ.get("KEEL_REAL_MODELS"):
            print("\nskipped: SmolLM2, which KEEL_REAL_MODELS=1 downloads and checks")
            self.skipTest("not asked for")
        types = {"F32", "Q4_K", "Q5_0", "Q6_K", "Q8_0"}
        self.check_perplexity("HuggingFaceTB/SmolLM2-135M-Instruct", types)

    def test_the_tokenizer_the_template_and_the_settings_travel(self):
        small_model("model", "llama")
        settings = {"do_sample": True, "temperature": 0.7, "top_k": 9, "eos_token_id": 0}
        Path("model/generation_config.json").write_text(json.dumps(settings))
        self.keel("export ./model --to gguf --out model.gguf")
        theirs, ids = Llama("model.gguf"), small_tokenizer().encode(TEXT + "<|im_end|>").ids
        self.assertEqual(theirs.encode(TEXT + "<|im_end|>"), ids)
        Path("model.gguf").rename("blob")
        self.assertEqual(self.keel("tokenize blob", stdin=f"{TEXT}<|im_end|>".encode()), ids)
        template = theirs.call("model_chat_template", ctypes.c_char_p, theirs.model, None)
        self.assertEqual(template.decode(), TEMPLATE)
        metadata = self.keel("inspect blob")["metadata"]
        self.assertEqual(metadata["general.sampling.temp"], "0.7")
        self.assertEqual(
            [metadata[f"tokenizer.ggml.{n}_token_id"] for n in ("eos", "eot")], ["0", "2"]
        )
        ours, expected = (
            self.keel(f"generate ./{n} --chat --prompt so") for n in ("blob", "model")
        )
        self.assertEqual(ours["tokens"], expected["tokens"])
        Path("chat.json").write_text('[{"role": "user", "content": "so"}]')
        rendered = self.run_keel("tokenize blob --messages chat.json --render")
        self.assertEqual(rendered, "<|im_start|>user\nso<|im_end|>\n<|im_start|>assistant\n")

    def test_an_adapter_is_merged(self):
        small_model("base", "llama", tie_word_embeddings=True)
        random, tensors = np.random.default_rng(2), {}
        for name, rows in {"model.layers.1.self_attn.k_proj": 32, "lm_head": VOCABULARY}.items():
            tensors[f"base_model.model.{name}.lora_A.weight"] = random.normal(0, 0.1, (4, 64))
            tensors[f"base_model.model.{name}.lora_B.weight"] = random.normal(0, 0.1, (rows, 4))
        Path("lora").mkdir()
        save_file({n: t.astype("f4") for n, t in tensors.items()}, "lora/adapter_model.safetensors")
        config = {"peft_type": "LORA", "r": 4, "base_model_name_or_path": str(self.folder / "base")}
        config["target_modules"] = ["layers.1.self_attn.k_proj", "lm_head"]
        Path("lora/adapter_config.json").write_text(json.dumps(config))
        expected = keel_logits("lora", IDS[:LENGTH])
        self.assertGreater(distance(keel_logits("base", IDS[:LENGTH]), expected), 0.2)
        self.keel("export ./lora --to gguf --out merged.gguf")
        np.testing.assert_allclose(Llama("merged.gguf").logits(IDS[:LENGTH]), expected, 0, 1e-4)
        for to in "hf", "adapter":
            self.keel(f"export ./lora --to {to} --out {to}")
            np.testing.assert_allclose(keel_logits(to, IDS[:LENGTH]), expected, 0, 1e-4)
        self.assertEqual(load_file("adapter/adapter_model.safetensors").keys(), tensors.keys())
        self.keel("export ./base --to gguf --weights q4_0 --out base.gguf")
        line = "export base.gguf --adapter ./lora --to gguf --out tuned.gguf"
        self.refused(line + " --weights q4_0", "would lose most of its adapter")
        self.keel(line)
        self.assertEqual(types_in("tuned.gguf"), {"F32", "Q4_0", "Q8_0"})
        config["base_model_name_or_path"] = str(self.folder / "base.gguf")
        Path("lora/adapter_config.json").write_text(json.dumps(config))
        expected = keel_logits("lora", IDS[:LENGTH])
        self.assertLess(distance(Llama("tuned.gguf").logits(IDS[:LENGTH]), expected), 0.04)


class Refusals(Case):
    def test_a_file_that_keel_would_run_wrongly(self):
        small_model("model", "llama", layers=1)
        self.keel("export ./model --to gguf --out good.gguf")
        extra = np.ones(8, "f4")
        changes = {
            '"llama.expert_count" may change': lambda w: w.add_expert_count(8),
            '"llama.attention.causal" may change': lambda w: w.add_causal_attention(False),
            '"llama.rope.dimension_count" has a value': lambda w: w.add_rope_dimension_count(8),
            'head_count" has a value for each layer': lambda w: w.add_head_count([4]),
            '"dynamic"': lambda w: w.add_string("llama.rope.scaling.type", "dynamic"),
            '"mamba"': lambda w: w.add_string("general.architecture", "mamba"),
            'of the type "adapter"': lambda w: w.add_type("adapter"),
            "a split GGUF": lambda w: w.add_uint16("split.count", 2),
            "general.sampling.mirostat": lambda w: w.add_int32("general.sampling.mirostat", 2),
            'no place for the tensor "cls.weight"': lambda w: w.add_tensor("cls.weight", extra),
        }
        gguf.gguf_writer.logger.disabled = True
        for text, change in changes.items():
            rewrite("good.gguf", "bad.gguf", change)
            self.refused("generate bad.gguf", text)
        for name in "llama.block_count", "blk.0.ffn_up.weight":
            rewrite("good.gguf", "bad.gguf", without=[name])
            self.refused("generate bad.gguf", f'"{name}"')
        rewrite("good.gguf", "wide.gguf", lambda writer: writer.add_custom_alignment(256))
        self.assertTrue((keel_logits("wide.gguf", IDS[:9]) == keel_logits("model", IDS[:9])).all())
        Path("cut.gguf").write_bytes(Path("good.gguf").read_bytes()[:-99])
        self.refused("generate cut.gguf", 'cut off: the tensor "blk.0.ffn_down.weight" ends at')

    def test_a_model_that_llama_cpp_would_run_wrongly(self):
        windowed = {"use_sliding_window": True, "sliding_window": 8, "max_window_layers": 1}
        for number, (kind, settings, text) in enumerate(
            [
                ("llama", {"hidden_act": "relu"}, "activation"),
                ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "inverse_layer_idx"),
                ("gemma3_text", GEMMA | {"query_pre_attn_scalar": 9}, "query_pre_attn_scalar"),
                ("smollm3", {"no_rope_layers": [0, 1]}, "no_rope_layers"),
                ("qwen2", windowed, "sliding_window"),
                ("qwen2", {"rope_scaling": YARN | {"beta_fast": 8}}, "rotary scaling"),
            ]
        ):
            small_model(f"{number}", kind, **settings)
            self.refused(f"export ./{number} --to gguf --out no.gguf", text)
        self.assertEqual(list(Path().glob("*gguf*")), [])

    def test_export_overwrites_nothing(self):
        small_model("model", "llama", layers=1)
        Path("empty").mkdir()
        Path("link").symlink_to("nowhere")
        result = self.keel("export ./model --to gguf --out model/model.gguf")
        self.assertEqual(result["bytes"], Path("model/model.gguf").stat().st_size)
        before = {path: path.read_bytes() for path in Path("model").iterdir()}
        for to in "hf", "adapter", "gguf":
            for out in "model", "model/model.gguf", ".", "link":
                self.refused(f"export ./model --to {to} --out {out}", "exists already")
        self.assertEqual({path: path.read_bytes() for path in Path("model").iterdir()}, before)
        self.refused("export ./model --to gguf --out absent/x.gguf", "there is no folder absent/")
        self.refused("export ./model --to adapter --out lora", "adapter")
        self.assertFalse(Path("lora").exists())
        self.keel("export ./model --to hf --weights f16 --out empty")
        self.assertEqual(load_file("empty/model.safetensors")["lm_head.weight"].dtype, "f2")
        for flags in "--to onnx --out x", "--to hf --weights q8_0 --out x", "--to gguf", "--out x":
            self.run_keel(f"export ./model {flags}", 2)


if __name__ == "__main__":
    unittest.main()
