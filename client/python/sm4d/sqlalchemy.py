"""Column types for SQLAlchemy 2. Each holds text, and NULL stays NULL."""

from typing import Any

from sqlalchemy import BindParameter, ColumnElement, Dialect, LargeBinary, String, type_coerce
from sqlalchemy.sql import operators
from sqlalchemy.types import TypeDecorator

from sm4d._client import Client

__all__ = ["BlindIndex", "Encrypted", "FormatPreserving", "StoredIndex"]

_ON_ONE = (operators.eq, operators.ne)
_ON_MANY = (operators.in_op, operators.not_in_op)


def _text(value: object) -> str:
    if not isinstance(value, str):
        raise TypeError(f"the column holds text, not {type(value).__name__}")
    return value


class _Protected(TypeDecorator[Any]):
    """Turns a test for equality into a search, and refuses what would silently find nothing."""

    def stored_forms(self, value: str) -> list[bytes] | list[str]:
        raise NotImplementedError

    def check_joins(self) -> None:
        """Raises unless equal values are stored alike."""

    class Comparator(TypeDecorator.Comparator[Any]):
        type: "_Protected"

        def operate(self, op: operators.OperatorType, *other: Any, **options: Any) -> Any:
            if not other or other[0] is None or op in (operators.is_, operators.is_not):
                return super().operate(op, *other, **options)
            if op not in _ON_ONE + _ON_MANY:
                raise TypeError("an encrypted column can be compared only for equality")
            (given,) = other
            if isinstance(given, BindParameter):
                raise TypeError("give the value itself, so that every key version is searched")
            if hasattr(given, "__clause_element__") or isinstance(given, ColumnElement):
                self.type.check_joins()
                return super().operate(op, given, **options)
            values = [given] if op in _ON_ONE else given
            forms = [form for value in values for form in self.type.stored_forms(_text(value))]
            found = type_coerce(self.expr, self.type.impl_instance).in_(forms)
            return found if op in (operators.eq, operators.in_op) else ~found

    comparator_factory = Comparator


class Encrypted(_Protected):
    """A record. Under a siv key it can be compared for equality; under an aead key it cannot."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, client: Client, key: str, context: str = "") -> None:
        super().__init__()
        self.client, self.key, self.context = client, key, context

    def process_bind_param(self, value: object, dialect: Dialect) -> bytes | None:
        if value is None:
            return None
        return self.client.encrypt(self.key, _text(value).encode(), context=self.context)

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> str | None:
        return None if value is None else self.client.decrypt(value, context=self.context).decode()

    def stored_forms(self, value: str) -> list[bytes]:
        return self.client.search_terms(self.key, value, context=self.context)

    def check_joins(self) -> None:
        self.stored_forms("")


class StoredIndex(bytes):
    """What a BlindIndex column reads as. It is written back as it is."""


class BlindIndex(_Protected):
    """Set it to the text, and compare it with text. `version` is the one that is written."""

    impl = LargeBinary
    cache_ok = True

    def __init__(self, client: Client, key: str, version: int, length: int = 16) -> None:
        super().__init__()
        self.client, self.key, self.version, self.length = client, key, version, length
        self._hmac = client.hmac(key, version=version, length=length)

    def process_bind_param(self, value: object, dialect: Dialect) -> bytes | None:
        if value is None or isinstance(value, StoredIndex):
            return value
        return self._hmac.mac(_text(value))

    def process_result_value(self, value: bytes | None, dialect: Dialect) -> StoredIndex | None:
        return None if value is None else StoredIndex(value)

    def stored_forms(self, value: str) -> list[bytes]:
        return self._hmac.search_terms(value)


class FormatPreserving(_Protected):
    """FF1 text. It names no version, so the whole column is under `version`."""

    impl = String
    cache_ok = True

    def __init__(
        self,
        client: Client,
        key: str,
        version: int,
        context: str = "",
        alphabet: str = "",
        keep_prefix: int = 0,
        keep_suffix: int = 0,
    ) -> None:
        super().__init__(256)
        self.client, self.key, self.version, self.context = client, key, version, context
        self.alphabet, self.keep_prefix, self.keep_suffix = alphabet, keep_prefix, keep_suffix
        self._ff1 = client.ff1(
            key,
            version=version,
            alphabet=alphabet,
            keep_prefix=keep_prefix,
            keep_suffix=keep_suffix,
        )

    def process_bind_param(self, value: object, dialect: Dialect) -> str | None:
        return None if value is None else self._ff1.encrypt(_text(value), context=self.context)

    def process_result_value(self, value: str | None, dialect: Dialect) -> str | None:
        return None if value is None else self._ff1.decrypt(value, context=self.context)

    def stored_forms(self, value: str) -> list[str]:
        return [self._ff1.encrypt(value, context=self.context)]
