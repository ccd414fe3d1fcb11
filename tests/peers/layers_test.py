"""Convolution, pooling, norms, recurrent layers and bags against PyTorch, at random settings."""

import random
import unittest

import torch
import torch.nn.functional as F
from library import LibraryCase, integers, slot
from safetensors.torch import save_file
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence

RANDOM = random.Random(0)


def some(*choices):
    return RANDOM.choice(choices)


def pair(values):
    return (*values, 1)[:2]


def trials(count):
    return [torch.float64, torch.float32] * (count // 2)


class Layers(LibraryCase):
    def load(self, ours, theirs, dtype):
        """Gives keel's module PyTorch's state, by name, and returns their parameters in pairs."""
        theirs.to(dtype)
        self.call("module_cast", ours, 3 if dtype == torch.float64 else 0)
        save_file(theirs.state_dict(), "state.safetensors")
        self.call("load_module", ours, "state.safetensors")
        return [(self.call("find_tensor", ours, name), p) for name, p in theirs.named_parameters()]

    def check_module(self, ours, theirs, dtype, *shape):
        leaves = [*self.load(ours, theirs, dtype), self.leaf(dtype, *shape)]
        result = theirs(leaves[-1][1].movedim(-1, 1)).movedim(1, -1)
        self.check([(self.call("forward", ours, leaves[-1][0]), result)], leaves)

    def test_resizing(self):
        for dtype in trials(120):
            mode, align, antialias = some(0, 1), some(0, 1), some(0, 1)
            before, after = ([some(1, 2, 5, 16, 37) for _ in "hw"] for _ in "ab")
            # With antialiasing, PyTorch repeats the first row of a result that is 1 wide.
            after[1] = max(after[1], 1 + antialias)
            leaf = self.leaf(dtype, some(1, 2), *before, some(1, 3))
            options = self.options("interpolate", mode, align, antialias)
            settings = {"align_corners": bool(align), "antialias": bool(antialias)}
            theirs = F.interpolate(
                leaf[1].movedim(-1, 1), after, mode=["bilinear", "bicubic"][mode], **settings
            )
            ours = self.call("interpolate", leaf[0], 2, integers(*after), options)
            self.check([(ours, theirs.movedim(1, -1))], [leaf])
        leaf = self.leaf(torch.float64, 2, 5, 3)
        theirs = F.interpolate(leaf[1].mT, 8, mode="linear").mT
        self.check([(self.call("interpolate", leaf[0], 1, integers(8), None), theirs)], [leaf])

    def test_convolutions(self):
        for dtype in trials(160):
            rank, transposed, groups, bias = some(1, 2), some(0, 1), some(1, 1, 2, 5), some(0, 1)
            kernel, stride, dilation = ([some(1, 2, 3) for _ in range(rank)] for _ in range(3))
            padding = [some(0, 1, 2) for _ in range(rank)]
            if some(0, 0, 0, 0, 1):
                kernel, stride, padding = [1] * rank, [1] * rank, [0] * rank
            extra = [RANDOM.randrange(step) * transposed for step in stride]
            channels = [groups * some(1, 3, 16, 35) for _ in range(2)]
            if some(0, 0, 0, 1):
                groups = some(2, 16, 37)
                channels = [groups * some(1, 1, 2, 4, 8)] * 2
            elif rank == 2 and some(0, 0, 1):
                kernel, stride, dilation, extra = [3, 3], [1, 1], [1, 1], [0, 0]
                groups, channels = 1, [some(32, 35, 80) for _ in range(2)]
            settings = {"groups": groups, "bias": bias, "dilation": dilation}
            settings |= {"output_padding": extra} if transposed else {}
            kind = getattr(nn, f"Conv{'Transpose' * transposed}{rank}d")
            theirs = kind(*channels, kernel, stride, padding, **settings)
            fields = [x for each in (kernel, stride, padding, dilation, extra) for x in pair(each)]
            options = self.options("window", *fields, groups, bias)
            name = f"conv{'_transpose' * transposed}{rank}d"
            ours = self.call(name, self.context, *channels, 0, options)
            sizes = [some(7, 8, 13, 30) for _ in range(rank)]
            with self.subTest(theirs):
                self.check_module(ours, theirs, dtype, some(1, 3, 19), *sizes, channels[0])

    def test_pooling(self):
        for dtype in trials(80):
            rank, kind = some(1, 2), some("max", "avg")
            kernel, stride = ([some(1, 2, 3) for _ in range(rank)] for _ in range(2))
            padding = [RANDOM.randint(0, size // 2) for size in kernel]
            dilation = [some(1, 2) if kind == "max" else 1 for _ in range(rank)]
            settings = [kernel, stride, padding] + [dilation] * (kind == "max")
            fields = [x for each in (kernel, stride, padding, dilation) for x in pair(each)]
            options = self.options("window", *fields, 0, 0, 1, 1)
            shape = 2, *(some(5, 8, 11) for _ in range(rank)), some(1, 5, 37)
            ours, theirs = self.leaf(dtype, *shape)
            rectified = some(False, True)
            x = (theirs.relu() if rectified else theirs).movedim(-1, 1)
            result = getattr(F, f"{kind}_pool{rank}d")(x, *settings).movedim(1, -1)
            module = self.call(kind + "_pool", self.context, 0, options)
            pooled = self.call("forward", module, self.call("relu", ours) if rectified else ours)
            self.check([(pooled, result)], [(ours, theirs)])
            if kind == "max" and not rectified:
                places = slot()
                self.call("apply_max_pool", ours, 0, options, places)
                expected = getattr(F, f"max_pool{rank}d")(x, *settings, return_indices=True)[1]
                self.assertTrue(torch.equal(self.copy(places[0]), expected.movedim(1, -1)))
            ours, theirs = self.leaf(dtype, *shape)
            sizes = [some(1, 3, 7) for _ in range(rank)]
            result = getattr(F, f"adaptive_{kind}_pool{rank}d")(theirs.movedim(-1, 1), sizes)
            pooled = self.call(f"apply_adaptive_{kind}_pool", ours, rank, integers(*sizes))
            self.check([(pooled, result.movedim(1, -1))], [(ours, theirs)])

    def test_norms(self):
        for dtype in trials(24):
            channels = some(2, 6, 34)
            shape = some((9,), (3, 50), (4, 21, 13))
            theirs = (nn.BatchNorm2d if len(shape) == 3 else nn.BatchNorm1d)(channels, momentum=0.3)
            grouped = nn.GroupNorm(2, channels)
            for parameter in *theirs.parameters(), *grouped.parameters():
                nn.init.normal_(parameter)
            ours = self.call("batch_norm", self.context, channels, 1e-5, 0.3)
            self.check_module(ours, theirs, dtype, *shape, channels)
            for name, buffer in theirs.named_buffers():
                self.assert_close(self.call("find_tensor", ours, name), buffer)
            ours = self.call("batch_norm", self.context, channels, 1e-5, 0.3)
            self.call("set_training", ours, 0)
            theirs.zero_grad()
            self.check_module(ours, theirs.eval(), dtype, *shape, channels)
            ours = self.call("group_norm", self.context, 2, channels, 1e-5)
            self.check_module(ours, grouped, dtype, 2, *shape, channels)

    def test_recurrent_layers(self):
        for dtype in trials(60):
            kind, layers, both, bias = some("lstm", "gru"), some(1, 2), some(0, 1), some(0, 1)
            batch, time, width, hidden = some(1, 3, 11), some(1, 7), some(1, 9), some(1, 19, 300)
            settings = layers, bool(bias), True
            theirs = getattr(nn, kind.upper())(width, hidden, *settings, bidirectional=bool(both))
            options = self.options("recurrent", layers, both, bias, 0)
            ours = self.call(kind, self.context, width, hidden, options)
            x = self.leaf(dtype, batch, time, width)
            shape = layers * (1 + both), batch, hidden
            states = [self.leaf(dtype, *shape) for _ in range(1 + (kind == "lstm"))]
            leaves = [*self.load(ours, theirs, dtype), x, *states]
            lengths = torch.randint(1, time + 1, (batch,))
            first = tuple(state[1] for state in states) if kind == "lstm" else states[0][1]
            result, last = theirs(pack_padded_sequence(x[1], lengths, True, False), first)
            slots = slot(states[0][0]), slot(states[-1][0])
            outputs = self.call("recur", ours, x[0], self.to_keel(lengths), *slots)
            pairs = [(outputs, pad_packed_sequence(result, True, total_length=time)[0])]
            last = last if kind == "lstm" else [last]
            pairs += [(slots[i][0], state) for i, state in enumerate(last)]
            with self.subTest(theirs):
                self.check(pairs, leaves)

    def test_embedding_bags(self):
        for dtype in trials(40):
            mode = some(0, 1, 2)
            offsets = some(None, torch.tensor([0, 0, 5, 6, 12])) if mode < 2 else None
            indices = torch.randint(4, (4, 3) if offsets is None else (12,))
            indices.view(-1)[:3] = 2
            table = self.leaf(dtype, 4, 19)
            weights = self.leaf(dtype, *indices.shape) if mode == 0 else (None, None)
            name = ["sum", "mean", "max"][mode]
            settings = {"per_sample_weights": weights[1], "padding_idx": 2, "mode": name}
            result = F.embedding_bag(indices, table[1], offsets, **settings)
            starts = None if offsets is None else self.to_keel(offsets)
            options = self.options("bag", mode, 2, weights[0], starts)
            ours = self.call("apply_embedding_bag", self.to_keel(indices), table[0], options)
            self.check([(ours, result)], [table] + [weights] * (mode == 0))


if __name__ == "__main__":
    unittest.main()
