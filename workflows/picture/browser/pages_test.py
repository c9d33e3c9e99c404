"""Uses graft's pages in Firefox. .ci/pages.sh runs it, in a folder with the models."""

import json
import os
import pathlib
import shutil
import subprocess
import sys
import unittest

from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys

_DIGITS = "examples/digits/model.pt2"
_CALIBRATION = "examples/digits/calibration"
_RELU = "graph(%x) { %y = aten.relu(%x) return %y }"

_OVERLAPS = """
  return [...document.querySelectorAll(".view")].flatMap((view) => {
    const boxes = [...view.querySelectorAll(".box > rect")].map((e) => e.getBoundingClientRect());
    return boxes.filter((a, i) => boxes.slice(0, i).some((b) =>
      a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom));
  }).length"""
# For each arrow of the first pane, the boxes on whose border it ends.
_ARROW_HEADS = """
  const view = document.querySelector(".view");
  return [...view.querySelectorAll(".arrow")].flatMap((path) => {
    const end = path.getPointAtLength(path.getTotalLength()).matrixTransform(path.getScreenCTM());
    return [...view.querySelectorAll(".box > rect")].filter((rect) => {
      const { left, right, top, bottom } = rect.getBoundingClientRect();
      return Math.abs(Math.max(left - end.x, end.x - right, top - end.y, end.y - bottom)) < 3;
    }).map((rect) => rect.parentNode.dataset.name);
  })"""
_IN_VIEW = """
  const box = arguments[0].getBoundingClientRect();
  const view = arguments[0].closest(".view").getBoundingClientRect();
  return box.top >= view.top && box.bottom <= view.bottom &&
         box.left >= view.left && box.right <= view.right"""


def _graft(*arguments):
    return json.loads(subprocess.check_output(["graft", *arguments, "--json"]))


