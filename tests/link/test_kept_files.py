"""Central keeps what came over the link."""

from processes import EXAMPLES
from servers import wait_until


def test_central_finds_and_replays_a_shops_file(start, sqlite, tmp_path):
    central, lyon = start("central"), start("lyon")
    central.deploy(EXAMPLES / "central", DatabaseUrl=sqlite.url)
    (drop := tmp_path / "drop").mkdir()
    header = "shop,order_id,sold_on,sku,product,quantity,unit_price,note"
    (drop / "monday.csv").write_text(f"{header}\nlyon,A-1,2026-12-14,1,Toaster,1,4.99,\n")
    lyon.deploy(EXAMPLES / "shop", DropInDirectory=drop)
    [found] = wait_until(lambda: central.ask("find", text="A-1")["matches"])
    assert (found["origin"], found["file"], lyon.ask("find", text="A-1")["searched"]) == ("lyon", "monday.csv", 0)
    for table in ("commands", "sidings_receipts"):
        sqlite.run(f"DELETE FROM {table}")
    central.ask("replay", day=central.ask("files")["day"], origin="lyon")
    central.drain()
    assert sqlite.run("SELECT order_id FROM commands") == [("A-1",)]
