"""Ops in f32, and their gradients, against PyTorch in f64, on values from 1e-37 to 1e38."""

import math
import unittest

import torch
import torch.nn.functional as F
from library import LibraryCase, integers

SIZES = [10.0**power for power in (-37, -30, -22, -15, -8, -3, 0, 1, 2, 4, 8, 15, 19, 22, 30, 38)]
# Offsets and spreads, at which the difference of two values is neither flushed nor infinite.
SPREADS = [(offset * size, size) for size in SIZES[1:-1] for offset in (0, 2e6)] + [(0, 2e37)]
LARGEST, LEAST, ROUNDING = 3.4e38, 2.0**-120, 2.0**-24
LAST = (1, integers(-1), 0)

UNARY = {
    name: getattr(torch, name)
    for name in "neg abs square sqrt rsqrt reciprocal exp log log1p sin cos erf".split()
} | {
    "expm1": lambda x: x.expm1().detach() + (x.exp() - x.exp().detach()),
    "relu": F.relu,
    "gelu": lambda x: x * torch.special.erfc(-x / math.sqrt(2)) / 2,
    "gelu_tanh": lambda x: x * torch.sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)),
    "silu": F.silu,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
    "softplus": lambda x: -F.logsigmoid(-x),
    "log_sigmoid": F.logsigmoid,
}
# As in PyTorch, their slopes come from their results, and so have an absolute error.
SATURATING = {"sigmoid", "tanh"}
# Their slopes cross 0, where only an absolute error makes sense.
DIPPING = {"gelu", "gelu_tanh", "silu"}
BINARY = "add sub mul div pow maximum minimum remainder".split()


def centred(x):
    return x - x.mean(-1, keepdim=True)


def entropy(x):
    logs = x.log_softmax(-1)
    return -(logs.exp() * logs).sum(-1)


# Each has keel's further arguments, PyTorch's function, and a size below which errors do not count.
ROWS = {
    "sum": (LAST, lambda x: x.sum(-1), None),
    "mean": (LAST, lambda x: x.mean(-1), None),
    "cumsum": ((1,), lambda x: x.cumsum(-1), None),
    "variance": ((*LAST, 1), lambda x: x.var(-1), 0),
    "standard_deviation": ((*LAST, 1), lambda x: x.std(-1), 0),
    "l2_norm": (LAST, lambda x: x.norm(dim=-1), 0),
    "normalize": ((1e-12,), lambda x: F.normalize(x, dim=-1), 0),
    "apply_layer_norm": ((None, None, 1e-5), lambda x: F.layer_norm(centred(x), x.shape[-1:]), 0),
    "apply_rms_norm": ((None, 1e-5), lambda x: F.rms_norm(x, x.shape[-1:], eps=1e-5), 0),
    "apply_group_norm": ((1, None, None, 1e-5), lambda x: F.group_norm(centred(x), 1), 0),
    "logsumexp": (
        LAST,
        lambda x: (x - (top := x.detach().amax(-1))[:, None]).logsumexp(-1) + top,
        1,
    ),
    "softmax": ((1,), lambda x: x.softmax(-1), 1),
    "log_softmax": ((1,), lambda x: x.log_softmax(-1), 1),
    "categorical_entropy": ((), entropy, 1),
}
NONE = 2
LOSSES = {
    "mse_loss_with": ((NONE,), lambda x, y: F.mse_loss(x, y, reduction="none")),
    "l1_loss_with": ((NONE,), lambda x, y: F.l1_loss(x, y, reduction="none")),
    "huber_loss_with": ((1.0, NONE), lambda x, y: F.huber_loss(x, y, reduction="none")),
    "l1_loss": ((), F.l1_loss),
}


def draw(offset, spread, *shape):
    values = (torch.rand(shape, dtype=torch.float64) * 2.7 + 0.3) * torch.randn(shape).sign()
    return (offset + spread * values).float()


