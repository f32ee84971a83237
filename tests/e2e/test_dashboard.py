"""The dashboard in a real Chromium. DROVER_SCREENSHOTS names a directory for pictures of it."""

import json
import os

import pytest
from adapters import Adapter
from test_fabric import BY_HAND, f  # noqa: F401
from web import Browser

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def browser(tmp_path):
    browser = Browser(tmp_path / "profile")
    yield browser
    complaints = browser.complaints()
    browser.driver.quit()
    assert complaints == []


def sign_in(c, browser):
    link = c.out("drover web").strip()
    browser.driver.get(link)
    shows(c, browser, "Nodes in service")
    return link


def shows(c, browser, words):
    c.until(browser.text, lambda text: words in text)


def click(c, browser, selector, text=""):
    c.until(lambda: browser.find(selector, text)).click()


def picture(browser, name):
    if directory := os.environ.get("DROVER_SCREENSHOTS"):
        browser.driver.save_screenshot(f"{directory}/{name}.png")


def test_a_link_signs_one_browser_in_once(c, browser):
    browser.driver.get(json.loads(c.out("drover web --json"))["url"])
    shows(c, browser, "Run drover web on the cluster")
    picture(browser, "sign-in")
    link = sign_in(c, browser)
    assert "sign-in" not in browser.driver.current_url
    browser.driver.refresh()
    shows(c, browser, "All 4")
    click(c, browser, "button", "Sign out")
    shows(c, browser, "Run drover web on the cluster")
    browser.driver.get(link)
    shows(c, browser, "this link has been used")
    assert "node1" not in browser.text()


def test_a_node_is_seen_to_drain_and_its_page_says_why(local, browser):
    c, adapters = local, {node: Adapter(local, node) for node in local.NODES}
    c.up()
    c.running("-w node1 -c2 -J training")
    sign_in(c, browser)
    assert browser.texts(".map .idle") == [f"node{number}\n0 of 4 CPUs" for number in (2, 3, 4)]

    adapters["node2"].count("port_rcv_errors", 2)
    adapters["node2"].unplug()
    c.becomes(lambda: browser.texts(".map .drained"), ["node2\ndrained"])
    shows(c, browser, "mlx5_0 port 1 DOWN (Polling)")
    picture(browser, "nodes")
    click(c, browser, "button", "1 drained")
    c.becomes(lambda: browser.texts(".map a"), ["node2\ndrained"])
    click(c, browser, ".map a")
    shows(c, browser, "Timeline")
    shows(c, browser, "port_rcv_errors")
    assert "down" in browser.texts(".badge.bad") and "cable" in browser.text()
    picture(browser, "node")


def test_a_job_is_found_explained_and_cancelled_and_its_name_stays_text(c, browser):
    c.running("-N4 --exclusive -J training")
    job = c.submit(f"-N2 -t 30 -J '{MARKUP}'")
    c.held("-J later")
    sign_in(c, browser)
    click(c, browser, "nav a", "Queue")
    c.becomes(lambda: browser.texts("td.name"), ["training", MARKUP, "later"])
    picture(browser, "queue")
    browser.find("input").send_keys("ONERROR")
    c.becomes(lambda: browser.texts("td.name"), [MARKUP])
    click(c, browser, "td a", job)
    shows(c, browser, f"Job {job} of")
    assert browser.texts("h1") == [f"Job {job}: {MARKUP}"] and browser.texts("main img") == []
    picture(browser, "waiting-job")

    click(c, browser, "button", "Cancel job")
    browser.driver.switch_to.alert.dismiss()
    assert c.state(job) == "PENDING"
    click(c, browser, "button", "Cancel job")
    assert browser.driver.switch_to.alert.text == f"Cancel job {job}?"
    browser.driver.switch_to.alert.accept()
    c.wait_state(job, "CANCELLED")
    c.becomes(lambda: browser.texts(".row .badge"), ["cancelled"])
    assert browser.find("button", "Cancel job") is None


def test_attempts_and_use_are_shown_and_the_page_outlasts_the_controller(local, browser):
    c = local.up()
    c.out("sacctmgr -i add account physics")
    c.out(f"sacctmgr -i add user {c.out('id -un').strip()} account=physics")
    job = c.running("-N2 -A physics -J solver", "srun timeout 1 sh -c 'while :; do :; done'; test -e gate || sleep 600")
    sign_in(c, browser)
    browser.driver.execute_script(f"location.hash = 'job/{job}'")
    shows(c, browser, "timeout")
    c.open_gate()
    c.out(f"scontrol requeue {job}")
    shows(c, browser, "CPUs kept busy")
    assert "requeued" in browser.texts("td .badge")
    picture(browser, "job")
    click(c, browser, "nav a", "Usage")
    click(c, browser, "button", "Hour")
    shows(c, browser, "physics")
    picture(browser, "usage")

    click(c, browser, "nav a", "Nodes")
    shows(c, browser, "All 4")
    c.kill("controller")
    shows(c, browser, "Not up to date")


def test_the_fabric_test_is_a_heat_map_with_a_cross_for_a_dead_port(f, browser):  # noqa: F811
    f.up(config=BY_HAND)
    sign_in(f, browser)
    click(f, browser, "nav a", "Fabric")
    click(f, browser, "button", "Run a test")
    f.becomes(lambda: browser.texts(".heat td").count("90 Gb/s"), 12)
    f.cable("node3", network="nowhere")
    f.cable("node2", speed=7_000_000_000)
    click(f, browser, "button", "Run a test")
    f.becomes(lambda: browser.texts(".heat td.bad"), ["fails"] * 6)
    shows(f, browser, "Ports that did not pass")
    picture(browser, "fabric")


def test_ten_thousand_nodes_fit_on_one_screen_and_can_be_searched(c, browser):
    sign_in(c, browser)
    # The real answer, with each node many times over.
    browser.driver.execute_script("""
        const real = window.fetch;
        window.fetch = async (url, options) => {
            const response = await real(url, options);
            if (!url.endsWith("/cluster")) return response;
            const cluster = await response.json();
            const nodes = Array.from({ length: 10000 }, (_, at) => ({
                ...cluster.nodes[0], name: `gpu${at}`, state: ["allocated", "allocated", "mixed", "idle"][(at >> 7) % 4],
                ...(at % 997 === 5 && { state: "drained", trouble: "mlx5_3 port 1 DOWN (Polling)" }),
            }));
            return Response.json({ ...cluster, nodes });
        };
    """)
    shows(c, browser, "All 10,000")
    assert browser.find(".map").size["height"] < 700
    assert len(browser.texts(".map .drained")) == 11
    picture(browser, "large")
    browser.find("input").send_keys("gpu9999")
    c.becomes(lambda: browser.texts(".map a"), ["gpu9999\n0 of 4 CPUs"])