class PagesTest(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        options = webdriver.FirefoxOptions()
        options.binary_location = f"{sys.prefix}/bin/FirefoxApp/firefox"
        options.add_argument("-headless")
        options.add_argument("--offline")
        libraries = {"LD_LIBRARY_PATH": f"{sys.prefix}/lib"}
        service = webdriver.FirefoxService(shutil.which("geckodriver"), env=os.environ | libraries)
        cls.browser = webdriver.Firefox(options, service)
        cls.addClassCleanup(cls.browser.quit)
        cls.browser.set_window_size(1400, 900)
        _graft("quantize", _DIGITS, "--calibration", _CALIBRATION, "-o", "int8.pt2")

    def tearDown(self):
        if folder := os.environ.get("GRAFT_SCREENSHOTS"):
            self.browser.save_screenshot(f"{folder}/{self._testMethodName}.png")
        self.assertEqual(self.browser.execute_script("return window.errors"), [])

    def open(self, *arguments):
        """Opens the command's page, and returns its report."""
        page = pathlib.Path(f"{self._testMethodName}.html").absolute()
        report = _graft(*arguments, "--html", str(page))
        self.browser.get(page.as_uri())
        self.browser.execute_script(
            "window.errors = []; addEventListener('error', (e) => errors.push(e.message))"
        )
        self.assertEqual(self.all("[src], [href]"), [])
        self.assertEqual(
            self.browser.execute_script("return performance.getEntriesByType('resource')"), []
        )
        return report

    def all(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def one(self, selector):
        return self.browser.find_element(By.CSS_SELECTOR, selector)

    def values(self, selector, expression="e.textContent"):
        script = f"return [...document.querySelectorAll(arguments[0])].map((e) => {expression})"
        return self.browser.execute_script(script, selector)

    def names(self, selector):
        return self.values(selector, "e.dataset.name")

    def expect_chosen(self, names):
        self.assertEqual(self.names(".chosen"), names)
        for box in self.all(".chosen"):
            self.assertTrue(self.browser.execute_script(_IN_VIEW, box))
        self.assertEqual(self.browser.execute_script(_OVERLAPS), 0)

    def test_diff(self):
        report = self.open("diff", _DIGITS, "int8.pt2")
        self.assertEqual(self.values("#marks .kind"), [each["kind"] for each in report["changes"]])
        readers = self.names("section:first-child .call") + ["block1.add", "block2.add", "output"]
        self.assertCountEqual(self.browser.execute_script(_ARROW_HEADS), readers)
        self.one("#collapse").click()
        self.assertEqual(self.names(".module"), ["block1", "block2"] * 2)
        self.assertIn("2 folded", self.one(".module").text)
        self.one(".module rect").click()
        self.assertEqual(self.names(".title"), ["block1"] * 2)
        self.one(".title").send_keys(Keys.ENTER)
        self.assertEqual(self.names(".title"), [])
        self.one("#kinds button").click()
        self.assertEqual(self.values("#marks .kind"), ["folded"] * 6)
        self.all("#marks button")[1].click()
        self.expect_chosen(["block1.bn1", "block1.conv1"])
        self.assertIn("block1.bn1.running_var: f32[16]", self.one("#detail").text)
        self.one("#kinds button").click()

    def test_vit(self):
        _graft("quantize", "vit.pt2", "--weights", "int8", "-o", "vit8.pt2", "--no-verify")
        report = self.open("diff", "vit.pt2", "vit8.pt2")
        self.assertGreater(report["calls_before"], 400)
        self.assertIn(len(self.all(".box")), range(24, 81))
        self.one("#expand").click()
        self.assertEqual(self.names(".module"), [])
        self.assertEqual(len(self.all("section:first-child .call")), report["calls_before"])
        self.assertEqual(self.browser.execute_script(_OVERLAPS), 0)
        self.one("#collapse").click()
        self.one("#search").send_keys("Layer_7.mlp.3")
        self.one("#marks button").click()
        self.expect_chosen(["encoder.layers.encoder_layer_7.mlp.3"] * 2)

    def test_match(self):
        pattern = """graph(%x, %w, %a, %b, %m, %v) {
            %c = aten.conv2d(%x, %w, padding=[1, 1])
            %n = aten.batch_norm(%c, %a, %b, %m, %v, False, 0.1, 1e-05, False)
            %y = aten.relu(%n)
            return %y }"""
        report = self.open("match", _DIGITS, "--pattern", pattern)
        self.assertNotIn("misses", report)
        self.assertEqual(self.values("#marks .kind"), ["match"] * 3 + ["near miss"] * 3)
        self.all("#marks button")[1].click()
        self.expect_chosen(["block1.conv1", "block1.bn1", "block1.relu"])
        self.all("#marks button")[3].click()
        self.expect_chosen(["conv2"])
        self.assertIn("stride", self.one("#detail p").text)

    def test_partition(self):
        report = self.open("partition", "int8.pt2", "--patterns", "x86", "-o", "regions")
        kinds = [region["name"] for region in report["regions"]]
        self.assertEqual(
            self.values("#marks .kind"), kinds + ["left out"] * len(report["left_out"])
        )
        self.one("#expand").click()
        self.assertEqual(self.names(".call:not(.marked)"), [])
        for region in report["regions"]:
            self.assertEqual(
                self.values(".call .tally").count(region["name"]), len(set(region["nodes"]))
            )
        self.one(".call[data-name=pool] rect").click()
        self.assertIn("is not supported", self.one("#detail p").text)

    def test_names_stay_text(self):
        title = "<b id=bold>&amp;.pt2"
        shutil.copy("hostile.pt2", title)
        pattern = "graph(%x, %w, %b) { %y = aten.linear(%x, %w, %b) return %y }"
        [name] = self.open("match", title, "--pattern", pattern)["matches"][0]["layers"]
        self.assertIn("</script><img", name)
        self.one("#marks button").click()
        self.expect_chosen([name])
        self.assertEqual(self.values("h2"), [name, title])
        self.assertEqual(self.all("img, b"), [])
        self.one(".call[data-name=cos] rect").click()
        self.assertIn("In a subgraph of cond", self.one("#detail").text)

    def test_two_thousand_calls_without_modules(self):
        self.open("match", "flat.pt2", "--pattern", _RELU)
        self.assertEqual(len(self.all(".module")), 21)
        self.one("#expand").click()
        self.assertIn("too large", self.one("#notice").text)
        self.one("#search").send_keys("add@777")
        self.one("#marks button").click()
        self.expect_chosen(["add@777"])

    def test_compare(self):
        report = self.open("compare", _DIGITS, "int8.pt2", "--inputs", _CALIBRATION)
        names = [layer["name"] for layer in report["layers"]]
        self.assertEqual(self.values("#rows .name"), names)
        self.assertIn("Cause", self.values("#columns th"))
        self.all("#rows .name")[1].click()
        self.assertIn(names[1], self.one("#detail h2").text)


if __name__ == "__main__":
    unittest.main()
