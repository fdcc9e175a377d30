"""Draws the manual's pictures from the samples. It needs Chromium, and the extra `test`."""

import io
import json
import shutil
import subprocess
import sys
from pathlib import Path

from PIL import Image, ImageOps
from playwright.sync_api import Page, sync_playwright

from reportgen.present.outline import comparison_anchor

ROOT = Path(__file__).parents[1]
PICTURES = ROOT / "docs/pictures"
BUILT = ROOT / "build/pictures"

# By picture: its sample, and the kind of comparison whose first section it shows.
COMPARISONS = {
    "performance": ("validation", "performance"),
    "disparity": ("validation", "disparity"),
    "population": ("flawed", "population"),
}
# By picture: its sample, and the selector of what it shows.
PARTS = {"report": ("flawed", "main"), "instance": ("validation", ".instance .opening")}
FLAWED = ["samples/flawed.csv", "--model", "samples/flawed-model.txt", "--target", "bad"]  # as in the README
COLOURS = 256  # a palette keeps the files small
MARGIN = 16
TALLEST = 1100  # pixels; a longer section is cut after the last part that fits

HIDDEN = ".numbers, .comparison .caveats, .comparison > .footnote, nav, .back { display: none }"
# Where an element's parts end, from its top.
PART_ENDS = """element => [...element.children].map(
    part => part.getBoundingClientRect().bottom - element.getBoundingClientRect().top)"""


def run(*arguments: str | Path) -> None:
    done = subprocess.run([sys.executable, "-m", "reportgen", *arguments], cwd=ROOT)
    if done.returncode > 1:  # 1 is a failed check, which the validation sample is meant to have
        sys.exit(done.returncode)


def build(sample: str) -> None:
    spec = ROOT / f"specs/{sample}.yaml"
    if sample == "flawed":
        spec = BUILT / "report.yaml"
        BUILT.mkdir(parents=True, exist_ok=True)
        spec.unlink(missing_ok=True)
        run("init", *FLAWED, "--out", spec)
    run("build", spec, "--format", "html", "--quiet", "--out", BUILT / sample)


def comparison_selector(sample: str, kind: str) -> str:
    results = json.loads((BUILT / sample / "results.json").read_text(encoding="utf-8"))
    position = [comparison["compare"] for comparison in results["comparisons"]].index(kind)
    return f"#{comparison_anchor(position)}"


def photograph(tab: Page, sample: str, selector: str) -> Image.Image:
    tab.goto((BUILT / sample / "report.html").as_uri())
    tab.add_style_tag(content=HIDDEN)
    element = tab.locator(selector).first
    image = Image.open(io.BytesIO(element.screenshot())).convert("RGB")
    height = max((end for end in element.evaluate(PART_ENDS) if 0 < end <= TALLEST), default=TALLEST)
    return ImageOps.expand(image.crop((0, 0, image.width, min(round(height), image.height))), MARGIN, "white")


def save(image: Image.Image, name: str) -> None:
    image.quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(PICTURES / f"{name}.png", optimize=True)


def main() -> None:
    chromium = shutil.which("chromium")
    for sample in dict.fromkeys(sample for sample, _ in (COMPARISONS | PARTS).values()):
        build(sample)
    PICTURES.mkdir(exist_ok=True)
    with sync_playwright() as playwright:
        # Grey text needs fewer colours than text smoothed for a screen.
        flags = ["--disable-lcd-text", "--disable-background-networking", "--disable-component-update"]
        browser = playwright.chromium.launch(executable_path=chromium, args=flags)
        tab = browser.new_page(viewport={"width": 1000, "height": 800})
        for name, (sample, kind) in COMPARISONS.items():
            save(photograph(tab, sample, comparison_selector(sample, kind)), name)
        for name, (sample, selector) in PARTS.items():
            save(photograph(tab, sample, selector), name)


if __name__ == "__main__":
    main()
