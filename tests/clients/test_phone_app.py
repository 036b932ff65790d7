"""The phone app in a real browser, against a real server that needs a key."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from playwright.sync_api import expect

import milliner
from milliner.demo.models import train_digits
from milliner_models.store import Store
from milliner_service.http.routes.pages import FOLDER
from tests.support import speech
from tests.support.browser import PHONE, chromium
from tests.support.commands import succeed
from tests.support.journals import feedback_in
from tests.support.needs import PENGUINS
from tests.support.pictures import DIGITS, saved, stripes, write_stripes
from tests.support.recordings import RATE, encode, spoken
from tests.support.server import serving
from tests.support.stored import STORED
from tests.support.voice import train_commands

MARKUP = "<img src=x onerror=alert(1)>"
CLIP = "ls-1688-142285-0004"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("phone")
    store = Store(folder / "store")
    shutil.copytree(speech.store_with(tmp_path_factory, "whisper").location, store.location)
    quietly = {"store": store.location, "quiet": True, "model": "linear"}
    milliner.train(PENGUINS, "species", name="penguins", **quietly)
    marked = pd.DataFrame({MARKUP: [MARKUP, "b"] * 20, "append": np.arange(40) % 7 / 2})
    milliner.train(marked.assign(y=marked[MARKUP]), "y", name="markup", **quietly)
    rates = {
        "rate": [f"{n}%" for n in range(5, 95)],
        "at": [f"2024-03-{n % 9 + 10}T0{n % 7}:30Z" for n in range(90)],
    }
    milliner.train(
        pd.DataFrame(rates).assign(y=range(90)), "y", name="rates", timezone="Asia/Tokyo", **quietly
    )
    said = [
        f"{want} number {n}, please" for n in range(60) for want in ("Refund order", "Book table")
    ]
    tickets = {"message": said, "items": np.arange(120) % 7, "y": ["refund", "booking"] * 60}
    milliner.train(pd.DataFrame(tickets), "y", name="tickets", **quietly)
    write_stripes(folder / "stripes", each=20)
    milliner.train(folder / "stripes", name="stripes", **quietly | {"model": "cnn"})
    train_digits(store)
    train_commands(store)
    shutil.copytree(STORED / "0.2.0" / "patients", Path(store.location, "patients"))
    scopes = ["--scope=predict", "--scope=explain", "--scope=feedback"]
    key = succeed("keys", "create", "phone", *scopes, "--store", store.location)["key"]
    with serving(store) as server:
        server.key, server.store = key, store
        yield server


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    microphone = tmp_path_factory.mktemp("microphone") / "clip.wav"
    microphone.write_bytes(encode(np.pad(speech.clip(CLIP)[0], RATE // 2)))
    fake = f"--use-file-for-fake-audio-capture={microphone}%noloop"
    with chromium("--use-fake-device-for-media-stream", fake) as browser:
        yield browser


@pytest.fixture
def page(browser, server, request):
    """Set SCREENSHOTS to a folder to see how each test ends, in both themes."""
    with browser.new_context(**PHONE) as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog))
        page.goto(server.url)
        expect(page.get_by_role("alert")).to_have_text("This server needs an API key.")
        enter_key(page, server.key)
        yield page
        assert errors == []
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["viewport"]["width"]
        for theme in ("light", "dark") if "SCREENSHOTS" in os.environ else ():
            page.emulate_media(color_scheme=theme)
            page.screenshot(
                path=Path(os.environ["SCREENSHOTS"], f"{request.node.name}-{theme}.png")
            )


def enter_key(page, key):
    page.get_by_label("API key, kept").fill(key)
    page.get_by_role("button", name="Save").click()


def choose(page, model):
    page.get_by_label("Model", exact=True).select_option(model)


def prediction(page):
    return page.locator(".prediction")


def test_form(page):
    choose(page, "penguins")
    page.get_by_label("island").select_option("Biscoe")
    sizes = {"bill_length": "47.5", "bill_depth": "15", "flipper": "218", "body_mass": "5000"}
    for label, value in (sizes | {"year": ""}).items():
        page.get_by_label(label).fill(value)
    page.get_by_role("button", name="Predict").click()
    expect(prediction(page)).to_have_text("Gentoo")
    answer = page.get_by_role("region", name="Answer")
    expect(answer.get_by_role("listitem")).to_have_count(3)
    expect(answer).to_contain_text("year is missing")
    expect(answer).to_contain_text("penguins, version 1, in")


def test_a_wrong_answer_is_corrected(page, server):
    for name in ("penguins", "rates"):
        choose(page, name)
        page.get_by_role("button", name="Predict").click()
        page.get_by_role("button", name="That's wrong").click()
        right, send = page.get_by_label("The right answer"), page.get_by_role("button", name="Send")
        if name == "penguins":
            right.select_option("Chinstrap")
        else:
            right.fill("much")
            send.click()
            expect(page.get_by_role("region", name="Answer")).to_contain_text("the label 'much'")
            right.fill("12.5")
        send.click()
        expect(page.get_by_text("Your correction was sent")).to_be_visible()
    (bird,), (rate,) = (feedback_in(server.store, name) for name in ("penguins", "rates"))
    assert (bird.label, rate.label, rate.is_complaint) == ("Chinstrap", 12.5, True)
    assert bird.device == rate.device is not None


def test_the_form_speaks_in_a_columns_own_terms(page):
    choose(page, "rates")
    expect(page.get_by_label("rate (%)")).to_have_value("50")
    expect(page.get_by_label("at (Asia/Tokyo)")).to_have_value("2024-03-01T12:00")
    page.get_by_label("rate (%)").fill("4500")
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_role("region", name="Answer")).to_contain_text("rate is far outside")


def test_a_text_has_a_box_of_several_lines(page):
    choose(page, "tickets")
    box, answer = page.get_by_label("message"), page.get_by_role("region", name="Answer")
    box.fill("word " * 1001)
    page.get_by_role("button", name="Predict").click()
    expect(answer).to_contain_text("message is too long")
    box.fill("Hello 👋")
    box.press("Enter")
    box.press_sequentially("I would like to book a table.")
    with page.expect_request("**/tickets:predict") as sent:
        page.get_by_role("button", name="Predict").click()
    message = sent.value.post_data_json["instances"][0]["message"]
    assert message == "Hello 👋\nI would like to book a table."
    expect(answer).not_to_contain_text("too long")
    expect(prediction(page)).to_have_text("Not sure")
    expect(answer).to_contain_text("Best guess: booking")
    assert box.bounding_box()["width"] > 1.9 * page.get_by_label("items").bounding_box()["width"]


def test_an_answers_reasons_are_drawn_as_bars(page):
    choose(page, "tickets")
    page.get_by_label("message").fill("I would like to book a table.")
    page.get_by_role("button", name="Predict").click()
    reasons = page.get_by_role("list", name="Reasons")
    expect(reasons).to_contain_text("“book” +")
    assert reasons.locator(".raises").first.bounding_box()["width"] > 50


def test_categories_that_are_withheld_are_typed(page):
    choose(page, "patients")
    page.get_by_label("contact").fill("person0@example.com")
    page.get_by_label("ward").fill("east")
    page.get_by_role("button", name="Predict").click()
    expect(prediction(page)).to_have_text("returns")
    expect(page.locator(".warning")).to_have_count(0)


@pytest.mark.parametrize("has_websockets", [True, False])
def test_words_show_while_recording_or_else_the_recording_is_sent(page, has_websockets):
    if not has_websockets:
        page.route_web_socket("**/v1/realtime*", lambda socket: socket.close())
        page.reload()
    uploads = []
    page.on("request", lambda request: ":predict" in request.url and uploads.append(request))
    choose(page, "whisper")
    page.context.grant_permissions(["microphone"])
    samples, said = speech.clip(CLIP)
    page.get_by_role("button", name="Hold to record").hover()
    page.mouse.down()
    expect(page.get_by_role("button", name="Recording…")).to_be_visible()
    page.wait_for_timeout(1000 * len(samples) / RATE + 1500)
    if has_websockets:
        expect(prediction(page)).to_contain_text("statement")
    page.mouse.up()
    expect(page.get_by_text("whisper, version 1")).to_be_visible()
    assert speech.errors(said, prediction(page).inner_text()) <= 3
    assert len(uploads) == (not has_websockets)


def test_a_model_of_one_text_takes_a_recording_too(page):
    choose(page, "commands")
    expect(page.get_by_role("button", name="Hold to record")).to_be_visible()

    def send(content):
        with page.expect_file_chooser() as picker:
            page.get_by_role("button", name="Choose a recording").click()
        picker.value.set_files({"name": "a.wav", "mimeType": "audio/wav", "buffer": content})

    send(encode(np.zeros(RATE)))
    expect(prediction(page)).to_have_text("No speech was heard.")
    send(spoken("Please play some music."))
    expect(prediction(page)).to_have_text("music")
    expect(page.locator("q")).to_contain_text("music")


def test_denied_microphone(page):
    choose(page, "whisper")
    page.context.grant_permissions([])
    page.get_by_role("button", name="Hold to record").press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("The microphone was denied")


def test_photo(page, server):
    choose(page, "stripes")

    def send(content):
        with page.expect_file_chooser() as picker:
            page.get_by_role("button", name="Take a photo").click()
        picker.value.set_files({"name": "a.jpg", "mimeType": "image/jpeg", "buffer": content})

    send(b"not a picture")
    expect(page.get_by_role("alert")).to_contain_text("The server refused")
    for upright, name in enumerate(("lying", "upright")):
        send(saved(stripes(upright, seed=999, side=200), "JPEG"))
        expect(prediction(page)).to_have_text(name)
    page.get_by_role("button", name="That's wrong").click()
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_text("Your correction was sent")).to_be_visible()
    assert [line.label for line in feedback_in(server.store, "stripes")] == ["lying"]


def test_drawing(page):
    choose(page, "digits")
    pad = page.get_by_role("img", name="Drawing pad").bounding_box()
    for digit in (4, 3):
        page.get_by_role("button", name="Clear").click()
        for stroke in DIGITS[digit]:
            points = [(pad["x"] + 50 + 150 * x, pad["y"] + 40 + 170 * y) for x, y in stroke]
            page.mouse.move(*points[0])
            page.mouse.down()
            for point in points[1:]:
                page.mouse.move(*point)
            page.mouse.up()
        expect(prediction(page)).to_have_text(str(digit))


def test_names_stay_text(page):
    choose(page, "markup")
    page.get_by_label(MARKUP).select_option(MARKUP)
    page.get_by_role("button", name="Predict").click()
    expect(prediction(page)).to_have_text(MARKUP)
    expect(page.locator("main img")).to_have_count(0)


def test_the_key_is_kept_and_a_wrong_one_is_named(page):
    choose(page, "penguins")
    page.reload()
    expect(page.get_by_label("Model", exact=True)).to_have_value("penguins")
    page.get_by_role("button", name="API key").click()
    enter_key(page, "wrong")
    expect(page.get_by_role("alert")).to_have_text("The server refused this API key.")


def test_the_device_id_is_sent_and_kept(page):
    sent = set()
    for _ in range(2):
        with page.expect_request("**/v1/models") as listing:
            page.reload()
        sent.add(listing.value.headers["x-device-id"])
    assert len(sent) == 1


def test_offline(page):
    page.evaluate("navigator.serviceWorker.ready")
    kept = page.evaluate("async () => (await (await caches.open('milliner')).keys()).length")
    assert kept == len(list(FOLDER.iterdir())) - len(
        ["worker.js", "icon-512.png", "docs.html", "docs.js"]
    )
    choose(page, "penguins")
    page.context.set_offline(True)
    page.get_by_role("button", name="Predict").click()
    expect(page.get_by_text("You are offline")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("Not sent")
    page.reload()
    expect(page.get_by_role("button", name="Try again")).to_be_visible()


def test_it_is_installable(page):
    devtools = page.context.new_cdp_session(page)
    assert devtools.send("Page.getAppManifest")["errors"] == []
    obstacles = devtools.send("Page.getInstallabilityErrors")["installabilityErrors"]
    assert {obstacle["errorId"] for obstacle in obstacles} <= {"in-incognito"}


def test_the_docs_page_shows_real_fields_and_sends_its_example(page, server):
    page.goto(f"{server.url}/docs")
    expect(page.get_by_role("cell", name=MARKUP, exact=True, include_hidden=True)).to_have_count(2)
    route = page.locator("details", has_text="/v1/models/penguins:predict")
    route.locator("summary").click()
    expect(route).to_contain_text("Seen in training: Biscoe, Dream, Torgersen")
    route.get_by_role("button", name="Send").click()
    expect(route.locator("pre")).to_contain_text('"probabilities"')
