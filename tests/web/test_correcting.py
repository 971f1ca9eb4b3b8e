"""Correcting a held file in a browser."""

import io
import sqlite3
import zipfile
from contextlib import closing

import pytest
import xlsxwriter
from selenium.webdriver import ActionChains, Keys

from processes import EXAMPLES
from scripted import provides
from servers import wait_until
from sidings.api import Rejected
from sidings.testing import Harness
from sidings.web.site import serve_admin
from web.operating import HEADER, attached, deploy_job, hold, hold_file, in_both_browsers, load_file, sales

pytestmark = pytest.mark.xdist_group("browsers")


@in_both_browsers
def test_a_bad_file_is_found_corrected_and_loaded_by_keyboard(browser, site):
    (site.folder / "drop").mkdir()
    (site.folder / "drop/brest.csv").write_text(f"{HEADER}\nbrest,000042,2026-12-14,00123,Toaster,1,4.9.9,\n")
    values = ["--set=DropInDirectory=drop", "--set=DatabaseUrl=sqlite:///shops.db"]
    running = site.start(EXAMPLES / "shop", EXAMPLES / "central", *values)
    link = site.run("console").stdout.strip()
    assert (site.home / "admin.token").read_text() not in link
    browser.driver.get(link)
    browser.sees("1 message is held", "h1")
    assert browser.driver.current_url == f"{running.admin_url}/#/"
    browser.tab_to("brest.csv")
    browser.press(Keys.ENTER)
    browser.sees("2", ".faulty")
    browser.tab_to("is not a number")
    browser.press(Keys.ENTER, "4.99")
    browser.driver.switch_to.active_element.send_keys(Keys.CONTROL, Keys.ENTER)
    browser.lists("dialog mark", ["4.9.9", "4.99"])
    browser.press(Keys.TAB, Keys.ENTER)
    browser.sees("1 row loaded", ".verdict")
    with closing(sqlite3.connect(site.folder / "shops.db")) as database:
        assert database.execute("SELECT order_id, unit_price FROM commands").fetchall() == [("000042", 4.99)]
    assert browser.texts(".timeline .badge") == ["accepted", "held", "retried", "done"]
    browser.sees("line 2 + brest,000042,2026-12-14,00123,Toaster,1,4.99,", ".timeline")
    browser.click("Overview")
    browser.sees("All is well")
    running.kill()
    browser.sees("The node does not answer. This page is as it was at")


@in_both_browsers
def test_the_cell_that_a_fault_names_is_the_one_that_is_corrected(console, node, postgresql):
    deploy_job(node, postgresql)
    rows = "HDMI cable 1.5 m,1.5,4.99", "Kettle 😀,,4.99", '"Pan\r\nx, 28 cm",x,4.99', "Pot,1,4.99"
    console.open(f"held/{load_file(node, sales(*rows), 'line 5.csv')}")
    console.lists(".faulty", ["2", "3", "5"])
    console.retype_fault("22")
    console.retype_fault("2")
    console.retype_fault("3", 2)
    console.retype_fault("4", 3)
    console.click("Retry with changes")
    console.lists("dialog mark", ["1.5", "2", "", "3", "x", "4"])
    console.click("Send and retry", "dialog")
    console.sees("Retried, and done")
    assert postgresql.run("SELECT product, quantity FROM commands ORDER BY order_id") == [
        ("HDMI cable 1.5 m", 2),
        ("Kettle 😀", 3),
        ("Pan\r\nx, 28 cm", 4),
        ("Pot", 1),
    ]


def test_a_fault_names_its_file_in_a_zip_and_its_cell_in_a_workbook(console, node, sqlite):
    text = sales("Pot,1,4.9.9")
    with zipfile.ZipFile(zipped := io.BytesIO(), "w") as archive:
        archive.writestr("good.csv", sales("Pan,1,4.99"))
        archive.writestr("bad.csv", text)
    with xlsxwriter.Workbook(workbook := io.BytesIO()) as book:
        sheet = book.add_worksheet("Monday")
        for number, line in enumerate(text.splitlines()):
            sheet.write_row(number, 0, line.split(","))
    deploy_job(node, sqlite)
    console.open(f"held/{load_file(node, zipped.getvalue(), 'week.zip')}")
    console.sees("In bad.csv, line 2, column unit_price: ", ".reason")
    console.open(f"held/{load_file(node, workbook.getvalue(), 'week.xlsx')}")
    console.sees('Sheet "Monday", cell G2, column unit_price: ', ".reason")


