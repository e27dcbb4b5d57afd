"""Files in the encodings that Excel and Windows write."""

import csv
import io
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import harness

import momha
from momha.tasks.prepare import prepare_whole

TEXTS = {
    "cp1252": "Die Gebühr von 5 € für das Möbelstück ist „zu groß“",
    "cp1250": "Przesyłka nie dotarła, proszę o zwrot pieniędzy i wyjaśnienie",
    "cp1251": "Посылка не пришла, прошу вернуть деньги",
    "cp1253": "Το δέμα δεν έφτασε και θέλω τα χρήματά μου πίσω",
    "cp1254": "Kargom ulaşmadı, lütfen paramı geri gönderin ve doğrulayın",
    "cp932": "荷物がまだ届いていません。返金をお願いします。",
    "gbk": "我的包裹还没有到，请尽快给我退款。",
    "cp949": "택배가 아직 도착하지 않았습니다. 환불해 주세요.",
    "utf-16": "Grüße, 返金 and a smile 🙂",
    "utf-16-le": "Grüße und schöne Tage",
    "utf-32": "Grüße, 返金",
}


def rows_of(text):
    return [{"text": f"{text} {n}", "label": ["billing", "delivery"][n % 2]} for n in range(20)]


def save(name, rows, encoding, delimiter=","):
    writer = csv.DictWriter(text := io.StringIO(), list(rows[0]), delimiter=delimiter)
    writer.writeheader()
    writer.writerows(rows)
    Path(name).write_bytes(text.getvalue().encode(encoding))
    return Path(name)


def read(path, **settings):
    dataset = prepare_whole(momha.Task(path, **settings))
    return [{**row.inputs, "label": row.target} for row in dataset.test], " ".join(dataset.notes)


@pytest.mark.parametrize("encoding", TEXTS)
def test_a_file_in_another_encoding_is_read_and_the_encoding_is_named(encoding):
    rows = rows_of(TEXTS[encoding])
    found, notes = read(save("rows.csv", rows, encoding, ";"))
    assert found == rows
    assert f"Read rows.csv as {encoding.replace('gbk', 'gb18030')}" in notes


def test_excels_unicode_text_is_a_table():
    rows = rows_of("Grüße, Müller; bitte")
    assert read(save("rows.txt", rows, "utf-16", "\t"))[0] == rows


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\r")), st.sampled_from(["utf-8", "utf-8-sig"]))
def test_utf8_is_never_taken_for_anything_else(text, encoding):
    rows = rows_of(f'<meta charset="windows-1251">{text}')
    found, notes = read(save("rows.csv", rows, encoding), inputs="text", target="label")
    assert found == rows and "Read rows.csv" not in notes


def test_the_option_replaces_the_guess_and_leaves_utf8_alone():
    old, new = rows_of("Größe"), rows_of("Maß für Maß")
    found, notes = read(save("old.csv", old, "cp850"), test=save("new.csv", new, "utf-8"), encoding="cp850")
    assert found == old + new and "Read old.csv as cp850, as in 'Größe" in notes


@pytest.mark.parametrize(
    ("encoding", "cause"),
    [("utf-8", r"not utf-8 text \(line 2\)"), ("klingon", "Unknown encoding"), ("hex", "Unknown encoding")],
)
def test_an_encoding_that_does_not_fit_is_refused(encoding, cause):
    with pytest.raises(momha.InputError, match=cause):
        read(save("rows.csv", rows_of("Größe"), "cp1252"), encoding=encoding)


def test_one_stray_byte_does_not_garble_a_utf8_file():
    path = save("rows.csv", rows_of("Grüße aus München"), "utf-8")
    path.write_bytes(path.read_bytes() + "café,billing\r\n".encode("cp1252"))
    with pytest.raises(momha.InputError, match="UTF-8 in parts, but not in line 22"):
        read(path)


def test_a_binary_file_is_refused():
    Path("rows.csv").write_bytes(b"PK\x03\x04" + bytes(range(256)) * 20)
    with pytest.raises(momha.InputError, match="not utf-8 text"):
        read(Path("rows.csv"))


def test_a_corpus_is_decoded_too():
    Path("docs").mkdir()
    for name in ("a.txt", "b.md"):
        Path("docs", name).write_bytes(TEXTS["cp1251"].encode("cp1251"))
    dataset = prepare_whole(momha.Task(rows_of("hello"), corpus="docs"))
    assert [document["text"] for document in dataset.corpus] == [TEXTS["cp1251"]] * 2
    assert "Read docs/a.txt and 1 other file as cp1251" in dataset.notes[0]


def test_predict_reads_it_and_writes_what_excel_opens(optimize, model):
    Path("own.py").write_text(harness('return {"prediction": example["text"][:5]}'))
    optimize(harness="own.py", candidates=0)
    save("new.csv", rows_of("Größe"), "cp850", ";")
    predicted = momha.predict("run/best", "new.csv", "out.csv", encoding="cp850", progress=False)
    assert "as cp850" in predicted.notes[0]
    assert Path("out.csv").read_bytes().decode().startswith("\ufefftext;label;prediction\r\nGröße 0;billing;Größe\r\n")
