"""FF1, MACs and deterministic records, and the types for SQLAlchemy."""

import hmac
import os
import uuid

import formats
import pytest
import sm4d
import sqlalchemy as sql
from certificates import Authority, free_address
from programs import KEY
from sm4d.sqlalchemy import BlindIndex, Encrypted, FormatPreserving
from sqlalchemy import orm

PHONE = "13800138000"


@pytest.fixture
def new_key(client):
    def new_key(purpose):
        name, key = f"k{uuid.uuid4()}", os.urandom(32 if purpose == "siv" else 16)
        client.keys.import_bytes(name, key, purpose)
        return name, key

    return new_key


def test_ff1(client, new_key):
    name, key = new_key("ff1")
    ff1 = client.ff1(name)
    expected = formats.ff1(key, b"row", "0123456789", PHONE)
    assert ff1.encrypt(PHONE, context="row") == expected
    assert ff1.search_terms(PHONE, context="row") == [expected]
    assert ff1.decrypt_batch([expected] * 70_000, context="row") == [PHONE] * 70_000
    with pytest.raises(sm4d.BatchError) as some:
        ff1.encrypt_batch([PHONE, "123", PHONE], context=["", "", "row"])
    assert (list(some.value.errors), some.value.results[2]) == ([1], expected.encode())
    with pytest.raises(sm4d.InvalidArgumentError, match="not in the alphabet"):
        ff1.encrypt("1380013800x")
    with pytest.raises(sm4d.FailedPreconditionError, match="purpose ff1"):
        client.ff1("k").encrypt(PHONE)


def test_macs(client, new_key):
    name, key = new_key("hmac-sm3")
    mac = hmac.digest(key, PHONE.encode(), "sm3")
    assert client.hmac(name, length=8).mac(PHONE) == mac[:8]
    assert client.hmac(name).verify_batch([PHONE, "other"], [mac, mac]) == [True, False]
    with pytest.raises(sm4d.InvalidArgumentError, match="32 are expected"):
        client.hmac(name).verify(PHONE, b"")
    with pytest.raises(TypeError):
        client.hmac(name).mac_batch(PHONE)


def test_rewrap_keeps_a_record_deterministic(client, new_key):
    name, key = new_key("siv")
    record = client.encrypt(name, b"a", context="c")
    assert record == formats.seal_deterministic(key, b"a", b"c")
    client.keys.rotate(name)
    assert client.search_terms(name, "a", context="c") == [
        client.rewrap(record, context="c"),
        record,
    ]


def test_grants_and_the_audit_log(start, tmp_path):
    daemon = start(*Authority(tmp_path).listening(free_address()))
    for purpose in "siv", "hmac-sm3":
        daemon.ctl("key", "create", purpose, "--purpose", purpose)
    daemon.ctl("grant", "add", "app", "encrypt,client-cipher", "siv")
    token = daemon.ctl("token", "create", "app", "-o", "-").decode()
    with sm4d.Client(daemon.address, token=token) as app:
        assert app.search_terms("siv", PHONE) == [app.encrypt("siv", PHONE.encode())]
        with pytest.raises(sm4d.PermissionDeniedError):
            app.hmac("hmac-sm3").search_terms(PHONE)
        daemon.ctl("grant", "add", "app", "encrypt", "hmac-sm3")
        mac = app.hmac("hmac-sm3").mac(PHONE)
        with pytest.raises(sm4d.PermissionDeniedError):
            app.hmac("hmac-sm3").verify(PHONE, mac)
    daemon.stop()
    log = (daemon.state / "audit.jsonl").read_text()
    assert all(call in log for call in ("GetSearchTerms", "MacValues", "VerifyMacs"))
    assert PHONE not in log


def test_sqlalchemy(client, new_key):
    (siv, _), (mac, _), (ff1, ff1_key) = map(new_key, ["siv", "hmac-sm3", "ff1"])

    class Base(orm.DeclarativeBase):
        pass

    class Person(Base):
        __tablename__ = "people"
        id = orm.mapped_column(sql.Integer, primary_key=True)
        phone = orm.mapped_column(Encrypted(client, "k", context="people.phone"))
        phone_index = orm.mapped_column(BlindIndex(client, mac, version=1))
        name = orm.mapped_column(Encrypted(client, siv))
        card = orm.mapped_column(FormatPreserving(client, ff1, version=1))

    engine = sql.create_engine("sqlite://")
    Base.metadata.create_all(engine)
    with orm.Session(engine) as session:
        first = Person(id=1, phone=PHONE, phone_index=PHONE, name="张三", card="123456")
        session.add_all([first, Person(id=2)])
        session.commit()
        client.keys.rotate(siv)
        client.keys.rotate(mac, callers_name_version=True)
        session.add(Person(id=3, name="张三", phone="", phone_index=first.phone_index))
        session.commit()

        def found(condition):
            return session.scalars(sql.select(Person.id).where(condition).order_by(Person.id)).all()

        assert found(Person.phone_index == PHONE) == found(Person.name == "张三") == [1, 3]
        assert found(Person.name.in_(["李四", "张三"])) == found(Person.name != "李四") == [1, 3]
        assert found(Person.name == "李四") == found(Person.phone_index == "1") == []
        assert found(Person.card == "123456") == [1]
        assert found(Person.phone.is_(None)) == [2]
        assert [session.get(Person, i).phone for i in (1, 2, 3)] == [PHONE, None, ""]
        assert (first.name, first.card) == ("张三", "123456")

        rows = session.execute(sql.text("SELECT phone, card, phone_index FROM people")).all()
        assert formats.open_record(KEY, rows[0][0], b"people.phone") == PHONE.encode()
        assert rows[0][1] == formats.ff1(ff1_key, b"", "0123456789", "123456")
        assert rows[1] == (None, None, None)

        with pytest.raises(sm4d.FailedPreconditionError, match="a search needs"):
            found(Person.phone == PHONE)
        with pytest.raises(TypeError, match="only for equality"):
            found(Person.card.like("12%"))
        with pytest.raises(TypeError, match="every key version"):
            found(Person.name == sql.bindparam("name"))
        twin = orm.aliased(Person)
        assert found((Person.phone_index == twin.phone_index) & (twin.id == 3)) == [1, 3]
        with pytest.raises(TypeError, match="same type, key"):
            found(Person.name == twin.phone)
        with pytest.raises(TypeError, match="only for equality"):
            found(Person.name.is_("张三"))

        for expression in Person.id, sql.func.trim(PHONE), sql.literal(PHONE):
            for statement in sql.update(Person), sql.insert(Person), sql.update(Person.__table__):
                with pytest.raises(TypeError, match="no SQL expression"):
                    session.execute(statement.values(card=expression))
        with pytest.raises(TypeError, match="no SQL expression"):
            session.execute(sql.insert(Person).from_select(["card"], sql.select(Person.id)))
        session.execute(sql.update(Person).values(card="654321", name=None, phone=Person.phone))
        assert found(Person.card == "654321") == [1, 2, 3]

        with pytest.raises(sql.exc.StatementError, match="alphabet") as failure:
            session.execute(sql.insert(Person.__table__), {"phone": PHONE, "card": "12345x"})
        assert PHONE not in f"{failure.value} {failure.value!r}"
    engine.dispose()