def test_a_mark_follows_its_cell_through_edits_and_goes_with_its_line(console, node):
    text = "a,b\n4.9.9,4.9.9\n1,4.9.9\n2,4.9.9\n"
    console.open(f"held/{hold_file(node, text.encode(), text)[0]}")
    console.retype_fault(Keys.HOME + Keys.ENTER * 2)
    console.lists(".faulty", ["4", "5", "6"])
    console.retype_fault(Keys.HOME, 2)
    ActionChains(console.driver).key_down(Keys.SHIFT).send_keys(Keys.DOWN).key_up(Keys.SHIFT).perform()
    console.press(Keys.DELETE)
    console.retype_fault("", 3)
    assert (console.selected(), console.texts(".faulty")) == ("4.9.9", ["4", "5"])


def test_the_cell_scrolls_into_view_on_a_phone(console, node):
    text = "a,b\n" * 200 + "x" * 150 + ",4.9.9\n"
    id, _ = hold_file(node, text.encode(), text, cause="It is not a number. " * 20)
    with console.at_width(390, 600):
        console.open(f"held/{id}")
        console.retype_fault("")
        line = console.run("return document.querySelector('.faulty').getBoundingClientRect().bottom")
        hidden, room, whole = console.run(
            "const box = document.activeElement; return [box.scrollLeft, box.clientWidth, box.scrollWidth]"
        )
    assert 0 < line <= 600
    assert hidden + room >= whole - 10


@pytest.mark.parametrize(
    ("encoding", "text"),
    [
        ("cp1252", 'nom;prix\r\nCafetière 1\xa0€;4.9.9\r\n"deux\nlignes";œ\r\nfin\r'),
        ("cp1250", "miasto\nŁódź 4.9.9\n"),
        ("utf-16-le", "\ufeffnom\tprix\r\n茶 😀\t4.9.9\r\n"),
        ("utf-16-be", "nom,prix\rthé,4.9.9"),
        ("utf-8", "\ufeffnom,prix\n1\u202f000 e\u0301 ␊ ,4.9.9  \n\n\x1a"),
    ],
    ids=lambda value: value if value.isascii() else "",
)
def test_an_edit_changes_no_other_byte(console, node, encoding, text):
    id, received = hold_file(node, text.encode(encoding), text, encoding)
    console.open(f"held/{id}")
    console.retype_fault("4,99 €")
    console.send_changes()
    assert attached(received) == text.replace("4.9.9", "4,99 €").encode(encoding)


@pytest.mark.parametrize("setting", ["", "<job:encoding>cp1252</job:encoding>"], ids=["found", "set"])
def test_the_letters_that_are_shown_are_those_that_load(console, node, sqlite, tmp_path, setting):
    descriptor = (EXAMPLES / "central/job/jbi.xml").read_text()
    (folder := tmp_path / "job").mkdir()
    (folder / "jbi.xml").write_text(descriptor.replace("<job:table>", f"{setting}<job:table>"))
    node.deploy(folder, DatabaseUrl=sqlite.url)
    console.open(f"held/{load_file(node, sales('Čaj,1,4.9.9').encode('cp1250'))}")
    console.click("Windows-1250")
    assert "Čaj" in console.find("textarea").get_property("value")
    console.find("textarea").send_keys(Keys.CONTROL, Keys.END, Keys.NULL, Keys.LEFT * 3, Keys.BACKSPACE)
    console.send_changes()
    console.sees("Retried, and done")
    assert sqlite.run("SELECT product FROM commands") == [("Čaj",)]


def test_a_file_whose_encoding_the_job_doubts_loads_as_it_is_shown(console, node, sqlite):
    products = ["Żółta łyżka stołowa", "Śliwki w czekoladzie", "Książka kucharska", "Mąka pszenna świeża"]
    deploy_job(node, sqlite)
    console.open(f"held/{load_file(node, sales(*(f'{each},1,4.99' for each in products)).encode('cp1250'))}")
    assert products[0] in console.find("textarea").get_property("value")
    console.send_changes()
    console.sees("Retried, and done")
    assert sqlite.run("SELECT product FROM commands ORDER BY order_id") == [(each,) for each in products]


