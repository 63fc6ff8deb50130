import pytest

from workbench.errors import InputError
from workbench.workspace.loading.text import decode, read_text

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
