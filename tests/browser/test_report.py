"""Browser tests of the front end, in an offline report."""

import re
from dataclasses import replace

import pytest
from playwright.sync_api import expect

import context_lab as cl
from context_lab.providers import build_trace
from context_lab.views import page as parts
from tests.browser.inspector_driver import InspectorDriver, find_accessibility_violations
from tests.chats import SUPPORT_MESSAGES, make_chat_trace
from tests.views import sample_traces

pytestmark = pytest.mark.browser
TABS = ("Blocks", "Changes", "Tools", "Cost", "Attention", "Reply")


@pytest.fixture(scope="module")
def support():
    return sample_traces.build_support_trace()


@pytest.fixture(scope="module")
def compacted_step(support):
    return next(step for step, window in enumerate(support) if window.changes)


@pytest.fixture
def open_report(page):
    def open_offline(result, **options):
        page.context.set_offline(True)
        page.goto(cl.report(result, "report.html", **options).resolve().as_uri())
        return InspectorDriver(page)

    return open_offline


def test_report_opens_offline_and_shows_utilization_by_segment(open_report, page, support):
    view, last = open_report(support).wait_until_rendered(), support[-1]
    expect(view.root).to_contain_text(f"{last.tokens * 100 // last.budget}% full")
    expect(view.root).to_contain_text("of it is tool results, led by search_orders")
    assert page.monitor.hosts == set()


def test_clicking_a_compacted_step_shows_its_diff(open_report, support, compacted_step):
    view = open_report(support)
    view.open_tab("Cost")
    view.click_step(compacted_step)
    expect(view.panel).to_contain_text(
        f"{cl.diff(support[compacted_step]).tokens_saved:,} tokens saved"
    )
    expect(view.panel).to_contain_text(support[compacted_step].changes[0].reason)
    view.panel.get_by_role("row", name="track_parcel").first.click()
    expect(view.text.locator("del").first).to_be_attached()


def test_any_two_steps_compare_as_in_python(open_report, support, compacted_step):
    view = open_report(support)
    view.click_step(compacted_step + 1)
    view.open_tab("Changes").get_by_label("Compare with step").fill("4")
    counts = cl.diff(support[4], support[compacted_step + 1]).counts
    expect(view.panel).to_contain_text(f"{counts['kept']} kept")
    expect(view.panel.locator("tbody tr")).to_have_count(sum(counts.values()) - counts["kept"])
    expect(view.panel).to_contain_text(support[compacted_step].changes[0].reason)


@pytest.mark.parametrize("usage_ratio", [0.83, 1.4])
def test_block_counts_match_python_when_reported_usage_differs(open_report, support, usage_ratio):
    window = support[6]
    response = window.response | {"usage": {"prompt_tokens": round(window.tokens * usage_ratio)}}
    window = build_trace([replace(window.call, response=response)])[0]
    view = open_report(window)
    view.click_button("In order")
    expect(view.panel.locator(".cl-amount")).to_have_text(
        [f"{block.tokens:,}" for block in window.blocks]
    )