def test_a_letter_that_the_encoding_lacks_loads_all_the_same(console, node):
    text = "ville\nNîmes 4.9.9\n"
    id, received = hold_file(node, text.encode("cp1252"), text, "cp1252")
    console.open(f"held/{id}")
    console.retype_fault("ż")
    console.send_changes()
    assert attached(received) == "ville\nNîmes ż\n".encode("utf-8-sig")


@pytest.mark.parametrize(
    ("answer", "encoding"), [("Windows-1250", "cp1250"), ("UTF-8 with a byte order mark", "utf-8-sig")]
)
def test_the_operator_is_asked_how_to_save_for_a_reader_that_does_not_say(console, node, answer, encoding):
    id, received = hold_file(node, "Łódź".encode("cp1250"))
    console.open(f"held/{id}")
    console.find("textarea").send_keys("ż")
    console.click("Retry with changes")
    console.sees('Line 1: "ż" cannot be written in Windows-1252')
    console.click("Undo changes")
    console.click("Windows-1250")
    console.find("textarea").send_keys(Keys.END, "ż")
    console.click("Retry with changes")
    console.click(answer, "dialog")
    console.click("Send and retry", "dialog")
    assert attached(received) == "Łódźż".encode(encoding)


def test_the_operator_says_how_letters_added_to_ascii_are_saved(console, node):
    id, received = hold_file(node, b"a\n4.9.9\n", "a\n4.9.9\n")
    console.open(f"held/{id}")
    console.retype_fault("é")
    console.click("Retry with changes")
    console.click("Windows-1252", "dialog")
    console.click("Send and retry", "dialog")
    assert attached(received) == b"a\n\xe9\n"


@pytest.mark.parametrize(
    ("content", "why"), [(b"x,y\n" * 300_000, "too large"), (b"PK\x03\x04\x14\0\xff", "not text")], ids=["large", "zip"]
)
def test_what_cannot_be_edited_is_downloaded_and_replaced(console, node, tmp_path, content, why):
    id, received = hold_file(node, content)
    console.download_to(tmp_path)
    console.open(f"held/{id}")
    console.sees(why)
    console.click("Download")
    wait_until(lambda: (tmp_path / "a.csv").exists() and (tmp_path / "a.csv").read_bytes() == content)
    (tmp_path / "fixed.csv").write_bytes(b"\xff\xfefixed")
    console.find("input[type=file]").send_keys(str(tmp_path / "fixed.csv"))
    console.send_changes()
    console.sees("by fixed.csv", ".timeline")
    assert "replaced" in console.texts(".timeline .badge")
    assert (attached(received), received[0].message.attachments[0].name) == (b"\xff\xfefixed", "a.csv")


@in_both_browsers
def test_a_replacement_that_is_empty_or_was_saved_again_is_not_sent(console, node, tmp_path):
    id, received = hold_file(node, b"a")
    (fixed := tmp_path / "fixed.csv").touch()
    console.open(f"held/{id}")
    console.find("input[type=file]").send_keys(str(fixed))
    console.sees("fixed.csv is empty")
    fixed.write_text("first")
    console.find("input[type=file]").send_keys(str(fixed))
    console.sees("takes its place")
    fixed.write_text("second, and longer")
    console.click("Retry with changes")
    console.sees("fixed.csv was changed or moved after you chose it")
    console.find("input[type=file]").send_keys(str(fixed))
    console.send_changes()
    assert attached(received) == b"second, and longer"


def test_edits_are_downloaded_and_never_dropped_unasked(console, node, tmp_path):
    id, _ = hold_file(node, b"a\n4.9.9\n", "a\n4.9.9\n")
    (tmp_path / "other.csv").write_text("other")
    console.download_to(tmp_path)
    console.open(f"held/{id}")
    console.retype_fault("5")
    for leave in (
        lambda: console.click("Files"),
        lambda: console.click("Sign out"),
        lambda: console.find("input[type=file]").send_keys(str(tmp_path / "other.csv")),
    ):
        leave()
        console.sees("Drop your changes?", "dialog")
        console.click("Cancel", "dialog")
    console.click("Download")
    wait_until(lambda: (tmp_path / "a.csv").exists() and (tmp_path / "a.csv").read_bytes() == b"a\n5\n")
    console.click("Sign out")
    console.click("Drop them", "dialog")
    console.sees("Sign in", "h1")


