"""The counter and its storage, with the SDK built for this machine and faults in its callbacks."""

import ctypes
import re
from ctypes import POINTER, byref, c_bool, c_size_t, c_uint8, c_void_p

import oracle
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from oracle import CCM, GCM, KEY, OK, RANGE, ack, counter_of, frame, image
from rig import BUILD, ROOT

sdk = ctypes.CDLL(BUILD / "native/libcopied.so")
sdk.sm4_window_holds_ack.restype = c_bool
Callback = ctypes.CFUNCTYPE(c_bool, c_void_p, c_uint8, POINTER(c_uint8), c_uint8)
SLOTS = (32, 40)


def sized(buffer):
    return buffer, c_size_t(len(buffer))


class Device:
    """Storage, and the firmware now running on it."""

    def __init__(self, stored):
        self.stored = bytearray(stored)
        self.writes = []
        self.readable = True
        # For each coming write: None, or a function of (old, new) giving (what stays, success).
        self.faults = []
        self.callbacks = (Callback * 3)(Callback(self.read), Callback(self.write))
        self.state = ctypes.create_string_buffer(256)

    def read(self, _, offset, to, size):
        ctypes.memmove(to, bytes(self.stored[offset : offset + size]), size)
        return self.readable

    def write(self, _, offset, source, size):
        self.writes.append(offset)
        old, new = bytes(self.stored[offset : offset + size]), bytes(source[:size])
        fault = self.faults.pop(0) if self.faults else None
        self.stored[offset : offset + size], success = fault(old, new) if fault else (new, True)
        return success

    def boot(self, function=sdk.sm4_device_open):
        return function(self.state, self.callbacks)

    def seal(self, payload=b"x", room=25):
        out, size = ctypes.create_string_buffer(len(payload) + room), c_size_t(99)
        status = sdk.sm4_device_seal(self.state, *sized(payload), *sized(out), byref(size))
        assert status == OK or (size.value, any(out.raw)) == (0, False)
        return status, out.raw[: size.value]

    def counters(self, count):
        """Seals until one is refused."""
        used = []
        while len(used) < count and (sealed := self.seal()[1]):
            used.append(counter_of(sealed))
        return used

    def check_ack(self, sealed, answer):
        return sdk.sm4_device_check_ack(self.state, *sized(sealed), *sized(answer))


def booted(stored):
    device = Device(stored)
    assert device.boot() == OK
    return device


def assert_increasing(counters):
    assert counters == sorted(set(counters))


def tears():
    """A write cut after each byte: the next one old, erased or noise, or all the rest erased."""
    for n in range(9):
        yield lambda old, new, n=n: (new[:n] + old[n:], False)
        yield lambda old, new, n=n: (old[:n] + new[n:], False)
        yield lambda old, new, n=n: (new[:n].ljust(8, b"\xff"), False)
        for byte in (b"\xff", b"\x00", b"\x5a"):
            yield lambda old, new, n=n, byte=byte: ((new[:n] + byte + old[n + 1 :])[:8], False)


def test_the_manuals_image_is_the_one_that_boots():
    rows = re.findall(r"^(?:[0-9a-f]{8} ?){4}$", (ROOT / "docs/edge.md").read_text(), re.MULTILINE)
    assert booted(bytes.fromhex("".join(rows))).seal(b"hi") == (OK, frame(CCM, 0, b"hi"))


def test_slots_alternate_and_take_one_write_a_range():
    device = booted(image(CCM))
    assert device.writes == []
    assert device.counters(2 * RANGE + 1) == list(range(2 * RANGE + 1))
    assert device.writes == [32, 40, 32]
    assert device.stored == image(CCM, (3 * RANGE, 2 * RANGE))


@pytest.mark.parametrize("write", range(4))
def test_power_cut_at_any_write_and_again_in_the_recovery(write):
    for first in tears():
        for second in ([tear] for tear in tears()):
            for recovery in (second, [None, *second]):
                device, used = Device(image(CCM)), []
                for faults in [[]] * write + [[first], recovery, [], []]:
                    device.faults = list(faults)
                    assert device.boot() == OK
                    counters = device.counters(1)
                    assert counters or faults
                    used += counters
                # A boot might have gone on to use all of its range.
                assert all(b - a >= RANGE for a, b in zip(used, used[1:], strict=False))


@pytest.mark.parametrize("slot", SLOTS)
def test_either_slot_may_decay_again_and_again(slot):
    device, used = Device(image(GCM)), []
    for _ in range(4):
        assert device.boot() == OK
        used += device.counters(RANGE)
        device.stored[slot + 2] ^= 1
    assert len(used) == 4 * RANGE
    assert_increasing(used)


faults = st.none() | st.builds(
    lambda noise, success: lambda old, new: (noise or old, success),
    st.none() | st.binary(min_size=8, max_size=8),
    st.booleans(),
)
steps = st.tuples(
    st.booleans(),
    st.lists(faults, max_size=2),
    st.sampled_from([1, 2, RANGE, RANGE + 1]),
    st.sampled_from([None, None, *SLOTS]),
)


@settings(max_examples=60, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([0, 2**31 - RANGE, 2**32 - 4 * RANGE]), st.lists(steps, max_size=8))
def test_no_history_of_faults_repeats_a_counter(first, history):
    device, used = booted(image(CCM, (first, first))), []
    for reboot, device.faults, count, decayed in history:
        if reboot:
            device.boot()
        used += device.counters(count)
        if decayed:
            device.stored[decayed : decayed + 8] = bytes(8)
    assert_increasing(used)


