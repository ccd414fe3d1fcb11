"""The page of keel evaluate, as an HTML parser reads it and against scikit-learn's curves."""

import base64
import csv
import io
import os
import re
import subprocess
import unittest
from html.parser import HTMLParser
from pathlib import Path
from xml.etree.ElementTree import TreeBuilder

import numpy as np
from PIL import Image
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.metrics import confusion_matrix, precision_recall_fscore_support, roc_curve
from support import BUILD, Case

MARKUP = "<script>alert(1)</script>\"'&amp;</svg><img src=x onerror=y>"
ELEMENTS = """html head meta title style body header footer h1 h2 h3 p b i s strong small span bdi
    br div section ul ol li dl dt dd mark table thead tbody tr th td details summary
    figure figcaption img svg g path circle text""".split()
ATTRIBUTES = """lang charset name content http-equiv id class style dir scope colspan rowspan alt
    src viewbox role aria-label aria-hidden d x y cx cy r transform opacity fill-opacity""".split()
QUICK = "--hidden 8 --epochs 3 --threads 1 --out run"


class Page(HTMLParser):
    """Holds a page to known elements that all close, and to fetching nothing."""

    def __init__(self, path):
        super().__init__()
        self.builder, self.open = TreeBuilder(), []
        self.source = Path(path).read_bytes().decode()
        self.feed(self.source)
        assert not self.open and not re.search("[\0-\t\v-\x1f\x7f-\x9f]", self.source)
        self.root = self.builder.close()
        assert not re.search(r"url\(|@import", self.root.find("head/style").text)
        assert not re.search(r"(?i)\b(nan|inf)\b", self.source.split("</style>")[1])

    def handle_starttag(self, tag, attributes):
        assert tag in ELEMENTS, tag
        for name, value in attributes:
            assert name in ATTRIBUTES, name
            assert name != "src" or value.startswith("data:image/")
        self.builder.start(tag, dict(attributes))
        self.open.append(tag)
        if tag in ("meta", "br", "img"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        if self.open:
            self.builder.data(data)

    def __getitem__(self, name):
        return self.root.find(f".//*[@id='{name}']")

    def rows(self, name):
        return [[text(cell) for cell in row] for row in self[name].findall(".//tbody/tr")]


def text(element):
    return "".join(element.itertext())


def number(spelled):
    unit = {"%": 0.01, "k": 1e3, "M": 1e6, "B": 1e9, "T": 1e12}.get(spelled[-1])
    return float(spelled[:-1]) * unit if unit else float(spelled.replace(",", ""))


def read_off(figure, places):
    """The values at places in a figure, by the ticks that a reader sees."""
    values = np.array(places, float)
    for column, (axis, baseline) in enumerate([("x", 0), ("y", 4)]):
        group = next(g for g in figure.iter("g") if g.get("class", "").startswith(axis))
        ticks = [(float(t.get(axis)) - baseline, number(t.text)) for t in group.iter("text")]
        values[:, column] = np.polyval(np.polyfit(*np.transpose(ticks), 1), values[:, column])
    return values


def line_of(figure, pen=0):
    path = figure.find(f"svg//path[@class='line pen{pen}']").get("d")
    return read_off(figure, re.findall(r"[ML]([\d.]+) ([\d.]+)", path))


def dots_of(figure):
    return read_off(figure, [(dot.get("cx"), dot.get("cy")) for dot in figure.iter("circle")])


def write_table(path, header, *columns):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows([header, *zip(*columns, strict=True)])


class Pages(Case):
    def page(self, data, run="run"):
        self.figures = self.keel(f"evaluate {run} --data {data} --html page.html --threads 1")
        return Page("page.html")

    def probabilities(self, data):
        rows = self.keel(f"predict run --data {data}")
        return np.array([list(row["probabilities"].values()) for row in rows], "f4").astype(float)

    def test_two_classes_have_the_curves_and_counts_of_scikit_learn(self):
        random = np.random.default_rng(0)
        for decimals in (0, 3):  # With whole numbers, most probabilities tie.
            x, noise = random.normal(size=(2, 3000)).round(decimals)
            y = (x + random.normal(size=3000) > 0.7).astype(int)
            write_table("t.csv", ["noise", "x", "y"], noise, x, np.array(["no", "yes"])[y])
            self.keel(f"train mlp --data t.csv --lr 0.02 {QUICK}{decimals}")
            Path("run").unlink(missing_ok=True)
            os.symlink(f"run{decimals}", "run")
            page, p = self.page("t.csv"), self.probabilities("t.csv")[:, 1]

            drawn = line_of(page["roc"])
            true = np.transpose(roc_curve(y, p, drop_intermediate=False)[:2])
            distances = np.abs(drawn[:, None] - true).sum(2)
            self.assertLess(distances.min(1).max(), 1e-3)
            self.assertLess(distances.min(0).max(), 7e-3)
            self.assertLess(len(drawn), 700)
            shares, means = calibration_curve(y, p, n_bins=10)
            np.testing.assert_allclose(dots_of(page["calibration"]).T, [means, shares], atol=5e-4)

            cells = [number(cell.text) for cell in page["confusion"].iter("td")]
            self.assertEqual(cells, confusion_matrix(y, p > 0.5).ravel().tolist())
            precision, recall, f1, count = precision_recall_fscore_support(y, p > 0.5)
            shown = [[number(cell) for cell in row[1:] if cell] for row in page.rows("classes")]
            np.testing.assert_allclose(
                np.transpose(shown), [count, precision, recall, f1], atol=6e-3
            )
            likely = binomtest(int((y == (p > 0.5)).sum()), 3000).proportion_ci(method="wilson")
            self.assertIn(f"{likely.low:.1%} to {likely.high:.1%}", text(page["verdict"]))
            self.assertIn("The model beats the baseline.", text(page["verdict"]))
            self.assertIn("trained on this very data", text(page["verdict"]))
            self.assertEqual([row[0] for row in page.rows("importance")], ["x", "noise"])
            worst = np.abs(y - p).argmax()
            self.assertIn(f"line{worst + 2}", text(page["mistakes"][0]))
            self.assertEqual(
                text(page["mistakes"][0].find("dl[@class='cells']/div")), f"x{x[worst]}"
            )

    def test_values_are_drawn_where_the_ticks_say_at_any_size(self):
        x = np.random.default_rng(1).normal(size=200)
        for name, y in [("plain", 3 * x), ("time", 1.7e9 + 200 * x), ("huge", 1e30 * x)]:
            write_table("t.csv", ["x", "y"], x, y)
            self.keel(f"train mlp --data t.csv --task regress --lr 0.05 {QUICK}-{name}")
            page = self.page("t.csv", f"run-{name}")
            p = np.array([r["prediction"] for r in self.keel(f"predict run-{name} --data t.csv")])
            origin = re.search(r"True value(?: − ([\d,]+))?", text(page["agreement"]))[1]
            self.assertEqual(origin is not None, name == "time")
            drawn = dots_of(page["agreement"]) + number(origin or "0")
            np.testing.assert_allclose(drawn.T, [y, p], rtol=0, atol=2e-3 * np.ptp(y))
            residuals = dots_of(page["residuals"])[:, 1]
            np.testing.assert_allclose(residuals, y - p, rtol=0, atol=2e-3 * np.ptp(y))
        log = Path("run-huge/metrics.jsonl")
        losses = [float(loss) for loss in re.findall(r'"valid_loss": ?([^,}]+)', log.read_text())]
        np.testing.assert_allclose(line_of(page["loss"], 1)[:, 1], losses, atol=5e-3)
        self.assertIsNotNone(self.page("t.csv", "run-huge/best")["loss"])
        log.unlink()
        self.assertIn("no curves", self.page("t.csv", "run-huge").source)

    def test_a_page_stays_small_with_many_rows_or_classes_and_sound_with_one(self):
        random = np.random.default_rng(2)
        x = random.normal(size=(30000, 2)).astype("f4")
        for name, y in [("classes", np.arange(30000) % 1100), ("values", x[:, 0] ** 3 + x[:, 1])]:
            np.savez("all.npz", x=x, y=y)
            np.savez("one.npz", x=x[:1], y=y[:1])
            np.savez("same.npz", x=x[:9] * 0, y=y[:9] * 0)
            task = "classify" if name == "classes" else "regress"
            self.keel(f"train mlp --data all.npz --task {task} --hidden 4 --steps 2 --out {name}")
            self.assertIn("With only 1 row,", text(self.page("one.npz", name)["verdict"]))
            verdict = text(self.page("same.npz", name)["verdict"])
            self.assertEqual("of one class" in verdict, name == "classes")
            page = self.page("all.npz", name)
            self.assertLess(len(page.source), 130_000)
            if name == "classes":
                self.assertLessEqual(len(page.rows("confusion")), 15)
                counts = [number(row[2]) for row in page.rows("mix-ups")]
                self.assertEqual(counts, sorted(counts, reverse=True))
                for row in page.rows("confusion"):
                    total = sum(number(cell) for cell in row[1:] if cell)
                    self.assertEqual(total, (y == int(row[0])).sum())

    def test_users_text_stays_text(self):
        classes = ["<b>&amp;\"'", "نعم", "漢字" * 200, "\x1b[2J</td>"]
        cells = [MARKUP, "two\nlines", "</bdi><!--", "]]>&#60;"]
        y = np.arange(80) % 4
        write_table(
            "t.csv", ["<td>", "<u>"], [cells[i // 20] for i in range(80)], np.array(classes)[y]
        )
        self.keel(f"train mlp --data t.csv --categories 1 {QUICK}")
        with open("run/metrics.jsonl", "a") as log:
            log.write('{"step": 3, "valid_\\"><u>": 1, "</svg>_loss": 2}\nnot JSON\n')
        os.rename("run", "<title>\udcc3")
        data = Path("t.csv").rename("<i>&\udcff\x07.csv")
        command = [BUILD / "keel", "evaluate", "<title>\udcc3", "--data", data, "--html", "p.html"]
        subprocess.run(command, check=True, capture_output=True)
        page = Page("p.html")
        self.assertEqual(page.root.find("head/title").text, "Evaluation of <title>?")
        names = {name.text for name in page.root.iter("bdi")}
        wanted = {"<i>&??.csv", "<td>", "<u>", "</svg>_loss", *classes[:2], "?[2J</td>"}
        self.assertLessEqual(wanted | {"漢字" * 12 + "…字" + "漢字" * 11}, names)
        shown = {text(cell) for cell in page["mistakes"].iterfind(".//div/dd")}
        self.assertTrue(shown and shown <= {cell.replace("\n", " ") for cell in cells}, shown)

    def test_a_mistakes_picture_is_its_own(self):
        random = np.random.default_rng(3)
        for shape, kind in [((9, 7), "png"), ((100, 200, 3), "webp")]:
            x = random.integers(0, 256, (12, 1, 1, *shape[2:])) * np.ones(shape, int)
            x[:, : shape[0] // 2] //= 2
            np.savez("p.npz", x=x.astype("u1"), y=np.arange(12) % 3)
            self.keel(f"train cnn --data p.npz --channels 2,2,2 --steps 1 --out {kind}")
            mistakes = self.page("p.npz", kind)["mistakes"]
            self.assertGreater(len(mistakes), 0)
            for mistake in mistakes:
                head, letters = mistake.find("img").get("src").split(",")
                self.assertEqual(head, f"data:image/{kind};base64")
                shown = Image.open(io.BytesIO(base64.b64decode(letters, validate=True)))
                self.assertEqual(shown.size, (7, 9) if kind == "png" else (160, 80))
                own = Image.fromarray(x[int(text(mistake[1][-1])) - 1].astype("u1"))
                error = np.abs(np.array(shown, int) - np.array(own.resize(shown.size))).mean()
                self.assertLessEqual(error, 0 if kind == "png" else 3)

    def test_a_sentence_has_each_words_tag_and_wrong_answer(self):
        Path("t.txt").write_text("a/X <b>/Y c/X\nשלום/Y d/X\n" * 20)
        Path("v.txt").write_text("a/X <b>/X c/X\nשלום/X d/X\n")
        self.keel("train tagger --data t.txt --epochs 20 --threads 1 --out run")
        sentences = self.page("v.txt")["mistakes"].findall("li/div")
        self.assertEqual(
            {(words.get("dir"), text(words).strip()) for words in sentences},
            {("ltr", "aX <b>XY cX"), ("rtl", "שלוםXY dX")},
        )

    def test_a_page_replaces_only_a_page(self):
        write_table("t.html", ["x", "y"], range(40), "ab" * 20)
        self.keel(f"train mlp --data t.html {QUICK}")
        os.link("t.html", "link.html")
        Path("texts/a").mkdir(parents=True)
        Path("texts/a/1.html").write_text("a text")
        Path("page.html").write_text("old")
        before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
        for data, page, status in [
            ("t.html", "t.html", 2),
            ("t.html", "link.html", 2),
            ("t.html", "run/run.json", 2),
            ("texts", "texts/a/1.html", 2),
            ("t.html", "no/page.html", 1),
            ("t.html", "run", 1),
            ("missing.csv", "page.html", 1),
        ]:
            self.assertEqual(self.run_keel(f"evaluate run --data {data} --html {page}", status), "")
        self.assertEqual(before, {p: p.read_bytes() for p in Path().rglob("*") if p.is_file()})
        self.assertIsNotNone(self.page("t.html")["verdict"])


if __name__ == "__main__":
    unittest.main()
