"""Manifests, device lists and other files, as people type and save them."""

import base64
import csv
import json
import random

import pytest
from formats import open_object
from frames import Device, exchange, listening
from programs import DAEMON, KEY, assert_refused, run
from stores import causes, contents, counts, write, write_csv

ONE, TWO = "5d0e7a41c93b28f6e1a4b7d2096c3f58", "a27c19e04f6b83d5c8e2710b9f4d6a3e"
GBK = "--charset", "gb18030"


def encrypting(jobs, tmp_path, manifest, *flags):
    (tmp_path / "m.csv").write_bytes(manifest)
    return "encrypt", "--key", "k", *jobs.to, "--manifest", tmp_path / "m.csv", *flags


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        ("name,context\r\na.txt,医院\r\n".encode("gbk"), "line 2: the context reads as one text"),
        (b"name,context\r\na.txt,2.02612E+11\r\n", "line 2: the context is a number that a spread"),
        (b"name,context\na.txt, tenant 7\n", "line 2: the context has white space at an edge"),
        ("name,上下文\r\na.txt,租户甲\r\n".encode(), 'line 1: "上下文" is not understood'),
        ("name\r\n合同.pdf\r\n".encode("gbk"), "line 2: the text is not UTF-8"),
        (b"", "the manifest is empty"),
        (
            b"name,new_context\na.txt,tenant 7",
            "line 2: encrypt does not use the column new_context",
        ),
        (b"name,aad\na.txt,ab", "does not use the column aad"),
    ],
    ids=["gbk", "number", "space", "column", "gbk-name", "empty", "new-context", "aad"],
)
def test_a_manifest_in_doubt_seals_and_deletes_nothing(jobs, tmp_path, manifest, cause):
    write(jobs.src, {"a.txt": b"hello", "合同.pdf": b"x"})
    jobs.refuse(*encrypting(jobs, tmp_path, manifest, "--delete-source"), saying=cause)


@pytest.mark.parametrize(
    ("manifest", "flags", "context"),
    [
        ("name,context\r\n合同,医院\r\n".encode("gbk"), GBK, "医院"),
        ("name,context\r\n合同,𠀀€\r\n".encode("gb18030"), GBK, "𠀀€"),
        ('name,context\n合同," tenant 7"\n'.encode(), (), " tenant 7"),
        ("File,December archive\r\nname,context\r\n合同,tenant 7\r\n".encode(), (), "tenant 7"),
        (
            "文件,大小,上下文\r\n合同,5,租户甲\r\n".encode("gbk"),
            (*GBK, "--column", "文件=name", "--column=上下文=context", "--ignore-column", "大小"),
            "租户甲",
        ),
    ],
    ids=["gbk", "gb18030", "quoted", "title", "columns"],
)
def test_data_opens_under_the_context_as_it_was_typed(jobs, tmp_path, manifest, flags, context):
    write(jobs.src, {"合同": b"hello"})
    assert counts(jobs.run(*encrypting(jobs, tmp_path, manifest, *flags))) == (1, 0, 0)
    assert open_object(KEY, contents(jobs.dst)["合同"], context.encode()) == b"hello"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32", "gb18030"])
def test_cells_are_read_as_python_wrote_them(jobs, tmp_path, encoding):
    dice = random.Random(encoding)
    pieces = [*",;|\t\"'\r\n 0\\医é😀", "\r\n", '""']
    rows = {f"f{i}": f"<{''.join(dice.choices(pieces, k=i % 9))}>" for i in range(200)}
    for delimiter in ",;|\t":
        dialect = {
            "delimiter": delimiter,
            "quoting": dice.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        }
        path = write_csv(
            tmp_path / "m", ("name", "context"), *rows.items(), encoding=encoding, **dialect
        )
        report = tmp_path / "absent.jsonl"
        jobs.fail("verify", "--manifest", path, "--charset", encoding, "--report", report)
        assert {
            row["name"]: row.get("context") or bytes.fromhex(row["context_hex"]).decode()
            for row in map(json.loads, report.read_bytes().splitlines())
        } == rows


def test_the_same_command_reads_its_own_report_rightly(jobs, tmp_path):
    manifest = "文件,context\n合同,租户\n".encode("gbk")
    flags = *GBK, "--column", "文件=name", "--report", tmp_path / "m.csv"
    command = encrypting(jobs, tmp_path, manifest, *flags)
    assert causes(jobs.fail(*command)).keys() == {"合同"}
    write(jobs.src, {"合同": b"late"})
    assert counts(jobs.run(*command)) == (1, 0, 0)
    assert open_object(KEY, contents(jobs.dst)["合同"], "租户".encode()) == b"late"


def test_a_name_that_is_not_found_says_what_may_be_amiss(jobs, tmp_path):
    write(jobs.src, {"d/a": b"", "医院": b""})
    manifest = "name\nd\\a\nd／a\nd/a \n".encode() + "医院".encode("gbk")
    found = causes(jobs.fail(*encrypting(jobs, tmp_path, manifest)))
    hints = {"d\\a": "backslash", "d／a": "full-width", "d/a ": "white space", "ҽԺ": "--charset"}
    for name, hint in hints.items():
        assert hint in found[name]
    ctl = jobs.caller.attempt
    assert_refused(ctl("job", "run", "verify", jobs.source + "\\d"), "backslash")
    assert_refused(ctl("job", "run", "verify", "src：d"), "full-width colon", status=2)
    assert_refused(ctl("decrypt", "d\\a"), "backslash")