class Magnitudes(LibraryCase):
    def run_both(self, name, arguments, function, *inputs):
        """Pairs of keel's and PyTorch's: the result, and then each input's gradient."""
        ours = [self.to_keel(x.clone().requires_grad_()) for x in inputs]
        theirs = [x.double().requires_grad_() for x in inputs]
        result, expected = self.call(name, *ours, *arguments), function(*theirs)
        upstream = draw(0, 1, *expected.shape)
        self.call("backward_with", result, self.to_keel(upstream))
        expected.backward(upstream.double())
        pairs = [(self.call("grad", a), b.grad) for a, b in zip(ours, theirs, strict=True)]
        return [(self.copy(a).double(), b.detach()) for a, b in [(result, expected), *pairs]]

    def compare(self, what, pair, slack=0.0, where=True):
        """Wherever f32 holds the true value, to 64 roundings of its size plus `slack`."""
        ours, theirs = pair
        near = (ours - theirs).abs() <= 64 * ROUNDING * (theirs.abs() + slack) + LEAST
        wrong = (theirs.abs() < LARGEST) & where & ~near
        with self.subTest(what):
            self.assertFalse(wrong.any(), f"{ours[wrong][:3]}, not {theirs[wrong][:3]}")

    def test_functions_of_one_value(self):
        x = torch.cat([draw(0, size, 100) for size in SIZES])
        for name, function in UNARY.items():
            values, slopes = self.run_both(name, (), function, x)
            # Far out, a bell's exponent is rounded before it is raised.
            bell = x.double().square().clamp(max=200) / 8 if "gelu" in name or name == "erf" else 0
            self.compare(name, values, values[1].abs() * bell)
            slack = slopes[1].abs() * bell + (name in SATURATING) + (name in DIPPING) / 8
            self.compare(f"slope of {name}", slopes, slack, values[1].abs() < LARGEST)

    def test_functions_of_two(self):
        a = torch.cat([draw(0, size, 40 * len(SIZES)) for size in SIZES])
        b = torch.cat([draw(0, size, 40) for size in SIZES] * len(SIZES))
        for name in BINARY:
            pairs = self.run_both(
                name, (), getattr(torch, name), a.abs() if name == "pow" else a, b
            )
            size = pairs[0][1].abs()
            self.compare(name, pairs[0])
            for number, pair in enumerate(pairs[1:]):
                # A slope is a product, each of whose factors must fit.
                fits = (size < LARGEST) & (size > LEAST) & (pair[1].abs() < LARGEST / 4)
                self.compare(f"slope {number} of {name}", pair, pair[1].abs(), fits)

    def test_functions_of_rows(self):
        for name, (arguments, function, least) in ROWS.items():
            for offset, spread in SPREADS:
                x = draw(offset, spread, 6, 37)
                values, slopes = self.run_both(name, arguments, function, x)
                what = f"{name} of {offset:g} ± {spread:g}"
                size = values[1].abs().max() if least == 0 else least or x.abs().max().double()
                self.compare(what, values, size)
                self.compare(f"slope of {what}", slopes, max(slopes[1].abs().max(), least or 0))

    def test_losses(self):
        classes, shares = torch.randint(37, (6,)), torch.rand(6, 37).round(decimals=1)
        given = {
            "cross_entropy": (classes, lambda x: F.cross_entropy(x, classes)),
            "binary_cross_entropy": (
                shares,
                lambda x: F.binary_cross_entropy_with_logits(x, shares.double()),
            ),
            "categorical_log_probability": (
                classes,
                lambda x: x.log_softmax(-1).gather(1, classes[:, None])[:, 0],
            ),
        }
        for offset, spread in SPREADS:
            x, y = draw(offset, spread, 6, 37), draw(offset, spread, 6, 37)
            what = f"of {offset:g} ± {spread:g}"
            for name, (arguments, function) in LOSSES.items():
                for pair in self.run_both(name, arguments, function, x, y):
                    self.compare(f"{name} {what}", pair)
            for name, (targets, function) in given.items():
                for pair in self.run_both(name, (self.to_keel(targets),), function, x):
                    self.compare(f"{name} {what}", pair, 1)


if __name__ == "__main__":
    unittest.main()
