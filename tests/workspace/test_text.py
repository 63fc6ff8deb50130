import pytest

from workbench.errors import InputError
from workbench.workspace.formats.text import decode, decode_bytes, read_text

TEXT = "name: café\nnote: “naïve” €5\n"


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
)
def test_every_encoding_and_line_end_gives_the_same_text(encoding, end):
    assert decode(TEXT.replace("\n", end).encode(encoding), "a.md") == TEXT


@pytest.mark.parametrize(
    "data",
    ["a\nпривет".encode("cp1251"), "é\n".encode() + b"\xe9 x", b"abc\nde\0f"],
    ids=["another code page", "mixed", "binary"],
)
def test_text_that_would_be_misread_is_refused_with_its_line(data):
    with pytest.raises(InputError, match=r"a\.md:2: .*UTF-8"):
        decode(data, "a.md")


def test_a_missing_file_a_folder_and_a_huge_file_each_say_so(tmp_path):
    (tmp_path / "big").write_bytes(b"x" * (2**20 + 1))
    for name, cause in {"none": "No such file", ".": "a folder", "big": "limit of 1 MB"}.items():
        with pytest.raises(InputError, match=cause):
            read_text(tmp_path / name, 2**20)


WESTERN = "Crêpe|Niño|Tromsø|naïve|£12.50|10 m³/h|ÄÖÜ|été|più|Þórður|it’s|a ———— b|¿Qué tal?"


@pytest.mark.parametrize(
    ("words", "encoding"),
    [
        *((words, "cp1252") for words in WESTERN.split("|")),
        *((words, "cp1250") for words in ("Łódź", "zwięźle", "Příliš žluťoučký kůň")),
        ("Отвечай кратко", "cp1251"),
        ("日本語のテキストです", "shift_jis"),
    ],
)
@pytest.mark.parametrize("around", ["{}", "name,note\nAnna,{}\nBob,the rest is in English\n"])
def test_a_legacy_encoding_is_guessed_and_named(around, words, encoding):
    decoded = decode_bytes(around.format(words).encode(encoding), "a.csv")
    assert decoded.text == around.format(words)
    assert decoded.guessed
    assert decoded.encoding in decoded.notice


@pytest.mark.parametrize(
    ("bom", "encoding", "given"),
    [("", "utf-8", None), ("\ufeff", "utf-16-be", "cp1252"), ("", "iso8859-2", "Latin2")],
)
def test_a_known_encoding_has_no_notice_and_gives_the_bytes_back(bom, encoding, given):
    data = f"{bom}Łódź\r\n".encode(encoding)
    decoded = decode_bytes(data, "a.txt", given)
    assert (decoded.text, decoded.notice) == ("Łódź\r\n", "")
    assert (decoded.bom + decoded.text).encode(decoded.encoding) == data


@pytest.mark.parametrize(
    ("given", "cause"),
    [("polish", "not a text encoding"), ("hex", "not a text encoding"), ("utf-8", "not valid")],
)
def test_a_wrong_encoding_says_so(given, cause):
    with pytest.raises(InputError, match=cause):
        decode_bytes("Łódź".encode("cp1250"), "a.txt", given)


def test_a_guess_is_logged_where_only_the_text_is_returned(caplog):
    assert decode("Łódź".encode("cp1250"), "a.yaml") == "Łódź"
    assert "a.yaml" in caplog.text and "Windows-1250" in caplog.text
