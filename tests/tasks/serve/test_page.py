import base64
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.kit.server import run_server

HOSTILE = "<img src=x onerror=alert(1)>"
TOKEN = "correct-horse-battery"
READ_TINT = """() => {
    const pen = new OffscreenCanvas(1, 1).getContext("2d");
    pen.drawImage(document.querySelector("video"), 0, 0, 1, 1);
    const [red, green] = pen.getImageData(0, 0, 1, 1).data;
    return red > green + 50 ? "red" : green > red + 50 ? "green" : "";
}"""
DROP_FILE = """([name, content]) => {
    const dataTransfer = new DataTransfer();
    dataTransfer.items.add(new File([Uint8Array.from(atob(content), (each) => each.charCodeAt(0))], name));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


@pytest.fixture(scope="module")
def browser():
    if not (program := next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)):
        pytest.skip("Chromium is not installed")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """It fails the test if a script does, if the page breaks its own policy, or if it asks another site."""
    page, faults = browser.new_page(viewport={"width": 1440, "height": 900}), []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda message: "Security Policy" in message.text and faults.append(message.text))
    page.on("request", lambda ask: ask.url.startswith("http://127.0.0.1:") or faults.append(ask.url))
    yield page
    page.close()
    assert not faults


def press(page, keys):
    for key in keys.split():
        page.keyboard.press(key)


def type_class(page, name):
    press(page, "n")
    page.keyboard.insert_text(name)
    press(page, "Enter")


def list_labels(served):
    return [(path.rpartition("/")[2], start, end, name) for (path, start, end), name in served.labels.read()]


def wait_for_tint(page, tint):
    page.wait_for_function(f"() => ({READ_TINT})() === '{tint}'")


def test_a_moment_is_found_played_and_labelled_by_keyboard(page, client, served, footage):
    page.goto(client.url)
    expect(page.locator(".card")).to_have_count(10)
    page.evaluate(
        DROP_FILE, ["mine.mp4", base64.b64encode((footage / "train/red0.mp4").read_bytes()).decode()]
    )
    expect(page.locator(".card .name").first).to_contain_text("red0")

    page.locator(".card", has_text="<b>hall.mkv").first.locator(".thumbnail").click()
    wait_for_tint(page, "red")  # The player opens at the hit, though no browser knows the codec.
    press(page, "Space")
    page.locator("#whole-track input").fill("9")
    wait_for_tint(page, "green")
    press(page, "Shift+ArrowRight Shift+ArrowRight ArrowRight . . i")
    wait_for_tint(page, "red")
    press(page, "Shift+ArrowRight o")
    type_class(page, HOSTILE)
    expect(page.locator("#video-labels")).to_have_text(f"{HOSTILE} 0:30.2–0:40.2")  # noqa: RUF001
    press(page, "ArrowLeft o 1")  # The same class adjusts that label.
    expect(page.locator("#video-labels")).to_contain_text("0:39.2")
    assert list_labels(served) == [("<b>hall.mkv", 30.2, 39.2, HOSTILE)]
    press(page, "Control+z")
    expect(page.locator("#status")).to_contain_text("Undid")
    assert list_labels(served) == [("<b>hall.mkv", 30.2, 40.2, HOSTILE)]

    # Playing runs on from one excerpt into the next.
    near = page.locator("#near-track input")
    last = near.get_attribute("max")
    near.fill(str(float(last) - 0.2))
    press(page, "Space")
    expect(near).to_have_attribute("min", last)

    press(page, "m")
    expect(page.locator("#examples")).to_contain_text("Like <b>hall.mkv, 0:30.2")
    expect(page.locator(".card .name").first).to_contain_text("red")
    press(page, "-")
    expect(page.locator("#examples")).to_contain_text("Not like red")
    press(page, "/")
    page.keyboard.insert_text("a red dog")
    with page.expect_response(lambda reply: "a red dog" in (reply.request.post_data or "")) as searched:
        press(page, "Enter")
    best = client.post("search", text="a red dog").json[0]
    assert searched.value.json()[0] == best
    expect(page.locator(".card .facts").first).to_contain_text(f"{best['score']:.2f}")


def test_proposals_are_answered_quickly_on_a_narrow_screen_behind_a_token(page, served):
    page.set_viewport_size({"width": 390, "height": 780})
    with run_server(served, token=TOKEN) as guarded:
        page.goto(guarded.url)
        for token in ("a wrong guess", TOKEN):
            page.get_by_label("The token").fill(token)
            press(page, "Enter")
            if token != TOKEN:
                expect(page.get_by_role("alert")).to_contain_text("not the token")
        with page.expect_response("**/api/proposals") as proposed:
            page.get_by_role("button", name="Label next").click()
        first = [
            (each["name"].rpartition("/")[2], each["start"], each["end"]) for each in proposed.value.json()
        ]
        expect(page.locator(".card").first).to_be_focused()

        type_class(page, "=1+1")
        expect(page.locator("#status")).to_contain_text("Not saved. A spreadsheet")
        expect(page.locator(".card").first).to_be_focused()
        type_class(page, "one")
        type_class(page, "two " * 40)
        press(page, "s 1 2 1")
        expect(page.locator(".card").nth(6)).to_be_focused()
        names = ["one", ("two " * 40).strip()]
        answers = zip([*first[:2], *first[3:]], [*names, *names, "one"], strict=True)
        assert list_labels(served) == [(*stretch, name) for stretch, name in answers]
        assert page.locator(".card img").first.evaluate("image => image.naturalWidth") > 0

        page.get_by_role("button", name="Labelled").click()
        expect(page.locator(".card")).to_have_count(5)
        page.get_by_text("Train on these labels").press("Enter")
        expect(page.locator("#commands")).to_be_visible()
        expect(page.locator("#commands")).to_contain_text(f"--splits {served.labels.path}")
        page.locator(".card").first.focus()
        press(page, "Delete")
        expect(page.locator(".card")).to_have_count(4)
        press(page, "u Enter")
        expect(page.locator("#label-count")).to_have_text("5")
        for element in ("html", "#player"):
            assert page.locator(element).evaluate("each => each.scrollWidth") == 390
