"""Attention and the other parts of a transformer against PyTorch, at random settings."""

import random
import unittest

import torch
import torch.nn.functional as F
from library import LibraryCase
from transformers.models.llama.modeling_llama import apply_rotary_pos_emb

RANDOM = random.Random(0)
DTYPES = [torch.float64, torch.float32]


def some(*choices):
    return RANDOM.choice(choices)


def attend(q, k, v, allowed, scale=None):
    heads_first = (x.transpose(1, 2) for x in (q, k, v))
    result = F.scaled_dot_product_attention(*heads_first, allowed, scale=scale, enable_gqa=True)
    return result.transpose(1, 2)


def packed_positions(batch, time):
    starts = torch.rand(batch, time) < some(0.01, 0.05, 0.5)
    return torch.arange(time) - (starts * torch.arange(time)).cummax(1).values


class Attention(LibraryCase):
    def test_values_and_gradients(self):
        for dtype in DTYPES * 30:
            batch, heads, width = some(1, 3), some(1, 2), some(1, 5, 16, 70)
            queries = some(1, 3, 17, 100, 200)
            keys = some(queries, queries, 1, 30, 600, 800)
            causal, scale = some(0, 1), some(0.0, 0.3)
            mask = some(None, torch.rand(batch, keys) < 0.7)
            allowed = torch.ones(queries, keys, dtype=torch.bool)
            allowed = allowed.tril(keys - queries) if causal else allowed
            allowed = allowed if mask is None else allowed & mask[:, None, None]
            leaves = [self.leaf(dtype, batch, queries, heads * some(1, 3), width)]
            leaves += [self.leaf(dtype, batch, keys, heads, width) for _ in "kv"]
            ours, theirs = zip(*leaves, strict=True)
            own_mask = None if mask is None else self.to_keel(mask)
            options = self.options("attention", causal, scale, 0.0, own_mask)
            result = self.call("attention", *ours, options)
            self.check([(result, attend(*theirs, allowed, scale or None))], leaves)

    def test_a_cache_is_as_good_as_the_keys_before(self):
        for length, queries in (0, 1), (5, 1), (9, 4), (300, 110):
            q, k, v = (torch.randn(2, time, 2, 24) for time in (queries, 420, 420))
            end = length + queries
            allowed = torch.ones(queries, end, dtype=torch.bool).tril(length)
            expected = attend(q, k[:, :end], v[:, :end], allowed)
            own = [self.to_keel(x) for x in (q, k[:, length:end], v[:, length:end])]
            k[:, length:] = v[:, length:] = torch.nan
            cache = [self.to_keel(x) for x in (k, v, length)]
            options = self.options("attention", 1, 0.0, 0.0, None, *cache)
            self.assert_close(self.call("attention", *own, options), expected)

    def test_windows_and_packed_sequences(self):
        for number in range(40):
            dtype, queries, past = (
                some(*DTYPES),
                some(1, 17, 100, 210),
                some(0, 3, 150) * (number % 2),
            )
            keys, window = some(queries, queries, 130), some(0, 0, 1, 7, 100, 500)
            positions = some(
                None, packed_positions(2, queries), torch.randint(-2, 99, (2, queries))
            )
            mask = some(None, torch.rand(2, keys) < 0.7)
            own_place = (torch.arange(queries) + keys - queries).clamp(min=-1) + past
            back = own_place[:, None] - torch.arange(past + keys)
            allowed = ((back >= 0) & (back < (window or 999))).repeat(2, 1, 1, 1)
            if positions is not None:
                allowed &= back <= positions[:, None, :, None]
            if mask is not None:
                allowed[..., past:] &= mask[:, None, None]
            leaves = [self.leaf(dtype, 2, queries, 4, 9)]
            leaves += [self.leaf(dtype, 2, past + keys, 2, 9) for _ in "kv"]
            ours, (q, k, v) = zip(*leaves, strict=True)
            cache = [None] * 3
            if past:
                ours = [self.to_keel(x.detach()) for x in (q, k[:, past:], v[:, past:])]
                cache = [self.to_keel(x) for x in (k.detach(), v.detach(), past)]
            mask, positions = (x if x is None else self.to_keel(x) for x in (mask, positions))
            options = self.options("attention", 1, 0.0, 0.0, mask, *cache, window, positions)
            pair = self.call("attention", *ours, options), attend(q, k, v, allowed)
            if past:
                self.assert_close(*pair)
            else:
                self.check([pair], leaves)

    def random_bias(self, dtype, distance):
        """PyTorch's attn_mask, keel's bias and relative bias, and any leaves."""
        shape = [some(1, size, size) for size in (2, 4, *distance.shape[2:])][some(0, 0, 2, 3, 4) :]
        kind, reach = some("none", "floats", "bools", "relative"), some(0, 3, 300)
        if kind == "floats":
            leaf = self.leaf(dtype, *shape)
            return leaf[1], [leaf[0], None], [leaf]
        if kind == "relative":
            leaf = self.leaf(dtype, 4, 2 * reach + 1)
            columns = distance[:, 0].clamp(-reach, reach) + reach
            return leaf[1][:, columns].transpose(0, 1), [None, leaf[0]], [leaf]
        allowed = torch.rand(shape) < (0.7 if kind == "bools" else 1)
        fields = [self.to_keel(allowed) if kind == "bools" else None, None]
        return torch.where(allowed, 0, -torch.inf).to(dtype), fields, []

    def test_both_sides_with_biases_and_places(self):
        for dtype in DTYPES * 60:
            keys, causal, window = some(1, 17, 40, 210), some(0, 0, 0, 1), some(0, 0, 1, 7, 100)
            positions = some(None, packed_positions(2, keys), packed_positions(2, keys))
            drawn = torch.randint(keys, (2, some(1, 9, 110)))
            places = None if causal else some(None, None, drawn, drawn.sort().values)
            own = torch.arange(keys).expand(2, -1) if places is None else places
            distance = (torch.arange(keys) - own[..., None])[:, None]
            allowed = (distance.abs() < (window or 999)) & (distance <= (0 if causal else 999))
            if positions is not None:
                owners = (positions == 0).cumsum(1)
                allowed &= (owners[:, None] == owners.gather(1, own)[..., None])[:, None]
            mask = some(None, None, torch.rand(2, keys) < 0.7)
            allowed = allowed if mask is None else allowed & mask[:, None, None]
            width = some(9, 32)
            leaves = [self.leaf(dtype, 2, own.shape[1], 4, width)]
            leaves += [self.leaf(dtype, 2, keys, 2, width) for _ in "kv"]
            ours, theirs = zip(*leaves, strict=True)
            bias, biases, more = self.random_bias(dtype, distance)
            mask, *packing = (
                x if x is None else self.to_keel(x) for x in (mask, positions, places)
            )
            fields = causal, 0.0, 0.0, mask, None, None, None, window, *packing, *biases
            result = self.call("attention", *ours, self.options("attention", *fields))
            expected = attend(*theirs, torch.where(allowed, bias, -torch.inf))
            self.check([(result, expected)], leaves + more)

    def test_pooling_of_sequences(self):
        ways = [lambda x: x.mean(0), lambda x: x.amax(0), lambda x: x[0], lambda x: x[-1]]
        for dtype in DTYPES * 4:
            tokens = some(1, 9, 70)
            owners = torch.randint(-1, 7, (tokens,))
            owners = some(owners, owners.sort().values)
            for number, way in enumerate(ways):
                ours, x = self.leaf(dtype, tokens, 5)
                rows = [
                    way(x[owners == row]) if (owners == row).any() else 0 * x[0] for row in range(6)
                ]
                result = self.call("pool_sequences", ours, self.to_keel(owners), 6, number)
                self.check([(result, torch.stack(rows))], [(ours, x)])

    def test_half_precision_is_as_close_as_its_rounding(self):
        for precision, tolerance in (1, 0.05), (2, 0.006):
            self.call("set_precision", self.context, precision)
            leaves = [self.leaf(torch.float32, 2, 130, heads, 33) for heads in (4, 2, 2)]
            ours, theirs = zip(*leaves, strict=True)
            result = self.call("attention", *ours, self.options("attention", 1))
            expected = attend(*theirs, torch.ones(130, 130, dtype=torch.bool).tril())
            weights = torch.randn_like(expected)
            self.call("backward_with", result, self.to_keel(weights))
            expected.backward(weights)
            pairs = [(result, expected), *((self.call("grad", a), b.grad) for a, b in leaves)]
            for own, other in pairs:
                self.assertLess((self.copy(own) - other).abs().max(), tolerance)

    def test_rotary_embeddings(self):
        x, angles = self.leaf(torch.float64, 2, 5, 3, 8), torch.randn(2, 5, 4).double()
        tables = [angles.cos(), angles.sin()]
        expected = apply_rotary_pos_emb(x[1], x[1], *(t.repeat(1, 1, 2) for t in tables), 2)[0]
        self.check([(self.call("apply_rotary", x[0], *map(self.to_keel, tables)), expected)], [x])

    def test_rms_norm_and_swiglu(self):
        for dtype in DTYPES:
            x, weight, value = (self.leaf(dtype, *shape) for shape in ([3, 37], [37], [3, 37]))
            ours = self.call("swiglu", self.call("apply_rms_norm", x[0], weight[0], 0.1), value[0])
            theirs = F.silu(F.rms_norm(x[1], [37], weight[1], 0.1)) * value[1]
            self.check([(ours, theirs)], [x, weight, value])


if __name__ == "__main__":
    unittest.main()
