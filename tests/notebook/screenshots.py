"""Redraws docs/images in a real JupyterLab, with answers from the embedded model.

python -m tests.notebook.screenshots [card] [trace] [lab]
"""

import io
import sys
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import expect

from tests.notebook.jupyterlab import jupyterlab
from toolkit import case_set

IMAGES = Path(__file__).parents[2] / "docs" / "images"
MODEL_PATIENCE_MS = 900_000
SCALE = 1.5
WINDOW = {"width": 1000, "height": 2200, "scale": SCALE}

LOAD = "%load_ext toolkit\n%model local"
WEATHER = '''%%tool
def get_weather(city: str) -> str:
    """Get the current weather for a city.

    Args:
        city: City name, such as "Paris".
    """
    return {"Paris": "14 °C, light rain", "Rome": "23 °C, sunny"}[city]'''
VAGUE_HOTEL = """from toolkit import case_set
hotel = case_set("hotel")
vague = [tool.replace(description=hotel.vague[tool.name]) for tool in hotel.tools]"""


def card(server):
    with server.open("card", [LOAD, WEATHER], **WINDOW) as notebook:
        notebook.run_all()
        output = notebook.output(1)
        output.locator("input").fill("Rome")
        output.get_by_role("button", name="Try it").click()
        expect(output).to_contain_text("23 °C")
        save(notebook, "card", notebook.editor(1), output.locator(".tk-form"))


def trace(server):
    cells = [LOAD, WEATHER, "%agent What's the weather in Paris and Rome?"]
    with server.open("trace", cells, **WINDOW) as notebook:
        notebook.start()
        output = notebook.output(2)
        output.get_by_role("button").click(timeout=MODEL_PATIENCE_MS)
        expect(output).to_contain_text("Step 1 of")
        save(notebook, "trace", notebook.editor(2), output.locator(".tk-stepper .tk"))


def lab(server):
    cells = [LOAD, VAGUE_HOTEL, "%lab hotel.cases --tools vague"]
    with server.open("lab", cells, theme="dark", **WINDOW) as notebook:
        notebook.start()
        panel = notebook.output(2).locator(".tk-lab")
        for number, tool in enumerate(case_set("hotel").tools):
            panel.locator("textarea").nth(number).fill(tool.description, timeout=MODEL_PATIENCE_MS)
        panel.get_by_role("button", name="Run").click()
        flips = panel.locator("details[open]")
        expect(flips).to_be_visible(timeout=MODEL_PATIENCE_MS)
        fixed = flips.locator("tr", has_text="✓ fixed").first.locator("td").nth(1).inner_text()
        flips.locator("summary").click()
        panel.locator(".tk-why select").nth(2).select_option(label=f"✓ {fixed}")
        expect(panel).to_contain_text("The model chooses", timeout=MODEL_PATIENCE_MS)
        expect(panel.get_by_role("button", name="Run")).to_be_enabled()
        save(notebook, "lab", panel.locator(".tk-editor"), panel.locator(".tk-why"))


def save(notebook, name, first, last):
    """Save the page from the top of one element to the bottom of another."""
    notebook.page.mouse.move(0, 0)
    notebook.page.evaluate("document.activeElement.blur()")
    top, bottom, margin = first.bounding_box(), last.bounding_box(), 5
    clip = {
        "x": top["x"] - margin,
        "y": top["y"] - margin,
        "width": top["width"] + 2 * margin,
        "height": bottom["y"] + bottom["height"] - top["y"] + margin + 1,
    }
    shot = notebook.page.screenshot(clip=clip, style=".jp-cell-toolbar {visibility: hidden}")
    picture = Image.open(io.BytesIO(shot)).convert("RGB")
    picture.quantize(256).save(IMAGES / f"{name}.png", optimize=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, jupyterlab(Path(folder)) as server:
        for draw in (card, trace, lab):
            if draw.__name__ in sys.argv or not sys.argv[1:]:
                draw(server)