def test_a_worn_slot_that_keeps_its_old_value_is_noticed():
    device = booted(image(CCM))
    device.faults = [lambda old, new: (old, True)]
    assert device.seal() == (oracle.ERR_STORAGE, b"")
    assert device.counters(1) == [0]


@pytest.mark.parametrize(
    ("stored", "status"),
    [
        (b"\xff" * 48, oracle.ERR_NO_IMAGE),
        (bytes(48), oracle.ERR_NO_IMAGE),
        (image(CCM, version=2), oracle.ERR_FORMAT),
        (image(0x12), oracle.ERR_FORMAT),
    ],
)
def test_a_device_that_did_not_open_seals_nothing(stored, status):
    device = booted(image(CCM))
    assert device.counters(1) == [0]
    device.stored[:] = stored
    assert device.boot() == status
    assert device.seal() == (oracle.ERR_NO_IMAGE, b"")
    assert device.stored == stored


def test_any_bit_of_the_identity_is_checked():
    for bit in range(256):
        device = Device(image(CCM))
        device.stored[bit // 8] ^= 1 << bit % 8
        assert device.boot() != OK


@pytest.mark.parametrize("slots", [b"\xff" * 16, bytes(16), image(CCM, key=bytes(16))[32:]])
def test_a_key_without_its_own_slots_seals_nothing(slots):
    assert booted(image(CCM)[:32] + slots).seal() == (oracle.ERR_NO_IMAGE, b"")


def test_unreadable_storage_is_refused():
    device = booted(image(CCM))
    device.readable = False
    assert device.seal() == (oracle.ERR_STORAGE, b"")
    assert device.boot() == oracle.ERR_STORAGE
    assert device.writes == []


def test_storage_rolled_back_under_a_running_device_is_refused():
    device = booted(image(CCM))
    device.counters(RANGE)
    device.stored[:] = image(CCM)
    assert device.seal() == (oracle.ERR_NO_IMAGE, b"")


def test_a_spent_counter_stays_spent():
    first = 2**32 - 1 - RANGE
    device = booted(image(CCM, (first, first)))
    assert device.counters(RANGE + 1) == list(range(first, first + RANGE))
    assert device.seal() == (oracle.ERR_SPENT, b"")
    device.stored[32] ^= 1
    assert device.boot() == OK
    assert device.seal() == (oracle.ERR_SPENT, b"")


def test_firmware_without_gcm_refuses_a_gcm_image():
    device = Device(image(GCM))
    assert device.boot(sdk.sm4_device_open_ccm) == oracle.ERR_FORMAT
    assert not any(device.state.raw)


@pytest.mark.parametrize("kind", [CCM, GCM])
def test_a_short_buffer_costs_no_counter(kind):
    device, room = booted(image(kind)), 9 + oracle.TAG_BYTES[kind]
    assert device.seal(b"abc", room - 1) == (oracle.ERR_LENGTH, b"")
    assert device.seal(b"abc", room) == (OK, frame(kind, 0, b"abc"))


@pytest.mark.parametrize("kind", [CCM, GCM])
def test_only_this_very_frames_ack_counts(kind):
    device, sealed = booted(image(kind)), frame(kind, 5, b"")
    answer = ack(sealed)
    assert device.check_ack(sealed, answer) == OK
    wrong = [sealed, ack(frame(kind, 6, b"")), ack(frame(kind, 5, b"!")), ack(sealed, bytes(16))]
    wrong += [
        (int.from_bytes(answer) ^ 1 << n).to_bytes(len(answer)) for n in range(8 * len(answer))
    ]
    assert {device.check_ack(sealed, other) for other in wrong} == {oracle.ERR_AUTH}
    for pair in ((sealed, answer[:-1]), (sealed, answer + b"\0"), (sealed[:-1], answer)):
        assert device.check_ack(*pair) == oracle.ERR_LENGTH


@settings(max_examples=50, derandomize=True, deadline=None, database=None)
@given(st.sampled_from([CCM, GCM]), st.binary(max_size=60), st.integers(0, 12))
def test_the_window_finds_an_ack_after_any_noise(kind, noise, cut):
    device, sealed = booted(image(kind)), frame(kind, 5, b"abc")
    line = noise + ack(sealed)[:cut] + ack(sealed)
    window, found = ctypes.create_string_buffer(25), []
    for byte in line + b"\r\n":
        sdk.sm4_window_push(window, byte)
        found.append(sdk.sm4_window_holds_ack(window, device.state, *sized(sealed)))
    assert found == [False] * (len(line) - 1) + [True, False, False]


def test_ccm_at_its_limits():
    key, tag = ctypes.create_string_buffer(128), ctypes.create_string_buffer(8)
    sdk.sm4_expand_key(key, KEY)
    nonce = bytes(range(13))
    for aad_len, size, status in ((65279, 65535, OK), (65280, 0, 1), (0, 65536, 1)):
        aad, data = b"a" * aad_len, ctypes.create_string_buffer(size)
        aead = (ctypes.c_char_p * 5)(nonce, 13, aad, aad_len, 8)
        assert sdk.sm4_ccm_seal(key, aead, *sized(data), tag) == status
        if status == OK:
            assert (data.raw, tag.raw) == oracle.encrypt("ccm", KEY, bytes(size), nonce, aad, 8)
