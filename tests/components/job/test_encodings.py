"""Generated shop files in many code pages: Western ones load, and the others are not misread."""

# ruff: noqa: RUF001
import io
import random

import pytest

from sidings_kit.records.encodings import find_encoding
from sidings_kit.records.faults import Unreadable

WESTERN = {
    "French": "Crème brûlée,Théière,Café moulu,Poêle à frire,Cœur de bœuf,Nîmes,Hélène,Gâteau,Pâté,Noël,l’été,Éclair",
    "German": "Müller,Käsereibe,Größe,Brötchen,Köln,Gemüse,Weißwurst,Öl,Nürnberg,Bäckerei,„Frisch“,Süßwaren",
    "Spanish": "Jamón,Muñoz,Piña,Málaga,Café,Azúcar,García,Cafetería,Niño,León,¡Oferta!,Sartén",
    "Italian": "Caffè,Città,Tiramisù,Forlì,Qualità,Ragù,Niccolò,Perché,Tè verde,Baccalà",
    "Portuguese": "Pão,Açúcar,João,São Paulo,Limão,Maçã,Feijão,Promoção,Água,Gonçalves",
    "Swedish": "Smörgås,Malmö,Knäckebröd,Åsa,Köttbullar,Västerås,Räkor,Blåbär,Mjölk,Göteborg",
    "Danish": "Smørrebrød,København,Æbler,Søren,Rødgrød,Århus,Flæsk,Blåbær,Øl,Pølser",
    "Dutch": "Ideeën,België,Café,Crème,Geïmporteerd,Reünie,Zoë,Privé",
    "English": "Chef’s knife,“Big Sky” poster,£5 off,€4.99,Mug – large,Café table,Teflon®,180°C,½ pint,Brand™",
}  # fmt: skip
OTHERS = {
    "Polish": ("cp1250", "Łódź,Żurek,Śledź,Kraków,Mąka,Jabłka,Gdańsk,Kiełbasa,Ręcznik,Wrocław"),
    "Czech": ("cp1250", "Pekařství,Čistírna,Plzeň,Chléb,Růže,Mléko,Dvořák,Věž,Příbor,Máslo"),
    "Hungarian": ("cp1250", "Győr,Tejföl,Szőlő,Fűszer,Kenyér,Gyümölcs,Hűtő,Sütő,Pécs,Kávé"),
    "Romanian": ("cp1250", "Brânză,Iaşi,Pâine,Cămaşă,Ţuică,Făină,Braşov,Îngheţată"),
    "Russian": ("cp1251", "Чайник,Москва,Хлеб,Молоко,Иванов,Сковорода,Сахар,Кружка"),
    "Greek": ("cp1253", "Αθήνα,Ψωμί,Γάλα,Καφές,Τυρί,Βραστήρας,Ελιές,Μέλι"),
    "Turkish": ("cp1254", "İstanbul,Çaydanlık,Şeker,Yoğurt,Süt,Kaşık,Eskişehir,Fırın,Ağrı,Gözleme"),
    "Hebrew": ("cp1255", "לחם,חלב,קומקום,ירושלים,גבינה,סוכר"),
    "Arabic": ("cp1256", "خبز,حليب,إبريق,القاهرة,سكر,قهوة"),
    "Lithuanian": ("cp1257", "Sūris,Šiauliai,Klaipėda,Mėsa,Žuvis,Kiaušiniai,Dešra,Grietinė"),
    "Latvian": ("cp1257", "Rīga,Tējkanna,Ābols,Gaļa,Liepāja,Krējums,Ķiploks,Cēsis"),
    "Japanese": ("cp932", "やかん,東京,牛乳,トースター,砂糖,茶碗"),
    "Chinese": ("gbk", "水壶,北京,牛奶,面包,茶杯,上海"),
    "Korean": ("cp949", "주전자,서울,우유,설탕,커피,부산"),
}  # fmt: skip
PLAIN = ["Toaster", "Kettle 1.7 l", "USB cable", "Set 3x", "Lamp"]


def shop_file(chance, words):
    def name():
        return chance.choice(words.split(",") if chance.random() < 0.6 else PLAIN)

    sign = chance.choice(["", "", " €"]) if words in WESTERN.values() else ""
    rows = [
        f"{chance.randrange(10**5):05};{name()};{name()};{chance.randint(1, 999)},{chance.randrange(100):02}{sign}"
        for _ in range(chance.choice([3, 10, 20, 100]))
    ]
    return "\r\n".join(["sku;product;note;price", *rows, ""])


def reading(content):
    """None if the file is held."""
    try:
        return content.decode(find_encoding(io.BytesIO(content), None))
    except (Unreadable, UnicodeDecodeError):
        return None


def test_western_files_load():
    chance = random.Random(1)
    files = [shop_file(chance, words) for words in WESTERN.values() for _ in range(100)]
    assert sum(reading(each.encode("cp1252")) == each for each in files) >= 0.98 * len(files)


def test_western_files_with_a_single_odd_word_load():
    chance = random.Random(1)
    files = [shop_file(chance, word) for words in WESTERN.values() for word in words.split(",") for _ in range(5)]
    assert sum(reading(each.encode("cp1252")) == each for each in files) >= 0.93 * len(files)


def test_files_in_other_code_pages_are_not_misread():
    chance = random.Random(1)
    files = [(shop_file(chance, words), page) for page, words in OTHERS.values() for _ in range(60)]
    assert sum(reading(text.encode(page)) in (None, text) for text, page in files) >= 0.99 * len(files)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_unicode_always_loads(encoding):
    chance = random.Random(1)
    for words in [*WESTERN.values(), *(words for _, words in OTHERS.values())] * 5:
        text = shop_file(chance, words)
        assert reading(text.encode(encoding)).removeprefix("\ufeff") == text


@pytest.mark.parametrize(
    ("page", "words"),
    [*OTHERS.values(), ("cp850", WESTERN["German"].replace("„Frisch“,", "")), ("iso8859-15", "4 €,Cœur,Crème,Bœuf")],
)
def test_a_held_file_shows_a_word_in_both_readings_and_the_setting_that_cures_it(sqlite_table, page, words):
    target, words = sqlite_table("word TEXT"), words.split(",")
    content = "\n".join(["word", *words, ""]).encode(page)
    reason = target.refusal(content)
    assert "where Windows-1252 reads" in reason
    target.load(content, encoding=reason.partition("Set encoding to ")[2].partition(",")[0])
    assert target.column("word") == words


def test_only_an_encoding_that_was_detected_and_is_not_unicode_is_reported(sqlite_table):
    target, text = sqlite_table("word TEXT"), "word\nCrème brûlée\n"
    told = [("cp1252", None), ("cp1252", "cp1252"), ("utf-8", None), ("utf-8-sig", "cp1250")]
    outcomes = [target.load(text.encode(real), encoding=said, again=True) for real, said in told]
    assert ([each.encoding for each in outcomes], set(target.rows())) == (
        ["Windows-1252", "", "", ""],
        {("Crème brûlée",)},
    )


@pytest.mark.parametrize(("page", "words"), [*OTHERS.values(), ("cp1252", "Café"), ("cp1250", "PÓŁ")])
def test_a_shop_that_moves_to_utf_8_is_not_garbled_by_its_setting(page, words):
    for real in (page, "utf-8"):
        content = f"word\n{words}\n".encode(real)
        assert content.decode(find_encoding(io.BytesIO(content), page)) == f"word\n{words}\n"
