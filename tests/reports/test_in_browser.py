import numpy as np
import pytest
from playwright.sync_api import expect

import stetho


@pytest.fixture(scope="module")
def browser(launch):
    return launch()


@pytest.fixture
def page(browser):
    """A page that fails its test on any script error, or any request beyond local files."""
    page = browser.new_page(offline=True)
    problems = []
    page.on("pageerror", lambda error: problems.append(error))
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on(
        "request", lambda sent: sent.url.startswith(("file:", "data:")) or problems.append(sent)
    )
    yield page
    page.close()
    assert problems == []


@pytest.fixture
def show(page, tmp_path):
    def show(result, **options):
        (tmp_path / "report.html").write_text(result.to_html(**options), encoding="utf-8")
        page.goto((tmp_path / "report.html").as_uri())
        return result

    return show


def seconds_at(page, selector, duration_s):
    box, plot = (page.locator(name).first.bounding_box() for name in (selector, "#timeline"))
    return duration_s * (box["x"] - plot["x"]) / plot["width"]


def test_clicking_an_event_plays_just_that_event(page, show, wheezing):
    event = show(stetho.analyze(wheezing.recording)).events[0]
    expect(page.locator("h1")).to_have_text("Wheezes detected")
    assert seconds_at(page, "button.wheeze", 15) == pytest.approx(event.start_s, abs=0.05)
    audio = page.locator("audio")
    page.locator("button.wheeze").first.click()
    expect(audio).to_have_js_property("paused", False)
    expect(audio).to_have_js_property("paused", True)
    played = audio.evaluate("audio => [audio.played.start(0), audio.played.end(0)]")
    assert played == pytest.approx([event.start_s, event.end_s], abs=0.45)
    assert seconds_at(page, "#cursor", 15) == pytest.approx(played[1], abs=0.2)


def test_the_lung_and_the_heart_sound_can_each_be_played(page, show):
    show(stetho.analyze(stetho.simulate(heart_db=6).recording))
    audio, heard = page.locator("audio"), set()
    page.locator("#timeline img").click()
    for name in "Heart", "Lung", "Recording":
        page.get_by_label(name, exact=True).check()
        expect(audio).to_have_js_property("duration", 15)
        assert audio.evaluate("audio => audio.currentTime") == pytest.approx(7.5, abs=0.1)
        heard.add(audio.evaluate("audio => audio.src"))
    assert len(heard) == 3


def test_a_networks_reasons_lie_along_the_timeline(page, show, wheezing, wheeze_model):
    show(stetho.analyze(wheezing.recording, model=wheeze_model))
    for name in "Segments", "Occlusion", "Grad-CAM", "Attention":
        expect(page.get_by_role("img", name=name)).to_be_visible()
    expect(page.locator("main")).to_contain_text("of the frames are hot")
    expect(page.get_by_role("cell", name="0 to 130 Hz")).to_be_visible()


def test_clicking_the_plot_seeks(page, show, wheezing):
    show(stetho.analyze(wheezing.recording))
    expect(page.locator("audio")).to_have_js_property("duration", 15)
    page.locator("#timeline img").click()
    assert page.locator("audio").evaluate("audio => audio.currentTime") == pytest.approx(
        7.5, abs=0.1
    )


def test_a_long_report_fits_a_phone_and_scrolls_to_the_event_that_plays(page, show, wheezing):
    page.set_viewport_size({"width": 360, "height": 740})
    show(stetho.analyze(np.tile(wheezing.recording.samples, 24), sample_rate=8000))
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.locator("td button").last.click()
    page.locator("#scroller").evaluate("plot => plot.parentNode.scrollIntoView()")
    expect(page.locator("#cursor")).to_be_in_viewport()
    assert seconds_at(page, "#cursor", 360) > 350


@pytest.mark.parametrize("length", [1, 40_000])
def test_an_unusable_recording_is_not_called_clear(page, show, length):
    show(stetho.analyze(np.zeros(length), sample_rate=44100 if length == 1 else 8000))
    expect(page.locator("h1")).to_contain_text("Unusable")
    expect(page.locator("main")).not_to_contain_text("detected")


def test_an_anonymous_report_shows_the_findings_without_a_player(page, show, wheezing):
    result = show(stetho.analyze(wheezing.recording), anonymous=True)
    expect(page.locator("audio, button, [data-flac]")).to_have_count(0)
    expect(page.locator("span.mark.wheeze")).to_have_count(len(result.events))


def test_the_index_links_to_each_report(page, tmp_path, encode, wheezing):
    encode(tmp_path / "in" / "bed #1" / "50% é.wav", wheezing.recording.samples)
    list(stetho.analyze_many(tmp_path / "in", out=tmp_path / "out"))
    page.goto((tmp_path / "out" / "index.html").as_uri())
    page.get_by_role("link", name="50% é.wav").click()
    expect(page.locator("h1")).to_have_text("Wheezes detected")


def test_a_notebook_shows_the_report(page, wheezing):
    page.set_content(stetho.analyze(wheezing.recording)._repr_html_())
    expect(page.frame_locator("iframe").locator("h1")).to_have_text("Wheezes detected")