def test_device_lists_enrol_just_what_they_say(start, folder):
    hub = start(*listening())
    add = "device", "add", "--csv", "-", "--suite", "ccm", "--keys-out", folder / "out.csv"
    gateways = f"设备编号,网关ID,suite,key\r\n521,31,gcm,{ONE}\r\n".encode()
    chinese = f"设备ID,算法,密钥\r\n531,gcm,{TWO}\r\n".encode("gbk")
    for text, flags, phrases in [
        (gateways, (), ["no column headed id", '"设备编号", "网关ID"']),
        (chinese, (), ["line 1", "not UTF-8", "--charset"]),
        (chinese, GBK, ['"设备ID", "算法", "密钥"']),
        (f"id，suite，key\r\n551，ccm，{ONE}\r\n".encode(), (), ["full-width comma"]),
        (f"2026,,\n511,ccm,{ONE}".encode(), (), ["line 1", "title"]),
        (f"1,ccm,{ONE}\nid,suite,key\n2,ccm,{TWO}".encode(), (), ["line 1", "above the headings"]),
        (b"2026\nid\n511", (), ["line 1", "above the headings"]),
        (f"1,ccm,{ONE},note".encode(), (), ["column 4 has no heading"]),
        (f"1,ccm,{ONE}".encode(), ("--column", "no=id"), ["no column headed id"]),
        (f"d1,0x{ONE},{bytes.fromhex(TWO).hex(',')}".encode(), (), ["column 2"]),
        (b"d1," + base64.b64encode(bytes.fromhex(ONE)), (), ["column 2"]),
        (b"", (), ["lists no devices"]),
    ]:
        result = hub.attempt(*add, *flags, data=text)
        assert_refused(result, *phrases)
        assert not any(part in result.stderr for part in (b"5d0e", b"a2", b"XQ56"))
    assert hub.json("device", "list")["devices"] == []

    roles = "--column", "设备ID=id", "--column", "算法=suite", "--column", "密钥=key"
    by_number = "--column", "设备编号=id", "--ignore-column", "网关ID"
    keys = {501: "11" * 16, 511: "22" * 16, 521: ONE, 531: TWO}
    for text, flags in [
        (f"设备ID清单,,\r\nid,suite,key\r\n501,gcm,{keys[501]}\r\n".encode(), ()),
        (f"2026,,\r\nid,suite,key\r\n511,gcm,{keys[511]}\r\n".encode(), ()),
        (gateways, by_number),
        (chinese, (*GBK, *roles)),
    ]:
        hub.ctl("device", "add", "--csv", "-", "--suite", "ccm", *flags, data=text)
    devices = [Device(number, "gcm", bytes.fromhex(key)) for number, key in keys.items()]
    frames = [device.frame(0) for device in devices]
    assert exchange(hub, *frames) == [d.ack(f) for d, f in zip(devices, frames, strict=True)]

    assert_refused(hub.attempt("device", "revoke", "--csv", "-", data=gateways), "网关ID")
    hub.ctl("device", "revoke", "--csv", "-", *by_number, data=gateways)
    states = {one["id"]: one["state"] for one in hub.json("device", "list")["devices"]}
    assert states == dict.fromkeys(keys, "active") | {521: "revoked"}


def test_a_key_in_decimal_is_not_taken_for_hex(daemon):
    listed = str(list(b"K7M2Q9X4B8T3Z6W1"))[1:-1].encode()
    result = daemon.attempt(
        "key", "import", "d", "--purpose", "ctr", "--hex-file", "-", data=listed
    )
    assert_refused(result, "look decimal")


def test_what_powershell_rewrote_is_named(daemon):
    sealed = daemon.ctl("encrypt", "--key", "k", data=b"hi")
    for encoding, name in ("utf-16", "UTF-16"), ("utf-8-sig", "UTF-8"):
        rewritten = sealed.decode("cp437").encode(encoding)
        assert_refused(daemon.attempt("decrypt", data=rewritten), f"as {name} text", "PowerShell")
    backup = daemon.ctl("backup", "create", "-o", "-").decode("cp437").encode("utf-16")
    assert_refused(daemon.attempt("backup", "restore", "-", data=backup), "PowerShell")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("\ndrain = “10s”".encode(), "curly quotes"),
        ("# 甲，乙\ndrain ＝ '10s'".encode("utf-16"), "full-width equals sign"),
        (b'\nstate = "C:\\data"', "backslash"),
        (b'\nstate = "data\\new"', "backslash"),
        ("\ndrain = '１０s'".encode(), "full-width"),
        ("\n# 说明".encode("gbk"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_mistyped_settings_are_named(folder, text, cause):
    (folder / "c.toml").write_bytes(text)
    result = run(*DAEMON, "--state", folder / "state", "--config", folder / "c.toml")
    assert_refused(result, "line 2", cause)


def test_a_file_that_is_named_above_the_headings_is_not_taken_for_a_title(jobs, tmp_path):
    write(jobs.src, {"read me": b"one", "b.txt": b"two"})
    flags = encrypting(jobs, tmp_path, b"read me,t1\nname,context\nb.txt,t2")
    jobs.refuse(*flags, saying="line 1: this looks like a row")
