"""RawCipher, against pyca/cryptography."""

import base64
import io

import formats
import pytest
import sm4d
from cryptography.hazmat.decrepit.ciphers.modes import CFB
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from samples import MIB, text

IV = bytes(range(16))
KEYS = {purpose: f"a raw key of {purpose}".encode() for purpose in ["ctr", "gcm", "cbc", "ecb"]}


@pytest.fixture(scope="module", autouse=True)
def _keys(client):
    for purpose, key in KEYS.items():
        client.keys.import_bytes(purpose, key, purpose)


def encrypted(purpose, mode, plaintext):
    return Cipher(algorithms.SM4(KEYS[purpose]), mode).encryptor().update(plaintext)


@pytest.mark.parametrize("size", [0, 100, 4 * MIB])
def test_ctr_from_an_offset(client, size):
    expected = encrypted("ctr", modes.CTR(IV), bytes(21) + text(size))[21:]
    ctr = client.raw("ctr")
    assert ctr.encrypt(text(size), iv=IV, offset=21) == expected
    assert ctr.decrypt(expected, iv=IV, offset=21) == text(size)
    assert ctr.encrypting_reader(io.BytesIO(text(size)), iv=IV, offset=21).read() == expected


def test_a_gcm_batch_streams_what_is_too_large_for_it(client):
    plaintexts = [b"", text(4 * MIB), b"small"]
    ivs, aads = [b"1" * 12, b"2" * 16, b"3" * 12], [b"a", b"b", b""]
    sealed = list(map(formats.gcm_seal, [KEYS["gcm"]] * 3, ivs, aads, plaintexts))
    gcm = client.raw("gcm")
    assert gcm.encrypt_batch(plaintexts, ivs=ivs, aad=aads) == sealed
    assert gcm.decrypt_batch(sealed, ivs=ivs, aad=aads) == plaintexts
    with pytest.raises(sm4d.BatchError, match="tag") as caught:
        gcm.decrypt_batch(sealed, ivs=ivs, aad=b"a")
    assert caught.value.results == [b"", None, None]
    with pytest.raises(sm4d.InvalidArgumentError, match="tag"):
        gcm.decrypting_reader(io.BytesIO(sealed[1]), iv=ivs[1]).read(1)


def test_padding(client):
    block = b"thirteen byte\3\3\3"
    data = encrypted("cbc", modes.CBC(IV), block)
    assert client.raw("cbc").decrypt(data, iv=IV) == b"thirteen byte"
    assert client.raw("cbc", padding="none").decrypt(data, iv=IV) == block
    assert client.raw("ecb").decrypt_batch([encrypted("ecb", modes.ECB(), block)]) == [block[:13]]


def test_one_of_several_versions_must_be_named(client):
    client.keys.import_bytes("two", b"the first of two", "gcm")
    client.keys.import_bytes("two", b"the other of two", "gcm", new_version=True)
    with pytest.raises(sm4d.FailedPreconditionError, match="2 versions"):
        client.raw("two").encrypt(b"", iv=IV)
    expected = formats.gcm_seal(b"the first of two", IV, b"", b"")
    assert client.raw("two", version=1).encrypt(b"", iv=IV) == expected


def test_a_partners_layout(client):
    key = b"a key for Hutool"
    assert client.keys.import_bytes("hutool", key, "cfb", allow_encrypt=True).allow_encrypt
    cfb = client.raw("hutool", padding="zero", encoding="base64", iv_prefix=True)
    values = [b"13800138000", b"", text(2 * MIB) + b"."]
    for value, made in zip(values, cfb.encrypt_batch(values), strict=True):
        data = base64.b64decode(made, validate=True)
        theirs = Cipher(algorithms.SM4(key), CFB(data[:16])).decryptor().update(data[16:])
        assert theirs == value + bytes(-len(value) % 16)
        assert cfb.decrypt(made.decode()) == value
    assert cfb.encrypt(b"same") != cfb.encrypt(b"same")
    with pytest.raises(sm4d.InvalidArgumentError, match="looks like Base64"):
        client.raw("hutool", iv_prefix=True).decrypt(cfb.encrypt(b"text"))
    with pytest.raises(ValueError, match="binary, hex, base64"):
        client.raw("hutool", encoding="b64")


def test_a_short_tag_after_a_long_iv(client):
    sealed = client.raw("gcm", iv_prefix=16, tag_length=12).encrypt(b"abc")
    assert sealed[16:] == formats.gcm_seal(KEYS["gcm"], sealed[:16], b"", b"abc")[:-4]
