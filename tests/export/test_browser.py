"""Pictures as a real browser lays them out, with its own fonts."""

import shutil

import pytest

import jitree
from tests.export.saved import saved_table
from tests.support import samples
from tests.support.decisions import loans

FAULTS = """() => {
    const faults = [], box = element => element.getBoundingClientRect();
    const within = (a, b) =>
        a.left > b.left - 1 && a.right < b.right + 1 && a.top > b.top - 1 && a.bottom < b.bottom + 1;
    const meet = (a, b) => a.left < b.right - 1 && b.left < a.right - 1 && a.top < b.bottom - 1 && b.top < a.bottom - 1;
    for (const svg of document.querySelectorAll("svg")) {
        const groups = [...svg.querySelectorAll("g")], texts = [...svg.querySelectorAll("text")];
        for (const text of texts) {
            const frame = text.closest("g")?.querySelector("rect") ?? svg;
            if (!within(box(text), box(frame))) faults.push("spills: " + text.textContent);
        }
        const parts = groups.length ? groups : texts, boxes = parts.map(box);
        boxes.forEach((own, i) => {
            if (!within(own, box(svg))) faults.push("clipped: " + parts[i].textContent);
            if (boxes.slice(0, i).some(other => meet(own, other))) faults.push("overlaps: " + parts[i].textContent);
        });
    }
    if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
    return faults;
}"""


def pages():
    X, _, amount = samples.messy()
    for kind in samples.KINDS:
        yield kind, jitree.export_svg(samples.fitted(kind), highlight=X.iloc[0])._repr_html_()
        extras = dict.fromkeys(("node_ids", "class_counts", "impurity", "gain"), True)
        yield (
            f"{kind}, top down",
            jitree.export_svg(samples.fitted(kind), orientation="top_down", **extras)._repr_html_(),
        )
    yield "dates", jitree.report(jitree.RandomForestRegressor(10, random_state=0).fit(X, amount), X, amount)
    yield "a rare class", jitree.report(jitree.RandomForestClassifier(20, random_state=0).fit(*loans()), *loans())
    X, y = saved_table()
    yield "decided columns", jitree.report(jitree.DecisionTreeClassifier(max_depth=3).fit(X, y), X, y)
    for name, (X, y) in {"forty ways": samples.many_ways(), "markup": samples.awkward()}.items():
        yield name, jitree.report(jitree.ID3Classifier().fit(X, y), X, y)


@pytest.mark.processes
@pytest.mark.skipif(not shutil.which("chromium"), reason="Chromium is not installed")
def test_nothing_overlaps_spills_runs_or_loads():
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        events = []
        page.on("request", events.append)
        page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
        for name, html in pages():
            page.set_content(html)
            assert page.locator("svg text").count() > 10, name
            assert page.evaluate(FAULTS) == [], name

        assert "<script>alert(1)</script>" in page.inner_text("body")
        assert page.locator("script").count() == 0 and events == []
        for scheme, ink in (("light", "rgb(0, 0, 0)"), ("dark", "rgb(255, 255, 255)")):
            page.emulate_media(color_scheme=scheme)
            assert page.locator("svg text").last.evaluate("text => getComputedStyle(text).fill") == ink

        page.add_style_tag(content="text { letter-spacing: 4px }")
        assert page.evaluate(FAULTS), "the check must notice text that is too wide"