def test_everything_works_by_keyboard(open_report, page, support):
    view = open_report(support).wait_until_rendered()
    while not view.timeline.evaluate("node => node == document.activeElement"):
        page.keyboard.press("Tab")
    for key in ("Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft"):
        page.keyboard.press(key)
    view.expect_selected_step(2)
    for key in ("Tab", "End"):
        page.keyboard.press(key)
    expect(view.text).to_have_text(support[2].blocks[-1].text)
    for key in ("Tab", "ArrowRight", "ArrowRight"):
        page.keyboard.press(key)
    expect(view.panel).to_have_accessible_name("Tools")
    for key in ("Tab", "Tab", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(view.root.get_by_role("searchbox")).to_have_value("track_parcel")
    view.expect_selected_step(2)


def test_search_finds_blocks_and_the_steps_that_have_them(open_report, support):
    view = open_report(support)
    view.root.get_by_role("searchbox").fill("GIFT CARD")
    expect(view.panel).to_contain_text("1 block found")
    expect(view.text.locator("mark")).to_have_text("gift card")
    view.click_step(0)
    expect(view.panel).to_contain_text("the timeline shows the steps that have it")
    expect(view.timeline.locator(".cl-lane i")).to_have_count(1)


def test_click_on_the_map_opens_that_block(open_report, support):
    view = open_report(support)
    view.map.click(position={"x": 4, "y": 10})
    expect(view.text).to_have_text(sample_traces.INSTRUCTIONS)


def test_attention_tab_lists_the_same_at_risk_blocks_as_python(open_report, support):
    at_risk = cl.attention(support[9]).at_risk
    rows = (
        open_report(support[9]).open_tab("Attention").locator("tbody tr", has_text="in the trough")
    )
    expect(rows.filter(has_not_text="needed")).to_have_count(len(at_risk))
    assert at_risk


def test_lost_fact_links_to_the_step_that_lost_it(open_report, page):
    trace = make_chat_trace(
        SUPPORT_MESSAGES,
        trim_history=lambda messages: (
            messages if len(messages) < 7 else [messages[0], *messages[5:]]
        ),
    )
    view = open_report(cl.facts(trace))
    view.click_step(0)
    page.get_by_role("row", name="A-12345").first.click()
    view.expect_selected_step(3)
    expect(view.panel).to_contain_text("dropped by framework")
    view.root.get_by_role("button", name=re.compile("needed facts? lost")).click()
    expect(view.panel.get_by_role("row", name="A-12345")).to_contain_text("lost")


def test_agents_have_lanes_and_side_calls_show(open_report):
    view = open_report(sample_traces.build_team_trace())
    expect(view.timeline.locator(".cl-lane")).to_have_text(["planner", "researcher", "writer"])
    view.click_step(5)
    expect(view.open_tab("Reply")).to_contain_text("from the summary call")


def test_heat_ranks_the_blocks(open_report, support):
    heat = [{7: 1.0, 0: 0.3, 1: None}.get(index, 0.0) for index in range(len(support[3].blocks))]
    view = open_report(parts.Page("Why", [parts.Inspector(support, 3, heat=heat)]))
    expect(view.root.locator(".cl-heat i")).to_have_count(2)
    expect(view.text).to_have_text(support[3].blocks[7].text)


def test_zoomed_timeline_selects_the_clicked_step(open_report, page):
    view = open_report(
        make_chat_trace(sample_traces.build_coding_messages(403))
    ).wait_until_rendered()
    view.click_step(100)
    box = view.timeline.locator(".cl-overlay").bounding_box()
    x, y = (lambda fraction: box["x"] + box["width"] * fraction), box["y"] + 60
    page.mouse.move(x(0.1), y)
    page.mouse.down()
    page.mouse.move(x(0.2), y, steps=4)
    page.mouse.up()
    expect(view.timeline.locator(".cl-cursor")).to_have_count(0)
    page.mouse.click(x(0.52), y)
    view.expect_selected_step(30)


def test_html_in_messages_is_displayed_and_not_executed(open_report, page):
    trace = replace(
        make_chat_trace(sample_traces.build_private_messages()), name=sample_traces.UNSAFE_TEXT
    )
    view = open_report([sample_traces.build_team_trace(), trace])
    page.get_by_label("Trace", exact=True).select_option("1")
    view.root.get_by_role("searchbox").fill("<script>")
    expect(view.text).to_contain_text("<script>window.hacked=1</script><img src=x")
    assert page.evaluate("window.hacked") is None


def test_report_without_text_still_shows_token_counts(open_report, support, compacted_step):
    view = open_report(support, text=False)
    view.click_step(compacted_step)
    expect(view.panel).to_contain_text("tokens saved")
    expect(view.panel).to_contain_text("The text is not kept")


@pytest.mark.parametrize(("theme", "width"), [("light", 700), ("dark", 1400), ("dark", 380)])
def test_no_tab_overflows_or_has_a_serious_accessibility_finding(
    open_report, page, support, compacted_step, theme, width
):
    page.emulate_media(color_scheme=theme)
    page.set_viewport_size({"width": width, "height": 1000})
    view = open_report(support)
    view.click_step(compacted_step)
    for tab in TABS:
        view.open_tab(tab)
        assert find_accessibility_violations(page, "html") == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
