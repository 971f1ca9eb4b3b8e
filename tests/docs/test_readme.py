"""The README's three commands do what it says, and its table leads to every page."""

import re
import shlex
import shutil
import sqlite3
from contextlib import closing

import yaml

from servers import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")


def first_block(language):
    return re.search(rf"^```{language}\n(.*?)^```$", README, re.M | re.S)[1]


def test_three_commands_write_the_flow_that_is_shown_and_load_the_file(site):
    (site.folder / "monday.csv").write_text("Order No;Day;Product;Amount\n001;14/12/2026;Théière;4,50\n", "utf-8")
    with closing(sqlite3.connect(site.folder / "shop.db")) as database:
        database.execute("CREATE TABLE sales (order_no TEXT, day DATE, product TEXT, amount DECIMAL(10, 2))")
        new, copy, run = (shlex.split(line)[1:] for line in first_block("sh").splitlines())
        site.run(*new)
        shutil.copy(*(site.folder / each for each in copy))
        site.run(*run, "--once")
        assert database.execute("SELECT * FROM sales").fetchall() == [("001", "2026-12-14", "Théière", 4.5)]
    assert yaml.safe_load((site.folder / "sales.yaml").read_text()) == yaml.safe_load(first_block("yaml"))


def test_the_table_has_every_page():
    listed = set(re.findall(r"\(docs/([\w-]+\.md)\)", README.partition("## The manual")[2]))
    assert listed == {page.name for page in (ROOT / "docs").glob("*.md")}
