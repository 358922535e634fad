"""Records, batches and data keys, against tests/e2e/formats.py."""

import array
import pickle
from concurrent.futures import ThreadPoolExecutor

import formats
import pytest
import sm4d
from hypothesis import given
from hypothesis import strategies as st
from programs import KEY
from samples import MIB, quick, text

OTHER_KEY = b"another AEAD key"


@pytest.fixture(scope="module")
def keys(client):
    client.keys.import_bytes("other", OTHER_KEY, "aead")
    return {"k": KEY, "other": OTHER_KEY}


@quick
@given(value=st.binary(), context=st.text())
def test_a_record(client, value, context):
    record = client.encrypt("k", value, context=context)
    assert formats.open_record(KEY, record, context.encode()) == value
    record = formats.seal_record(KEY, value, context.encode())
    assert client.decrypt(record, context=context) == value


@quick
@given(items=st.lists(st.tuples(st.sampled_from(["k", "other"]), st.binary(), st.binary())))
def test_batches_with_mixed_keys_and_contexts(client, keys, items):
    names, values, contexts = ([item[i] for item in items] for i in range(3))
    records = client.encrypt_batch(names, iter(values), context=contexts)
    assert list(map(formats.open_record, map(keys.get, names), records, contexts)) == values
    assert client.decrypt_batch(records, context=contexts) == values
    moved = client.rewrap_batch(records, key=names[::-1], context=contexts)
    assert list(map(formats.open_record, map(keys.get, names[::-1]), moved, contexts)) == values


@pytest.mark.parametrize(
    ("count", "size", "context"),
    [(70_000, 3, b""), (7, MIB, b""), (100, 0, bytes(65536))],
    ids=["many", "large", "long context"],
)
def test_a_batch_splits_itself(client, count, size, context):
    values = [(i.to_bytes(4, "little") * size)[:size] for i in range(count)]
    records = client.encrypt_batch("k", values, context=context)
    assert formats.open_record(KEY, records[-1], context) == values[-1]
    assert client.decrypt_batch(records, context=context) == values


def test_bad_items_fail_alone(client):
    values = [b"a", text(MIB + 1), b"", b"d", bytes(5 * MIB), b"f"]
    with pytest.raises(sm4d.BatchError, match="3 of 6 items failed; item 1: ") as caught:
        client.encrypt_batch(["k", "k", "k", "absent", "k", "k"], values)
    failure = pickle.loads(pickle.dumps(caught.value))
    kinds = {index: type(error) for index, error in failure.errors.items()}
    assert kinds == {1: sm4d.TooLargeError, 3: sm4d.NotFoundError, 4: sm4d.TooLargeError}
    opened = [record and formats.open_record(KEY, record) for record in failure.results]
    assert opened == [b"a", None, b"", None, None, b"f"]


def test_each_of_very_many_bad_items_has_its_error(client):
    good = client.encrypt("k", b"good")
    with pytest.raises(sm4d.BatchError) as caught:
        client.decrypt_batch([good[:-1]] * 1500 + [good])
    assert caught.value.results == [None] * 1500 + [b"good"]
    assert isinstance(caught.value.errors[1499], sm4d.InvalidArgumentError)


def test_rewrap(client, keys):
    client.keys.create("moving")
    old = client.encrypt("moving", b"value", context="row")
    newest = client.keys.rotate("moving").versions[-1].key_id
    assert client.rewrap(old, context="row")[1:9] == newest != old[1:9]
    assert client.rewrap_batch([old], context="row")[0][1:9] == newest
    moved = client.rewrap(old, key="other", context="row")
    assert formats.open_record(OTHER_KEY, moved, b"row") == b"value"
    with pytest.raises(sm4d.InvalidArgumentError):
        client.rewrap(old, context="another row")


def test_data_keys(client):
    key = client.data_key("k", size=32, context="file")
    assert len(key.plaintext) == 32
    assert formats.open_record(KEY, key.record, b"file") == key.plaintext
    assert "plaintext" not in repr(key)
    assert len(formats.open_record(KEY, client.wrapped_data_key("k"))) == 16


def test_any_buffer_will_do_but_text_and_numbers_will_not(client):
    words = array.array("I", [1, 2, 3])
    records = client.encrypt_batch("k", [memoryview(words), bytearray(b"ab")])
    assert client.decrypt_batch(map(memoryview, records)) == [words.tobytes(), b"ab"]
    for wrong in ["text", 5, None]:
        with pytest.raises(TypeError):
            client.encrypt("k", wrong)
    with pytest.raises(TypeError):
        client.encrypt_batch("k", b"one value")
    with pytest.raises(ValueError, match="2 items and 1 contexts"):
        client.encrypt_batch("k", [b"a", b"b"], context=["one"])


def test_errors_name_their_cause(client):
    with pytest.raises(sm4d.NotFoundError, match="absent"):
        client.encrypt("absent", b"")
    with pytest.raises(sm4d.InvalidArgumentError, match="context"):
        client.decrypt(formats.seal_record(KEY, b"", b"right"), context="wrong")
    with pytest.raises(sm4d.TooLargeError, match="EncryptObject") as caught:
        client.encrypt("k", bytes(5 * MIB))
    assert not caught.value.retryable


def test_threads_share_a_client(client):
    values = [text(size) for size in range(200)]
    with ThreadPoolExecutor(8) as pool:
        records = pool.map(lambda value: client.encrypt("k", value), values)
        assert [formats.open_record(KEY, record) for record in records] == values
