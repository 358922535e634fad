"""Rewrapping and data keys, through a client that is not ours."""

import itertools
import random

from formats import open_record, seal_record
from programs import KEY, b64, unb64


def column(items):
    return {"data": b64(b"".join(items)), "lengths": list(map(len, items))}


def items_of(column):
    data = unb64(column["data"])
    ends = list(itertools.accumulate(column["lengths"], initial=0))
    return [data[start:end] for start, end in itertools.pairwise(ends)]


def test_a_mixed_batch_is_rewrapped_in_order_and_each_bad_item_fails_alone(start):
    daemon, dice = start(), random.Random(7)
    old, other, newest = KEY, dice.randbytes(16), dice.randbytes(16)
    daemon.import_key("k", old)
    daemon.import_key("other", other)
    flags = "--purpose", "aead", "--new-version", "--binary-file", "-"
    daemon.ctl("key", "import", "k", *flags, data=newest)
    targets = ["", "other", "k", "missing"]

    records, contexts, indexes, expected = [], [], [], []
    for _ in range(600):
        key, index = dice.choice([old, other, newest]), dice.randrange(len(targets))
        value, context = dice.randbytes(dice.choice([0, 1, 64, 700])), dice.randbytes(index)
        fault = dice.choice([None] * 6 + ["context", "key", "type", "short"])
        sealer, kind = bytes(16) if fault == "key" else key, 2 if fault == "type" else 1
        record = seal_record(sealer, value, context, kind)
        records.append(record[:40] if fault == "short" else record)
        contexts.append(b"wrong" if fault == "context" else context)
        indexes.append(index)
        target = [other if key == other else newest, other, newest, None][index]
        expected.append((target, value) if target and not fault else None)

    request = {"records": column(records), "contexts": column(contexts)}
    request |= {"keys": targets, "keyIndexes": indexes}
    reply = daemon.call("sm4d.v1.RecordService/RewrapRecords", request)
    results = zip(expected, items_of(reply["records"]), contexts, strict=True)
    for wanted, record, context in results:
        assert (open_record(wanted[0], record, context) == wanted[1]) if wanted else record == b""
    assert [code == 0 for code in reply["statuses"]["codes"]] == list(map(bool, expected))
    assert set(reply["statuses"]["codes"]) == {0, 3, 5}


def test_data_keys_are_distinct_and_their_records_hold_them(daemon):
    method = "sm4d.v1.RecordService/GenerateDataKeys"
    request = {"key": "k", "context": b64(b"table"), "sizeBytes": 32, "count": 1000}
    reply = daemon.call(method, request)
    keys = items_of(reply["plaintexts"])
    assert (len(set(keys)), set(map(len, keys))) == (1000, {32})
    assert [open_record(KEY, record, b"table") for record in items_of(reply["records"])] == keys

    reply = daemon.call(method, {"key": "k", "withoutPlaintext": True})
    assert reply["plaintexts"] == {"data": "", "lengths": []}
    assert len(open_record(KEY, unb64(reply["records"]["data"]))) == 16
    assert b"16, 24, 32 or 64" in daemon.grpcurl(method, {"key": "k", "sizeBytes": 128}).stderr
    assert b"limit is 1000" in daemon.grpcurl(method, {"key": "k", "count": 1001}).stderr
