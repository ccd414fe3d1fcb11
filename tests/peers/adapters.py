"""LoRA against PEFT: a mixin for language_test.py, which has the models to try."""

import copy
import ctypes
import json
from pathlib import Path

import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, PeftModel, get_peft_model
from safetensors.torch import load_file
from transformers import AutoModelForCausalLM

from models import prose, small_model


def with_adapter(model, folder, **settings):
    """Saves it. B is random, so that the adapter matters."""
    settings = {"r": 4, "target_modules": "all-linear", "init_lora_weights": False} | settings
    settings["fan_in_fan_out"] = model.config.model_type == "gpt2"
    adapted = get_peft_model(model, LoraConfig(task_type="CAUSAL_LM", **settings)).eval()
    for name, parameter in adapted.named_parameters():
        if "modules_to_save" in name:
            parameter.data += 0.1 * torch.randn_like(parameter)
    adapted.save_pretrained(folder, save_embedding_layers="lm_head" in settings["target_modules"])
    return adapted


class AdapterTests:
    def open(self, folder, adapter=None, keeps=1, recompute=0):
        name = ctypes.create_string_buffer(adapter.encode()) if adapter else None
        address = name and ctypes.addressof(name)
        options = self.options("language", -1, 0.0, recompute, 0, address, keeps)
        model = self.call("open_language_model", self.context, folder, options)
        info = self.call("language_model_describe", model)
        self.assertTrue(info, ctypes.string_at(self.call("error_message", self.context)))
        return model, ctypes.cast(info, ctypes.POINTER(ctypes.c_void_p))[2]

    def assert_alike(self, module, theirs):
        ids = torch.randint(320, (2, 30))
        ours = self.copy(self.call("forward", module, self.to_keel(ids)))
        torch.testing.assert_close(ours, theirs(ids).logits, rtol=0, atol=1e-3)

    def check_both_ways(self, model, module, theirs):
        self.assert_alike(module, theirs)
        self.call("save_language_adapter", model, "ours", 1)
        self.assert_alike(module, AutoPeftModelForCausalLM.from_pretrained("ours"))
        self.call("export_language_model", model, "merged", 0)
        self.assert_alike(module, AutoModelForCausalLM.from_pretrained("merged"))
        self.assert_alike(self.open("ours", keeps=0)[1], theirs)

    def test_ten_steps_give_the_losses_of_peft(self):
        for number, (kind, settings) in enumerate(self.kinds):
            with self.subTest(kind):
                heads = {} if kind == "gpt2" else {"num_key_value_heads": 2}
                base = small_model(kind, kind, **copy.deepcopy(settings) | heads)
                theirs = with_adapter(base, "start", init_lora_weights=True, lora_alpha=12)
                model, module = self.open(kind, "start", recompute=number % 2)
                adam = self.call("adamw", module, self.options("adamw", 3e-3))
                optimizer = torch.optim.AdamW(theirs.parameters(), 3e-3)
                batch, losses = torch.randint(320, (2, 18)), []
                inputs, targets = batch[:, :-1], batch[:, 1:]
                for _ in range(10):
                    logits = self.call("forward", module, self.to_keel(inputs))
                    loss = self.call("cross_entropy", logits, self.to_keel(targets))
                    self.call("minimize", adam, loss)
                    rows = theirs(inputs).logits.flatten(0, 1)
                    expected = torch.nn.functional.cross_entropy(rows, targets.flatten())
                    expected.backward()
                    optimizer.step()
                    optimizer.zero_grad()
                    losses.append(self.copy(loss).item())
                    self.assertAlmostEqual(losses[-1], expected.item(), delta=1e-3)
                self.assertLess(losses[-1], losses[0] - 0.05)
                self.check_both_ways(model, module, theirs)

    def test_the_options_of_peft(self):
        cases = [
            {"target_modules": r".*\.0\..*(q|up)_proj", "use_rslora": True, "lora_dropout": 0.5},
            {"rank_pattern": {"v_proj": 2, "^model.layers.1.mlp.up_proj": 7}}
            | {"alpha_pattern": {r"0\..*proj": 3}, "exclude_modules": ["k_proj"]},
            {"target_modules": ["q_proj"], "modules_to_save": ["lm_head", "norm"]}
            | {"layers_to_transform": [1]},
            {"target_modules": ["lm_head", "down_proj"]},
        ]
        for settings in cases:
            with self.subTest(**settings):
                base = small_model("base", "llama", tie_word_embeddings=True)
                theirs = with_adapter(base, "theirs", **settings)
                self.check_both_ways(*self.open("base", "theirs"), theirs)

    def test_what_keel_lacks_is_refused_by_name(self):
        with_adapter(small_model("base", "llama"), "adapter")
        config = Path("adapter/adapter_config.json")
        sound = json.loads(config.read_text())
        changes = {
            '"use_dora"': {"use_dora": True},
            '"lora_bias"': {"lora_bias": True},
            'bias "all"': {"bias": "all"},
            '"pissa"': {"init_lora_weights": "pissa"},
            '"IA3"': {"peft_type": "IA3"},
            '"layer_replication"': {"layer_replication": [[0, 1]]},
            '"trainable_token_indices"': {"trainable_token_indices": [0]},
            "the model and the config call for [5, ": {"r": 5},
            '"target_modules" leaves out "model.layers.0.mlp.': {"target_modules": ["q_proj"]},
            '"(" is no regular expression': {"target_modules": "("},
        }
        for message, change in changes.items():
            config.write_text(json.dumps(sound | change))
            self.refused("generate base --adapter adapter", message)
        with_adapter(small_model("base", "llama"), "adapter", target_modules=["embed_tokens"])
        self.refused("generate base --adapter adapter", "LoRA for an embedding")

    def test_peft_loads_a_run(self):
        Path("text.txt").write_text(prose(1500))
        small_model("base", "llama").bfloat16().save_pretrained("base")
        self.keel("train gpt --from base --tune lora --data text.txt --lr 0.01 --out run")
        base = AutoModelForCausalLM.from_pretrained("base", dtype=torch.float32)
        theirs = PeftModel.from_pretrained(base, "run/best")
        self.assert_alike(self.open("run", keeps=0)[1], theirs)
        self.assertTrue(all(x.any() for x in load_file("run/adapter_model.safetensors").values()))
        ids = self.keel("tokenize run --text 'she said'")
        written = theirs.generate(torch.tensor([ids]), max_new_tokens=9, min_new_tokens=9)
        flags = "--prompt 'she said' --temperature 0 --max-tokens 9 --min-tokens 9"
        for model in "run", "base --adapter run":
            tokens = self.keel(f"generate {model} {flags}")["tokens"]
            self.assertEqual(tokens, written[0, len(ids) :].tolist())