def test_content_is_corrected_until_it_passes(console, node):
    node.deploy_services(provides("Load", lambda exchange, step: step.note(exchange.message.xml.tag)))
    id = node.send("Load", "<a><b>")
    node.drain()
    console.open(f"held/{id}")
    for closing_tag, verdict in [("</b>", "It was retried, and is held again"), ("</a>", "Retried, and done")]:
        console.sees("Not usable as XML", ".reason")
        console.find("textarea").send_keys(Keys.END, closing_tag)
        console.send_changes()
        console.sees(verdict)
    assert node.held() == []


def test_a_repeat_is_never_loaded_without_the_question(console, node, sqlite):
    deploy_job(node, sqlite)
    load_file(node, sales("Pot,1,4.99"))
    load_file(node, sales("Pot,1,4.99"), "again.csv")
    console.open("held")
    console.click("Select all 1")
    console.click("Retry")
    console.sees("Retried 0 messages. Skipped 1: it needs confirming")
    pages = [console.text("main")]
    console.click("again.csv")
    console.find("textarea").send_keys(Keys.ENTER)
    console.click("Retry with changes")
    console.sees("Send it all the same?", "dialog")
    console.click("Cancel", "dialog")
    console.click("Undo changes")
    pages.append(console.text("main"))
    console.click("Let it through")
    assert sqlite.count("commands") == 1
    console.click("Let it through", "dialog")
    console.sees("Retried, and done")
    assert (sqlite.count("commands"), console.texts(".timeline .badge")[2]) == (2, "let through")
    pages.append(console.text("main"))
    assert [word for word in ("UTC", "by its id", "sidings ", "--") if word in "".join(pages)] == []


def test_only_the_new_rows_of_a_grown_file_are_loaded(console, node, sqlite):
    deploy_job(node, sqlite)
    rows = [f"Pot {n},1,4.99" for n in range(30)]
    load_file(node, sales(*rows[:28]))
    console.open(f"held/{load_file(node, sales(*rows))}")
    console.click("Load only the 2 new rows")
    console.click("Load the new rows", "dialog")
    console.sees("Retried, and done")
    assert sqlite.run("SELECT count(*), count(DISTINCT product) FROM commands") == [(30, 30)]


@pytest.mark.parametrize("is_asked", [False, True], ids=["while editing", "while confirming"])
def test_a_copy_that_another_operator_has_changed_is_not_sent(browser, postgresql, sqlite, tmp_path, is_asked):
    with (
        Harness(tmp_path / "a", store=postgresql.url) as first,
        Harness(tmp_path / "b", store=postgresql.url) as second,
    ):
        for each in (first, second):
            deploy_job(each, sqlite)
        id = load_file(first, sales("Pot,1,4.9.9", "Pan,x,1.00"))
        wait_until(second.held)
        browser.url = serve_admin(first.admin)
        browser.sign_in(first)
        browser.open(f"held/{id}")
        browser.retype_fault("5.00")
        browser.retype_fault("1", 2)
        if is_asked:
            browser.click("Retry with changes")
            browser.sees("Send these changes?")
        theirs = second.admin.lend(second.attach("brest.csv", sales("Big pot,1,4.99", "Pan,x,1.00").encode()))
        second.ask("retry", ids=[id], attachment=theirs)
        wait_until(lambda: first.drain() or second.held())
        browser.click("Send and retry" if is_asked else "Retry with changes")
        browser.sees("it has changed since you saw it", "#notice")
        browser.click("Show it as it is now")
        browser.click("Drop them", "dialog")
        browser.sees("It has changed since you opened it", ".reason")
        browser.retype_fault("2")
        browser.send_changes()
        browser.sees("Retried, and done")
    assert sqlite.run("SELECT product, quantity FROM commands") == [("Big pot", 1), ("Pan", 2)]


def test_what_another_operator_discarded_is_not_shown_as_done(browser, line, node):
    def refuse(exchange, step):
        raise Rejected("No.")

    node.deploy_services(provides("Load", refuse))
    [id] = hold(node, "a.csv")
    browser.open(f"held/{id}")
    browser.control("Retry")
    with line.stalling("status"):
        browser.click("Retry")
        wait_until(lambda: [each["version"] for each in node.held()] == [2])
        node.ask("discard", ids=[id])
    browser.sees("Discarded", ".verdict")
